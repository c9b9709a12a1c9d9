"""Integers and cells must be the same on a device whose division is inexact."""

from functools import partial

import jax
import numpy as np
import pytest
from comparison import lightly_optimized, sample
from disturbed import disturbed_division

import jaxpool as jp

SCALE = np.float32(0.037)
# Each of these is a tie between two integers, or next to one.
TIES = ((np.arange(-1152, 1152) % 200 - 100.5) * SCALE).astype(np.float32).reshape(4, 6, 8, 12)
BYTES = sample((8, 12, 12, 12), "uint8")
WINDOW = {"kernel_size": (2, 3), "stride": 1, "padding": 1}
RESCALED = {"scale": SCALE, "zero_point": 131, "output_scale": SCALE, "output_zero_point": 9}

sliding = partial(jp.quantized_avg_pool2d, **WINDOW, zero_point=131)
adaptive = partial(jp.quantized_adaptive_avg_pool2d, output_size=(5, 7), zero_point=131)


def fake_quantized(x):
    return jp.fake_quantized_avg_pool2d(x, **WINDOW, **RESCALED, dtype="uint8")


def fake_quantize_and_its_gradient(x):
    y, pull_back = jax.vjp(lambda x, s: jp.fake_quantize(x, s, 60, "int8"), x, 0 * x + SCALE)
    return y, pull_back(1 + 0 * y)


CASES = {
    "quantize": (lambda x: jp.quantize(x, SCALE, 3, "int16"), TIES),
    "fake_quantize": (fake_quantize_and_its_gradient, TIES),
    "fake_quantized": (fake_quantized, TIES),
    "exact": (partial(sliding, count_include_pad=False, implementation="xla"), BYTES),
    "shifted": (partial(adaptive, output_zero_point=-5), sample(BYTES.shape, "int16")),
    "int32": (sliding, sample(BYTES.shape, "int32")),
    "rescaled": (partial(sliding, **RESCALED), BYTES),
    "rescaled_by_lax": (partial(sliding, **RESCALED, implementation="lax"), BYTES),
    "torch": (partial(sliding, emulate="torch"), BYTES),
    "torch_bins": (partial(adaptive, emulate="torch"), BYTES),
    "torch_bins_first": (partial(adaptive, emulate="torch", layout="NCHW"), BYTES),
    "xnnpack": (partial(sliding, **RESCALED, emulate="xnnpack"), BYTES),
    "litert": (partial(sliding, count_include_pad=False, emulate="litert"), BYTES),
    "onnxruntime": (partial(sliding, **RESCALED, emulate="onnxruntime"), BYTES),
    "bins": (partial(jp.adaptive_max_pool2d_with_indices, output_size=(4, 6)), TIES),
    "fractional": (
        lambda x: jp.fractional_max_pool2d_with_indices(x, 2, (4, 4), samples=[0.0, 0.5]),
        TIES,
    ),
}


@pytest.fixture(scope="module")
def results():
    def run():
        return {name: lightly_optimized(pool)(x) for name, (pool, x) in CASES.items()}

    plain = run()
    with disturbed_division():
        return plain, run()


@pytest.mark.parametrize("name", CASES)
def test_an_inexact_division_changes_nothing(name, results):
    plain, disturbed = (found[name] for found in results)
    jax.tree.map(np.testing.assert_array_equal, disturbed, plain)
