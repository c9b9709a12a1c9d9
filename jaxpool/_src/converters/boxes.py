"""Boxes, as ONNX's `RoiAlign`, or as a loop that reads one cell of every bin in each turn."""

import math
from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src import operations as ops
from jaxpool._src.converters.nodes import node, take
from jaxpool._src.geometry.boxes import Grid, Slope, neighbours
from jaxpool._src.geometry.cells import masked
from jaxpool._src.geometry.symbolic import int32
from jaxpool._src.numerics.dtypes import accumulator
from jaxpool._src.numerics.monoids import Order

# The corners of a small box that has no sample in the image.
_OUTSIDE = (-9.0, -8.0)


def _joined(grid: Grid, x: Array, table: Array, images: Array) -> tuple[Array, Array, Array]:
    """The operands without batch axes: one list of all images, and one of all boxes."""
    examples, boxes = math.prod(images.shape[:-1]), images.shape[-1]
    images = images.reshape(examples, boxes)
    first = lax.broadcasted_iota(np.int32, images.shape, 0) * int32(grid.images)
    return (
        x.reshape(examples * grid.images, *x.shape[-grid.rank - 1 :]),
        table.reshape(examples * boxes, *table.shape[-2:]),
        masked(first + images, images >= 0, -1).reshape(examples * boxes),
    )


def roi_align(operation: ops.BoxSum, x: Array, table: Array, images: Array) -> Array:
    """Finds the corners of each box again from the first row of each axis in its table."""
    grid, shape = operation.grid, images.shape
    if grid.rank != 2:
        return box_sum(operation, x, table, images)
    joined, table, images = _joined(grid, x.astype(table.dtype), table, images)
    used, ends = images >= 0, []
    for axis, out in enumerate(grid.outs):
        origin, length, number = (grid.rows(table, axis)[:, 0, column] for column in range(3))
        low, high = origin + 0.5, origin + length * out + 0.5
        if not operation.sampling_ratio:
            # Where rounding would change the number of samples, the far side moves a little.
            excess = jnp.ceil(((high - 0.5) - (low - 0.5)) / out) - number
            high -= excess * (jnp.abs(low) + jnp.abs(high) + 1) * 2 * jnp.finfo(high.dtype).eps
            used &= (grid.rows(table, axis)[..., 4] > 0).any(-1)
        ends.append((low, high))
    corners = [masked(pair[end], used, _OUTSIDE[end]) for end in (0, 1) for pair in ends[::-1]]
    joined = jnp.moveaxis(joined, grid.channel_dim, 1)
    [y] = node(
        "RoiAlign",
        [joined, jnp.stack(corners, -1), jnp.maximum(images, 0)],
        [((*images.shape, joined.shape[1], *grid.outs), joined.dtype)],
        output_height=grid.outs[0],
        output_width=grid.outs[1],
        sampling_ratio=operation.sampling_ratio,
        coordinate_transformation_mode="half_pixel",
    )
    y = jnp.moveaxis(y, 1, grid.channel_dim)
    return y.reshape(*shape, *y.shape[1:]).astype(x.dtype)


def _loop(
    grid: Grid,
    operands: Sequence[Array],
    steps: Callable[[Array], Array],
    at: Callable[[Array, Array, int], tuple[Array, Array]],
    combine: Callable[[Array, Array, Array], Array],
    start: np.ndarray,
) -> Array:
    """Visits the cells of all bins. A bin that has none gives 0.

    Args:
        grid: The shapes.
        operands: The input, the table and the images.
        steps: Maps the rows of an axis to the number of cells that each reads.
        at: Maps those rows, a step and the axis's size to each row's cell and its weight.
        combine: Maps the result so far, the cells' values and their weights to the next result.
        start: The result before the first cell.
    """
    x, table, images = _joined(grid, *operands)
    x = jnp.moveaxis(x, grid.channel_dim, -1)
    cells = x.reshape(x.shape[0] * grid.cells, x.shape[-1])
    rows = [grid.rows(table, axis) for axis in range(grid.rank)]
    needed = [masked(steps(part), images[:, None] >= 0, 0) for part in rows]
    # With no boxes at all, ONNX Runtime would have nothing to take the maximum of.
    turns = [jnp.append(counts.ravel(), np.int32(0)).max() for counts in needed]

    def visit(turn: Array, y: Array) -> Array:
        index, shares = jnp.maximum(images, 0).reshape(*images.shape, *[1] * grid.rank), []
        for axis, size in enumerate(grid.sizes):
            turn, step = lax.div(turn, turns[axis]), lax.rem(turn, turns[axis])
            cell, share = at(rows[axis], step, size)
            index = index * int32(size) + grid.along(jnp.clip(cell, 0, int32(size - 1)), axis)
            shares.append(grid.along(share, axis))
        return combine(y, take(cells, index, 0), jnp.expand_dims(math.prod(shares), -1))

    y = jnp.full((*images.shape, *grid.outs, x.shape[-1]), start)
    y = lax.fori_loop(int32(0), math.prod(turns), visit, y)
    filled = math.prod(grid.along(jnp.sign(n), axis) for axis, n in enumerate(needed))
    y = jnp.moveaxis(masked(y, jnp.expand_dims(filled, -1) > 0, 0), -1, grid.channel_dim)
    return y.reshape(*operands[2].shape, *y.shape[1:]).astype(x.dtype)


def box_sum(operation: ops.BoxSum, x: Array, table: Array, images: Array) -> Array:
    def at(rows: Array, step: Array, size: int) -> tuple[Array, Array]:
        ratio, is_below = operation.sampling_ratio, step % 2 == 0
        below, above = neighbours(rows, step // 2, int32(size), Slope.NONE, ratio)
        return jnp.where(is_below, below[0], above[0]), jnp.where(is_below, below[1], above[1])

    return _loop(
        operation.grid,
        (x, table, images),
        lambda rows: 2 * rows[..., 4].astype(np.int32),
        at,
        lambda y, values, weight: y + masked(values.astype(y.dtype), weight != 0, 0) * weight,
        np.zeros((), accumulator(x.dtype)),
    )


def box_max(operation: ops.BoxMax, x: Array, table: Array, images: Array) -> Array:
    """A bin that has run out of cells reads its last one again."""
    return _loop(
        operation.grid,
        (x, table, images),
        lambda rows: jnp.maximum(rows[..., 1] - rows[..., 0], 0),
        lambda rows, step, _: (jnp.minimum(rows[..., 0] + step, rows[..., 1] - 1), rows[..., 0]),
        lambda y, values, _: jnp.maximum(y, values),
        Order.MAX.loser(x.dtype),
    )
