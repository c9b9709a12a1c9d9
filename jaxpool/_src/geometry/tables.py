"""Which cells each window holds, and which windows hold each cell, along one axis of any kind.

The positions are computed on the device, so a program does not grow with the length of an axis.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src.geometry.symbolic import int32, is_static
from jaxpool._src.geometry.window import Axis, Bins


class Entries(NamedTuple):
    """Entries of a `Table`. Each links a window to one of its cells.

    Attributes:
        position: The cell or the window that is linked to. It is in range even if not `real`, and
            may be one number for all columns.
        tap: The number of the cell among the window's taps.
        real: False for an entry that only fills up its column.
    """

    position: Array
    tap: Array
    real: Array


class Table(NamedTuple):
    """A column for each window that lists its cells, or for each cell that lists its windows.

    Attributes:
        rows: The length of the longest column.
        columns: Their number.
        at: Maps the number of a row to its entries. The number may be an array of shape `(n, 1)`.
    """

    rows: int
    columns: int
    at: Callable[[Array], Entries]


def is_sparse(axis: Axis) -> bool:
    """Whether a padded copy of the axis would be far longer than its input and output."""
    if isinstance(axis, Bins) or not is_static(axis.size):
        return False
    return axis.low + axis.size + max(axis.beyond, 0) > 2 * (axis.size + axis.out)


def starts(axis: Axis) -> Array:
    """The position of each window's first tap; negative in the low padding."""
    if isinstance(axis, Bins):
        return bin_edges(axis)[0]
    return lax.iota(np.int32, axis.out) * axis.stride - int32(axis.low)


def bin_edges(bins: Bins) -> tuple[Array, Array]:
    """Where each bin starts, and where it stops."""
    if is_static(bins.size, bins.out) and (bins.size + 1) * bins.out < 2**31:
        scaled = lax.iota(np.int32, bins.out) * bins.size
        by = np.int32(bins.out)
        # jax2onnx would turn a sum that is divided by 2 into a mean, which integers do not have.
        return lax.div(scaled, by), lax.div(scaled - (1 - bins.size - bins.out), by)
    i = lax.iota(np.uint32, bins.out + 1)
    size, out = (int32(n).astype(np.uint32) for n in (bins.size, bins.out))
    if is_static(bins.out):
        bits = bins.out.bit_length()
        floor, rest = _product_over(size, i, out, bits, 32 - bits)
    else:
        floor, rest = _product_over(i, size, out, bins.size.bit_length(), 1)
    floor = floor.astype(np.int32)
    return floor[:-1], (floor + (rest > 0).astype(np.int32))[1:]


def _product_over(a: Array, b: Array, divisor: Array, bits: int, room: int) -> tuple[Array, Array]:
    """`divmod(a * b, divisor)` in uint32, which the product itself may overflow.

    It is a long multiplication. `b` has `bits` bits, and `divisor` has `room` bits to spare.
    """
    whole, a = jnp.divmod(a, divisor)
    quotient = rest = jnp.zeros_like(a * b)
    for shift in reversed(range(0, bits, room)):
        digit = (b >> shift) & (2**room - 1) if room < bits else b
        parts = [jnp.divmod(part, divisor) for part in (rest << room, a * digit)]
        carry, rest = jnp.divmod(parts[0][1] + parts[1][1], divisor)
        quotient = (quotient << room) + parts[0][0] + parts[1][0] + carry
    return whole * b + quotient, rest


def cells_of(axis: Axis) -> Table:
    """The real cells of each window, in order."""
    if isinstance(axis, Bins):
        (first, stop), rows = bin_edges(axis), axis.kernel
    else:
        first, stop = starts(axis), int32(axis.size)
        rows = jax.core.min_dim(axis.kernel, (axis.size - 1) // axis.dilation + 1)
    skipped = 0 if isinstance(axis, Bins) else jnp.maximum(-(first // axis.dilation), 0)

    def at(row: Array) -> Entries:
        tap = row + skipped
        position = first + tap * axis.dilation
        real = (tap < int32(axis.kernel)) & (position < stop)
        return Entries(jnp.where(real, position, 0), tap, real)

    return Table(rows, axis.out, at)


def windows_on(axis: Axis) -> Table:
    """The windows that hold each cell."""
    cells = lax.iota(np.int32, axis.size)
    if isinstance(axis, Bins) and is_static(axis.size, axis.out) and axis.out <= 8 <= axis.kernel:
        # A few long bins are each broadcast over the axis, which vectorises, unlike a gather.
        def whole_bin(row: Array) -> Entries:
            first, stop = (edges[row] for edges in bin_edges(axis))
            return Entries(jnp.atleast_1d(row), cells - first, (cells >= first) & (cells < stop))

        return Table(axis.out, axis.size, whole_bin)
    if isinstance(axis, Bins):
        # The bins on a cell are the cells of a bin, if input and output change places.
        mirrored = cells_of(Bins(axis.out, axis.size))

        def bin_at(row: Array) -> Entries:
            window, _, real = mirrored.at(row)
            return Entries(window, cells - starts(axis)[window], real)

        return Table(mirrored.rows, axis.size, bin_at)

    padded = cells + int32(axis.low)
    last = jnp.minimum(padded // axis.stride, int32(axis.out) - 1)

    def at(row: Array) -> Entries:
        window = last - row
        tap, between = jnp.divmod(padded - window * axis.stride, axis.dilation)
        real = (window >= 0) & (between == 0) & (tap < int32(axis.kernel))
        return Entries(jnp.maximum(window, 0), tap, real)

    return Table(jax.core.min_dim(axis.out, (axis.span - 1) // axis.stride + 1), axis.size, at)
