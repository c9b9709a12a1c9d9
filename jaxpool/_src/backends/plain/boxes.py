"""Boxes, computed by looking at every cell for every bin.

That is the plain definition. Its loops have fixed lengths, so JAX itself can transpose it. The
functions take arrays with channels last.
"""

import functools
import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src import operations as ops
from jaxpool._src.backends.plain.indexing import Indexing, per_example
from jaxpool._src.geometry.boxes import Grid, added_up, most_samples, neighbours
from jaxpool._src.geometry.symbolic import int32, past_end, surely_at_least
from jaxpool._src.geometry.window import Plane
from jaxpool._src.numerics.dtypes import accumulator
from jaxpool._src.numerics.monoids import Order
from jaxpool._src.operations.base import Arrays, types_of


def channels_last(compute: Callable[..., Array | Arrays]) -> Callable[..., Arrays]:
    """Adapts `compute(operation, *operands)`, which needs channels last and no empty array."""

    def adapted(operation: ops.ReadsBoxes | ops.WritesBoxes, *arrays: Array) -> Arrays:
        types, channels = operation.result_types(*types_of(arrays)), operation.grid.channel_dim
        if any(0 in array.shape for array in (*types_of(arrays), *types)):
            return [jnp.zeros(y.shape, y.dtype) for y in types]
        # Winners have the layout of the values.
        with_channels = 2 if isinstance(operation, ops.BoxTake | ops.BoxPut) else len(arrays) - 2
        moved = [jnp.moveaxis(array, channels, -1) for array in arrays[:with_channels]]
        results = jax.tree.leaves(compute(operation, *moved, *arrays[with_channels:]))
        pairs = zip(results, types, strict=False)
        return [jnp.moveaxis(y.astype(like.dtype), -1, channels) for y, like in pairs]

    return adapted


def at_winners(
    indexing: Indexing, operation: ops.BoxTake | ops.BoxPut, x: Array, winners: Array
) -> Array:
    grid = operation.grid
    batch, channels = grid.batch(x.shape), x.shape[-1]
    plane = Plane((grid.images * grid.cells,), dims=(-2,))
    flat = [a.reshape(*batch, math.prod(a.shape[len(batch) : -1]), channels) for a in (x, winners)]
    if isinstance(operation, ops.BoxTake):
        return indexing.gather(plane, *flat).reshape(winners.shape)
    return indexing.scatter(plane, *flat).reshape(*batch, grid.images, *grid.sizes, channels)


def pool_boxes(
    operation: ops.BoxSum | ops.BoxMax, x: Array, table: Array, images: Array
) -> list[Array]:
    """The values of all boxes, and for a maximum their winners."""

    def example(x: Array, table: Array, images: Array) -> list[Array]:
        # Where JAX transposes this itself, it would otherwise keep image-sized masks for each box.
        one = jax.checkpoint(lambda box: _pool_box(operation, x, *box), prevent_cse=False)
        return lax.map(one, (table, images))

    return per_example(example, images.ndim - 1)(x, table, images)


def spread_boxes(operation: ops.BoxSpread, g: Array, table: Array, images: Array) -> Array:
    def example(g: Array, table: Array, images: Array) -> Array:
        shape = (operation.grid.images, *operation.grid.sizes, g.shape[-1])
        zeros = jnp.zeros_like(g, accumulator(g.dtype), shape)
        boxes, spread = (g, table, images), functools.partial(_spread_box, operation)
        return lax.scan(lambda x, box: (spread(x, *box), None), zeros, boxes)[0]

    return per_example(example, images.ndim - 1)(g, table, images)


def _pool_box(
    operation: ops.BoxSum | ops.BoxMax, x: Array, table: Array, image: Array
) -> list[Array]:
    """Pools the axes in turn, and each bin by itself, so no array outgrows the image by much."""
    grid = operation.grid
    results = [x[0] if grid.images == 1 else lax.dynamic_index_in_dim(x, image, keepdims=False)]
    if isinstance(operation, ops.BoxMax):
        cells = lax.iota(np.int32, grid.cells).reshape(*grid.sizes, 1)
        results.append(image * int32(grid.cells) + cells)

    def one_bin(arrays: list[Array], axis: int, row: Array) -> Sequence[Array]:
        if isinstance(operation, ops.BoxSum):
            return [weighted(arrays[0], _weights(operation, row, axis)).sum(axis)]
        at = lax.broadcasted_iota(np.int32, arrays[0].shape, axis)
        return largest(arrays[0], jnp.where((row[0] <= at) & (at < row[1]), arrays[1], -1), axis)

    for axis in _shrinking_first(grid):
        bins = lax.map(functools.partial(one_bin, results, axis), grid.rows(table, axis))
        results = [jnp.moveaxis(y, 0, axis) for y in bins]
    return [jnp.where(image >= 0, y, none) for y, none in zip(results, (0, -1), strict=False)]


def _spread_box(operation: ops.BoxSpread, x: Array, g: Array, table: Array, image: Array) -> Array:
    """Adds one box's gradient to `x`."""
    grid = operation.grid

    def one_bin(axis: int, total: Array, both: tuple[Array, Array]) -> tuple[Array, None]:
        values, row = both
        return total + weighted(jnp.expand_dims(values, axis), _weights(operation, row, axis)), None

    for axis in _shrinking_first(grid)[::-1]:
        shape = (*g.shape[:axis], grid.sizes[axis], *g.shape[axis + 1 :])
        bins = jnp.moveaxis(g, axis, 0), grid.rows(table, axis)
        g = lax.scan(functools.partial(one_bin, axis), jnp.zeros_like(g, x.dtype, shape), bins)[0]
    return x.at[past_end(image, x.shape[0])].add(g, mode="drop")


def _shrinking_first(grid: Grid) -> list[int]:
    """The spatial axes, starting with those that have no more bins than cells."""
    return sorted(range(grid.rank), key=lambda a: surely_at_least(grid.outs[a], grid.sizes[a] + 1))


def _weights(operation: ops.Sampled, row: Array, axis: int) -> Array:
    """The weight of each cell along one axis in one bin, ready to broadcast to an image."""
    size = operation.grid.sizes[axis]
    steps = lax.iota(np.int32, most_samples(size, operation.sampling_ratio))
    pairs = neighbours(row, steps, int32(size), operation.slopes[axis], operation.sampling_ratio)
    cells, weights = map(jnp.concatenate, zip(*pairs, strict=True))
    return operation.grid.along(added_up(size, cells, weights), axis)[..., None]


def weighted(x: Array, weights: Array) -> Array:
    """The product, in which a weight of 0 hides a NaN or an infinity."""
    return jnp.where(weights != 0, x.astype(weights.dtype), 0) * weights


def largest(x: Array, cells: Array, axis: int) -> tuple[Array, Array]:
    """The maximum along an axis and its entry of `cells`, or 0 and -1 if all entries are -1."""
    nothing = np.zeros((), x.dtype), np.int32(-1)
    y, winners = lax.reduce((x, cells), nothing, Order.MAX.better, (axis,))
    return jnp.where(winners >= 0, y, nothing[0]), winners
