"""Padding modes, on every implementation."""

import re

import jax
import numpy as np
import oracle
import pytest
from catalogue.filters import Moments
from comparison import (
    Call,
    assert_same,
    assert_step,
    check,
    lightly_optimized,
    sample,
    training_step,
)
from jax.sharding import NamedSharding, PartitionSpec as P

import jaxpool as jp

MODES = ("zeros", "reflect", "replicate", "circular")
# The last window hangs over the padding on both axes.
OVERHANGING = {
    "kernel_size": (3, 2),
    "stride": (2, 3),
    "padding": ((2, 1), (1, 2)),
    "dilation": (1, 2),
    "ceil_mode": True,
}
# Several times as wide as the input, and mostly unread on the first axis.
WIDE = {
    "kernel_size": (2, 30),
    "stride": (11, 4),
    "padding": ((17, 20), (25, 14)),
    "dilation": (5, 1),
    "ceil_mode": True,
}
MASK = np.random.default_rng(0).random((2, 7, 5, 1)) < 0.6


@pytest.mark.quick
def test_worked_examples():
    x = np.array([3.0, 6.0, 12.0])
    means = {mode: jp.avg_pool(x, 3, 1, 1, padding_mode=mode, layout="T") for mode in MODES}
    assert_same(list(means.values()), [[3, 7, 6], [5, 7, 8], [4, 7, 10], [7, 7, 7]])
    zeros = jp.max_pool_with_indices([-3, -1], 2, 2, 1, padding_mode="Zeros", layout="T")
    assert_same(zeros, [[0, 0], [-1, -1]])


def test_the_oracle_pads_one_axis_after_another():
    def padded(modes):
        x, options = np.array([[[1, 2], [3, 4]]]), {"layout": "channels_first"}
        return oracle.sum_pool(x, (1, 1), padding=[(1, 0), (2, 0)], padding_mode=modes, **options)

    assert_same(padded(("zeros", "symmetric")).values[0], [[0] * 4, [2, 1, 1, 2], [4, 3, 3, 4]])
    assert_same(padded(("circular", "replicate")).values[0, :, 0], [3, 1, 3])


CASES = [
    ("max_pool_with_indices", "zeros", {}, "float32"),
    ("min_pool", "circular", {}, "bfloat16"),
    ("min_pool", "zeros", {"mask": MASK}, "int8"),
    ("avg_pool", "reflect", {}, "float16"),
    ("avg_pool", "circular", {"mask": MASK}, "float32"),
    ("avg_pool", ("zeros", "circular"), {"mask": MASK}, "float32"),
    ("avg_pool", ("reflect", "zeros"), {"mask": MASK}, "uint8"),
    ("avg_pool", ("zeros", "symmetric"), {"weights": np.float32(MASK + 0.5)}, "float32"),
    ("sum_pool", "replicate", {}, "uint8"),
    ("min_pool", "reflect", {}, "bool"),
]


@pytest.mark.parametrize(("name", "mode", "options", "dtype"), CASES)
def test_dilation_overhang_masks_and_special_values(name, mode, options, dtype, implementation):
    call = Call(name, 2, OVERHANGING | options | {"padding_mode": mode})
    x = sample((2, 7, 5, 3), dtype, "special" if call.selects else "normal")
    check(call, x, implementation, transform=lightly_optimized)


@pytest.mark.parametrize(
    "call",
    [
        Call("max_pool_with_indices", 2, {"padding_mode": "zeros", "mask": MASK}),
        Call("min_pool", 2, {"padding_mode": "reflect"}),
        Call("avg_pool", 2, {"padding_mode": "circular"}),
        Call("lp_pool", 2, {"padding_mode": "reflect", "p": 3}),
        Call("median_pool", 2, {"padding_mode": "replicate", "mask": MASK}),
        Moments("moments_pool", 2, {"padding_mode": "reflect", "mask": MASK}),
    ],
    ids=lambda call: call.name,
)
def test_padding_wider_than_the_input(call):
    x = sample((2, 7, 5, 3), kind="special" if call.selects else "normal")
    check(call.with_options(**WIDE), x, "xla", transform=lightly_optimized)


