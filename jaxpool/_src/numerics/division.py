"""Correctly rounded division, so that the average of equal numbers is that number.

XLA multiplies by the reciprocal of any divisor that it can see is constant or broadcast. `divide`
and `divide_in_lowering` prevent that, which is enough on a CPU. On NVIDIA's GPUs the float32
division itself is off by up to 2 units in the last place, so whatever decides a cell, a count or an
integer uses `rounded_divide`.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

# The platforms whose float32 division is correctly rounded.
ROUNDING_PLATFORMS = frozenset({"cpu"})
# Set while a trace is made for ONNX, whose division is correctly rounded and needs no correction.
division_rounds = jax.make_user_context(False)

# Scaling twice by this, or by its inverse, brings any float32 to within about as far of 1.
_RANGE = 2.0**42


def divide(total: Array, divisor: Array) -> Array:
    """Hides the divisor behind a barrier. JAX can differentiate and transpose this."""
    divisor = jnp.broadcast_to(divisor.astype(total.dtype), total.shape)
    return total / lax.optimization_barrier(divisor)


def divide_in_lowering(total: Array, divisor: Array) -> Array:
    """Makes the divisor depend on `total`. That fuses on every device, but is not linear."""
    divisor = jnp.broadcast_to(divisor.astype(total.dtype), total.shape)
    return total / jnp.where(jnp.isnan(total), np.ones((), total.dtype), divisor)


def rounded_divide(a: Array, b: Array) -> Array:
    """`a / b` in the dtype of `a`, correctly rounded on any device unless it is subnormal.

    For float32 it corrects the device's quotient, in some fifty elementwise operations. JAX
    can differentiate them, and converters know them.
    """
    a, b = jnp.broadcast_arrays(a, jnp.asarray(b).astype(a.dtype))
    if division_rounds.value:
        return a / b
    if a.dtype != np.float32:
        return divide_in_lowering(a, b)
    a_scale, b_scale = _scale(a, _RANGE), _scale(b, _RANGE)
    back = b_scale * _scale(a, 1 / _RANGE)
    a, b = a * a_scale * a_scale, b * b_scale * b_scale
    quotient = divide_in_lowering(a, b)
    excess = _excess(*map(lax.stop_gradient, (a, b, quotient)))
    return (quotient - jnp.where(jnp.abs(excess) > 0, excess, 0)) * back * back


def _scale(x: Array, for_small: float) -> Array:
    size = jnp.abs(lax.stop_gradient(x))
    small = jnp.where((size > 0) & (size < 1 / _RANGE), np.float32(for_small), np.float32(1))
    return jnp.where(size > _RANGE, np.float32(1 / for_small), small)


def _halves(x: Array) -> tuple[Array, Array]:
    """Veltkamp's split: two numbers of twelve bits that add up to `x`."""
    larger = x * 4096 + x
    high = larger - (larger - x)
    return high, x - high


def _excess(a: Array, b: Array, quotient: Array) -> Array:
    """`quotient` less the float32 nearest to `a / b`, or NaN where something is not finite.

    Every product of halves is exact, so the compiler may fuse it into a sum or not.
    """
    (b_high, b_low), (high, low) = _halves(b), _halves(quotient)
    most, last = a - high * b_high - high * b_low - low * b_high, low * b_low
    error = (most - last) / b
    # The error is itself inexact, but the answer is one of these two, which are equal or adjacent.
    near, far = (quotient + error * (1 + slack) - quotient for slack in (-(2.0**-10), 2.0**-10))
    # If they differ, the remainder at the point between them is exact, and is never 0.
    middle = (near + far) * 0.5
    beyond = (most - middle * b_high - last - middle * b_low > 0) == (most > last)
    return -jnp.where(beyond, far, near)
