"""Means with variances."""

import functools
import pickle

import jax
import numpy as np
import oracle
import pytest
from catalogue.filters import Moments
from comparison import assert_same, check, lightly_optimized, sample, shape_of

import jaxpool as jp
from jaxpool._src import operations as ops
from jaxpool._src.backends.protocol import Target
from jaxpool._src.geometry.window import Sliding, Window
from jaxpool._src.lowering import dispatch


@pytest.mark.quick
def test_the_moments_of_large_numbers():
    x = np.array([10000, 10001, 10002], np.float32)
    for both in (jp.moments_pool(x, 3, layout="T"), jp.global_moments_pool(x, layout="T")):
        assert isinstance(pickle.loads(pickle.dumps(both)), jp.Moments)
        assert (both.mean.item(), both.variance.item()) == (10001, np.float32(2 / 3))


@pytest.mark.parametrize(
    ("sizes", "layout", "options"),
    [
        ((14, 9), "channels_last", {"kernel_size": (3, 3), "stride": 2, "ceil_mode": True}),
        ((13, 7), "channels_last", {"kernel_size": (5, 2), "stride": 1, "padding": 1}),
        ((90,), "channels_first", {"kernel_size": (23,), "stride": 1, "padding": 11}),
    ],
)
def test_offsets_that_differ_within_a_plane(sizes, layout, options, implementation):
    """The variance and its gradient are held to their own size, and not to that of the mean."""
    x = sample(shape_of(sizes, layout))
    x += np.float32(1e4) * (np.arange(x.size) // (x.size // 4) % 2).reshape(x.shape)
    options = options | {"layout": layout}
    result = oracle.moments_pool(x, parts=(0, 1), **options)
    cotangent = sample(result.values.shape, seed=1) * (result.values < 100)

    @lightly_optimized
    def step(x):
        pool = jax.tree_util.Partial(jp.moments_pool, **options, implementation=implementation)
        variance, pull_back = jax.vjp(lambda x: pool(x).variance, x)
        return variance, pull_back(cotangent)[0]

    variance, gradient = step(x)
    np.testing.assert_allclose(variance, result.values, rtol=2e-6)
    np.testing.assert_allclose(gradient, result.gradient(cotangent), atol=2e-6)


def test_equal_cells_and_cells_that_are_not_finite(implementation):
    x = np.full((3, 100), 12345.678, np.float32)
    x[1, 0], x[2, -1] = np.inf, np.nan
    mean, variance = jp.moments_pool(x, 49, 1, layout="BT", implementation=implementation)
    expected = np.full((3, 52), x[0, 0])
    expected[1, 0], expected[2, -1] = np.inf, np.nan
    assert_same(mean, expected)
    assert_same(variance, np.where(np.isfinite(expected), 0, np.nan))


def test_moments_with_a_mask_a_mode_and_a_correction(implementation):
    mask = np.random.default_rng(0).random((2, 1, 4, 5, 3)) < 0.2
    options = {"kernel_size": (2, 1, 3), "stride": 1, "padding": (1, 0, 1), "correction": 2}
    options |= {"padding_mode": "zeros", "mask": mask, "layout": "channels_first"}
    x = np.where(mask, sample((2, 3, 4, 5, 3)), np.nan)
    check(Moments("moments_pool", 3, options), x, implementation, transform=lightly_optimized)


def test_global_moments_and_their_gradient_by_the_weights():
    x, weights = sample((2, 50, 3)) + np.float32(1e4), np.abs(sample((2, 50, 1), seed=1))
    direction = sample(weights.shape, seed=2)

    def exact(step):
        moved = weights.astype(float) + step * direction.astype(float)
        options = {"rank": 1, "keepdims": True, "weights": moved, "parts": (0, 1)}
        return oracle.global_moments_pool(x, **options).values[:, 0]

    def variance(weights):
        return jp.global_moments_pool1d(x, weights=weights).variance

    value, slope = lightly_optimized(lambda w: jax.jvp(variance, [w], [direction]))(weights)
    np.testing.assert_allclose(value, exact(0), rtol=2e-6)
    np.testing.assert_allclose(slope, (exact(1e-5) - exact(-1e-5)) / 2e-5, atol=1e-5)
    lone = jp.global_moments_pool1d(x, mask=np.eye(2, 50, 49, int)[..., None], correction=1)
    assert_same(lone, [[x[0, 49], [0] * 3], np.zeros((2, 3))])


def test_global_moments_overflow_only_if_the_variance_does(implementation):
    x = np.stack([np.full(1000, 1e30), np.tile([1e18, -1e18], 500)]).astype(np.float32)
    filler = np.array([[1, 3, 1e30]], np.float32)

    @lightly_optimized
    def variances(x, filler):
        options = {"layout": "BT", "implementation": implementation}
        calls = (x, None), (x, np.ones((1, 1))), (filler, [[1, 1, 0]])
        return [jp.global_moments_pool(y, weights=w, **options).variance for y, w in calls]

    np.testing.assert_allclose(np.concatenate(variances(x, filler)), [0, 1e36, 0, 1e36, 1], 1e-5)


X = np.ones((2, 4, 3), np.float32)


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"weights": X * np.nan}, "hold nan"),
        ({"weights": X, "correction": 1}, "need correction=0"),
        ({"correction": -1}, "correction=-1"),
    ],
)
def test_refusals(options, says):
    with pytest.raises(ValueError, match=f"^global_moments_pool1d: .*{says}"):
        jp.global_moments_pool1d(X, **options)


