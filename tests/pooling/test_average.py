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
