"""Ties, NaN, infinities, signed zeros and huge values, at small and at real sizes."""

import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from comparison import LAYOUTS, Call, check, lightly_optimized, sample, shape_of

import jaxpool

# The windows of well-known networks, each of which may have a lowering of its own.
NETWORK_WINDOWS = {
    "resnet": ((57, 56), {"kernel_size": (3, 3), "stride": 2, "padding": 1}),
    "vgg": ((28, 29), {"kernel_size": (2, 2)}),
    "inception": ((17, 17), {"kernel_size": (3, 3), "stride": 1, "padding": 1}),
    "yolo": ((20, 20), {"kernel_size": (5, 5), "stride": 1, "padding": 2}),
    "video": ((6, 14, 14), {"kernel_size": (3, 3, 3), "stride": (1, 2, 2), "padding": "SAME"}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", ["max_pool_with_indices", "avg_pool"])
@pytest.mark.parametrize(
    ("network", "implementation"),
    [
        *[pytest.param("resnet", how, marks=pytest.mark.quick) for how in ("xla", "native")],
        # The reference has one lowering for all windows.
        pytest.param("resnet", "reference", marks=[pytest.mark.quick, pytest.mark.slow]),
        *itertools.product(["vgg", "inception", "yolo", "video"], ["xla", "native"]),
    ],
    indirect=["implementation"],
)
@pytest.mark.fully_optimized
def test_real_sizes(network, name, layout, implementation):
    sizes, window = NETWORK_WINDOWS[network]
    x = sample(shape_of(sizes, layout, channels=20), kind="special")
    call = Call(name, len(sizes), window | {"layout": layout})
    check(call, x, implementation, cotangents="special")


@pytest.mark.quick
@pytest.mark.parametrize("size", [4092, 4096])
@pytest.mark.fully_optimized
def test_nan_wins_on_both_sides_of_4096_elements(size, implementation):
    x = sample((size, 1))
    x[[1, 8, 10, size - 1]] = np.nan
    x[16:20] = np.nan

    @jax.jit
    def run(x):
        how = {"implementation": implementation}
        sliding = jaxpool.max_pool1d(x, 4, **how), jaxpool.min_pool1d(x, 4, **how)
        return *sliding, jaxpool.global_max_pool1d(x, **how)

    largest, smallest, overall = run(x)
    np.testing.assert_array_equal(largest[:, 0], x.reshape(-1, 4).max(1))
    np.testing.assert_array_equal(smallest[:, 0], x.reshape(-1, 4).min(1))
    assert np.isnan(overall).all()


def test_every_mix_of_special_values_in_a_window(implementation):
    """Each channel is one of the 6 ** 4 ways to fill a 2×2 window."""
    values = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0], np.float32)
    x = values[np.indices((6,) * 4).reshape(2, 2, -1)]
    window = {"kernel_size": (2, 2), "stride": 1, "padding": 1}
    for name in ("max_pool_with_indices", "min_pool", "avg_pool"):
        check(Call(name, 2, window), x, implementation, cotangents="special")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("sum_pool", {"kernel_size": (5,), "stride": 1}),
        ("avg_pool", {"kernel_size": (130,), "stride": 1, "padding": "SAME"}),
        ("adaptive_avg_pool", {"output_size": (17,)}),
    ],
    ids=["short", "long", "adaptive"],
)
def test_an_outlier_affects_only_its_own_windows(name, options, implementation):
    x = sample((1100, 4))
    x[500] = [1e30, np.inf, -np.inf, np.nan]
    check(Call(name, 1, options), x, implementation)


@pytest.mark.parametrize("name", ["max_pool_with_indices", "sum_pool"])
def test_dilated_taps_that_miss_a_single_cell(name, implementation):
    """XLA takes a dilated `reduce_window` around one cell for a copy."""
    window = {"kernel_size": (2,), "stride": 1, "padding": 1, "dilation": 2}
    check(Call(name, 1, window), sample((2, 1, 3)), implementation)


@pytest.mark.parametrize("cells", [255, 256, 65535, 65536])
def test_the_last_tap_wins_where_winners_need_a_wider_dtype(cells, implementation):
    x = np.arange(cells, dtype=np.float32)[:, None]
    call = Call("max_pool_with_indices", 1, {"kernel_size": (cells,)})
    check(call, x, implementation, transform=lightly_optimized)


def test_indices_are_exact_beyond_float32(implementation):
    size = 2**24 + 2
    x = jnp.zeros((size, 1), np.uint8).at[-1].set(1)
    _, indices = jaxpool.max_pool1d_with_indices(x, 2, size - 2, implementation=implementation)
    assert indices.ravel().tolist() == [0, size - 1]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_clamp_keeps_nan_and_cuts_gradients(layout):
    x = sample(shape_of((40,), layout), kind="special")
    low = np.array([-1, -0.5, -math.inf], np.float32).reshape(shape_of((1,), layout, ()))
    options = {"kernel_size": (2,), "output_min": low, "output_max": 0.5, "layout": layout}
    check(Call("avg_pool", 1, options), x, None, cotangents="special")


def test_a_clamp_bound_beyond_int32_does_not_wrap_around():
    y = jaxpool.avg_pool1d(np.full((2, 1), 5.0), 2, output_min=-(2**32) + 9, output_max=2**32)
    assert y.item() == 5


@pytest.mark.parametrize("implementation", ["reference", "xla"])
@pytest.mark.parametrize(("rank", "layout"), [(1, "channels_first"), (3, "channels_last")])
@pytest.mark.lightly_optimized
def test_fractional_pooling_and_unpooling(rank, implementation, layout):
    sizes, kernels, outs = (23, 6, 7)[:rank], (3, 2, 1)[:rank], (9, 5, 1)[:rank]
    x = sample(shape_of(sizes, layout), kind="special")
    samples = np.random.default_rng(0).random((2, 3, rank), np.float32)
    samples[0, :2] = [[0], [np.nextafter(np.float32(1), 0)]]
    options = {"kernel_size": kernels, "output_size": outs, "samples": samples, "layout": layout}
    call = Call("fractional_max_pool_with_indices", rank, options)
    check(call, x, implementation, cotangents="special")

    pooled = call.expected(x)
    options = {"indices": pooled.indices, "output_size": sizes, "layout": layout}
    values = sample(pooled.indices.shape, kind="special", seed=3)
    check(Call("max_unpool", rank, options), values, implementation, cotangents="special")


@pytest.mark.quick
@pytest.mark.fully_optimized
def test_small_disjoint_windows_keep_every_nan_in_a_large_array(implementation):
    x = np.zeros((2, 64, 64, 16), np.float32)
    x[:, ::6, 1::4, ::3] = np.nan
    y = jaxpool.max_pool2d(x, 2, implementation=implementation)
    wanted = np.isnan(x).reshape(2, 32, 2, 32, 2, 16).any((2, 4))
    np.testing.assert_array_equal(np.isnan(y), wanted)
