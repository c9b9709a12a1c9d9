"""`roi_align` with a fixed number of samples. No loop's length depends on the boxes.

Up to two samples along each of two axes make a single tile, and need no loop over tiles.
"""

import functools
import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src import operations as ops
from jaxpool._src.backends.plain.indexing import per_example
from jaxpool._src.backends.protocol import Target
from jaxpool._src.backends.xla.boxes import tiles
from jaxpool._src.backends.xla.boxes.tiles import Taps
from jaxpool._src.geometry.boxes import Grid, added_up
from jaxpool._src.geometry.symbolic import int32, is_static

# Where a bin has more samples, the taps that share a cell are merged first. A gradient would
# otherwise add them to that cell one by one, and lose accuracy.
_MOST_UNMERGED = 256


def sums(target: Target, operation: ops.Sampled, x: Array, table: Array, images: Array) -> Array:
    grid, length = operation.grid, _chunk(target, operation.grid, images, x.shape[-1])

    def example(x: Array, table: Array, images: Array) -> Array:
        def zeros(boxes: int) -> Array:
            return jnp.zeros_like(table, shape=(boxes, *grid.outs, x.shape[-1]))

        def total(axes: Sequence[Taps], chosen: list[Taps]) -> Array:
            if not axes:
                return tiles.tile_sums(target, grid, x, chosen)
            if axes[0].cells.shape[0] == 1:
                return total(axes[1:], [*chosen, Taps(axes[0].cells[0], axes[0].weights[0])])

            # Each axis has a sum of its own, so that none has many terms.
            def add(y: Array, taps: Taps) -> tuple[Array, None]:
                return y + total(axes[1:], [*chosen, taps]), None

            return lax.scan(add, zeros(length), axes[0])[0]

        def chunk(y: Array, start: Array, some: list[Taps], _: Array) -> Array:
            return lax.dynamic_update_slice_in_dim(y, total(some, []), start, 0)

        axes = _tiles(target, operation, table, images)
        if length == images.shape[0]:
            return total(axes, [])
        return _in_chunks(axes, length, chunk, zeros(images.shape[0]))

    return per_example(example, images.ndim - 1)(x, table, images)


def spread(target: Target, operation: ops.Sampled, g: Array, table: Array, images: Array) -> Array:
    length = _chunk(target, operation.grid, images, g.shape[-1])

    def added(x: Array, g: Array, axes: Sequence[Taps], chosen: list[Taps]) -> Array:
        if not axes:
            return tiles.add_to_tiles(x, g, chosen)
        return lax.scan(lambda x, t: (added(x, g, axes[1:], [*chosen, t]), None), x, axes[0])[0]

    def example(x: Array, g: Array, table: Array, images: Array) -> Array:
        def chunk(x: Array, start: Array, some: list[Taps], new: Array) -> Array:
            first = Taps(some[0].cells, jnp.where(new[:, None, None], some[0].weights, 0))
            return added(x, lax.dynamic_slice_in_dim(g, start, length), [first, *some[1:]], [])

        axes = _tiles(target, operation, table, images)
        if length == images.shape[0]:
            return added(x, g, axes, [])
        return _in_chunks(axes, length, chunk, x)

    return per_example(example, images.ndim - 1)(tiles.blank(operation, g), g, table, images)


def _chunk(target: Target, grid: Grid, images: Array, channels: int) -> int:
    """The number of boxes that are taken together."""
    boxes = images.shape[-1]
    # JAX would transpose a loop over chunks into one that adds whole images in each turn.
    if tiles.fuses_taps(target) or target.inline:
        return boxes
    # The 16 cells of each tile may all be stored.
    return tiles.within_cache(target, grid, images, channels, -(-boxes // 16))


def _in_chunks(
    axes: list[Taps],
    length: int,
    visit: Callable[[Array, Array, list[Taps], Array], Array],
    y: Array,
) -> Array:
    """Replaces `y` by `visit(y, start, taps, new)` for each chunk of boxes.

    The last chunk starts early if it would be short, so `new` marks the boxes that are met first.
    """
    boxes = axes[0].cells.shape[1]

    def turn(y: Array, first: Array) -> tuple[Array, None]:
        start = jnp.minimum(first, int32(boxes - length))
        some = jax.tree.map(lambda a: lax.dynamic_slice_in_dim(a, start, length, 1), axes)
        return visit(y, start, some, start + lax.iota(np.int32, length) >= first), None

    return lax.scan(turn, y, lax.iota(np.int32, -(-boxes // length)) * int32(length))[0]


def _tiles(target: Target, operation: ops.Sampled, table: Array, images: Array) -> list[Taps]:
    """The placed taps along each axis, with a first axis that counts their tiles."""
    grid, ratio, axes = operation.grid, operation.sampling_ratio, []
    # Where JAX transposes this, each cell of a tile gets a scatter of its own.
    side = 4 if grid.rank <= 2 and not target.inline else 2
    for axis in range(grid.rank):
        rows, steps = grid.rows(table, axis), lax.iota(np.int32, ratio)
        taps = tiles.samples(operation, rows, images, axis, steps)
        if ratio**grid.rank > _MOST_UNMERGED:
            taps = _merged(taps, [level.sizes[axis] for level in operation.grids])
        length = math.gcd(taps.cells.shape[-1], side)
        placed = tiles.placed(operation, images, axis, taps)
        parts = [a.reshape(*a.shape[:2], a.shape[2] // length, length) for a in placed]
        axes.append(Taps(*(jnp.moveaxis(part, 2, 0) for part in parts)))
    return axes


def _merged(taps: Taps, sizes: Sequence[int]) -> Taps:
    """One tap for each cell, in the bins whose taps are closer together than cells are."""
    given = taps.cells.shape[-1]
    count = min(given, max(sizes) // 4 * 4 + 4) if is_static(*sizes) else given
    first = taps.cells.min(-1, keepdims=True)
    close = taps.cells.max(-1, keepdims=True) - first < count
    slots = jnp.where(close, taps.cells - first, lax.iota(np.int32, given)[None, None])
    weights = per_example(functools.partial(added_up, count), 2)(slots, taps.weights)
    cells = jnp.where(close, first + lax.iota(np.int32, count)[None, None], taps.cells[..., :count])
    return Taps(cells, weights)
