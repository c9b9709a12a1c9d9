"""Correctly rounded division, on a device whose own division is not."""

import jax
import numpy as np
import pytest
from disturbed import disturbed_division

from jaxpool._src.numerics.division import rounded_divide

COUNT = 2**16


@pytest.fixture(scope="module", autouse=True)
def _disturbed():
    with disturbed_division():
        yield


def any_floats(rng):
    sizes = rng.uniform(1, 2, (2, COUNT)) * 2.0 ** rng.integers(-126, 127, (2, COUNT))
    return sizes * rng.choice([-1, 1], sizes.shape)


def small_integers(rng):
    return rng.integers(1, 300, (2, COUNT))


def nearest_to_ties(rng):
    """Quotients `(n / 2) / 2**24` for an odd `n`, but for the least remainder that there can be."""
    b = 2 * rng.integers(2**22, 2**23, COUNT // 8) + 1
    signs = rng.choice([-1, 1], len(b))
    n = np.array([int(s) * pow(int(d), -1, 2**25) % 2**25 for d, s in zip(b, signs, strict=True)])
    return np.stack([(n * b - signs) >> 25, b])[:, n > 2**24]


def beside_powers_of_two(rng):
    b = rng.integers(2**23, 2**24 - 4, COUNT)
    return np.stack([b + rng.integers(-4, 5, COUNT), b])


@pytest.mark.quick
@pytest.mark.parametrize(
    "pairs", [any_floats, small_integers, nearest_to_ties, beside_powers_of_two]
)
def test_quotients_are_those_of_numpy(pairs):
    a, b = pairs(np.random.default_rng(0)).astype(np.float32)
    with np.errstate(over="ignore"):
        expected = a / b
    normal = abs(expected) >= np.finfo(np.float32).smallest_normal
    np.testing.assert_array_equal(jax.jit(rounded_divide)(a, b)[normal], expected[normal])
    # The disturbance is at work.
    assert (jax.jit(jax.lax.div)(a, b) != expected).mean() > 0.5


@pytest.mark.parametrize("divisor", [7, 0.1, 3e-30])
def test_a_divisor_that_the_compiler_knows(divisor):
    a, b = np.arange(-5000, 5000, dtype=np.int32), np.float32(divisor)
    actual = jax.jit(lambda a: rounded_divide(a.astype(np.float32), b))(a)
    np.testing.assert_array_equal(actual, a.astype(np.float32) / b)


def test_zeros_infinities_and_nan():
    values = np.array([0, 1, -3e38, 2e-38, np.inf, -np.inf, np.nan], np.float32)
    a, b = values[:, None], values[[0, 1, 4, 5, 6]]
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(jax.jit(rounded_divide)(a, b), a / b)


def test_derivatives_are_those_of_a_quotient():
    a, b = np.array([[0, 5, 3e-20, 1e20], [4, -3, 7e-18, 9e15]], np.float32)
    by_a, by_b = jax.jit(jax.grad(lambda a, b: rounded_divide(a, b).sum(), (0, 1)))(a, b)
    np.testing.assert_allclose(by_a, 1 / b, rtol=1e-6)
    np.testing.assert_allclose(by_b, -a / b / b, rtol=1e-6)
