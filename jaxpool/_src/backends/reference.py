"""The plain definition of each operation: `lax.reduce_window`, gathers and scatters."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src.backends.reductions import (
    dilate,
    reduce_axes,
    reduce_bins,
    reduce_windows,
    resize,
    with_nans,
)
from jaxpool._src.cells import along, divide, divisors, int32, plane_indices, starts
from jaxpool._src.dtypes import accumulator, lowest, sum_dtype
from jaxpool._src.window import Anywhere, Axis, Bins, Divisor, Sliding, Window


def window_sum(x: Array, window: Window, divisor: Divisor) -> Array:
    wide = accumulator(x.dtype)
    total = reduce_windows(x.astype(wide), window, lax.add, np.zeros((), wide))
    if divisor != 1:
        total = divide(total, divisors(window, divisor, x.ndim))
    return total.astype(sum_dtype(x.dtype))


def _spread_along(g: Array, axis: Axis, dim: int) -> Array:
    """The transpose of the sum along one axis."""
    assert not isinstance(axis, Anywhere)
    shape, zero = list(g.shape), np.zeros((), g.dtype)
    shape[dim] = axis.size
    if isinstance(axis, Bins):
        like = jax.ShapeDtypeStruct(shape, g.dtype)
        return jax.linear_transpose(lambda x: reduce_bins(x, dim, axis, lax.add, zero), like)(g)[0]
    if axis.whole:
        return jnp.broadcast_to(g, shape)
    # With each value at its window's start, a cell sums those of the windows that reach it.
    length = axis.size + axis.span - 1
    g = resize(dilate(g, dim, axis.stride, zero), dim, axis.span - 1 - axis.low, length, zero)
    backwards = Sliding(length, axis.size, axis.kernel, dilation=axis.dilation)
    return reduce_axes(g, {dim: backwards}, lax.add, zero)


def window_spread(g: Array, window: Window, divisor: Divisor) -> Array:
    shares = divide(g.astype(accumulator(g.dtype)), divisors(window, divisor, g.ndim))
    for axis, dim in zip(window.axes, window.dims, strict=True):
        shares = _spread_along(shares, axis, dim)
    return shares.astype(g.dtype)


def window_max(x: Array, window: Window) -> Array:
    def largest(x: Array) -> Array:
        return reduce_windows(x, window, lax.max, lowest(x.dtype))

    return with_nans(largest(x), x, largest)


def _best_along(values: Array, winner: Array, axis: Axis, dim: int, weight: Any) -> Any:
    """Visits the taps along one axis in order. `winner` is -1 where nothing competes."""
    assert not isinstance(axis, Anywhere)
    ends = jnp.asarray(axis.ends, np.int32) if isinstance(axis, Bins) else int32(axis.size)

    def visit(tap: Array, best: tuple[Array, Array]) -> tuple[Array, Array]:
        position = starts(axis) + tap * axis.dilation
        value, inner = (jnp.take(a, position, dim, mode="clip") for a in (values, winner))
        real = along((position >= 0) & (position < ends), dim, values.ndim) & (inner >= 0)
        wins = real & ((best[1] < 0) | (value > best[0]) | (value != value))
        return jnp.where(wins, value, best[0]), jnp.where(wins, tap * weight + inner, best[1])

    shape = list(values.shape)
    shape[dim] = axis.out
    nothing = jnp.full(shape, lowest(values.dtype)), jnp.full(shape, -1, np.int32)
    return lax.fori_loop(int32(0), int32(axis.kernel), visit, nothing)


def window_argmax(x: Array, window: Window) -> tuple[Array, Array]:
    # The last axis goes first, so that ties resolve in row-major order.
    values, winner = x, jnp.zeros(x.shape, np.int32)
    for i in reversed(range(window.rank)):
        weight = int32(math.prod(window.kernels[i + 1 :]))
        values, winner = _best_along(values, winner, window.axes[i], window.dims[i], weight)
    return values, jnp.where(winner < 0, window.no_winner, winner.astype(window.winner_dtype))


def _per_plane(
    function: Callable[[Array, Array], Array], x: Array, winner: Array, window: Window
) -> Array:
    """Maps `function(plane, flat_indices)` over all planes. Bad indices point past the end."""
    indices = plane_indices(winner, window)
    indices = jnp.where(indices < 0, int32(math.prod(window.sizes)), indices)
    if window.channels_last:
        function = jax.vmap(function, in_axes=-1, out_axes=-1)
    for _ in range(x.ndim + window.dims[0]):
        function = jax.vmap(function)
    return function(x, indices)


def take(x: Array, winner: Array, window: Window) -> Array:
    def read(plane: Array, indices: Array) -> Array:
        return plane.ravel().at[indices].get(mode="fill", fill_value=x.dtype.type(0).item())

    return _per_plane(read, x, winner, window)


def _scatter(combine: str, plane: Array, indices: Array, window: Window) -> Array:
    zeros = jnp.zeros(math.prod(window.sizes), plane.dtype)
    return getattr(zeros.at[indices], combine)(plane, mode="drop").reshape(window.sizes)


def put(g: Array, winner: Array, window: Window) -> Array:
    add = functools.partial(_scatter, "add", window=window)
    return _per_plane(add, g.astype(accumulator(g.dtype)), winner, window).astype(g.dtype)


def place(values: Array, indices: Array, window: Window) -> Array:
    def write(plane: Array, indices: Array) -> Array:
        # A scatter may apply duplicates in any order, so it finds the last writer, counted from 1.
        order = lax.iota(np.int32, plane.size).reshape(plane.shape) + 1
        last = _scatter("max", order, indices, window)
        return jnp.where(last > 0, plane.ravel()[last - 1], np.zeros((), plane.dtype))

    return _per_plane(write, values, indices, window)
