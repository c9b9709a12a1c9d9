"""Executes the notebooks, and checks their committed outputs and their set-up cell."""

import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[2] / "notebooks"
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def read(path):
    return nbformat.read(path, as_version=4)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def outputs(notebook):
    return [output for cell in code_cells(notebook) for output in cell.outputs]


def count_figures(notebook):
    kinds = [kind for output in outputs(notebook) for kind in output.get("data", {})]
    return sum(kind.startswith("image/") for kind in kinds)


@each_notebook
def test_runs_and_draws_the_figures_that_are_committed(path):
    notebook = read(path)
    committed = count_figures(notebook)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": FOLDER}}).execute()
    assert count_figures(notebook) == committed > 0


@each_notebook
def test_committed_outputs_are_complete_small_and_clean(path):
    notebook = read(path)
    counts = [cell.execution_count for cell in code_cells(notebook)]
    assert counts == list(range(1, len(counts) + 1))
    assert path.stat().st_size < 500_000
    for output in outputs(notebook):
        assert output.output_type != "error"
        assert output.get("name") != "stderr"
        text = output.get("text") or output.data["text/plain"]
        assert not re.search(r"/\w+/\w+", text), "an output holds a path"


def test_all_share_one_set_up_cell():
    assert len({code_cells(read(path))[0].source for path in NOTEBOOKS}) == 1


@pytest.fixture
def set_up(tmp_path, monkeypatch):
    """Runs the first cell outside a checkout, and returns the commands that it gave to pip."""
    monkeypatch.chdir(tmp_path)

    def run(source, pip_error=""):
        commands = []

        def fake_pip(command, **_):
            commands.append(command)
            return subprocess.CompletedProcess(command, int(bool(pip_error)), "", pip_error)

        monkeypatch.setattr(subprocess, "run", fake_pip)
        cell = code_cells(read(NOTEBOOKS[0]))[0].source
        exec(cell.replace('SOURCE = ""', f"SOURCE = {source!r}"), {})
        return commands

    return run


PIP = [sys.executable, "-m", "pip", "install", "--no-deps"]
URL = "https://example.org/jaxpool.git"


@pytest.mark.parametrize("source", [URL, f"git+{URL}", f" {URL} "])
def test_set_up_installs_from_git_and_leaves_jax_alone(set_up, source):
    assert set_up(source) == [[*PIP, f"git+{URL}"]]


def test_set_up_installs_an_uploaded_wheel(set_up):
    wheel = Path("jaxpool-0.1.0-py3-none-any.whl")
    wheel.touch()
    assert set_up(wheel.name) == [[*PIP, str(wheel.resolve())]]


@pytest.mark.parametrize("source", ["jaxpool", "jaxpool==0.1.0", "not-uploaded.whl"])
def test_set_up_never_installs_by_name(set_up, source):
    with pytest.raises(ValueError, match=r"neither an uploaded \.whl file nor a git URL"):
        set_up(source)


def test_set_up_shows_why_pip_failed(set_up):
    with pytest.raises(RuntimeError, match="repository not found"):
        set_up(URL, pip_error="repository not found")


def test_set_up_says_what_to_fill_in(set_up, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(RuntimeError, match="Fill in SOURCE"):
        set_up("")
