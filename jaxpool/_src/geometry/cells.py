"""Geometry as arrays: how many taps count, and which cells a mask keeps."""

import functools
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src.geometry.symbolic import int32, is_static, surely_at_least
from jaxpool._src.geometry.tables import bin_edges
from jaxpool._src.geometry.window import Axis, Bins, Divisor, Plane, Shape, Sliding, Window
from jaxpool._src.numerics.division import divide


def along(vector: Array, dim: int, ndim: int) -> Array:
    """A vector, shaped to broadcast along the (negative) axis `dim` of an array."""
    return vector.reshape((1,) * (ndim + dim) + vector.shape + (1,) * (-dim - 1))


def _all_count_alike(axis: Axis, padded: bool) -> bool:
    """Whether every tap of every window counts."""
    if not isinstance(axis, Sliding):
        return False
    return (padded or axis.low == 0) and surely_at_least(axis.high * padded, axis.beyond)


def side_by_side(window: Window) -> bool:
    """Whether neighbouring windows touch, without overlap, gaps or padding."""
    return all(
        isinstance(axis, Sliding)
        and axis.kernel == axis.span == axis.stride
        and _all_count_alike(axis, padded=False)
        for axis in window.axes
    )


def may_be_empty(axis: Axis) -> bool:
    """Whether a window might hold only padding."""
    if isinstance(axis, Bins) or _all_count_alike(axis, padded=False):
        return False
    inside = all(surely_at_least(axis.span - 1, end) for end in (axis.low, axis.beyond))
    return not (inside and surely_at_least(axis.size, axis.dilation))


def _axis_counts(axis: Axis, dim: int, plane: Shape, padded: bool) -> Array:
    """Each window's count of taps along one axis, in an array of shape `plane`."""
    if _all_count_alike(axis, padded):
        return jnp.broadcast_to(int32(axis.kernel), plane)
    if isinstance(axis, Bins):
        first, stop = bin_edges(axis)
        return jnp.broadcast_to(along(stop - first, dim, len(plane)), plane)
    # XLA would merge the equal vectors of two axes, and then gather them if one axis is sharded.
    # So the counts are made in the shape of the plane.
    first = lax.broadcasted_iota(np.int32, plane, len(plane) + dim) * axis.stride - int32(axis.low)

    def taps_before(position: int) -> Array:
        # Clipping first keeps the division non-negative and the sum below within int32.
        distance = jnp.clip(int32(position) - first, 0, int32(axis.span))
        return jnp.where(distance > 0, lax.div(distance - 1, np.int32(axis.dilation)) + 1, 0)

    return taps_before(axis.size + axis.high * padded) - taps_before(-axis.low * padded)


def counts(window: Window, ndim: int, *, padded: bool | Sequence[bool]) -> Array:
    """Each window's count of real taps, and of padding if `padded`, to broadcast on the output.

    It is a product of one factor for each axis. Pooling an array of ones would give the same, but
    XLA would compute that while it compiles, which takes seconds.
    """
    flags = [padded] * window.rank if isinstance(padded, bool) else padded
    axes = list(zip(window.axes, window.dims, flags, strict=True))
    outs = tuple(1 if _all_count_alike(axis, flag) else axis.out for axis, _, flag in axes)
    plane = window.with_spatial((1,) * ndim, outs)
    factors = [_axis_counts(axis, dim, plane, flag) for axis, dim, flag in axes]
    return functools.reduce(jnp.multiply, factors)


def padding_counts(window: Window, ndim: int) -> Array:
    """Each window's count of taps in padding that copies no cell, to broadcast on the output."""
    copies = [axis.mode not in (None, "zeros") for axis in window.axes]
    return counts(window, ndim, padded=True) - counts(window, ndim, padded=copies)


def divisors(window: Window, divisor: Divisor, ndim: int) -> Array:
    """The non-zero int32 divisor of each window, to broadcast on the output."""
    if isinstance(divisor, str):
        return jnp.maximum(counts(window, ndim, padded=divisor == "padded"), 1)
    return jnp.full((1,) * ndim, divisor, np.int32)


def divided(total: Array, window: Window, divisor: Divisor) -> Array:
    """Each window's total over its divisor, correctly rounded."""
    return total if divisor == 1 else divide(total, divisors(window, divisor, total.ndim))


def uniform_divisor(window: Window, divisor: Divisor) -> int | None:
    """The divisor, if it is known to be the same number for every window."""
    if not isinstance(divisor, str):
        return divisor
    alike = all(_all_count_alike(axis, divisor == "padded") for axis in window.axes)
    return window.cells if alike and is_static(window.cells) else None


def masked(x: Array, mask: Array | None, fill: np.ndarray | float) -> Array:
    """`x`, with `fill` where `mask` is false."""
    return x if mask is None else jnp.where(mask, x, np.asarray(fill, x.dtype))


def mask_planes(mask: Array, window: Plane) -> Array:
    """A mask that can be pooled: only its spatial axes need their full size."""
    return jnp.broadcast_to(mask, window.with_spatial(mask.shape, window.sizes))
