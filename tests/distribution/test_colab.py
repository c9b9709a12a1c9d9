"""Runs the notebooks' set-up cell as Colab would: far from a checkout, with a real pip."""

import json
import re
import shutil
import site
import subprocess
import venv
from pathlib import Path

import pytest

import jaxpool

NOTEBOOK = Path(__file__).parents[2] / "notebooks/01_tour.ipynb"
READY = f"jaxpool {jaxpool.__version__} is ready, "
# Like the real one, it returns the name and the contents of each file that the user chose.
FILES = """
from pathlib import Path

def upload():
    print("DIALOG")
    return {path.name: path.read_bytes() for path in Path("../chosen").iterdir()}
"""
# JAX would look for more of Colab than the stand-in has.
NEXT_CELL = """
sys.modules.pop("google.colab", None)
import jaxpool, numpy as np
x = np.arange(13, dtype="f")[:, None]
print(jaxpool.max_pool1d(x, 13).tolist(), jaxpool.explain(jaxpool.max_pool1d, x, 13))
"""


class Colab:
    """A new environment that can import the packages of this one, but for the editable jaxpool."""

    def __init__(self, folder):
        self.folder = folder
        venv.create(folder / "venv", symlinks=True)
        [self.packages] = folder.glob("venv/lib/python*/site-packages")
        (self.packages / "shared.pth").write_text(site.getsitepackages()[0])
        for name in ("content", "chosen", "stand_in/google/colab"):
            (folder / name).mkdir(parents=True)
        (folder / "stand_in/google/colab/files.py").write_text(FILES)
        (self.packages / "stand_in.pth").write_text(str(folder / "stand_in"))

    def choose(self, file, name=None):
        shutil.copy(file, self.folder / "chosen" / (name or file.name))

    def run(self, source="", kernels=False, before="", after=""):
        cell = "".join(json.loads(NOTEBOOK.read_text())["cells"][1]["source"])
        cell = re.sub(r'(?m)^SOURCE = ".*?"', f"SOURCE = {source!r}", cell)
        cell = cell.replace("KERNELS = False", f"KERNELS = {kernels}")
        command = [self.folder / "venv/bin/python", "-c", "\n".join([before, cell, after])]
        run = subprocess.run(command, cwd=self.folder / "content", capture_output=True, text=True)
        # Only the last exception counts, since a traceback may quote the cell's other messages.
        return run.stdout + ("FAILED " + run.stderr.rpartition("Error: ")[2]) * bool(run.returncode)


@pytest.fixture
def colab(tmp_path):
    return Colab(tmp_path)


@pytest.fixture
def git_url(small_source):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "All"]):
        subprocess.run([*git, *arguments], cwd=small_source, check=True, capture_output=True)
    return small_source.as_uri()


def test_without_a_source_it_takes_an_uploaded_wheel_once(colab, release):
    colab.choose(release["x86_64"], release["x86_64"].stem + " (1).whl")
    shown = colab.run(after=NEXT_CELL)
    assert shown.index("Choose a wheel") < shown.index("DIALOG")
    assert READY + "with its CPU kernels" in shown
    assert re.search(r"\[\[12.0\]\] max_pool1d .*: native\n", shown)
    again = colab.run()
    assert "DIALOG" not in again and READY in again


def test_from_git_it_installs_pure_jax_until_the_box_is_ticked(colab, git_url):
    shown = colab.run(f" {git_url} ", after=NEXT_CELL)
    assert f"Installing {git_url} as pure JAX" in shown and "DIALOG" not in shown
    assert READY + "as pure JAX" in shown
    assert re.search(r"\[\[12.0\]\] max_pool1d .*: xla\n", shown)

    shown = colab.run(f"git+{git_url}", kernels=True, before="import jaxpool")
    assert "compiling its kernels" in shown and "Restart the session" in shown
    assert READY + "with its CPU kernels" in shown

    # "Run all" neither compiles again, nor throws the kernels away.
    for kernels in (True, False):
        shown = colab.run(git_url, kernels)
        assert "Installing" not in shown and READY + "with its CPU kernels" in shown


def test_a_named_wheel_replaces_the_installed_one(colab, release):
    assert READY + "as pure JAX" in colab.run(release["pure"].as_uri())
    assert READY + "with its CPU kernels" in colab.run(str(release["x86_64"]))


def test_an_old_jax_is_reported_and_not_replaced(colab, release):
    old = colab.packages / "jax-0.4.0.dist-info"
    old.mkdir()
    (old / "METADATA").write_text("Metadata-Version: 2.1\nName: jax\nVersion: 0.4.0\n")
    (old / "RECORD").write_text(f"{old.name}/METADATA,,\n{old.name}/RECORD,,\n")
    shown = colab.run(str(release["pure"]))
    assert re.search(r"FAILED jaxpool needs jax>=[\d.]+, but this session has 0.4.0", shown)
    assert list(colab.packages.glob("jax-*")) == [old]


@pytest.mark.parametrize("source", ["jaxpool", "jaxpool==0.3.0", "not-uploaded.whl"])
def test_it_never_installs_by_name(colab, source):
    assert f"FAILED {source!r} is neither a .whl file nor a URL" in colab.run(source)


def test_it_shows_why_pip_failed(colab, release):
    colab.choose(release["aarch64"])
    assert "not a supported wheel on this platform" in colab.run().partition("FAILED")[2]


def test_it_says_what_to_do_after_a_cancelled_upload(colab):
    assert "FAILED Run this again and choose one wheel" in colab.run()


def test_outside_colab_it_says_what_to_fill_in(colab):
    (colab.packages / "stand_in.pth").unlink()
    assert "FAILED Fill in SOURCE" in colab.run()
