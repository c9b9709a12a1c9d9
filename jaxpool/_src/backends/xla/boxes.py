"""Boxes as loops of gathers or scatters, with channels last.

Each step of a loop handles one sample or cell of every bin of several boxes. No array is ever
larger than the input or the result. Within the loops, an example's cells lie along one axis.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src import operations as ops
from jaxpool._src.backends.plain.boxes import ByAxis, at_winners, channels_last, weighted
from jaxpool._src.backends.plain.indexing import Indexing, per_example
from jaxpool._src.backends.protocol import Refusal, Rule, Rules, Target
from jaxpool._src.backends.xla.indexing import FlatIndexing
from jaxpool._src.geometry.boxes import Grid, neighbours
from jaxpool._src.geometry.symbolic import int32, is_static, surely_at_least
from jaxpool._src.numerics.dtypes import accumulator
from jaxpool._src.numerics.monoids import Order
from jaxpool._src.operations.base import Arrays, Types

T = TypeVar("T")
_Operation: TypeAlias = ops.BoxSum | ops.BoxSpread | ops.BoxMax

# On the CPU, boxes are taken in chunks whose results have about this many elements. A chunk then
# stays in the cache, and one large box does not lengthen the loops of all the others.
_CHUNK = 16384
# The most samples that are added one after another, which keeps the rounding error small.
_MOST_STEPS = 1024


def rules(target: Target) -> Rules:
    on_one_cpu = target.platforms == ("cpu",) and not target.partitioned

    def objection(operation: _Operation, operands: Types) -> Refusal | None:
        if has_fixed_loops(operation) or not (target.partitioned and operands[2].ndim > 1):
            return None
        return Refusal("devices that share a batch would have to agree on a loop's length", True)

    def looped(compute: Callable[..., Array | Arrays]) -> Rule:
        def run(operation: _Operation, *arrays: Array) -> Array | Arrays:
            static = is_static(*(size for array in arrays for size in array.shape))
            return compute(operation, *arrays, in_chunks=on_one_cpu and static)

        return Rule(channels_last(run), objection=objection)

    moves = functools.partial(at_winners, FlatIndexing() if on_one_cpu else Indexing())
    return {
        ops.BoxSum: looped(pool),
        ops.BoxMax: looped(pool),
        ops.BoxSpread: looped(spread),
        **dict.fromkeys((ops.BoxTake, ops.BoxPut), Rule(channels_last(moves))),
    }


def has_fixed_loops(operation: _Operation) -> bool:
    return isinstance(operation, ops.Sampled) and operation.sampling_ratio > 0


def pool(
    operation: ops.BoxSum | ops.BoxMax, x: Array, table: Array, images: Array, *, in_chunks: bool
) -> list[Array]:
    """The values of all boxes, and for a maximum their winners."""
    at, boxes = images.ndim - 1, images.shape[-1]
    oversized = _oversized(operation, table)
    flat = lax.collapse(x, at, x.ndim - 1)

    def some(boxes: Sequence[Array]) -> list[Array]:
        if isinstance(operation, ops.BoxMax):
            return _maxima(operation, flat, *boxes)
        return [_sums(operation, flat, *boxes)]

    others = [table, jnp.where(oversized, -1, images)]
    if in_chunks:
        chunks = lax.map(some, _chunks(operation, x.shape[-1], others))
        results = [
            lax.slice_in_dim(lax.collapse(jnp.moveaxis(y, 0, at), at, at + 2), 0, boxes, axis=at)
            for y in chunks
        ]
    else:
        results = some(others)

    if has_fixed_loops(operation):
        return results
    examples = x.reshape(math.prod(x.shape[:at]), *x.shape[at:])

    def redo(k: Array, results: list[Array]) -> list[Array]:
        example = examples[k // int32(boxes)]
        news = _InSteps().pool(operation, example, *_box(k, at, table, images))
        pairs = zip(results, news, strict=True)
        return [lax.dynamic_update_index_in_dim(y, new, k, 0) for y, new in pairs]

    redone = _for_marked(oversized, redo, [lax.collapse(y, 0, at + 1) for y in results])
    return [y.reshape(results[0].shape) for y in redone]


def spread(
    operation: ops.BoxSpread, g: Array, table: Array, images: Array, *, in_chunks: bool
) -> Array:
    grid, at = operation.grid, images.ndim - 1
    oversized = _oversized(operation, table)
    batch, channels = images.shape[:-1], g.shape[-1]
    x = jnp.zeros_like(g, accumulator(g.dtype), (*batch, grid.images * grid.cells, channels))
    others = [g, table, jnp.where(oversized, -1, images)]
    if in_chunks:
        chunks = _chunks(operation, g.shape[-1], others)
        x = lax.scan(lambda x, boxes: (_add(operation, x, *boxes), None), x, chunks)[0]
    else:
        x = _add(operation, x, *others)

    def add(k: Array, x: Array) -> Array:
        values, rows, image = _box(k, at, g, table, images)
        first = k // int32(images.shape[-1]) * int32(grid.images)
        return _InSteps().spread(operation, x, values, rows, first + image)

    if not has_fixed_loops(operation):
        all_images = x.reshape(math.prod(batch) * grid.images, *grid.sizes, channels)
        x = _for_marked(oversized & (images >= 0), add, all_images)
    return x.reshape(*batch, grid.images, *grid.sizes, channels)


def _box(k: Array, batch_axes: int, *arrays: Array) -> list[Array]:
    """The entries for one box, which is numbered through all examples."""
    return [lax.collapse(array, 0, batch_axes + 1)[k] for array in arrays]


class _InSteps(ByAxis):
    """Reads only the slices of an image that a bin covers."""

    def bin_sum(self, operation: ops.Sampled, x: Array, axis: int, row: Array) -> Array:
        zeros = jnp.zeros_like(row, shape=(*x.shape[:axis], *x.shape[axis + 1 :]))

        def in_parts(first: Array, end: Array, lengths: Sequence[int]) -> Array:
            def add(i: Array, total: Array) -> Array:
                step = first + i.astype(np.int32) * lengths[0]
                if len(lengths) > 1:
                    return total + in_parts(step, jnp.minimum(step + lengths[0], end), lengths[1:])
                for cell, weight in neighbours(row, step, x.shape[axis], operation.slopes[axis]):
                    total += weighted(lax.dynamic_index_in_dim(x, cell, axis, False), weight)
                return total

            return lax.fori_loop(0, -((first - end) // lengths[0]), add, zeros)

        # A long axis is added up in parts, and so are its parts.
        lengths = (1,) if surely_at_least(_MOST_STEPS // 2, x.shape[axis]) else (128**2, 128, 1)
        return in_parts(int32(0), row[-1].astype(np.int32), lengths)

    def bin_spread(
        self, operation: ops.Sampled, x: Array, g: Array, axis: int, row: Array
    ) -> Array:
        def add(step: Array, x: Array) -> Array:
            for cell, weight in neighbours(row, step, x.shape[axis], operation.slopes[axis]):
                total = lax.dynamic_index_in_dim(x, cell, axis) + weighted(g, weight)
                x = lax.dynamic_update_index_in_dim(x, total, cell, axis)
            return x

        return lax.fori_loop(0, row[-1].astype(np.int32), add, x)

    def bin_max(self, x: Array, cells: Array, axis: int, row: Array) -> tuple[Array, Array]:
        def meet(at: Array, best: tuple[Array, Array]) -> tuple[Array, Array]:
            values, where = (lax.dynamic_index_in_dim(a, at, axis, False) for a in (x, cells))
            return Order.MAX.better(best, (values, jnp.broadcast_to(where, values.shape)))

        zeros = jnp.zeros_like(x, shape=(*x.shape[:axis], *x.shape[axis + 1 :]))
        return lax.fori_loop(row[0], row[1], meet, (zeros, jnp.full_like(zeros, -1, np.int32)))


def _steps(operation: _Operation, table: Array, axis: int) -> Array:
    """For each box, the most samples or cells that one of its bins has along an axis."""
    rows = operation.grid.rows(table, axis)
    steps = rows[..., 1] - rows[..., 0] if isinstance(operation, ops.BoxMax) else rows[..., -1]
    return steps.astype(np.int32).max(-1)


def _oversized(operation: _Operation, table: Array) -> Array:
    """Marks the boxes that `_InSteps` takes, one at a time.

    If a box has longer bins than one that covers the image, most of its bins lie outside the image
    and would idle in the loops. And if a bin has very many samples, its sum would lose accuracy.
    """
    grid, marks = operation.grid, jnp.zeros(table.shape[:-2], bool)
    if has_fixed_loops(operation):
        return marks
    steps = [_steps(operation, table, axis) for axis in range(grid.rank)]
    for along, size, out in zip(steps, grid.sizes, grid.outs, strict=True):
        marks |= along > int32(size // out + 3)
    if isinstance(operation, ops.BoxSum):
        marks |= math.prod(along.astype(np.float32) for along in steps) > _MOST_STEPS
    return marks


def _for_marked(marks: Array, visit: Callable[[Array, T], T], state: T) -> T:
    """Visits each marked box, by its number through all examples."""
    marked = marks.ravel()
    places = lax.iota(np.int32, marked.size)

    def following(k: Array | int) -> Array:
        return jnp.where(marked & (places > k), places, int32(marked.size)).min()

    return lax.while_loop(
        lambda both: both[0] < int32(marked.size),
        lambda both: (following(both[0]), visit(*both)),
        (following(-1), state),
    )[1]


def _chunks(operation: _Operation, channels: int, arrays: Sequence[Array]) -> list[Array]:
    """Splits arrays by boxes, along a new first axis. The last of them holds the boxes' images."""
    *batch, boxes = arrays[-1].shape
    at = len(batch)
    count = min(boxes, -(-math.prod((*batch, boxes, *operation.grid.outs, channels)) // _CHUNK))
    length = -(-boxes // count)
    count = -(-boxes // length)

    def split(array: Array) -> Array:
        widths = [(0, (count * length - boxes) * (dim == at)) for dim in range(array.ndim)]
        padded = jnp.pad(array, widths, constant_values=-1 if array is arrays[-1] else 1)
        return jnp.moveaxis(padded.reshape(*batch, count, length, *array.shape[at + 1 :]), at, 0)

    return [split(array) for array in arrays]


def _loop(
    operation: _Operation,
    table: Array,
    images: Array,
    visit: Callable[[list[Array], T], T],
    state: T,
) -> T:
    """Calls `visit` with each combination of one step along each axis, in row-major order."""

    def from_axis(steps: list[Array], state: T) -> T:
        if len(steps) == operation.grid.rank:
            return visit(steps, state)
        if isinstance(operation, ops.Sampled) and operation.sampling_ratio:
            count: Array | int = operation.sampling_ratio
        else:
            count = jnp.where(images >= 0, _steps(operation, table, len(steps)), 0).max()
        return lax.fori_loop(0, count, lambda step, state: from_axis([*steps, step], state), state)

    return from_axis([], state)


def _cells(grid: Grid, images: Array, positions: Sequence[Array]) -> Array:
    """The cell of each bin, from the box's image and the bins' positions along each axis."""
    cells = grid.along(images[..., None], 0)
    for axis, position in enumerate(positions):
        cells = cells * int32(grid.sizes[axis]) + grid.along(position, axis)
    return cells


def _corners(
    operation: ops.Sampled, table: Array, images: Array, steps: list[Array]
) -> list[tuple[Array, Array]]:
    """The cells around one sample of each bin, and their weights.

    A cell that does not count is moved out of range, so that a NaN in it has no effect.
    """
    grid, corners = operation.grid, []
    axes = [
        neighbours(grid.rows(table, axis), step, grid.sizes[axis], operation.slopes[axis])
        for axis, step in enumerate(steps)
    ]
    used, nowhere = grid.along(images[..., None] >= 0, 0), int32(grid.images * grid.cells)
    for corner in itertools.product(*axes):
        positions, shares = zip(*corner, strict=True)
        weights = functools.reduce(jnp.multiply, map(grid.along, shares, range(grid.rank)))
        cells = jnp.where(used & (weights != 0), _cells(grid, images, positions), nowhere)
        corners.append((cells, weights[..., None]))
    return corners


def _read(x: Array, cells: Array) -> Array:
    def example(x: Array, cells: Array) -> Array:
        return x.at[cells].get(mode="fill", fill_value=0, wrap_negative_indices=False)

    return per_example(example, x.ndim - 2)(x, cells)


def _sums(operation: ops.BoxSum, x: Array, table: Array, images: Array) -> Array:
    def visit(steps: list[Array], y: Array) -> Array:
        corners = _corners(operation, table, images, steps)
        terms = [_read(x, cells).astype(y.dtype) * weights for cells, weights in corners]
        return y + functools.reduce(jnp.add, terms)

    shape = (*images.shape, *operation.grid.outs, x.shape[-1])
    return _loop(operation, table, images, visit, jnp.zeros_like(table, shape=shape))


def _add(operation: ops.BoxSpread, x: Array, g: Array, table: Array, images: Array) -> Array:
    def example(x: Array, cells: Array, values: Array) -> Array:
        return x.at[cells].add(values, mode="drop", wrap_negative_indices=False)

    def visit(steps: list[Array], x: Array) -> Array:
        for cells, weights in _corners(operation, table, images, steps):
            x = per_example(example, x.ndim - 2)(x, cells, g.astype(x.dtype) * weights)
        return x

    return _loop(operation, table, images, visit, x)


def _maxima(operation: ops.BoxMax, x: Array, table: Array, images: Array) -> list[Array]:
    grid = operation.grid
    ranges = [jnp.unstack(grid.rows(table, axis), axis=-1) for axis in range(grid.rank)]

    def read(steps: Sequence[Array]) -> list[Array]:
        # A shorter bin meets its last cells again, which changes nothing.
        pairs = zip(ranges, steps, strict=True)
        positions = [jnp.minimum(a + step.astype(a.dtype), b - 1) for (a, b), step in pairs]
        cells = _cells(grid, images, positions)
        values = _read(x, cells)
        return [values, jnp.broadcast_to(cells[..., None], values.shape)]

    def visit(steps: list[Array], best: list[Array]) -> list[Array]:
        new = read(steps)
        wins = (new[0] > best[0]) | jnp.isnan(new[0])
        return jax.tree.map(functools.partial(jnp.where, wins), new, best)

    y, winners = _loop(operation, table, images, visit, read([int32(0)] * grid.rank))
    filled = grid.along(images[..., None] >= 0, 0)
    for axis, (start, end) in enumerate(ranges):
        filled &= grid.along(start < end, axis)
    return [jnp.where(filled[..., None], y, 0), jnp.where(filled[..., None], winners, -1)]
