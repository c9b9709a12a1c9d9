"""The generalized mean (GeM)."""

import jax
import numpy as np
import pytest
from comparison import Call, assert_same, check, lightly_optimized

import jaxpool as jp


def test_gem_by_a_traced_exponent_for_each_channel():
    x, p = np.array([[1.0, 1.0, 0.0], [7.0, 7.0, 0.0]], np.float32), np.array([2, 1, 3], np.float32)
    y, pull_back = jax.vjp(jp.global_gem_pool1d, x, p)
    by_x, by_p = pull_back(np.ones(3, "f"))
    np.testing.assert_allclose(y, [5, 4, 1e-6], rtol=1e-6)
    np.testing.assert_allclose(by_x, [[0.1, 0.5, 0], [0.7, 0.5, 0]], rtol=1e-6)
    np.testing.assert_allclose(by_p, [0.74388, 1.26551, 0], rtol=1e-5)


@pytest.mark.parametrize(
    ("dtype", "scale", "p"),
    [("float16", 6e4, 3), ("float32", 3e38, 3), ("float32", 3e38, 300.5), ("float32", 1e-30, 8)],
)
def test_gem_at_the_ends_of_the_range(dtype, scale, p):
    x = (np.random.default_rng(0).uniform(-0.2, 1, (2, 3, 20)) * scale).astype(dtype)
    options = {"p": p, "eps": 0.0, "keepdims": True, "layout": "channels_first"}
    check(Call("global_gem_pool", 1, options), x, None, transform=lightly_optimized)


def test_the_curvature_of_gem_at_zero():
    hessian = jax.hessian(lambda x: jp.global_gem_pool(x, 2, eps=0, layout="T"))
    expected = [[8**-0.5, 0], [0, 0]]
    np.testing.assert_allclose(lightly_optimized(hessian)(np.array([0.0, 2])), expected, atol=1e-6)


def test_gem_of_planes_that_are_empty_or_not_finite():
    x = np.array([[1, np.inf], [np.nan, 1], [np.nan, 5], [0, 0], [3, 4]], np.float32)
    mask = np.array([[1, 1], [1, 1], [0, 1], [1, 1], [0, 0]])
    assert_same(jp.global_gem_pool(x, eps=0, mask=mask, layout="BT"), [np.inf, np.nan, 5, 0, 0])


X = np.ones((2, 4, 3), np.float32)


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"p": [1, 0, 2]}, "must be positive"),
        ({"p": 1e-5}, "at least 1/1024"),
        ({"p": np.inf}, "global_max_pool"),
        ({"p": X[0]}, r"p has shape .* \(C,\)"),
        ({"eps": -1e-6}, "eps=-1e-06"),
    ],
)
def test_refusals(options, says):
    with pytest.raises(ValueError, match=f"^global_gem_pool1d: .*{says}"):
        jp.global_gem_pool1d(X, **options)


@pytest.mark.parametrize("p", [1, 2, 3])
def test_a_traced_exponent_gives_the_derivatives_of_a_static_one(p):
    x = np.array([[0, 2], [0, 0], [1e-30, 1e30]], np.float32)

    def derivatives(x, p):
        gradient = jax.grad(lambda x: jp.global_gem_pool(x, p, eps=0, layout="BT").sum())
        return jax.jvp(gradient, [x], [np.eye(3, 2, dtype=np.float32)])

    static, traced = lightly_optimized(lambda x, q: (derivatives(x, p), derivatives(x, q)))(x, p)
    np.testing.assert_allclose(traced, static, rtol=1e-5, atol=1e-7, equal_nan=False)
    assert p > 1 or (traced[0] == 0.5).all()
