"""These tests read the files that `make dist` wrote. `make test-dist` runs them."""

import shutil
import subprocess
from pathlib import Path

import pytest

import jaxpool

DIST = Path(__file__).parents[2] / "dist"


@pytest.fixture(scope="session")
def release():
    """The path of each file of a release."""
    endings = {
        "source": ".tar.gz",
        "pure": "-py3-none-any.whl",
        "x86_64": "-py3-none-manylinux*_x86_64.whl",
        "aarch64": "-py3-none-manylinux*_aarch64.whl",
    }
    name = f"jaxpool-{jaxpool.__version__}"
    files = {kind: path for kind, ending in endings.items() for path in DIST.glob(name + ending)}
    assert len(files) == len(list(DIST.glob("*"))) == len(endings), "run `make dist` first"
    return files


@pytest.fixture
def small_source(release, tmp_path):
    """The source distribution, unpacked, with kernels that compile in an instant and do nothing."""
    subprocess.run(["tar", "-xzf", release["source"], "-C", tmp_path], check=True)
    [folder] = tmp_path.glob("jaxpool-*")
    shutil.rmtree(folder / "csrc")
    (folder / "csrc").mkdir()
    (folder / "csrc/nothing.cc").write_text('#include "xla/ffi/api/c_api.h"\n')
    return folder
