"""Bins whose length depends on the box: adaptive `roi_align`, and `roi_max_pool`."""

import functools
import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src import operations as ops
from jaxpool._src.backends.protocol import Target
from jaxpool._src.backends.xla.boxes import tiles
from jaxpool._src.backends.xla.boxes.tiles import Taps, rows_at
from jaxpool._src.backends.xla.boxes.work import Turn, in_turns
from jaxpool._src.geometry.boxes import Grid, Slope
from jaxpool._src.geometry.symbolic import int32, is_static
from jaxpool._src.numerics.dtypes import accumulator

# The items of one turn are added to their bins one after another, so more would lose accuracy.
_MOST_ITEMS = 1024
# A box that covers the image takes about this many turns, unless other boxes make turns longer.
_TURNS = 24
_NO_KEY = np.int32(2**31 - 1)


def sums(target: Target, operation: ops.Sampled, x: Array, table: Array, images: Array) -> Array:
    grid, (*batch, boxes) = operation.grid, images.shape
    bins = math.prod(grid.outs)

    def visit(turn: Turn, y: Array, x: Array, table: Array, images: Array) -> Array:
        parts = tiles.tile_sums(target, grid, x, _sample_tiles(operation, turn, table, images))
        # A box may last for many turns. Its items go to a spare box after the last, and from there
        # to its own bins by Kahan's summation. The spare box keeps what that has rounded away.
        ends = jnp.stack([turn.boxes[0], int32(boxes)])
        places = turn.places(grid, jnp.where(turn.boxes == ends[0], ends[1], turn.boxes))
        y = y.at[places].add(parts, mode="promise_in_bounds", wrap_negative_indices=False)
        both = ends[:, None] * bins + lax.iota(np.int32, bins)[None]
        before, added = rows_at(y, both)
        total = before + added
        lost = jnp.where(turn.goes_on & jnp.isfinite(total), added - (total - before), 0)
        return y.at[both].set(jnp.stack([total, lost]), unique_indices=True)

    y = jnp.zeros_like(table, shape=(*batch, (boxes + 1) * bins, x.shape[-1]))
    length = _turn_length(target, operation, images, x.shape[-1])
    y = in_turns(_sample_counts(grid, table, images), length, visit, y, x, table, images)
    return lax.slice_in_dim(y, 0, boxes * bins, axis=-2).reshape(*images.shape, *grid.outs, -1)


def spread(target: Target, operation: ops.Sampled, g: Array, table: Array, images: Array) -> Array:
    grid = operation.grid

    def visit(turn: Turn, x: Array, g: Array, table: Array, images: Array) -> Array:
        values = rows_at(g, turn.places(grid, turn.boxes))
        return tiles.add_to_tiles(x, values, _sample_tiles(operation, turn, table, images))

    length = _turn_length(target, operation, images, g.shape[-1])
    arrays = tiles.blank(operation, g), lax.collapse(g, images.ndim - 1, -1), table, images
    return in_turns(_sample_counts(grid, table, images), length, visit, *arrays)


