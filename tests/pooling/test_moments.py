"""Means with variances."""

import pickle

import jax
import numpy as np
import oracle
import pytest
from catalogue.filters import Moments
from comparison import assert_same, check, lightly_optimized, sample, shape_of

import jaxpool as jp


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


@pytest.mark.xfail(strict=True, reason="pure JAX rounds the mean by the size of one of the cells")
def test_the_mean_of_a_window_that_is_mostly_zeros():
    x = np.float32(0.7521645) * np.eye(300, dtype=np.float32)
    x = np.pad(x, [(0, 0), (0, 1)])
    mean = jp.moments_pool(x, 300, layout="BT", implementation="xla").mean
    np.testing.assert_allclose(mean, x[0, 0] / 300, rtol=2e-6)
