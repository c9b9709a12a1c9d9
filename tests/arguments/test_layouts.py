"""The letters of a layout, arrays without channels, and causal padding."""

import jax
import numpy as np
import pytest
from catalogue import core
from comparison import assert_same, lightly_optimized, sample

import jaxpool as jp

X = sample((2, 5, 4, 1))


def shape_after(function, *shape):
    return jax.eval_shape(function, jax.ShapeDtypeStruct(shape, np.float32)).shape


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        ("BTC", (2, 4, 6, 4, 10)),
        ("bct", (2, 4, 6, 8, 5)),
        ("BT", (2, 4, 6, 8, 5)),
        ("BHWC", (2, 4, 3, 4, 10)),
        ("NHW", (2, 4, 6, 4, 5)),
        ("NTHWC", (2, 2, 3, 4, 10)),
        ("NCTHW", (2, 4, 3, 4, 5)),
        ("DHW", (2, 4, 3, 4, 5)),
    ],
)
def test_letters(layout, expected):
    assert shape_after(lambda x: jp.sum_pool(x, 2, layout=layout), 2, 4, 6, 8, 10) == expected


@pytest.mark.parametrize("layout", ["BTD", "TBC", "NWH", "NC", "N", "", "BNT", "NTWC"])
def test_other_letters_are_refused(layout):
    with pytest.raises(ValueError, match=r"is unknown.*L, W, T, HW, DHW or THW"):
        jp.max_pool(X, 2, layout=layout)


@pytest.mark.parametrize("example", [slice(None), 0], ids=["NHW", "HW"])
def test_no_channel_axis_is_like_one_channel(example):
    def without(name, array):
        return array[example, 0] if name == "samples" else array[example, ..., 0]

    def both(x):
        pairs = []
        for call in core.calls(X.shape).values():
            arrays = {name: without(name, array) for name, array in call.arrays.items()}
            plain = call.with_options(layout="NHW", **arrays).function()(without("x", x))
            pairs += zip(*map(jax.tree.leaves, (plain, call.function()(x))), strict=True)
        return pairs

    for plain, full in lightly_optimized(both)(X):
        assert plain.shape == without("y", full).shape
        np.testing.assert_allclose(plain, without("y", full), rtol=1e-6)


def test_an_array_without_channels_needs_its_spatial_axes():
    assert jp.global_avg_pool(np.array([1.0, 3.0]), layout="T").tolist() == 2
    with pytest.raises(ValueError, match=r"shape \(4,\), but its layout has 2 spatial axes"):
        jp.max_pool(np.ones(4), 2, layout="HW")
    with pytest.raises(ValueError, match="read as NHW;"):
        jp.max_pool(X, 2, layout="NHW")


def test_a_window_with_entries_for_every_axis():
    with pytest.raises(ValueError, match=r"kernel_size.*spatial axes only") as error:
        jp.max_pool(X, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
    assert "Add a channel" not in str(error.value)


def test_hints_are_joined_by_one_full_stop():
    with pytest.raises(TypeError, match=r"given\. It takes .* window\. The other"):
        jp.max_unpool2d(X, X, 2)


@pytest.mark.quick
def test_causal_padding():
    x = np.array([[1, 2, 4, 8, 16, 32]])
    assert_same(jp.sum_pool(x, 2, 1, "CAUSAL", dilation=2, layout="BT"), [[1, 2, 5, 10, 20, 40]])
    assert_same(jp.sum_pool(x, 3, 2, "causal", ceil_mode=True, layout="BT"), [[1, 7, 28]])
    assert jp.pooled_size((6,), 9, 2, "CAUSAL", ceil_mode=True) == (3,)
    with pytest.raises(ValueError, match="is for one spatial axis, and there are 2"):
        jp.max_pool2d(X, 2, padding="CAUSAL")
