"""The segment pools against the oracle."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import regions_oracle
from comparison import assert_rounded, assert_same, lightly_optimized, sample

import jaxpool

SEGMENTS = 5

# Between them, the channels fill every kind of block of the kernels, on every instruction set.
CASES = {
    "sum": ("segment_sum_pool", "NLC", (40,), 147, "float32", "special", False),
    "sum-weighted": ("segment_sum_pool", "NCHW", (5, 6), 3, "bfloat16", "normal", True),
    "avg": ("segment_avg_pool", "NDHWC", (3, 4, 5), 19, "float16", "normal", False),
    "avg-weighted": ("segment_avg_pool", "NLC", (40,), 2, "float32", "normal", True),
    "max": ("segment_max_pool", "NLC", (40,), 147, "float32", "special", False),
    "max-ties": ("segment_max_pool", "NCHW", (5, 6), 3, "bfloat16", "ties", False),
}


@pytest.mark.parametrize(
    "case", [pytest.param(case, marks=[pytest.mark.quick] * (case == "max")) for case in CASES]
)
def test_the_oracle(case, implementation):
    name, layout, sizes, channels, dtype, kind, weighted = CASES[case]
    rng, at = np.random.default_rng(0), layout.index("C")
    x, g = sample((2, *sizes, channels), dtype, kind), sample((2, SEGMENTS, channels), dtype)
    # Segment 1 is empty, and the cells that are left out hold NaN.
    ids = rng.choice([-1, 0, 2, 2, 3, 4, SEGMENTS], (2, *sizes))
    weights = {"weights": rng.random(ids.shape, "f")} if weighted else {}
    left_out = (ids < 0) | (ids == SEGMENTS)
    for array in (x, *weights.values()):
        array[left_out] = np.nan

    def run(x, ids, weights):
        def pool(x):
            options = weights | {"layout": layout, "implementation": implementation}
            y = getattr(jaxpool, name)(jnp.moveaxis(x, -1, at), ids, SEGMENTS, **options)
            return jnp.moveaxis(y, 1, -1) if at == 1 else y

        y, pull_back = jax.vjp(pool, x)
        return pool(x), y, pull_back(g)[0]

    oracle = functools.partial(getattr(regions_oracle, name), **weights)
    expected, terms = oracle(x, ids, g), oracle(np.abs(x), ids, np.abs(g))
    for actual, which in zip(lightly_optimized(run)(x, ids, weights), (0, 0, 1), strict=True):
        assert actual.dtype == x.dtype
        if name == "segment_max_pool":
            assert_same(actual, expected[which])
        else:
            assert_rounded(actual, expected[which], terms[which], steps=8)


def test_gradients_by_weights_with_a_nan_left_out_and_a_total_of_zero():
    x, ids = np.float32([2, 6, np.nan, 5]), np.array([0, 0, -1, 1])

    def total(x, weights):
        return jaxpool.segment_avg_pool(x, ids, 2, weights=weights, layout="T").sum()

    value, (by_x, by_weights) = jax.jit(jax.value_and_grad(total, (0, 1)))(
        x, np.float32([1, 3, 1, 0])
    )
    assert (value, by_x.tolist()) == (5, [0.25, 0.75, 0, 0])
    assert by_weights[:3].tolist() == [-0.75, 0.25, 0] and np.isfinite(by_weights[3])


@pytest.mark.parametrize("implementation", ["xla", "native"], indirect=True)
def test_a_long_segment_or_bin_keeps_its_accuracy(implementation):
    """Added up one after another, the first segment and the box are off by a hundredth."""
    x, options = (
        np.full(2_000_000, 0.1, np.float32),
        {"layout": "T", "implementation": implementation},
    )
    ids = np.maximum(np.arange(len(x)) - len(x) + 20000, 0)

    @lightly_optimized
    def means(x, ids):
        box = jaxpool.roi_align(x, [[0, 1e6]], 1, **options)
        return jaxpool.segment_avg_pool(x, ids, 20000, **options), box

    for y in means(x, ids):
        np.testing.assert_allclose(y, 0.1, rtol=1e-5)


def test_small_weights_have_finite_gradients():
    def mean(weights):
        return jaxpool.segment_avg_pool([2.0, 6.0], [0, 0], 1, weights=weights, layout="T").sum()

    gradient = lightly_optimized(jax.grad(mean))(np.float32([1e-25, 3e-25]))
    np.testing.assert_allclose(gradient, [-7.5e24, 2.5e24], rtol=1e-5)


@pytest.mark.parametrize("implementation", ["xla", "native"], indirect=True)
def test_a_maximum_keeps_nan_and_minus_infinity_in_a_large_array(implementation):
    x, ids = np.zeros((9000, 8), np.float32), np.arange(9000) % 3
    x[4000, 5], x[2::3] = np.nan, -np.inf
    y = jaxpool.segment_max_pool1d(x, ids, 4, implementation=implementation)
    assert_same(y[:, 5], [0, np.nan, -np.inf, 0])


@pytest.mark.parametrize("implementation", ["xla", "reference"])
def test_other_dtypes(implementation):
    def run(pool, x):
        return pool(x[:, None], np.uint8([0, 0, 2]), 3, implementation=implementation)[:, 0]

    pools = jaxpool.segment_sum_pool1d, jaxpool.segment_avg_pool1d, jaxpool.segment_max_pool1d
    inputs = np.int8([100, 101, -128]), np.array([True, True, False]), np.complex64([1j, 2, 3])
    results = lightly_optimized(
        lambda: [[run(pool, x) for pool in pools[: 2 + (x.dtype.kind != "c")]] for x in inputs]
    )()
    assert [[(y.dtype.name, y.tolist()) for y in ys] for ys in results] == [
        [("int32", [201, 0, -128]), ("float32", [100.5, 0, -128]), ("int8", [101, 0, -128])],
        [("int32", [2, 0, 0]), ("float32", [1, 0, 0]), ("bool", [True, False, False])],
        [("complex64", [2 + 1j, 0, 3]), ("complex64", [1 + 0.5j, 0, 3])],
    ]


@pytest.mark.parametrize("dtype", ["int64", "uint64", "uint32"])
def test_wide_ids_do_not_wrap_around_and_one_row_serves_the_whole_batch(dtype):
    ids = np.array([[1, np.iinfo(dtype).max, 2**32 + 1 if "64" in dtype else 2**31, 0]], dtype)
    y = jaxpool.segment_sum_pool(np.float32([[1, 2, 4, 8], [3, 5, 7, 9]]), ids, 2, layout="BT")
    assert y.tolist() == [[8, 1], [9, 3]]


X, IDS = np.ones((2, 5, 3), "f"), np.zeros((2, 5), int)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"segment_ids": IDS * 1.0}, TypeError, r"segment_ids.astype\(int\)"),
        ({"segment_ids": IDS > 0}, TypeError, "must hold integers"),
        ({"segment_ids": IDS[0]}, ValueError, r"without its channel axis, \(2, 5\)"),
        ({"segment_ids": IDS[:, :1]}, ValueError, "without its channel axis"),
        ({"segment_ids": np.zeros((3, 5), int)}, ValueError, "does not broadcast"),
        ({"weights": X}, ValueError, "weights has shape"),
        ({"weights": IDS - 1}, ValueError, "negative or NaN"),
        ({"weights": IDS * 1j}, TypeError, "weights"),
        ({"num_segments": 0}, ValueError, "at least 1"),
        ({"num_segments": 2.0}, TypeError, "takes integers"),
        ({"num_segments": 2**31}, ValueError, "limit"),
        ({"layout": None}, ValueError, "rank .* is not given"),
    ],
)
def test_bad_arguments(changes, error, message):
    arguments = {"x": X, "segment_ids": IDS, "num_segments": 2, "layout": "NLC"}
    with pytest.raises(error, match=rf"^segment_avg_pool: .*{message}"):
        jaxpool.segment_avg_pool(**arguments | changes)
