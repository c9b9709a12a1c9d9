"""The segment pools against the oracle."""

import jax
import numpy as np
import pytest
from catalogue.segments import OverSegments, SegmentMoments, Softmax
from comparison import assert_same, check, lightly_optimized, sample, training_step

import jaxpool

SEGMENTS = 5

# Between them, the channels fill every kind of block of the kernels, on every instruction set.
CASES = {
    "sum": ("segment_sum_pool", "NLC", (40,), 147, "float32", "special", None),
    "sum-weighted": ("segment_sum_pool", "NCHW", (5, 6), 3, "bfloat16", "normal", "cell"),
    "avg": ("segment_avg_pool", "NDHWC", (3, 4, 5), 19, "float16", "normal", None),
    "avg-weighted": ("segment_avg_pool", "NLC", (40,), 2, "float32", "normal", "cell"),
    "avg-by-channel": ("segment_avg_pool", "NCL", (40,), 3, "float32", "normal", "element"),
    "max": ("segment_max_pool", "NLC", (40,), 147, "float32", "special", None),
    "max-ties": ("segment_max_pool_with_indices", "NCHW", (5, 6), 3, "bfloat16", "ties", None),
    "min": ("segment_min_pool", "NLC", (40,), 19, "float32", "special", None),
    "moments": ("segment_moments_pool", "NCL", (40,), 3, "float32", "normal", "element"),
    "softmax": ("segment_softmax", "NCHW", (5, 6), 19, "float32", "special", None),
}
KINDS = {"segment_moments_pool": SegmentMoments, "segment_softmax": Softmax}


@pytest.mark.parametrize(
    "case", [pytest.param(case, marks=[pytest.mark.quick] * (case == "max")) for case in CASES]
)
def test_the_oracle(case, implementation):
    name, layout, sizes, channels, dtype, kind, weighted = CASES[case]
    rng, at = np.random.default_rng(0), layout.index("C")
    x = sample((2, *sizes, channels), dtype, kind)
    # Segment 1 is empty, and the cells that are left out hold NaN.
    ids = rng.choice([-1, 0, 2, 2, 3, 4, SEGMENTS], (2, *sizes))
    weights = rng.random(x.shape, "f")
    for array in (x, weights):
        array[(ids < 0) | (ids == SEGMENTS)] = np.nan
    options = {"segment_ids": ids, "num_segments": SEGMENTS}
    options["layout"] = "channels_first" if at == 1 else "channels_last"
    if weighted:
        options["weights"] = weights[..., 0] if weighted == "cell" else np.moveaxis(weights, -1, at)
    call = KINDS.get(name, OverSegments)(name, len(sizes), options)
    check(call, np.moveaxis(x, -1, at), implementation, transform=lightly_optimized)


EVERY = [
    "sum_pool",
    "avg_pool",
    "max_pool",
    "min_pool",
    "max_pool_with_indices",
    "moments_pool",
    "softmax",
]
every_function = pytest.mark.parametrize("pool", [getattr(jaxpool, f"segment_{n}") for n in EVERY])


@every_function
@pytest.mark.parametrize("implementation", [None, "xla"])
def test_axis_gives_what_a_layout_gives(pool, implementation):
    x, ids = sample((2, 9, 3, 4)), np.random.default_rng(0).integers(-1, 4, (1, 9))

    def everything(x, ids, **where):
        def run(x):
            return jax.tree.leaves(pool(x, ids, 3, **where, implementation=implementation))

        return *run(x), training_step(lambda x: run(x)[0])(x)[1]

    @lightly_optimized
    def three_ways(x):
        first = everything(x.transpose(0, 2, 3, 1), ids[:, None, None], axis=-1)
        merged = everything(x.reshape(2, 9, 12), ids, layout="BTC")
        return everything(x, ids, axis=1), first, merged

    for heads, first, merged in zip(*three_ways(x), strict=True):
        np.testing.assert_allclose(heads, merged.reshape(2, -1, 3, 4), atol=1e-6, strict=True)
        np.testing.assert_allclose(heads, first.transpose(0, 3, 1, 2), atol=1e-6, strict=True)


@every_function
def test_a_graph_without_edges(pool):
    def run(x):
        return jax.tree.leaves(pool(x, [], 3, axis=0))

    x = np.zeros((0, 2, 4), "f")
    results, gradient = lightly_optimized(
        lambda x: (run(x), jax.grad(lambda x: run(x)[0].sum())(x))
    )(x)
    assert gradient.shape == x.shape
    for y in results:
        shape = x.shape if pool is jaxpool.segment_softmax else (3, 2, 4)
        assert_same(y, np.full(shape, -1 if y.dtype == np.int32 else 0))


def test_attention_on_sharded_heads_does_not_communicate():
    def attend(scores, values, ids):
        weights = jaxpool.segment_softmax(scores, ids, 5, axis=0)[..., None]
        y = jaxpool.segment_sum_pool(values, ids, 5, axis=0, weights=weights)
        return y + jaxpool.segment_max_pool(values, ids, 5, axis=0)

    mesh = jax.sharding.Mesh(np.reshape(jax.devices("cpu"), (4, 2)), ("a", "b"))
    scores, values = (
        jax.ShapeDtypeStruct(shape, "f", sharding=jax.NamedSharding(mesh, spec))
        for shape, spec in [((40, 8), jax.P(None, "a")), ((40, 8, 4), jax.P(None, "a", "b"))]
    )
    step = training_step(lambda values, scores, ids: attend(scores, values, ids))
    text = (
        lightly_optimized(step)
        .lower(values, scores=scores, ids=np.arange(40) % 5)
        .compile()
        .as_text()
    )
    assert not any(word in text for word in ("all-gather", "all-reduce", "all-to-all", "permute"))


