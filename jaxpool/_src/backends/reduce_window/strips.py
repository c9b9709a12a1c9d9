"""Rearranges an axis so that LiteRT's pooling operators can compute its windows.

Those operators slide over a plain array, with no padding or with that of `"SAME"`. For any other
window, the cells are first written out in a row, which is called a *strip* here. Everything in this
file is computed in NumPy, so that a converter sees constants.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jax import lax

from jaxpool._src.geometry.cells import may_be_empty
from jaxpool._src.geometry.window import Axis, Bins, Divisor, Sliding

# The entry of a strip that holds 0 instead of a cell.
ZERO = -1

_NUMPY_MODES: dict[str | None, Any] = {
    "reflect": "reflect",
    "symmetric": "symmetric",
    "replicate": "edge",
    "circular": "wrap",
}


@dataclass(frozen=True, eq=False)
class Strip:
    """Sliding windows over an axis that is written out anew.

    Attributes:
        windows: The windows on the strip. They have no padding mode.
        cells: The cell that each position holds, or `ZERO`. None leaves the axis as it is.
        repeats: How many times each window holds each of its cells. Only sums set it.
    """

    windows: Sliding
    cells: np.ndarray | None = None
    repeats: np.ndarray | int = 1


def strided(axis: Axis) -> Axis:
    """The same windows, with a stride from which their number follows, if there is one."""
    if isinstance(axis, Sliding) and axis.out == 1:
        return replace(axis, stride=axis.size)
    # Such bins are all alike, and overlap by one cell.
    if isinstance(axis, Bins) and axis.size > axis.out and axis.size % axis.out == 1:
        return Sliding(axis.size, axis.out, axis.kernel, axis.size // axis.out)
    return axis


def length(axis: Axis) -> int:
    """The number of positions in the longest strip for this axis."""
    if isinstance(axis, Bins):
        return axis.out * axis.kernel
    return axis.low + axis.size + max(axis.beyond, 0)


def is_same(axis: Axis) -> bool:
    """Whether the windows are those of `"SAME"`, with nothing in the padding."""
    if isinstance(axis, Bins) or axis.mode or axis.dilation > 1 or _is_lone(axis):
        return False
    [pads] = lax.padtype_to_pads([axis.size], [axis.kernel], [axis.stride], "SAME")
    return pads == (axis.low, max(axis.beyond, 0))


def counts(axis: Axis, divisor: Divisor) -> np.ndarray:
    """How many taps of each window count for a divisor of `"real"` or `"padded"`."""
    if isinstance(axis, Bins):
        return _bins(axis)[1]
    padded = divisor == "padded" or axis.mode is not None
    first = np.arange(axis.out) * axis.stride - axis.low
    ends = np.array([[-axis.low * padded], [axis.size + axis.high * padded]])
    before, until = np.clip(-((first - ends) // axis.dilation), 0, axis.kernel)
    return until - before


def for_maxima(axis: Axis) -> Strip:
    """Repeats the last cell in place of empty padding, wherever that changes no maximum.

    The converter would pad with -inf, which ruins the calibration of an int8 model.
    """
    if isinstance(axis, Bins):
        first, count = (column[:, None] for column in _bins(axis))
        return _side_by_side(first + np.minimum(np.arange(axis.kernel), count - 1))
    if _is_lone(axis):
        return _lone(axis)
    if length(axis) == axis.size:
        return Strip(replace(axis, mode=None))
    if axis.mode is None:
        if axis.dilation > 1 or may_be_empty(axis):
            return Strip(axis)
        axis = replace(axis, mode="replicate")
    cells = _padded(axis)
    overhang = (length(axis) - len(cells)) * (axis.dilation == 1)
    return _along(axis, np.pad(cells, (0, overhang), "edge"))


def for_sums(axis: Axis, divisor: Divisor) -> Strip:
    """Puts zeros in place of empty padding.

    In ceil mode the last window may have few cells. An int8 model would round their small share of
    a full window's average, and the factor after the pool would magnify that error. So the part
    that overhangs the padding repeats those cells as often as they fit.
    """
    if isinstance(axis, Bins):
        first, count = (column[:, None] for column in _bins(axis))
        taps = np.arange(axis.kernel)
        return _side_by_side(np.where(taps < count, first + taps, ZERO))
    if _is_lone(axis):
        return _lone(axis)
    if length(axis) == axis.size:
        return Strip(replace(axis, mode=None))
    cells, repeats = _padded(axis), np.ones(axis.out, int)
    overhang = length(axis) - len(cells)
    last = cells[(axis.out - 1) * axis.stride :]
    last = last[last != ZERO] if divisor == "real" else last
    if isinstance(divisor, str) and axis.dilation == 1 and len(last):
        repeats[-1] += overhang // len(last)
        cells = np.concatenate([cells, np.tile(last, repeats[-1] - 1)])
    cells = np.pad(cells, (0, length(axis) - len(cells)), constant_values=ZERO)
    return replace(_along(axis, cells), repeats=repeats)


def _bins(axis: Bins) -> tuple[np.ndarray, np.ndarray]:
    """The first cell of each bin, and its number of cells."""
    scaled = np.arange(axis.out + 1) * axis.size
    first = scaled[:-1] // axis.out
    return first, -(-scaled[1:] // axis.out) - first


def _padded(axis: Sliding) -> np.ndarray:
    """The cells, with as much of the padding as the windows read."""
    cells, widths = np.arange(axis.size), (axis.low, min(axis.high, max(axis.beyond, 0)))
    if axis.mode in _NUMPY_MODES:
        return np.pad(cells, widths, _NUMPY_MODES[axis.mode])
    return np.pad(cells, widths, constant_values=ZERO)


def _is_lone(axis: Sliding) -> bool:
    """Whether there is one window, padded or dilated.

    XLA's partitioner can abort on its `reduce_window`, and its padding would cost accuracy in int8.
    """
    return axis.out == 1 and (length(axis) > axis.size or axis.dilation > 1)


def _lone(axis: Sliding) -> Strip:
    """A strip of just the taps that hold something."""
    cells = _padded(axis)[: axis.span : axis.dilation]
    return _side_by_side((cells if axis.mode else cells[cells != ZERO])[None])


def _along(axis: Sliding, cells: np.ndarray) -> Strip:
    """The same windows, on a strip that starts with their padding."""
    return Strip(replace(axis, size=len(cells), low=0, high=0, mode=None), cells)


def _side_by_side(cells: np.ndarray) -> Strip:
    """A strip with one window after another, from a row of cells for each."""
    out, kernel = cells.shape
    return Strip(Sliding(cells.size, out, kernel, kernel), cells.ravel())
