"""`quantize` and `dequantize`, and the arithmetic under quantized pooling."""

import functools
from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from comparison import sample
from numpy.testing import assert_array_equal
from quantized_oracle import DTYPES, exactly, round_half_even, saturated

import jaxpool
from jaxpool._src.numerics import integers
from jaxpool._src.quantized import stepwise


def expected_integers(steps, zero_point, dtype):
    finite = np.clip(np.nan_to_num(steps.astype(np.float64)), -(2.0**40), 2.0**40)
    return saturated(np.rint(finite).astype(np.int64) + zero_point, dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_quantize_rounds_to_even_and_saturates(dtype):
    limits = np.iinfo(dtype)
    edges = 2.0 ** np.arange(-2, 35)[:, None] * [1 - 2**-24, 1, 1 + 2**-23]
    sizes = np.concatenate([np.arange(600) / 2, edges.ravel(), [3e38, np.inf, np.nan]])
    x = np.concatenate([sizes, -sizes]).astype(np.float32)
    for zero_point in (limits.min, 0, 1, limits.max):
        expected = expected_integers(x, zero_point, dtype)
        assert_array_equal(jaxpool.quantize(x, 1, zero_point, dtype), expected, strict=True)


@pytest.mark.quick
def test_quantize_divides_rather_than_multiplying_by_a_reciprocal():
    scale = np.float32(0.037)
    x = ((np.arange(-4000, 4000) + 0.5) * scale).astype(np.float32).reshape(8, -1)
    expected = expected_integers(x / scale, 3, "int16")
    assert (expected != expected_integers(x * (1 / scale), 3, "int16")).any()
    quantize = functools.partial(jaxpool.quantize, scale=scale, zero_point=3, dtype=jnp.int16)
    for function in (quantize, jax.jit(quantize), jax.jit(jax.vmap(quantize))):
        assert_array_equal(function(x), expected, strict=True)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "int32", "bool"])
def test_quantize_divides_narrow_inputs_in_float32(dtype):
    x = (sample((500,)) * 50).astype(jnp.dtype(dtype))
    expected = expected_integers(x.astype(np.float32) / np.float32(0.003), 0, "int16")
    assert_array_equal(jaxpool.quantize(jnp.asarray(x), 0.003, 0, "int16"), expected)


def test_numpy_64_bit_inputs_saturate():
    assert jaxpool.quantize(np.array([2**32 + 1, -(2**40)]), 1, 0, "int8").tolist() == [127, -128]
    assert jaxpool.quantize(np.array([1e300, -1e300]), 1, 0, "int8").tolist() == [127, -128]
    assert jaxpool.quantize(2**40, 2.0**36, 0, "int8") == 16


@pytest.mark.parametrize("dtype", DTYPES)
def test_dequantize_never_wraps(dtype):
    limits = np.iinfo(dtype)
    x = np.concatenate([sample((200,), dtype), sample((50,), dtype, "ties")])
    for zero_point in (limits.min, 5, limits.max):
        expected = (x.astype(np.int64) - zero_point).astype(np.float32) * np.float32(0.1)
        assert_array_equal(jaxpool.dequantize(x, 0.1, zero_point), expected, strict=True)


@pytest.mark.quick
@pytest.mark.parametrize("shape", [(3,), (2, 1, 1), (2, 40, 3)])
def test_round_trip_with_traced_parameters(shape):
    x, zero_point = sample((2, 40, 3), "int8"), sample(shape, "int8", seed=1)
    scale = np.exp(sample(shape, seed=2))
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        real = jax.jit(jaxpool.dequantize)(x, scale, zero_point)
        back = jax.jit(jaxpool.quantize, static_argnums=3)(real, scale, zero_point, jnp.int8)
    assert_array_equal(real, (x.astype(np.float32) - zero_point) * scale, strict=True)
    assert_array_equal(back, x, strict=True)


def test_dequantize_has_a_gradient_by_its_scale():
    x = np.array([1, 9], np.uint8)
    assert jax.grad(lambda scale: jaxpool.dequantize(x, scale, 2).sum())(0.5) == 6


def quotient_cases(largest_sum):
    """Sums at and next to ties, and at the extremes, for divisors of every size."""
    rng = np.random.default_rng(0)
    divisors = np.exp2(rng.uniform(0, 31, 4000)).astype(np.int64)
    divisors[:6] = [1, 2, 3, 2**30, 2**31 - 2, 2**31 - 1]
    sums = np.exp2(rng.uniform(0, np.log2(largest_sum), 4000)).astype(np.int64)
    ties = sums // divisors * divisors + divisors // 2
    sums = np.stack([sums, ties - 1, ties, ties + 1, 0 * sums, 0 * sums + largest_sum])
    sums = np.minimum(sums, largest_sum) * rng.choice([-1, 1], sums.shape)
    divisors = divisors * rng.choice([-1, 1], sums.shape)
    quotients = np.frompyfunc(Fraction, 2, 1)(sums.astype(object), divisors.astype(object))
    return sums, divisors.astype(np.int32), round_half_even(quotients).astype(np.int64)


@pytest.mark.quick
def test_quotients_of_16_bit_sums():
    sums, divisors, expected = quotient_cases(65535 * 32767)
    actual = jax.jit(integers.rounded_quotient)(sums.astype(np.int32), divisors)
    assert_array_equal(np.clip(actual, -(2**19), 2**19), np.clip(expected, -(2**19), 2**19))


@pytest.mark.quick
def test_quotients_of_32_bit_sums():
    sums, divisors, expected = quotient_cases(65535 * 32767 * 2**16)
    halves = integers.Wide(*(half.astype(np.int32) for half in divmod(sums, 2**16)))
    high, low = jax.jit(integers.wide_quotient)(halves, divisors)
    assert_array_equal(np.asarray(high, np.int64) * 2**16 + np.asarray(low), expected)


def nearest_float32(value):
    near = np.float32(float(value))
    options = [near, *(np.nextafter(near, np.float32(end)) for end in (-np.inf, np.inf))]
    return min(options, key=lambda y: (abs(Fraction(float(y)) - value), y.view(np.int32) % 2))


@pytest.mark.quick
def test_fused_multiply_add_rounds_once():
    rng = np.random.default_rng(0)
    a = rng.integers(-(2**24), 2**24, 2000).astype(np.float32)
    b = 1 / rng.integers(1, 2**23, 2000).astype(np.float32)
    c = rng.integers(-128, 256, 2000).astype(np.float32)
    # This product is a hair below half of c's spacing, and rounding it early makes a tie.
    a[0], b[0], c[0] = 1 + 2**-23, 2**-24 - 2**-47, 1 + 2**-23
    expected = [nearest_float32(value) for value in exactly(a) * exactly(b) + exactly(c)]
    assert (a * b + c != expected).any()
    assert_array_equal(jax.jit(stepwise.fused_multiply_add)(a, b, c), expected)