def test_softmax_at_the_ends_of_the_range():
    inf, nan = np.inf, np.nan
    x = np.float32([3e38, 3e38, -3e38, -inf, -inf, inf, 1, nan, 0, -inf])
    ids = np.array([0, 0, 0, 1, 1, 2, 2, 9, 3, 3])
    y, pull_back = jax.vjp(lambda x: jaxpool.segment_softmax(x, ids, 4, axis=0), x)
    assert_same(y, [0.5, 0.5, 0, 0, 0, nan, nan, 0, 1, 0])
    cotangent = np.float32([4, 0, 1, 1, 2, 1, 1, nan, 1, 2])
    assert_same(pull_back(cotangent)[0], [1, -1, 0, 0, 0, nan, nan, 0, 0, 0])


def test_a_cell_that_is_left_out_takes_no_part_in_the_tangent_of_softmax():
    def softmax(x):
        return jaxpool.segment_softmax(x, [0, 0, -1], 1, axis=0)

    _, tangent = jax.jvp(softmax, [np.zeros(3, "f")], [np.float32([4, 0, np.nan])])
    assert_same(tangent, [1, -1, 0])


def test_the_gradient_of_a_variance_whose_mean_is_no_float():
    def variance(x):
        return jaxpool.segment_moments_pool(x, [0, 0], 1, axis=0).variance[0]

    assert_same(jax.grad(variance)(np.float32([2**23, 2**23 + 1])), [-0.5, 0.5])


@pytest.mark.parametrize("implementation", ["xla", "native"], indirect=True)
def test_moments_under_an_offset_and_at_the_ends_of_the_range(implementation):
    rng = np.random.default_rng(0)
    parts = [
        1e6 + rng.normal(size=5000),
        [3e38] * 3,
        [1e19, -1e19] * 4,
        [0.1] * 7,
        [3e38, -3e38, -3e38],
    ]
    x, ids = np.concatenate(parts).astype("f"), np.repeat(np.arange(5), list(map(len, parts)))
    for weights in (None, 1e-37 * (1 + rng.random(len(x), "f"))):
        options = {"axis": 0, "weights": weights, "implementation": implementation}
        mean, variance = jaxpool.segment_moments_pool(x, ids, 5, **options)
        for i in range(5):
            cells, shares = (
                np.float64(x[ids == i]),
                None if weights is None else np.float64(weights[ids == i]),
            )
            centre = np.average(cells, weights=shares)
            spread = np.average((cells - centre) ** 2, weights=shares) * (np.ptp(cells) > 0)
            np.testing.assert_allclose(mean[i], centre, atol=3e-7 * np.abs(cells).max())
            np.testing.assert_allclose(variance[i], np.inf if i == 4 else spread, rtol=2e-6)


def test_gradients_of_moments_by_weights_and_of_a_mean_beside_nan():
    def both(x, weights):
        return jaxpool.segment_moments_pool(x, [0, 0, 1, 1, -1], 2, weights=weights, axis=0)

    x, weights = np.float32([2, 6, 1, np.nan, np.nan]), np.float32([1, 3, 1, 1, np.nan])
    assert_same(
        jax.jit(jax.grad(lambda x: both(x, weights).mean.sum()))(x), [0.25, 0.75, 0.5, 0.5, 0]
    )
    by_weights = jax.jit(jax.grad(lambda w: both(x, w).variance[0]))(weights)
    np.testing.assert_allclose(by_weights[np.array([0, 1, 4])], [1.5, -0.5, 0], atol=1e-6)


def test_tiny_weights_and_weights_that_take_no_part():
    weights = np.float32([np.exp(-85), np.exp(-85), np.nan, -1])
    y = jaxpool.segment_avg_pool(
        np.float32([1e-3, 3e-3, 1, 1]), [0, 0, 1, -1], 1, weights=weights, axis=0
    )
    np.testing.assert_allclose(y, [2e-3], rtol=1e-6)


@pytest.mark.parametrize(
    ("x", "weights", "expected"),
    [
        ([3] * 7, [1] * 7, 3),
        ([2**-120] * 999, [1] * 999, 2**-120),
        ([np.inf, 1], [1e-30, 1e10], np.inf),
    ],
)
def test_a_weighted_average_divides_after_its_sum(x, weights, expected):
    ids = np.zeros(len(x), int)
    y = jaxpool.segment_avg_pool(np.float32(x), ids, 1, weights=np.float32(weights), axis=0)
    assert_same(y, [expected])


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int32", "bool"])
def test_the_minimum_of_integers_at_their_ends(dtype):
    x, ids = sample((40, 3), dtype, "ties"), np.arange(40) % 20 * 2
    expected = np.zeros((40, 3), dtype)
    expected[::2] = np.minimum(x[:20], x[20:])
    np.testing.assert_array_equal(jaxpool.segment_min_pool1d(x, ids, 40), expected, strict=True)


def test_a_minimum_keeps_the_sign_of_zero(implementation):
    x = np.float32([1, -0.0, 0.0, 1])
    y = jaxpool.segment_min_pool(x, [0, 0, 1, 1], 3, axis=0, implementation=implementation)
    assert np.signbit(y).tolist() == [True, False, False]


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
        ({"weights": X[0]}, ValueError, "weights has shape .* as many axes as x"),
        ({"weights": X[..., :2]}, ValueError, "weights has shape .* does not broadcast"),
        ({"x": np.ones((2, 5, 4, 3))}, ValueError, r"pass axis=1\.$"),
        ({"segment_ids": IDS[:, 0]}, ValueError, r"pass axis=0\.$"),
        ({"layout": None, "axis": (0, 2)}, ValueError, "next to each other"),
        ({"layout": None, "axis": 0}, ValueError, r"up to its last pooled axis, \(2,\)"),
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
