"""Floating-point operations that each round once, whatever is compiled around them.

Left alone, XLA fuses a product into a sum, regroups constants and multiplies by reciprocals, and a
GPU's division is inexact. Each of those moves a quantized result at a tie.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src import operations as ops
from jaxpool._src.lowering.dispatch import Request
from jaxpool._src.primitive import apply


def _kept(x: Array) -> Array:
    """`x`, with 0 for NaN and subnormals. Compilers rewrite nothing across the select.

    They do fuse through a barrier, and drop a test for NaN alone where they can prove it false.
    """
    return jnp.where(jnp.abs(x) >= np.finfo(x.dtype).smallest_normal, x, 0.0)


def add(a: Array, b: Array) -> Array:
    return _kept(a + b)


def multiply(a: Array, b: Array) -> Array:
    return _kept(a * b)


def divide(request: Request, a: Array, b: Array) -> Array:
    return _kept(apply(request, ops.Quotient(), *jnp.broadcast_arrays(*lax.stop_gradient((a, b)))))


def _sum_and_error(a: Array, b: Array) -> tuple[Array, Array]:
    """Knuth's two-sum: the results add up to exactly `a + b`."""
    total = add(a, b)
    b_part = add(total, -a)
    a_part = add(total, -b_part)
    return total, add(add(a, -a_part), add(b, -b_part))


def _bits(x: Array) -> Array:
    return lax.bitcast_convert_type(x, np.int32)


def _product_and_error(a: Array, b: Array) -> tuple[Array, Array]:
    """Dekker's product: the results add up to exactly `a * b`."""

    def halves(x: Array) -> tuple[Array, Array]:
        # Twelve significant bits each, so that their products are exact.
        high = lax.bitcast_convert_type(_bits(x) & -(1 << 12), np.float32)
        return high, add(x, -high)

    product = multiply(a, b)
    error = -product
    for a_half in halves(a):
        for b_half in halves(b):
            error = add(error, a_half * b_half)
    return product, error


def fused_multiply_add(a: Array, b: Array, c: Array) -> Array:
    """`a * b + c` in float32 with a single rounding, with or without such an instruction."""
    product, product_error = _product_and_error(a, b)
    total, sum_error = _sum_and_error(product, c)
    tail, lost = _sum_and_error(product_error, sum_error)
    # An inexact tail is rounded to odd, so that it cannot pass for a tie in the last addition.
    inexact_and_even = (lost != 0) & (_bits(tail) & 1 == 0)
    neighbour = jnp.nextafter(tail, jnp.copysign(np.float32(np.inf), lost))
    return add(total, jnp.where(inexact_and_even, neighbour, tail))
