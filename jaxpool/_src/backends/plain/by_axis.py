"""Sums, extremes and winners, one axis at a time, for any geometry and for symbolic sizes."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src import operations as ops
from jaxpool._src.backends.plain.reductions import reduce_axes, reduce_windows, shrinking_first
from jaxpool._src.backends.plain.tables import reduce_table
from jaxpool._src.geometry.cells import along, divided, masked
from jaxpool._src.geometry.reshaping import dilate, resize
from jaxpool._src.geometry.symbolic import int32
from jaxpool._src.geometry.tables import cells_of, is_sparse, windows_on
from jaxpool._src.geometry.window import Axis, Bins, Sliding
from jaxpool._src.numerics.dtypes import accumulator, sum_dtype
from jaxpool._src.numerics.monoids import Order, sums


def window_sum(operation: ops.WindowSum, x: Array) -> Array:
    window, wide, total = operation.window, accumulator(x.dtype), x
    if sum_dtype(x.dtype) == x.dtype:
        total = reduce_windows(total.astype(wide), window, sums(wide))
    else:
        # Narrow integers are widened as they are read, since a wide copy would be large.
        for dim, axis in shrinking_first(window.by_dim):
            total = reduce_table(total, dim, cells_of(axis), sums(wide))
    return divided(total, window, operation.divisor).astype(sum_dtype(x.dtype))


def window_max(operation: ops.WindowMax, x: Array) -> Array:
    return reduce_windows(x, operation.window, operation.order.monoid(x.dtype))


def window_spread(operation: ops.WindowSpread, g: Array) -> Array:
    window = operation.window
    shares = divided(g.astype(accumulator(g.dtype)), window, operation.divisor)
    for dim, axis in reversed(shrinking_first(window.by_dim)):
        shares = _spread_along(shares, axis, dim)
    return shares.astype(g.dtype)


def _spread_along(g: Array, axis: Axis, dim: int) -> Array:
    """The transpose of the sum along one axis."""
    shape, monoid = list(g.shape), sums(g.dtype)
    shape[dim] = axis.size
    if isinstance(axis, Bins) or is_sparse(axis):
        return reduce_table(g, dim, windows_on(axis), monoid)
    if axis.whole:
        return jnp.broadcast_to(g, shape)
    # With each value at its window's start, a cell sums those of the windows that reach it.
    length = axis.size + axis.span - 1
    g = resize(dilate(g, dim, axis.stride, 0), dim, axis.span - 1 - axis.low, length, 0)
    backwards = Sliding(length, axis.size, axis.kernel, dilation=axis.dilation)
    return reduce_axes(g, {dim: backwards}, monoid)


def window_argmax(operation: ops.WindowArgmax, x: Array) -> tuple[Array, Array]:
    window = operation.window
    best = x, jnp.zeros(x.shape, np.int32)
    for dim, axis in shrinking_first(window.by_dim):
        weight = int32(math.prod(window.kernels[window.dims.index(dim) + 1 :]))
        best = _best_along(*best, axis, dim, weight, operation.order)
    values, winner = best
    return values, jnp.where(winner < 0, window.no_winner, winner.astype(window.winner_dtype))


def _best_along(
    values: Array, winner: Array, axis: Axis, dim: int, weight: Array, order: Order
) -> tuple[Array, Array]:
    """Visits the cells along one axis. `winner` is -1 where nothing competes."""
    table = cells_of(axis)

    def visit(row: Array, best: tuple[Array, Array]) -> tuple[Array, Array]:
        position, tap, real = table.at(row)
        value, inner = (jnp.take(a, position, axis=dim, mode="clip") for a in (values, winner))
        number = along(jnp.broadcast_to(tap, real.shape), dim, values.ndim) * weight + inner
        competes = along(real, dim, values.ndim) & (inner >= 0)
        return order.better(best, (value, masked(number, competes, -1)))

    shape = list(values.shape)
    shape[dim] = axis.out
    nothing = jnp.full(shape, order.loser(values.dtype)), jnp.full(shape, -1, np.int32)
    return lax.fori_loop(int32(0), int32(table.rows), visit, nothing)