def maxima(
    target: Target, operation: ops.BoxMax, x: Array, table: Array, images: Array
) -> list[Array]:
    """The maxima, and their winners if the operation has them.

    In the loop a winner is a *key*, of which the least wins: its place, or `~place` for a NaN.
    """
    # On the CPU, a scatter into 16-bit floats would convert its whole array in each turn.
    grid, dtype = operation.grid, x.dtype if tiles.fuses_taps(target) else accumulator(x.dtype)
    side, bins = _side(grid), math.prod(grid.outs)

    def visit(turn: Turn, state: list[Array], x: Array, table: Array, images: Array) -> list[Array]:
        places, axes, filled = turn.places(grid, turn.boxes), [], grid.along(turn.real[:, None], 0)
        for axis in range(grid.rank):
            start, end = jnp.split(turn.rows(grid, table, axis), 2, -1)
            filled &= grid.along((start < end)[..., 0], axis)
            # Past the end of its bin, a tile meets the last cell again, which changes nothing.
            cells = (
                start + turn.tiles[axis][..., None] * side + lax.iota(np.int32, side)[None, None]
            )
            cells = jnp.clip(cells, 0, jnp.maximum(end - 1, 0))
            axes.append(tiles.offsets(operation, rows_at(images, turn.boxes), axis, cells))
        taps = [
            (at[..., None], rows_at(x, at).astype(dtype)) for at in tiles.tile_places(grid, axes)
        ]
        largest = functools.reduce(jnp.maximum, [values for _, values in taps])
        where, options = jnp.where(filled, places, -1), {"wrap_negative_indices": False}
        y = state[0].at[where].max(largest, mode="drop", **options)
        if not operation.with_winners:
            return [y]
        # Only the first box can have winners from the turn before, whose last box it was. A bin
        # forgets its winner if its maximum has grown since then.
        _, kept, before = state
        first, last = (turn.boxes[i] * bins + lax.iota(np.int32, bins) for i in (0, -1))
        grown = turn.real[0] & (rows_at(y, first) > before)
        kept = kept.at[first].max(jnp.where(grown, _NO_KEY, ~_NO_KEY), unique_indices=True)
        now = rows_at(y, places)
        keys = [jnp.where(v == now, at, jnp.where(v != v, ~at, _NO_KEY)) for at, v in taps]
        kept = kept.at[where].min(functools.reduce(jnp.minimum, keys), mode="drop", **options)
        return [y, kept, rows_at(y, last)]

    shape = (*images.shape[:-1], images.shape[-1] * bins, x.shape[-1])
    state = [jnp.full_like(x, -np.inf, dtype, shape)]
    if operation.with_winners:
        state += [
            jnp.full_like(x, _NO_KEY, np.int32, shape),
            lax.slice_in_dim(state[0], 0, bins, axis=-2),
        ]
    cells = table[..., 1] - table[..., 0]
    counts, length = (
        _counts(grid, cells, images, side),
        _turn_length(target, operation, images, x.shape[-1]),
    )
    state = in_turns(counts, length, visit, state, x, table, images)
    y, *keys = (array.reshape(*images.shape, *grid.outs, -1) for array in state[:2])
    filled = functools.reduce(jnp.logical_and, [grid.along(n > 0, a) for a, n in enumerate(counts)])
    winners = [jnp.where(filled[..., None], jnp.maximum(key, ~key), -1) for key in keys]
    return [jnp.where(filled[..., None], y, 0), *winners]


def _side(grid: Grid) -> int:
    """The number of cells along each axis of a tile. Short bins would leave more of them unused."""
    return 3 if grid.rank <= 2 else 2


def _counts(grid: Grid, steps: Array, images: Array, in_tile: int) -> list[Array]:
    """For each axis, the tiles in each bin, from the samples or cells in each row of a table."""
    counts = lax.div(jnp.maximum(steps, 0) + (in_tile - 1), np.int32(in_tile))
    counts = jnp.where(images[..., None] >= 0, counts, 0)[..., None]
    return [grid.rows(counts, axis)[..., 0] for axis in range(grid.rank)]


def _sample_counts(grid: Grid, table: Array, images: Array) -> list[Array]:
    return _counts(grid, table[..., -1].astype(np.int32), images, _side(grid) - 1)


def _sample_tiles(operation: ops.Sampled, turn: Turn, table: Array, images: Array) -> list[Taps]:
    """Adaptive samples are at most one cell apart, so a tile holds one fewer than it has cells."""
    grid, axes = operation.grid, []
    side, images = _side(grid), jnp.where(turn.real, rows_at(images, turn.boxes), -1)
    within = lax.iota(np.int32, side)[None, None]
    for axis in range(grid.rank):
        steps = turn.tiles[axis][..., None] * (side - 1) + within[..., :-1]
        cells, weights = tiles.samples(operation, turn.rows(grid, table, axis), images, axis, steps)
        # Rounding can move a sample just out of the tile. It then stays at the tile's end, where a
        # slope still needs two cells.
        sloped = operation.slopes[axis] is not Slope.NONE
        slots = jnp.minimum(
            cells - cells[..., :1],
            np.tile(np.array([side - 1 - sloped, side - 1], np.int32), (1, 1, side - 1)),
        )
        pairs = zip(jnp.unstack(slots, axis=-1), jnp.unstack(weights, axis=-1), strict=True)
        shares = [jnp.where(slot[..., None] == within, w[..., None], 0) for slot, w in pairs]
        merged = Taps(cells[..., :1] + within, functools.reduce(jnp.add, shares))
        axes.append(tiles.placed(operation, images, axis, merged))
    return axes


def _turn_length(target: Target, operation: ops.OverBoxes, images: Array, channels: int) -> int:
    """The number of items in a turn. Its arrays stay smaller than the input or the result."""
    grid, side = operation.grid, _side(operation.grid)
    for_boxes = images.shape[-1] // (2 if tiles.fuses_taps(target) else 8)
    covering = math.prod(
        size // (out * (side - 1)) + 1 for size, out in zip(grid.sizes, grid.outs, strict=True)
    )
    if not is_static(for_boxes, covering):
        return _MOST_ITEMS // 8
    length = min(max(for_boxes, covering // _TURNS) + 1, _MOST_ITEMS)
    return tiles.within_cache(target, grid, images, channels, length)
