"""Weighted averages."""

import jax
import numpy as np
import pytest
from comparison import Call, assert_same, check, lightly_optimized, sample

import jaxpool as jp


def test_weights_and_their_gradient():
    def mean(x, weights):
        return jp.global_avg_pool(x, weights=weights, layout="BT")

    x = np.array([[2, 6], [2, 6], [2, 6], [np.nan, 1]], np.float32)
    weights = np.array([[1, 3], [0, 0], [2**-100, 3 * 2**-100], [0, 0]], np.float32)
    y, pull_back = jax.vjp(mean, x, weights)
    by_x, by_weights = pull_back(np.ones(4, "f"))
    assert_same(y, [5, 0, 5, np.nan])
    assert_same(by_x[:3], [[0.25, 0.75], [0, 0], [0.25, 0.75]])
    assert_same(by_weights[0:3:2], np.outer([1, 2.0**100], [-0.75, 0.25]))
    assert np.isfinite(by_weights[1]).all()


@pytest.mark.parametrize(
    "options", [{}, {"count_include_pad": False}, {"divisor_override": 3}], ids=str
)
def test_weights_with_a_mask_and_padding(options):
    rng, x = np.random.default_rng(0), sample((2, 9, 3), "float16")
    mask = rng.random((2, 9, 1)) < 0.6
    arrays = {"mask": mask, "weights": np.where(mask, rng.integers(0, 3, (1, 9, 3)), 9.0)}
    call = Call("avg_pool", 1, {"kernel_size": (3,), "padding": 2} | arrays | options)
    check(call, np.where(mask, x, np.nan), None, transform=lightly_optimized)


X = np.ones((2, 4, 3), np.float32)


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"weights": X[..., 0]}, r"weights\[..., None\]"),
        ({"weights": X[:, :2]}, "weights .* does not broadcast"),
        ({"weights": -X}, "negative or NaN, but hold -1"),
        ({"weights": X * np.full(3, 1e-48)}, "does not fit float32"),
    ],
)
def test_refusals(options, says):
    with pytest.raises(ValueError, match=f"^global_avg_pool1d: .*{says}"):
        jp.global_avg_pool1d(X, **options)


@pytest.mark.parametrize("stride", [2, 3])
def test_tiny_weights_beside_ordinary_ones(stride, implementation):
    x = np.array([1e-3, 3e-3, np.nan][:stride] * 2, np.float32)
    weights = np.concatenate([np.full(stride, np.exp(-85)), [1, 3, 5][:stride]]).astype(np.float32)
    options = {"layout": "T", "implementation": implementation}

    def means(x, weights):
        first = jp.global_avg_pool(x[:2], weights=weights[:2], keepdims=True, **options)
        return jax.numpy.append(jp.avg_pool(x, 2, stride, weights=weights, **options), first)

    y, by_x, by_weights = lightly_optimized(
        lambda *arrays: (means(*arrays), *jax.grad(lambda *a: means(*a)[:2].sum(), (0, 1))(*arrays))
    )(x, weights)
    np.testing.assert_allclose(y, [2e-3, 2.5e-3, 2e-3], rtol=1e-6)
    slopes = [[-5e-4 * np.exp(85), 5e-4 * np.exp(85), 0], [-3.75e-4, 1.25e-4, 0]]
    shares = [[0.5, 0.5, 0], [0.25, 0.75, 0]]
    for actual, expected in ((by_x, shares), (by_weights, slopes)):
        np.testing.assert_allclose(actual, np.array(expected)[:, :stride].ravel(), rtol=1e-5)


def test_weights_under_a_false_mask_are_not_checked():
    x, weights = np.array([[2.0, 6.0, 1.0]] * 2), np.array([[1, 3, np.nan]])

    def means(mask):
        options = {"weights": weights, "mask": mask, "layout": "BT"}
        pools = jp.avg_pool(x, 3, **options)[:, 0], jp.global_avg_pool(x, **options)
        return [*pools, jp.global_moments_pool(x, **options).mean]

    mask = np.array([[1, 1, 0], [1, 0, 0]], bool)
    assert_same([means(mask), lightly_optimized(means)(mask)], np.tile([5, 2], (2, 3, 1)))
    with pytest.raises(ValueError, match="hold nan"):
        means(np.array([[1, 1, 0], [1, 0, 1]], bool))


@pytest.mark.parametrize("side", [56, 64])
def test_a_weighted_average_of_a_large_plane_does_not_drift(side, implementation):
    x = np.full((1, side, side, 8), 0.1, "f")
    y = jp.global_avg_pool2d(x, weights=np.ones_like(x[..., :1]), implementation=implementation)
    np.testing.assert_allclose(y, 0.1, rtol=2e-6)
