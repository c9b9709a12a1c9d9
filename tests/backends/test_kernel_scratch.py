"""The kernels' own scratch memory, which `memory_analysis` does not see, stays in proportion."""

import ctypes
import platform
import re
from pathlib import Path

import catalogue
import jax
import numpy as np
import pytest
from comparison import Call, training_step

pytestmark = [
    pytest.mark.usefixtures("native"),
    pytest.mark.lightly_optimized,
    pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs Linux and glibc"),
]

SHAPE = (1, 256, 256, 32)
MASK = np.random.default_rng(0).random((*SHAPE[:-1], 1)) < 0.9
_LONG = {"kernel_size": (129, 129), "stride": 1, "padding": 64, "padding_mode": "reflect"}
_APART = {"kernel_size": (128, 128), "stride": 128, "padding": 0}
# Windows so large that no part of them fits a cache.
LARGE = {
    "masked global moments": Call("global_moments_pool", 2, {"mask": MASK}),
    "long moments": Call("moments_pool", 2, _LONG | {"mask": MASK}),
    "moments apart": Call("moments_pool", 2, _APART | {"mask": MASK}),
    "blur apart": Call("blur_pool", 2, _APART),
    "long average": Call("avg_pool", 2, _LONG | {"mask": MASK}),
    "long maximum": Call("max_pool", 2, _LONG),
}
CALLS = {k: call for k, call in catalogue.calls(SHAPE).items() if call.served_by_kernels()} | LARGE


def status(field):
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def peak_growth(run):
    """By how many bytes the memory of the process grows while `run` runs."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # This resets the peak.
    before = status("VmRSS")
    jax.block_until_ready(run())
    return status("VmHWM") - before


@pytest.mark.parametrize("name", CALLS)
def test_scratch_is_at_most_a_few_inputs(name):
    call = CALLS[name]
    x, arrays = jax.block_until_ready(jax.device_put((catalogue.image(SHAPE), call.arrays)))
    step = jax.jit(training_step(call.function("native"))).lower(x, **arrays).compile()
    known = step.memory_analysis()
    growth = peak_growth(lambda: step(x, **arrays))
    scratch = growth - known.temp_size_in_bytes - known.output_size_in_bytes
    assert scratch < 6 * x.nbytes
