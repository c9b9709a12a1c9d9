"""Reads a tile of each of many bins, or adds to it.

The cells of all images of an example, on all levels, lie along one axis. Functions that take
`Taps` handle a single example.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxpool._src import operations as ops
from jaxpool._src.backends.protocol import Target
from jaxpool._src.geometry.boxes import Grid, neighbours, on_level
from jaxpool._src.geometry.symbolic import is_static
from jaxpool._src.numerics.dtypes import accumulator

# On the CPU, the bins of one turn of a loop have about this many elements, and stay in the cache.
_CACHED = 2**16


class Taps(NamedTuple):
    """Cells along one axis and their weights, both of shape `(boxes, bins, taps)`.

    Every cell lies in the image. One whose weight is 0 takes no part, even if it is NaN.
    """

    cells: Array
    weights: Array


def fuses_taps(target: Target) -> bool:
    """Whether the compiler surely reads or adds to the cells of a tile without storing them."""
    return set(target.platforms) <= {"cuda", "rocm"}


def within_cache(target: Target, grid: Grid, images: Array, channels: int, boxes: int) -> int:
    """`boxes`, or on the CPU as many of each example as fit in the cache, if those are fewer."""
    elements = math.prod((*images.shape[:-1], *grid.outs, channels))
    if target.platforms != ("cpu",) or not is_static(elements, boxes):
        return boxes
    return min(boxes, -(-_CACHED // elements))


def joined(grid: Grid, levels: Sequence[Array]) -> Array:
    """All cells of each example, in the shape `(*batch, cells, C)`."""
    return jnp.concatenate([lax.collapse(x, x.ndim - grid.rank - 2, -1) for x in levels], -2)


def blank(operation: ops.OverBoxes, g: Array) -> Array:
    """Zeros in the shape of `joined`, to which the bins' values `g` can be added."""
    shape = (*operation.grid.batch(g.shape), _starts(operation.grids)[-1], g.shape[-1])
    return jnp.zeros_like(g, accumulator(g.dtype), shape)


def separated(grids: Sequence[Grid], x: Array) -> list[Array]:
    """The levels of what `joined` gave."""
    spans = zip(grids, itertools.pairwise(_starts(grids)), strict=True)
    return [
        lax.slice_in_dim(x, *span, axis=-2).reshape(*x.shape[:-2], g.images, *g.sizes, x.shape[-1])
        for g, span in spans
    ]


def _starts(grids: Sequence[Grid]) -> list[int]:
    return [0, *itertools.accumulate(grid.images * grid.cells for grid in grids)]


def _of_boxes(operation: ops.OverBoxes, images: Array, numbers: Sequence[int]) -> Array:
    return on_level(operation.grids, images[:, None, None], numbers)


def size_along(operation: ops.OverBoxes, images: Array, axis: int) -> Array:
    """The size of each box's image, ready to broadcast to `Taps`."""
    return _of_boxes(operation, images, [grid.sizes[axis] for grid in operation.grids])


def offsets(operation: ops.OverBoxes, images: Array, axis: int, cells: Array) -> Array:
    """What cells along an axis add to a place in `joined`. The first axis also adds the image's."""
    grids = operation.grids
    places = cells * _of_boxes(operation, images, [math.prod(g.sizes[axis + 1 :]) for g in grids])
    if axis > 0:
        return places
    first = _of_boxes(operation, images, [i * grid.images for i, grid in enumerate(grids)])
    image = jnp.maximum(images[:, None, None] - first, 0)
    start = _of_boxes(operation, images, _starts(grids)[:-1])
    return start + image * _of_boxes(operation, images, [grid.cells for grid in grids]) + places


def samples(operation: ops.Sampled, rows: Array, images: Array, axis: int, steps: Array) -> Taps:
    """Two taps for each of the `steps` of each row, of which the second may lie past the image."""
    size, slope = size_along(operation, images, axis), operation.slopes[axis]
    pairs = neighbours(rows[:, :, None], steps, size, slope, operation.sampling_ratio)
    cells, weights = (lax.collapse(jnp.stack(both, -1), 2) for both in zip(*pairs, strict=True))
    return Taps(cells, jnp.where(images[:, None, None] >= 0, weights, 0))


def placed(operation: ops.OverBoxes, images: Array, axis: int, taps: Taps) -> Taps:
    """The same taps, with `offsets` for their cells."""
    cells = jnp.minimum(taps.cells, size_along(operation, images, axis) - 1)
    return Taps(offsets(operation, images, axis, cells), taps.weights)


def tile_places(grid: Grid, axes: Sequence[Array]) -> Iterator[Array]:
    """The place of each cell of the bins' tiles, from the `offsets` of the taps along each axis."""
    for taps in itertools.product(*(jnp.unstack(array, axis=-1) for array in axes)):
        yield functools.reduce(jnp.add, map(grid.along, taps, itertools.count()))


def rows_at(x: Array, places: Array) -> Array:
    return x.at[places].get(mode="promise_in_bounds", wrap_negative_indices=False)


def tile_sums(target: Target, grid: Grid, x: Array, tiles: Sequence[Taps]) -> Array:
    """The weighted sum of each bin's tile, given the `placed` taps of each axis."""

    def weighted(values: Array, weights: Array) -> Array:
        values = values.astype(weights.dtype)
        # On a GPU, a comparison of the weights alone would be a launch of its own.
        tested = jnp.where(jnp.isfinite(values), 1, weights) if fuses_taps(target) else weights
        return jnp.where(tested != 0, values, 0) * weights

    def from_axis(axis: int, places: Array | int) -> Array:
        if axis == grid.rank:
            return rows_at(x, jnp.asarray(places))
        cells, weights = (
            [grid.along(a, axis) for a in jnp.unstack(b, axis=-1)] for b in tiles[axis]
        )
        pairs = zip(cells, weights, strict=True)
        terms = [weighted(from_axis(axis + 1, places + at), w[..., None]) for at, w in pairs]
        return functools.reduce(jnp.add, terms)

    return from_axis(0, 0)


def add_to_tiles(x: Array, g: Array, tiles: Sequence[Taps]) -> Array:
    """The transpose of `tile_sums`, which is added to `x` by one scatter."""
    rank = len(tiles)

    def spread_out(array: Array, axis: int) -> Array:
        others = [1 + a + i * rank for i in (0, 1) for a in range(rank) if a != axis]
        return jnp.expand_dims(array, others)

    places = functools.reduce(jnp.add, [spread_out(t.cells, a) for a, t in enumerate(tiles)])
    shares = functools.reduce(jnp.multiply, [spread_out(t.weights, a) for a, t in enumerate(tiles)])
    values = jnp.expand_dims(g, range(1 + rank, 1 + 2 * rank)).astype(x.dtype) * shares[..., None]
    places = jnp.where(shares != 0, places, -1)
    return x.at[places].add(values, mode="drop", wrap_negative_indices=False)
