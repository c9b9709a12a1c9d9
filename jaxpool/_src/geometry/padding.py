"""Padding that is made of cells: which cell each position copies, and padded copies of arrays."""

import functools
import math
from dataclasses import replace
from typing import Literal, TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src.geometry.cells import along, masked
from jaxpool._src.geometry.reshaping import surround
from jaxpool._src.geometry.symbolic import int32, is_static
from jaxpool._src.geometry.tables import starts
from jaxpool._src.geometry.window import Sliding, Window

PaddingMode: TypeAlias = Literal["zeros", "reflect", "replicate", "circular"]

# On a sharded axis, padding up to this wide is made of shifts, for which only neighbours exchange
# cells. Of wider padding, every device gets the cells that are copied.
_SHIFTED = 4


def sliding_by_dim(window: Window) -> dict[int, Sliding]:
    """The axes of a window that has no bins, keyed by their dimension in the array."""
    axes = {dim: axis for dim, axis in window.by_dim.items() if isinstance(axis, Sliding)}
    assert len(axes) == window.rank
    return axes


def source_cells(position: Array, size: int, mode: PaddingMode | None) -> Array:
    """The cell that each position on an axis copies, or the nearest cell if it copies none."""
    if mode == "circular":
        return position % int32(size)
    if mode != "reflect":
        return jnp.clip(position, 0, int32(size - 1))
    # The period may not fit int32.
    period = jnp.maximum(2 * int32(size - 1).astype(np.uint32), 1)
    phase = jnp.abs(position).astype(np.uint32) % period
    return jnp.minimum(phase, period - phase).astype(np.int32)


def plane_indices(winner: Array, window: Window, mode: PaddingMode | None = None) -> Array:
    """The row-major position of the cell that each winner is or copies, or -1 if there is none."""
    rest, lost = winner.astype(np.int32), winner == window.no_winner
    index = jnp.zeros_like(rest)
    for i, (dim, axis) in enumerate(window.by_dim.items()):
        weight = int32(math.prod(window.kernels[i + 1 :]))
        tap = lax.div(rest, weight)
        rest -= tap * weight
        position = along(starts(axis), dim, winner.ndim) + tap * axis.dilation
        cell = source_cells(position, axis.size, mode) if mode else position
        index = index * int32(axis.size) + cell
        if mode == "zeros":
            lost |= cell != position
    return jnp.where(lost, -1, index)


def is_thin(axis: Sliding) -> bool:
    """Whether each end's padding is known to be shorter than the axis."""
    return is_static(axis.size) and max(axis.low, axis.high) < axis.size


def _is_partly_read(axis: Sliding) -> bool:
    """Whether the padding is wide, and the windows read only a part of it."""
    if is_thin(axis) or not is_static(axis.size):
        return False
    return axis.out * axis.kernel < axis.low + axis.size + axis.high


def padded_axis(axis: Sliding) -> Sliding:
    """The same windows, on the array that `pad_along` gives.

    Where most of a wide padding would never be read, that array holds only the taps of one window
    after another.
    """
    if not _is_partly_read(axis):
        return replace(axis, size=axis.low + axis.size + axis.high, low=0, high=0)
    overhanging = max(0, -((axis.high - axis.beyond) // axis.dilation))
    stride = axis.kernel if axis.out > 1 else 1
    return Sliding(axis.out * axis.kernel - overhanging, axis.out, axis.kernel, stride)


def padded_window(window: Window) -> Window:
    """The same windows, on the array that `pad` gives."""
    return Window(map(padded_axis, sliding_by_dim(window).values()), window.channels_last)


def growth(window: Window) -> float:
    """How many times larger `pad` makes an array, or 1 if that depends on a symbolic size."""
    if not is_static(*window.sizes):
        return 1
    return math.prod(padded_window(window).sizes) / math.prod(window.sizes)


def is_wide(window: Window) -> bool:
    """Whether the array that `pad` gives would be far larger than the input and the output."""
    if not is_static(*window.sizes) or all(map(is_thin, sliding_by_dim(window).values())):
        return False
    return growth(window) > 1.5 * (1 + math.prod(window.outs) / math.prod(window.sizes))


def pad(
    x: Array, window: Window, mode: PaddingMode, fill: float = 0, *, sharded: bool = False
) -> Array:
    """`x` with its padding written out. The mode `"zeros"` writes `fill`."""
    for dim, axis in sliding_by_dim(window).items():
        x = pad_along(x, dim, axis, mode, fill, sharded=sharded)
    return x


def pad_along(
    x: Array, dim: int, axis: Sliding, mode: PaddingMode, fill: float = 0, *, sharded: bool = False
) -> Array:
    """Writes out the padding of one axis. Pass `sharded` if devices may divide that axis."""
    if (axis.low, axis.high) == (0, 0):
        return x
    partly_read = _is_partly_read(axis)
    if mode == "zeros" and not partly_read:
        return surround(x, dim, axis.low, axis.high, fill)
    if is_thin(axis):
        return _join_edges(x, dim, axis, mode, sharded)
    position = lax.iota(np.int32, padded_axis(axis).size)
    if partly_read:
        position = position // axis.kernel * axis.stride + position % axis.kernel * axis.dilation
    position -= int32(axis.low)
    cells = source_cells(position, axis.size, mode)
    copies = jnp.take(x, cells, axis=dim, mode="clip")
    return (
        masked(copies, along(cells == position, dim, x.ndim), fill) if mode == "zeros" else copies
    )


def _join_edges(x: Array, dim: int, axis: Sliding, mode: PaddingMode, sharded: bool) -> Array:
    size, low, high = axis.size, axis.low, axis.high
    cut = functools.partial(lax.slice_in_dim, x, axis=x.ndim + dim)
    if mode == "reflect":
        before, after = jnp.flip(cut(1, low + 1), dim), jnp.flip(cut(size - 1 - high, -1), dim)
    elif mode == "circular":
        before, after = cut(size - low, size), cut(0, high)
    else:
        before, after = jnp.repeat(cut(0, 1), low, dim), jnp.repeat(cut(-1, size), high, dim)
    if not sharded:
        return jnp.concatenate([before, x, after], dim)

    # To concatenate along a sharded axis, the partitioner would collect all of it on every device.
    padded = surround(x, dim, low, high)
    position = lax.broadcasted_iota(np.int32, padded.shape, x.ndim + dim) - low
    if mode == "circular" or max(low, high) > _SHIFTED:
        padded = jnp.where(position < 0, surround(before, dim, 0, size + high), padded)
        return jnp.where(position >= size, surround(after, dim, low + size, 0), padded)
    for at in (*range(-low, 0), *range(size, size + high)):
        shift = (at - min(max(at, 0), size - 1)) * (2 if mode == "reflect" else 1)
        first, last = low + shift, high - shift
        moved = surround(cut(max(-first, 0), size + min(last, 0)), dim, max(first, 0), max(last, 0))
        padded = jnp.where(position == at, moved, padded)
    return padded