# Both axes are pooled in parts. The second ends in a shorter part, and hangs over its padding.
IN_PARTS = {
    "kernel_size": (20, 13),
    "stride": (1, 3),
    "padding": ((9, 9), (6, 7)),
    "ceil_mode": True,
}


@pytest.mark.parametrize(
    ("name", "options", "dtype"),
    [
        ("max_pool_with_indices", {"padding_mode": ("symmetric", "zeros")}, "bfloat16"),
        ("min_pool", {"padding_mode": ("zeros", "circular"), "mask": MASK[:, :4, :4]}, "int8"),
        ("avg_pool", {"padding_mode": "replicate", "mask": MASK[:, :4, :4]}, "float16"),
        ("sum_pool", {"padding_mode": "reflect"}, "uint8"),
    ],
)
def test_wide_padding_on_both_axes(name, options, dtype):
    call = Call(name, 2, IN_PARTS | options)
    x = sample((2, 4, 4, 3), dtype, "special" if call.selects else "normal")
    check(call, x, "xla", transform=lightly_optimized)


def test_a_long_sum_over_wide_padding_stays_accurate():
    x = np.full(5, 0.1, np.float32)
    mean = jp.avg_pool(x, 200_001, 1, "SAME", padding_mode="circular", layout="T")
    np.testing.assert_allclose(mean, 0.1, rtol=1e-5)


@pytest.mark.parametrize(
    ("shape", "layout"), [((2, 90, 40, 24), "channels_last"), ((1, 50, 40, 40), "channels_first")]
)
@pytest.mark.parametrize(("name", "mode"), [("max_pool", "circular"), ("avg_pool", "reflect")])
def test_the_kernels_pad_in_pieces_and_plan_no_copy(name, mode, shape, layout, native):
    options = {"kernel_size": (4, 3), "stride": 3, "padding": 2, "layout": layout}
    call, x = Call(name, 2, options | {"padding_mode": mode}), sample(shape)
    step = lightly_optimized(training_step(call.function("native"))).lower(x).compile()
    assert_step(call, x, step(x))
    assert step.memory_analysis().temp_size_in_bytes < x.nbytes / 4


@pytest.mark.parametrize(("mode", "padding"), [("circular", 1), ("reflect", 6)])
def test_a_sharded_axis_is_never_collected(mode, padding):
    options = {"kernel_size": (2 * padding + 1,), "stride": 1, "padding": padding}
    call, x = Call("avg_pool", 1, options | {"padding_mode": mode}), sample((256, 3))
    mesh = jax.make_mesh((4,), ("a",), (jax.sharding.AxisType.Auto,), devices=jax.devices("cpu"))
    split = jax.device_put(x, NamedSharding(mesh, P("a")))
    step = lightly_optimized(training_step(call.function())).lower(split).compile()
    assert_step(call, x, step(split))
    exchanges = re.findall(r"= (.*) (?:all-|collective-)[a-z-]+\(", step.as_text())
    assert max(map(int, re.findall(r"f32\[(\d+),3\]", str(exchanges)))) <= 4 * padding


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"padding_mode": "edge"}, 'called "replicate"'),
        ({"padding_mode": "wrap"}, 'called "circular"'),
        ({"padding_mode": "Constant"}, 'called "zeros"'),
        ({"padding_mode": "mirrored"}, "unknown.*reflect"),
        ({"padding_mode": "symmetric", "padding": "CAUSAL"}, "read the future"),
        ({"padding_mode": [None]}, "an entry of padding_mode is None"),
        ({"padding_mode": ("zeros", "reflect")}, "padding_mode gives 2"),
        ({"padding_mode": "zeros", "count_include_pad": False}, "count_include_pad=False"),
        ({"padding_mode": "reflect", "padding": "causal"}, "read the future"),
        ({"padding_mode": "circular", "padding": "CAUSAL"}, "read the future"),
    ],
)
def test_refusals(options, says):
    with pytest.raises(ValueError, match=f"^avg_pool1d: .*{says}"):
        jp.avg_pool1d(np.ones((4, 1)), 2, **options)
