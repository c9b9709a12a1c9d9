"""Segments as scatters, for one example of shape `(cells, *channels)`."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src import operations as ops
from jaxpool._src.geometry.symbolic import int32, past_end, surely_at_least
from jaxpool._src.numerics.dtypes import accumulator, is_float
from jaxpool._src.numerics.monoids import Order

# A scatter adds one cell after another, so its rounding error grows with a segment's length.
# A segment that is longer than this is added up in parts, and so are its parts.
_PART = 128


def total(operation: ops.SegmentSum, x: Array, ids: Array) -> Array:
    count, cells = operation.count, x.shape[0]
    x, ids = x.astype(accumulator(x.dtype)), past_end(ids, count)
    for longest in (_PART, _PART**2):
        if is_float(x.dtype) and not surely_at_least(longest, cells):
            x, ids = _in_parts(x, ids, count)
    return _add_rows(x, ids, count)


def _add_rows(x: Array, rows: Array, count: int) -> Array:
    return jnp.zeros((count, *x.shape[1:]), x.dtype).at[rows].add(x, mode="drop")


def _in_parts(x: Array, ids: Array, count: int) -> tuple[Array, Array]:
    """Deals each segment's cells out among its parts, and gives the parts' sums and ids."""
    cells = x.shape[0]
    most = count + cells // _PART
    parts = _add_rows(jnp.ones_like(ids), ids, count) // _PART + 1
    starts = lax.cumsum(parts) - parts
    start, number = (a.at[ids].get(mode="clip") for a in (starts, parts))
    part = start + lax.rem(lax.iota(np.int32, cells), number)
    part = jnp.where(ids < int32(count), part, int32(most))
    return _add_rows(x, part, most), jnp.full(most, int32(count)).at[part].min(ids, mode="drop")


def maximum(operation: ops.SegmentMax, x: Array, ids: Array) -> Sequence[Array]:
    count = operation.count
    ids = past_end(ids, count)

    def largest(values: Array, order: Order = Order.MAX) -> Array:
        rows = jnp.full((count, *values.shape[1:]), order.loser(values.dtype)).at[ids]
        return (rows.max if order is Order.MAX else rows.min)(values, mode="drop")

    best = largest(x, operation.order)
    filled = largest(jnp.ones((*ids.shape, *[1] * (x.ndim - 1)), np.uint8)) == 1
    # A rank that is largest for the last NaN, or else for the first cell with the best value.
    cells = lax.broadcasted_iota(np.int32, x.shape, 0)
    ranks = jnp.where(x == best.at[ids].get(mode="clip"), ~cells, Order.MAX.loser(cells.dtype))
    rank = largest(jnp.where(jnp.isnan(x), cells, ranks) if is_float(x.dtype) else ranks)
    winners = jnp.where(filled, jnp.maximum(rank, ~rank), -1)
    return [jnp.where(filled, best, np.zeros((), x.dtype)), winners][: 1 + operation.with_winners]
