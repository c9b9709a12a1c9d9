"""Reads and writes at given indices, and segments, by gathers and scatters along one axis.

ONNX Runtime stops at an index that is out of range. So a read goes to cell 0 and is then masked,
and a write goes to one more cell, which is then cut off.
"""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src import operations as ops
from jaxpool._src.converters.nodes import combine_along, take, take_along
from jaxpool._src.converters.windows import from_images, to_images
from jaxpool._src.geometry.cells import along, divided, masked
from jaxpool._src.geometry.sources import source_cells
from jaxpool._src.geometry.symbolic import in_range, int32, past_end
from jaxpool._src.geometry.window import Plane
from jaxpool._src.numerics.dtypes import accumulator, is_float
from jaxpool._src.operations.base import Arrays


def _read(x: Array, indices: Array, dim: int) -> Array:
    inside = in_range(indices, x.shape[dim])
    shape = list(x.shape)
    shape[dim] = indices.shape[dim]
    return masked(
        take_along(x, jnp.broadcast_to(masked(indices, inside, 0), shape), dim), inside, 0
    )


def _write(
    values: Array, indices: Array, dim: int, size: int, reduction: str, start: np.ndarray | float
) -> Array:
    """Combines the values that have the same index, in `size` cells that first hold `start`."""
    indices = past_end(indices, size)
    shape = list(values.shape)
    shape[dim] = size + 1
    cells = jnp.full(shape, start, values.dtype)
    cells = combine_along(cells, jnp.broadcast_to(indices, values.shape), values, dim, reduction)
    return lax.slice_in_dim(cells, 0, size, axis=dim)


def _rows(x: Array, plane: Plane) -> Array:
    return lax.collapse(to_images(x, plane), 2)


def gather(operation: ops.Gather, x: Array, indices: Array) -> Array:
    plane = operation.plane
    y = _read(_rows(x, plane), _rows(indices, plane), 2)
    return from_images(y.reshape(*y.shape[:2], *(indices.shape[d] for d in plane.dims)), plane, x)


def place(operation: ops.Place, values: Array, indices: Array) -> Array:
    """ONNX leaves open which of several writes to a cell stays, so each cell finds its last."""
    plane = operation.plane
    rows = _rows(values, plane)
    order = lax.broadcasted_iota(np.int32, rows.shape, 2)
    last = _write(order, _rows(indices, plane), 2, math.prod(plane.sizes), "max", -1)
    return from_images(_read(rows, last, 2).reshape(*rows.shape[:2], *plane.sizes), plane, values)


def window_spread(operation: ops.WindowSpread, g: Array) -> Array:
    """Adds each window's value to the cell of each tap. It takes padding modes, and no bins."""
    window = operation.window
    y = divided(g.astype(accumulator(g.dtype)), window, operation.divisor)
    for dim, axis in window.sliding.items():
        entries = lax.iota(np.int32, axis.out * axis.kernel)
        owners, taps = jnp.divmod(entries, int32(axis.kernel))
        position = owners * axis.stride + taps * axis.dilation - int32(axis.low)
        if axis.mode not in (None, "zeros"):
            copies = position < int32(axis.size + axis.high)
            position = masked(source_cells(position, axis), copies, -1)
        y = _write(take(y, owners, dim), along(position, dim, y.ndim), dim, axis.size, "add", 0)
    return y.astype(g.dtype)


def _with_channels(ids: Array, x: Array) -> Array:
    return jnp.expand_dims(ids, range(ids.ndim, x.ndim))


def segment_sum(operation: ops.SegmentSum, x: Array, ids: Array) -> Array:
    wide = x.astype(accumulator(operation.dtype))
    return _write(wide, _with_channels(ids, x), ids.ndim - 1, operation.count, "add", 0)


def segment_spread(operation: ops.SegmentSpread, g: Array, ids: Array) -> Array:
    return _read(g.astype(operation.dtype), _with_channels(ids, g), ids.ndim - 1)


def segment_max(operation: ops.SegmentMax, x: Array, ids: Array, *, exact: bool) -> Arrays:
    """If `exact`, it also looks for NaN, which ONNX Runtime's scatter may lose."""
    dim, count, ids = ids.ndim - 1, operation.count, _with_channels(ids, x)
    best = _write(x, ids, dim, count, operation.order.name.lower(), operation.order.loser(x.dtype))
    present = _write(jnp.ones_like(ids), ids, dim, count, "max", 0) > 0
    cells, winners = (
        lax.broadcasted_iota(np.int32, x.shape, dim),
        jnp.full(best.shape, -1, np.int32),
    )
    if operation.with_winners:
        none = np.iinfo(np.int32).max
        first = _write(
            masked(cells, x == _read(best, ids, dim), none), ids, dim, count, "min", none
        )
        winners = masked(first, first < none, -1)
    if exact and is_float(x.dtype):
        last_nan = _write(masked(cells, x != x, -1), ids, dim, count, "max", -1)
        best, winners = (
            masked(best, last_nan < 0, np.nan),
            jnp.where(last_nan < 0, winners, last_nan),
        )
    return [masked(best, present, 0), winners][: 1 + operation.with_winners]
