"""Copies of arrays with their padding written out."""

import functools
import math
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src.geometry.cells import along, masked
from jaxpool._src.geometry.reshaping import surround
from jaxpool._src.geometry.sources import source_cells
from jaxpool._src.geometry.symbolic import int32, is_static
from jaxpool._src.geometry.window import Sliding, Window

# On a sharded axis, padding up to this wide is made of shifts, for which only neighbours exchange
# cells. Of wider padding, every device gets the cells that are copied.
_SHIFTED = 4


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
        return replace(axis, size=axis.low + axis.size + axis.high, low=0, high=0, mode=None)
    overhanging = max(0, -((axis.high - axis.beyond) // axis.dilation))
    stride = axis.kernel if axis.out > 1 else 1
    return Sliding(axis.out * axis.kernel - overhanging, axis.out, axis.kernel, stride)


def padded_window(window: Window) -> Window:
    """The same windows, on the array that `pad` gives."""
    return Window(map(padded_axis, window.sliding.values()), window.dims)


def growth(window: Window) -> float:
    """How many times larger `pad` makes an array, or 1 if that depends on a symbolic size."""
    if not is_static(*window.sizes):
        return 1
    return math.prod(padded_window(window).sizes) / math.prod(window.sizes)


def is_wide(window: Window) -> bool:
    """Whether the array that `pad` gives would be far larger than the input and the output."""
    if not is_static(*window.sizes) or all(map(is_thin, window.sliding.values())):
        return False
    return growth(window) > 1.5 * (1 + math.prod(window.outs) / math.prod(window.sizes))


def pad(
    x: Array, window: Window, fill: float = 0, *, sharded: bool = False, fused: bool = False
) -> Array:
    """`x` with its padding written out. Padding that copies no cell holds `fill`."""
    for dim, axis in window.sliding.items():
        x = pad_along(x, dim, axis, fill, sharded=sharded, fused=fused)
    return x


def pad_along(
    x: Array,
    dim: int,
    axis: Sliding,
    fill: float = 0,
    *,
    sharded: bool = False,
    fused: bool = False,
) -> Array:
    """Writes out the padding of one axis.

    Pass `sharded` if devices may divide that axis. Pass `fused` for a gather, which a GPU reads
    without storing it. That is slow on a CPU, and its transpose is a scatter.
    """
    if (axis.low, axis.high) == (0, 0):
        return x
    partly_read, filled = _is_partly_read(axis), axis.mode in (None, "zeros")
    if filled and not partly_read:
        return surround(x, dim, axis.low, axis.high, fill)
    if is_thin(axis) and (sharded or not fused):
        return _join_edges(x, dim, axis, sharded)
    position = lax.iota(np.int32, padded_axis(axis).size)
    if partly_read:
        position = position // axis.kernel * axis.stride + position % axis.kernel * axis.dilation
    return read_along(x, dim, axis, position - int32(axis.low), fill)


def read_along(x: Array, dim: int, axis: Sliding, position: Array, fill: float = 0) -> Array:
    """What a padded axis holds at some positions. Padding that copies no cell holds `fill`."""
    cells = source_cells(position, axis)
    copies = jnp.take(x, cells, axis=dim, mode="clip")
    if axis.mode in (None, "zeros"):
        return masked(copies, along(cells == position, dim, x.ndim), fill)
    return copies


def _join_edges(x: Array, dim: int, axis: Sliding, sharded: bool) -> Array:
    size, low, high, mode = axis.size, axis.low, axis.high, axis.mode
    cut = functools.partial(lax.slice_in_dim, x, axis=x.ndim + dim)
    mirrors, skipped = mode in ("reflect", "symmetric"), int(mode == "reflect")
    if mirrors:
        before = jnp.flip(cut(skipped, skipped + low), dim)
        after = jnp.flip(cut(size - skipped - high, size - skipped), dim)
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
        shift = at - min(max(at, 0), size - 1)
        if mirrors:
            shift += shift - (1 - skipped) * (1 if at > 0 else -1)
        first, last = low + shift, high - shift
        moved = surround(cut(max(-first, 0), size + min(last, 0)), dim, max(first, 0), max(last, 0))
        padded = jnp.where(position == at, moved, padded)
    return padded
