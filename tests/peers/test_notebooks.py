"""Executes the notebooks, and checks their committed outputs and `make notebooks SOURCE=...`.

tests/distribution/test_colab.py runs the set-up cell outside a checkout.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "notebooks"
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


@each_notebook
def test_the_set_up_cell_is_the_one_in_tools(path):
    cell = re.sub(r'(?m)^SOURCE = ".*?"', 'SOURCE = ""', code_cells(read(path))[0].source)
    assert cell == (ROOT / "tools/set_up_cell.py").read_text().strip(), "run `make notebooks`"


@pytest.fixture
def publish(tmp_path):
    """Runs `make notebooks SOURCE=...` on a copy, and returns the notebooks that it wrote."""
    for folder in ("notebooks", "tools"):
        shutil.copytree(ROOT / folder, tmp_path / folder)

    def run(source):
        command = ["make", "-f", ROOT / "Makefile", "notebooks", f"SOURCE={source}"]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True)
        return {path.name: read(tmp_path / "notebooks" / path.name) for path in NOTEBOOKS}

    return run


GITHUB = "https://github.com/owner/jax.pool.git"


@pytest.mark.parametrize(
    ("source", "address", "branch"),
    [
        (GITHUB, GITHUB, "main"),
        ("https://GitHub.com/owner/jax.pool/", GITHUB, "main"),
        ("git@github.com:owner/jax.pool.git", GITHUB, "main"),
        (f"git+{GITHUB}@v1.2", f"{GITHUB}@v1.2", "v1.2"),
        ("github.com/owner/jax.pool/tree/next/pools", f"{GITHUB}@next/pools", "next/pools"),
        ("https://example.org/jaxpool.git@v1", "https://example.org/jaxpool.git@v1", None),
    ],
)
def test_publishing_writes_the_address_and_links_to_colab(publish, source, address, branch):
    for name, notebook in publish(source).items():
        nbformat.validate(notebook)
        assert f'\nSOURCE = "{address}"  # @param' in notebook.cells[1].source
        links = re.findall(r"\[!\[Open in Colab\]\(.*?\)\]\((.*?)\)", notebook.cells[0].source)
        place = f"https://colab.research.google.com/github/owner/jax.pool/blob/{branch}/notebooks"
        assert links == ([f"{place}/{name}"] if branch else [])


def test_publishing_again_replaces_the_address_and_changes_nothing_else(publish):
    without = publish("")
    once = publish(GITHUB)
    publish("https://github.com/another/place")
    assert publish(GITHUB) == once
    assert publish("") == without
    assert all(without[path.name].cells[2:] == read(path).cells[2:] for path in NOTEBOOKS)


def test_refreshing_the_set_up_cell_keeps_the_address(publish, tmp_path):
    published = publish(f"{GITHUB}@v1")
    subprocess.run([sys.executable, tmp_path / "tools/notebooks.py"], check=True)
    assert all(read(tmp_path / "notebooks" / name) == published[name] for name in published)


def test_a_published_notebook_still_uses_the_checkout(publish, monkeypatch):
    cell = publish(GITHUB)[NOTEBOOKS[0].name].cells[1].source
    monkeypatch.chdir(FOLDER)
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.delattr(subprocess, "run")
    sys.path.insert(0, "elsewhere")
    exec(cell, {})
    assert sys.path[0] == str(ROOT)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("jaxpool", "not a public git URL"),
        ("git@example.org:jaxpool.git", "not a public git URL"),
        ('https://example.org/"', "not a public git URL"),
        ("https://secret@github.com/owner/jaxpool", "would be published"),
    ],
)
def test_publishing_refuses_an_address_that_cannot_serve(publish, source, cause):
    with pytest.raises(subprocess.CalledProcessError) as caught:
        publish(source)
    assert cause in caught.value.stderr
