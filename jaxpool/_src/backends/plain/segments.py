"""Segments, computed by looking at every cell for every segment, in one example at a time."""

import functools
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src import operations as ops
from jaxpool._src.backends.plain.indexing import per_example
from jaxpool._src.geometry.cells import along, masked
from jaxpool._src.geometry.symbolic import past_end
from jaxpool._src.numerics.dtypes import accumulator
from jaxpool._src.operations.base import Arrays, R


def each_example(compute: Callable[..., R]) -> Callable[..., R]:
    """Gives batch axes to `compute(operation, x, ids)`."""

    def mapped(operation: object, x: Array, ids: Array) -> R:
        return per_example(functools.partial(compute, operation), ids.ndim - 1)(x, ids)

    return mapped


def total(operation: ops.SegmentSum, x: Array, ids: Array) -> Array:
    def segment(number: Array) -> Array:
        wide = accumulator(x.dtype)
        return jnp.where(along(ids == number, -x.ndim, x.ndim), x.astype(wide), 0).sum(0, wide)

    return lax.map(segment, lax.iota(np.int32, operation.count))


def maximum(operation: ops.SegmentMax, x: Array, ids: Array) -> Arrays:
    def segment(number: Array) -> Arrays:
        cells = jnp.where(
            along(ids == number, -x.ndim, x.ndim), lax.broadcasted_iota(np.int32, x.shape, 0), -1
        )
        nothing = np.zeros((), x.dtype), np.int32(-1)
        y, winners = lax.reduce((x, cells), nothing, operation.order.better, (0,))
        return [masked(y, winners >= 0, 0), winners][: 1 + operation.with_winners]

    return lax.map(segment, lax.iota(np.int32, operation.count))


def spread(operation: ops.SegmentSpread, g: Array, ids: Array) -> Array:
    if not operation.fills:
        return g.astype(operation.dtype).at[ids].get(mode="clip", wrap_negative_indices=False)
    rows = g.astype(operation.dtype).at[past_end(ids, operation.count)]
    return rows.get(mode="fill", fill_value=0)