def test_the_mean_of_a_window_that_is_mostly_zeros():
    x = np.float32(0.7521645) * np.eye(300, dtype=np.float32)
    x = np.pad(x, [(0, 0), (0, 1)])
    mean = jp.moments_pool(x, 300, layout="BT", implementation="xla").mean
    np.testing.assert_allclose(mean, x[0, 0] / 300, rtol=2e-6)


def for_an_accelerator(x, kernel, mask=None):
    """The moments of rows and their gradient, in the forms that a GPU gets."""
    size = x.shape[-1]
    operation = ops.WindowMoments(
        Window([Sliding(size, size // kernel, kernel, kernel)], (-1,)),
        correction=0,
        masked=mask is not None,
    )
    run = dispatch.lowered(dispatch.Request("test", "xla"), Target(("cuda",)))
    arrays = [x] if mask is None else [x, mask]
    mean, variance = run(operation, *arrays)
    ones = np.ones(mean.shape, x.dtype)
    return mean, variance, run(operation.like(ops.MomentGradient), ones, ones, *arrays)


def extreme_rows(size):
    """Rows at both ends of float32's range, with their means and variances."""
    lone, signs = np.eye(1, size, 1)[0], np.resize([1, -1], size)
    rows = [np.full(size, value) for value in (3e38, -3.3e38, 1e-33, 12345.678, 0.1)]
    rows += [
        signs * 1.4e19,
        lone * 1e19 * size**0.5,
        signs * 3e-19 + 1e-19,
        signs * 3e38,
        lone * 3e38,
    ]
    x = np.array(rows, np.float32)
    mean, variance = x.astype(float).mean(1), x.astype(float).var(1)
    return (
        x,
        mean,
        np.where(variance > 3.4e38, np.inf, np.where(np.arange(len(x)) < 5, 0, variance)),
    )


def assert_extreme_rows(got, x, mean, variance):
    assert_same(got[0][:5, 0], x[:5, 0])
    assert (np.abs(got[0][:, 0] - mean) <= 2e-6 * np.abs(x.astype(float)).mean(1)).all()
    # XLA flushes each term that is subnormal.
    np.testing.assert_allclose(got[1][:, 0], variance, rtol=2e-6, atol=np.finfo("f").tiny)


@pytest.mark.fully_optimized
@pytest.mark.parametrize("size", [4, 70])
def test_the_ends_of_the_range(size, implementation):
    x, *expected = extreme_rows(size)
    options = {"layout": "BT", "implementation": implementation}

    @jax.jit
    def run(x):
        whole = functools.partial(jp.global_moments_pool, x, keepdims=True, **options)
        return whole(), jp.moments_pool(x, size, 1, [(0, 1)], **options)

    for got in run(x):
        assert_extreme_rows(jax.device_get(got), x, *expected)


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("windows", [1, 2])
def test_the_forms_for_an_accelerator(masked, windows):
    x, *expected = extreme_rows(12)
    x = np.concatenate([x, sample((1, 12)) + np.float32(1e4)])
    rows = np.tile(np.pad(x, [(0, 0), (3 * masked, 0)], constant_values=np.nan), windows)
    mask = ~np.isnan(rows[:1]) if masked else None
    run = functools.partial(for_an_accelerator, kernel=12 + 3 * masked, mask=mask)
    *both, gradient = jax.device_get(lightly_optimized(run)(rows))
    assert_extreme_rows([y[:-1] for y in both], x[:-1], *expected)
    exact = x[-1].astype(float)
    np.testing.assert_allclose(both[1][-1], exact.var(), rtol=2e-6)
    np.testing.assert_allclose(gradient[-1, -12:], (1 + 2 * (exact - exact.mean())) / 12, atol=1e-6)


@pytest.mark.parametrize("padding", [(1, 1), (4, 0)])
def test_empty_padding_on_an_accelerator(padding):
    x, (low, high) = sample((2, 4, 5, 2)) + np.float32(1e3), padding
    x[0, 0, 0, 0] = np.nan
    axes = [Sliding(size, size + low + high - 3, 4, low=low, high=high) for size in (4, 5)]
    operation = ops.WindowMoments(Window(axes, (-3, -2)), correction=1)

    def step(x, how, platform):
        run = dispatch.lowered(dispatch.Request("test", how), Target((platform,)))
        mean, variance = run(operation, x)
        cotangents = sample(mean.shape, seed=1), sample(mean.shape, seed=2)
        return mean, variance, run(operation.like(ops.MomentGradient), *cotangents, x)

    both = lightly_optimized(lambda x: (step(x, "xla", "cuda"), step(x, "reference", "cpu")))(x)
    for actual, expected in zip(*both, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=2e-6, atol=2e-6)


@pytest.mark.parametrize("scale", [1, 1e-36])
def test_weighted_moments_at_the_ends_of_the_range(scale):
    x, *_ = extreme_rows(7)
    x, weights = x[[0, 1, 2, 3, 4, 5, 8]], np.float32(scale) * np.arange(1, 8, dtype=np.float32)
    got = jp.global_moments_pool(x, weights=weights[None], layout="BT", keepdims=True)
    mean = np.average(x.astype(float), 1, weights.astype(float))
    variance = np.average((x[5] - mean[5]) ** 2, weights=weights.astype(float))
    assert_extreme_rows(jax.device_get(got), x, mean, [0, 0, 0, 0, 0, variance, np.inf])


@pytest.mark.parametrize("kernel", [5, 13])
def test_a_nan_reaches_neither_other_windows_nor_an_unused_variance(kernel, implementation):
    x = np.arange(2 * kernel, dtype=np.float32)
    x[kernel] = np.nan

    def pool(x):
        return jp.moments_pool(x, kernel, layout="T", implementation=implementation)

    losses = lambda x: pool(x).variance[0], lambda x: pool(x).mean.sum()
    first, means = lightly_optimized(lambda x: [jax.grad(loss)(x) for loss in losses])(x)
    np.testing.assert_allclose(first[:kernel], 2 * (x[:kernel] - kernel // 2) / kernel, atol=1e-6)
    np.testing.assert_allclose(means, 1 / kernel, rtol=1e-6)


@pytest.mark.quick
def test_the_gradient_under_lax_with_padding_far_wider_than_the_input():
    options = {"kernel_size": (9, 9), "stride": 2, "padding": 4, "padding_mode": "reflect"}
    call = Moments("moments_pool", 2, options)
    check(call, sample((1, 2, 3, 2)), "lax", transform=lightly_optimized)


def test_the_standard_deviation_has_a_gradient_of_zero_for_equal_cells():
    def deviations(x):
        return jp.moments_pool(x, 2, layout="T").std

    std, pull_back = jax.vjp(deviations, np.array([1, 1, 2, 6, 0, np.nan], np.float32))
    assert_same(std, [0, 2, np.nan])
    assert_same(pull_back(np.ones(3, "f"))[0][:4], [0, 0, -0.5, 0.5])
    assert jp.Moments._fields == ("mean", "variance")
