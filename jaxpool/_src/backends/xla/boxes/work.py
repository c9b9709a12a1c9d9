"""Shares the tiles of boxes of any size evenly among the turns of one loop.

An *item* is one tile for each bin of one box, so a box has as many items as its bins have tiles. A
turn takes a fixed number of items from the list of all boxes' items. A large box therefore costs
what its own items cost, whatever the other boxes are. Where only some bins of a box reach the
image, their tiles also fill the places of the others, so no box has many more items than one that
covers the image.

Each example has a list of its own, and the loop ends with the longest.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src.backends.plain.indexing import per_example
from jaxpool._src.backends.xla.boxes.tiles import rows_at
from jaxpool._src.geometry.boxes import Grid
from jaxpool._src.geometry.symbolic import int32

T = TypeVar("T")


class Turn(NamedTuple):
    """The items of one example in one turn.

    Attributes:
        boxes: The box of each item.
        bins: For each axis, which bin is in each place of each item, of shape `(items, out)`.
        tiles: Likewise, which of its tiles that is. It may lie past the bin's last.
        real: Whether each item exists. The last turn has room for more than are left.
        goes_on: Whether the first item's box is also the first of the next turn.
    """

    boxes: Array
    bins: list[Array]
    tiles: list[Array]
    real: Array
    goes_on: Array

    def rows(self, grid: Grid, table: Array, axis: int) -> Array:
        """The rows of the table for `bins[axis]`."""
        places = self.boxes[:, None] * table.shape[1] + sum(grid.outs[:axis]) + self.bins[axis]
        return rows_at(lax.collapse(table, 0, 2), places)

    def places(self, grid: Grid, boxes: Array) -> Array:
        """The row-major place of each bin among the bins of all boxes, if its box is in `boxes`."""
        places = grid.along(boxes[:, None], 0)
        for axis, bins in enumerate(self.bins):
            places = places * grid.outs[axis] + grid.along(bins, axis)
        return places


def in_turns(
    counts: Sequence[Array],
    length: int,
    visit: Callable[..., T],
    state: T,
    *arrays: Array,
) -> T:
    """Replaces `state` by `visit(turn, state, *arrays)` for each turn of each example.

    Args:
        counts: For each axis, the number of tiles in each bin, of shape `(*batch, K, out)`.
        length: The number of items in a turn, whose square must fit in int32.
        visit: Handles one example.
        state: Arrays that start with the batch axes.
        *arrays: Others that do.
    """
    outs, (*batch, boxes, _) = [count.shape[-1] for count in counts], counts[0].shape
    spans = jnp.stack([number for count in counts for number in _span(count)], -1)
    items = math.prod(spans[..., 3 * axis + 2] for axis in range(len(outs)))
    numbers = lax.broadcasted_iota(np.int32, spans.shape[:-1], len(batch))
    # The boxes that have items come first, so that no turn is spent on the others.
    queue = lax.sort(jnp.where(items > 0, numbers, int32(boxes)), is_stable=False)

    def example(cursor: Array, state: T, queue: Array, spans: Array, *arrays: Array) -> object:
        turn, cursor = _next_turn(outs, length, cursor, queue, spans)
        return cursor, visit(turn, state, *arrays)

    def one_turn(both: tuple[Array, T]) -> object:
        return per_example(example, len(batch))(*both, queue, spans, *arrays)

    total = jnp.sum(items > 0, -1, np.int32)
    start = jnp.zeros_like(spans, shape=(*batch, 2)), state
    return lax.while_loop(lambda both: (both[0][..., 0] < total).any(), one_turn, start)[1]  # type: ignore[arg-type]


def _span(counts: Array) -> tuple[Array, Array, Array]:
    """Along one axis: each box's first bin with a tile, its bins up to the last such, its items."""
    out = counts.shape[-1]
    bins = lax.broadcasted_iota(np.int32, counts.shape, counts.ndim - 1)
    first = jnp.where(counts > 0, bins, out - 1).min(-1)
    width = jnp.maximum(jnp.where(counts > 0, bins, 0).max(-1) - first, 0) + 1
    return first, width, lax.div(width * counts.max(-1) + (out - 1), np.int32(out))


def _next_turn(
    outs: Sequence[int], length: int, cursor: Array, queue: Array, spans: Array
) -> tuple[Turn, Array]:
    """A turn, and the cursor after it. A cursor is a place in `queue` and an item of that box.

    Items are counted only within the turn, since their total may not fit in int32.
    """
    (place, done), boxes = cursor, int32(queue.shape[0])
    # One slot more than the turn has tells where the next one starts.
    slots = lax.iota(np.int32, length + 1)
    ahead = rows_at(queue, jnp.minimum(place + slots, boxes - 1))
    waiting = (place + slots < boxes) & (ahead < boxes)
    ahead = jnp.minimum(ahead, boxes - 1)
    items = functools.reduce(jnp.multiply, jnp.unstack(rows_at(spans, ahead)[:, 2::3], axis=1))
    left = jnp.where(
        waiting, jnp.minimum(items - jnp.where(slots == 0, done, 0), int32(length + 1)), 0
    )
    ends = jnp.cumsum(left, dtype=np.int32)
    passed = jnp.cumsum(jnp.zeros_like(slots).at[ends].add(1, mode="drop"), dtype=np.int32)
    owner = jnp.minimum(passed, int32(length))
    item = slots - rows_at(ends - left, owner) + jnp.where(owner == 0, done, 0)
    cursor = jnp.stack([jnp.minimum(place + passed[-1], boxes), item[-1]])

    chosen, item = rows_at(ahead, owner[:-1]), item[:-1, None]
    numbers, bins, tiles = jnp.split(rows_at(spans, chosen), 3 * len(outs), 1), [], []
    for axis, out in enumerate(outs):
        first, width, count = numbers[3 * axis : 3 * axis + 3]
        count = jnp.maximum(count, 1)
        steps, item = (
            lax.rem(item, count) * out + lax.iota(np.int32, out)[None],
            lax.div(item, count),
        )
        bins.append(first + lax.rem(steps, width))
        tiles.append(lax.div(steps, width))
    return Turn(chosen, bins, tiles, slots[:-1] < ends[-1], passed[-1] == 0), cursor
