"""Kernels that are missing or refused, and programs that were compiled in another process."""

import os
import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import jaxlib
import numpy as np
import pytest
from jax.experimental.serialize_executable import serialize

import jaxpool
from jaxpool._src.backends.native import kernels, library, probe

pytestmark = pytest.mark.quick


def python(script, folder):
    paths = os.pathsep.join([str(folder), str(Path(jaxpool.__file__).parents[1])])
    environment = os.environ | {"PYTHONPATH": paths}
    command = [sys.executable, "-c", script]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True)


LOAD = """
import pathlib, pickle
import jax, jaxpool, numpy as np
from jax.experimental.serialize_executable import deserialize_and_load

program = deserialize_and_load(*pickle.loads(pathlib.Path("program").read_bytes()))
print(program(np.arange(4, dtype="f")[:, None]).tolist())
"""


def test_a_program_compiled_ahead_of_time_runs_in_a_new_process(native, tmp_path):
    pool = jax.jit(lambda x: jaxpool.max_pool1d(x, 2, implementation="native"))
    compiled = pool.lower(np.zeros((4, 1), "f")).compile()
    (tmp_path / "program").write_bytes(pickle.dumps(serialize(compiled)))
    assert python(LOAD, tmp_path) == "[[1.0], [3.0]]\n"


# It answers XLA's question for its version, as a real handler does.
FUTURE_HANDLER = """
#include "xla/ffi/api/c_api.h"
extern "C" XLA_FFI_Error* jaxpool_handler(XLA_FFI_CallFrame* frame) {
  auto* metadata = reinterpret_cast<XLA_FFI_Metadata_Extension*>(frame->extension_start)->metadata;
  metadata->api_version = {XLA_FFI_Api_Version_STRUCT_SIZE, nullptr, 99, 0};
  return nullptr;
}
"""
POOL = """
import jax, jaxpool, numpy as np
x = np.arange(4, dtype="f")[:, None]
print(jaxpool.max_pool1d(x, 2).tolist(), jaxpool.explain(jaxpool.max_pool1d, x, 2))
"""


def test_pure_jax_serves_when_xla_refuses_the_version_of_the_kernels(native, tmp_path):
    package = Path(jaxpool.__file__).parent
    copy = shutil.copytree(package, tmp_path / "jaxpool") / library.PATH.relative_to(package)
    # All other symbols come from the real library.
    real = copy.rename(tmp_path / "libreal.so")
    (tmp_path / "future.cc").write_text(FUTURE_HANDLER)
    headers = Path(jaxlib.__file__).parent / "include"
    linking = ["-shared", "-fPIC", "-Wl,--no-as-needed", real, "-o", copy]
    subprocess.run(["c++", "-w", "-I", headers, tmp_path / "future.cc", *linking], check=True)
    printed = python(POOL, tmp_path)
    assert printed.startswith("[[1.0], [3.0]] max_pool1d (window_max): xla\n")
    assert re.search("not native: XLA refused .*version.*--no-build-isolation", printed, re.S)


def test_pure_jax_serves_when_xla_refuses_a_call_of_the_kernels(native, monkeypatch, request):
    def unknown(operation, x):
        return jax.ffi.ffi_call("jaxpool_unknown", x)(x)

    monkeypatch.setattr(kernels, "over_windows", unknown)
    probe._failure.cache_clear()
    request.addfinalizer(probe._failure.cache_clear)
    x = np.arange(13, dtype=np.float32)[:, None]
    assert jaxpool.max_pool1d(x, 13).tolist() == [[12]]
    [choice] = jaxpool.explain(jaxpool.max_pool1d, x, 13)
    assert "XLA refused" in choice.passed_over["native"]
