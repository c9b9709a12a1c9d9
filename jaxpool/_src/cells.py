"""Geometry as arrays: where taps fall, how many count, and what a winner points at."""

import functools
import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src.compat import is_static, surely_at_least
from jaxpool._src.window import Anywhere, Axis, Bins, Divisor, Sliding, Window


def along(vector: Array, dim: int, ndim: int) -> Array:
    """A vector, shaped to broadcast along the (negative) axis `dim` of an array."""
    return vector.reshape((1,) * (ndim + dim) + vector.shape + (1,) * (-dim - 1))


def int32(size: Any) -> Array:
    """A number or a symbolic dimension, as an int32 scalar."""
    return jnp.asarray(size).astype(np.int32)


def starts(axis: Sliding | Bins) -> Array:
    """The position of each window's first tap; negative in the low padding."""
    if isinstance(axis, Bins):
        return jnp.asarray(axis.starts, np.int32)
    return lax.iota(np.int32, axis.out) * axis.stride - int32(axis.low)


def _axis_counts(axis: Axis, padded: bool) -> Any:
    """Each window's count of taps: a vector, or one size if they are all alike."""
    assert not isinstance(axis, Anywhere)
    if isinstance(axis, Bins):
        return jnp.asarray(axis.ends - axis.starts, np.int32)
    low, high = (axis.low, axis.high) if padded else (0, 0)
    if low == axis.low and surely_at_least(high, axis.beyond):
        return axis.kernel

    def taps_before(position: int) -> Array:
        # Clipping first keeps the division non-negative and the sum below within int32.
        distance = jnp.clip(int32(position) - starts(axis), 0, int32(axis.span))
        return jnp.where(distance > 0, lax.div(distance - 1, np.int32(axis.dilation)) + 1, 0)

    return taps_before(axis.size + high) - taps_before(-low)


def counts(window: Window, ndim: int, *, padded: bool) -> Array:
    """Each window's count of real taps, and of padding if `padded`, to broadcast on the output.

    It is an outer product: pooling an array of ones would be constant-folded, very slowly.
    """
    factors = [int32(_axis_counts(axis, padded)) for axis in window.axes]
    shaped = [
        along(factor.reshape(-1), dim, ndim)
        for factor, dim in zip(factors, window.dims, strict=True)
    ]
    return functools.reduce(jnp.multiply, shaped)


def divisors(window: Window, divisor: Divisor, ndim: int) -> Array:
    """The non-zero int32 divisor of each window, to broadcast on the output."""
    if isinstance(divisor, str):
        return jnp.maximum(counts(window, ndim, padded=divisor == "padded"), 1)
    return jnp.full((1,) * ndim, divisor, np.int32)


def uniform_divisor(window: Window, divisor: Divisor) -> int | None:
    """The divisor, if it is known to be the same number for every window."""
    if not isinstance(divisor, str):
        return divisor
    factors = [_axis_counts(axis, divisor == "padded") for axis in window.axes]
    return math.prod(factors) if is_static(*factors) else None


def plane_indices(winner: Array, window: Window) -> Array:
    """Each winner's row-major position in its spatial plane, or -1 where there is none."""
    if isinstance(window.axes[0], Anywhere):
        return jnp.where((winner >= 0) & (winner < int32(math.prod(window.sizes))), winner, -1)
    rest = winner.astype(np.int32)
    index = jnp.zeros_like(rest)
    for i, (axis, dim) in enumerate(zip(window.axes, window.dims, strict=True)):
        assert not isinstance(axis, Anywhere)
        weight = int32(math.prod(window.kernels[i + 1 :]))
        tap = lax.div(rest, weight)
        rest -= tap * weight
        position = along(starts(axis), dim, winner.ndim) + tap * axis.dilation
        index = index * int32(axis.size) + position
    return jnp.where(winner == window.no_winner, -1, index)


def divide(total: Array, divisor: Array) -> Array:
    """A correctly rounded quotient, so that the average of equal numbers is that number."""
    # XLA multiplies by the reciprocal of any divisor that it can see is broadcast.
    divisor = jnp.broadcast_to(divisor.astype(total.dtype), total.shape)
    return total / lax.optimization_barrier(divisor)
