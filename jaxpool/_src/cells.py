"""Geometry as arrays: where taps fall, how many count, and what a winner points at."""

import functools
import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src.compat import is_static, surely_at_least
from jaxpool._src.window import Anywhere, Axis, Bins, Divisor, Shape, Sliding, Window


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


def _all_count_alike(axis: Axis, padded: bool) -> bool:
    """Whether every tap of every window counts."""
    if not isinstance(axis, Sliding):
        return False
    return (padded or axis.low == 0) and surely_at_least(axis.high * padded, axis.beyond)


def _axis_counts(axis: Axis, dim: int, plane: Shape, padded: bool) -> Array:
    """Each window's count of taps along one axis, in an array of shape `plane`."""
    assert not isinstance(axis, Anywhere)
    if _all_count_alike(axis, padded):
        return jnp.broadcast_to(int32(axis.kernel), plane)
    if isinstance(axis, Bins):
        lengths = jnp.asarray(axis.ends - axis.starts, np.int32)
        return jnp.broadcast_to(along(lengths, dim, len(plane)), plane)
    # As vectors, the counts of like axes would be merged, and gathered if one axis is sharded.
    first = lax.broadcasted_iota(np.int32, plane, len(plane) + dim) * axis.stride - int32(axis.low)

    def taps_before(position: int) -> Array:
        # Clipping first keeps the division non-negative and the sum below within int32.
        distance = jnp.clip(int32(position) - first, 0, int32(axis.span))
        return jnp.where(distance > 0, lax.div(distance - 1, np.int32(axis.dilation)) + 1, 0)

    return taps_before(axis.size + axis.high * padded) - taps_before(-axis.low * padded)


def counts(window: Window, ndim: int, *, padded: bool) -> Array:
    """Each window's count of real taps, and of padding if `padded`, to broadcast on the output.

    It is an outer product: pooling an array of ones would be constant-folded, very slowly.
    """
    outs = tuple(1 if _all_count_alike(axis, padded) else axis.out for axis in window.axes)
    plane = window.with_spatial((1,) * ndim, outs)
    pairs = zip(window.axes, window.dims, strict=True)
    return functools.reduce(jnp.multiply, [_axis_counts(*pair, plane, padded) for pair in pairs])


def divisors(window: Window, divisor: Divisor, ndim: int) -> Array:
    """The non-zero int32 divisor of each window, to broadcast on the output."""
    if isinstance(divisor, str):
        return jnp.maximum(counts(window, ndim, padded=divisor == "padded"), 1)
    return jnp.full((1,) * ndim, divisor, np.int32)


def uniform_divisor(window: Window, divisor: Divisor) -> int | None:
    """The divisor, if it is known to be the same number for every window."""
    if not isinstance(divisor, str):
        return divisor
    alike = all(_all_count_alike(axis, divisor == "padded") for axis in window.axes)
    return window.cells if alike and is_static(window.cells) else None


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


def masked(x: Array, mask: Array | None, fill: Any) -> Array:
    """`x`, with `fill` where `mask` is false."""
    return x if mask is None else jnp.where(mask, x, np.asarray(fill, x.dtype))


def mask_planes(mask: Array, window: Window) -> Array:
    """A mask that can be pooled: only its spatial axes need their full size."""
    return jnp.broadcast_to(mask, window.with_spatial(mask.shape, window.sizes))
