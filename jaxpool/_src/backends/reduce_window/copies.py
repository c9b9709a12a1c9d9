"""Writes out strips, with few of LiteRT's operators and only with those that it has for int8."""

from collections.abc import Sequence

import numpy as np
from jax import Array, lax

from jaxpool._src.backends.reduce_window.strips import ZERO, Strip
from jaxpool._src.geometry.symbolic import is_static

# Slices are twice as fast as a gather, and up to this many take no more operators than it does.
_FEW_SLICES = 3
# LiteRT has no gather for a symbolic batch, so there slices serve up to this number.
_MOST_SLICES = 64


def written_out(x: Array, strips: Sequence[Strip]) -> Array:
    """Replaces each axis between the first and the last by its strip."""
    widths, sources = [(0, 0, 0)] * x.ndim, {}
    for dim, strip in enumerate(strips, 1):
        if (cells := strip.cells) is None:
            continue
        size, real = x.shape[dim], cells != ZERO
        low = int(real.argmax())
        if real.sum() == size and np.array_equal(cells[low : low + size], np.arange(size)):
            widths[dim] = low, len(cells) - low - size, 0
        else:
            # Any zeros are copied from one that is added at the end.
            widths[dim], sources[dim] = (0, int(not real.all()), 0), np.where(real, cells, size)
    if np.any(widths):
        x = lax.pad(x, np.zeros((), x.dtype), widths)
    for dim, cells in sources.items():
        x = _copied(x, dim, cells)
    return x


def _copied(x: Array, dim: int, cells: np.ndarray) -> Array:
    starts = np.flatnonzero(np.diff(cells) != 1) + 1
    if len(starts) >= (_FEW_SLICES if is_static(*x.shape) else _MOST_SLICES):
        others = tuple(d for d in range(x.ndim) if d != dim)
        numbers = lax.GatherDimensionNumbers(others, (dim,), (dim,))
        sizes = (*x.shape[:dim], 1, *x.shape[dim + 1 :])
        indices = cells.astype(np.int32)[:, None]
        return lax.gather(x, indices, numbers, sizes, mode="promise_in_bounds")
    runs = [(int(run[0]), int(run[-1]) + 1) for run in np.split(cells, starts)]
    slices = {run: lax.slice_in_dim(x, *run, axis=dim) for run in dict.fromkeys(runs)}
    return lax.concatenate([slices[run] for run in runs], dim)
