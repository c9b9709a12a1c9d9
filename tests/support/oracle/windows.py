"""Which cells each window holds. A padding mode is whatever `np.pad` makes of their numbers."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from oracle.result import Planes, Result, widen

NUMPY_MODES = {
    "zeros": "constant",
    "reflect": "reflect",
    "symmetric": "symmetric",
    "replicate": "edge",
    "circular": "wrap",
}
# The cell that stands for a padded 0.
ZERO = -1


class Window(NamedTuple):
    """What one window holds. `values` and `kept` have a row for each plane."""

    cells: np.ndarray  # Row-major positions in the plane.
    padding: int  # How many more of its taps lie in padding that holds nothing.
    values: np.ndarray  # These are 0 where masked.
    kept: np.ndarray


def _per_axis(rank, *arguments):
    columns = [v if isinstance(v, tuple | list) else [v] * rank for v in arguments]
    return zip(*columns, strict=True)


def _extent(size, kernel, stride, padding, dilation, ceil_mode):
    """The number of windows on one axis, and its padding before and after."""
    span = dilation * (kernel - 1) + 1
    if padding in ("SAME", "SAME_LOWER"):
        count = math.ceil(size / stride)
        total = max(0, (count - 1) * stride + span - size)
        low = total // 2 if padding == "SAME" else math.ceil(total / 2)
        return count, low, total - low
    padding = 0 if padding == "VALID" else padding
    low, high = padding if isinstance(padding, tuple) else (padding, padding)
    whole, remainder = divmod(size + low + high - span, stride)
    count = whole + 1
    if ceil_mode and remainder and count * stride < size + low:
        count += 1
    return max(count, 0), low, high


def pooled_size(input_size, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False):
    """The output's spatial shape, with 0 where no window fits."""
    geometry = kernel_size, stride or kernel_size, padding, dilation, ceil_mode
    return tuple(_extent(*axis)[0] for axis in _per_axis(len(input_size), input_size, *geometry))


def _sliding_axis(size, kernel, stride, padding, dilation, ceil_mode, mode):
    """For each window on one axis: its positions, and its count of taps bar the overhang."""
    count, low, high = _extent(size, kernel, stride, padding, dilation, ceil_mode)
    padded = np.pad(np.arange(1, size + 1), (low, high), NUMPY_MODES[mode or "zeros"]) - 1
    windows = [padded[i * stride :: dilation][:kernel] for i in range(count)]
    return [(taps if mode else taps[taps != ZERO], len(taps)) for taps in windows]


def _adaptive_axis(size, out):
    out = out or size
    bins = [range(i * size // out, ((i + 1) * size + out - 1) // out) for i in range(out)]
    return [(cells, len(cells)) for cells in bins]


def fractional_axis(size, kernel, out, u):
    starts = []
    for i in range(out - 1):
        step = np.float32(size - kernel) / np.float32(out - 1)
        starts.append(math.floor((np.float32(i) + u) * step) - math.floor(u * step))
    return [(range(start, start + kernel), kernel) for start in [*starts, size - kernel]]


def sliding(
    x,
    kernel_size,
    stride=None,
    padding=0,
    dilation=1,
    ceil_mode=False,
    padding_mode=None,
    mask=None,
    layout="channels_last",
):
    planes = Planes(x.shape, len(kernel_size), layout)
    geometry = kernel_size, stride or kernel_size, padding, dilation, ceil_mode, padding_mode
    axes = _per_axis(len(kernel_size), planes.sizes, *geometry)
    return Windows(x, planes, [_sliding_axis(*axis) for axis in axes], mask)


def adaptive(x, output_size, mask=None, layout="channels_last"):
    planes = Planes(x.shape, len(output_size), layout)
    return Windows(x, planes, list(map(_adaptive_axis, planes.sizes, output_size)), mask)


def whole(x, rank, keepdims=False, **options):
    assert keepdims, "The oracle always keeps the spatial axes."
    return adaptive(x, (1,) * rank, **options)


def exact(x):
    """Floats in double precision. Integers stay as they are, since it may not hold them."""
    return x if x.dtype.kind in "biu" else widen(x)


def winners(values, kept, choose):
    """For each row, among the kept entries: the last NaN, or else the first that is chosen.

    `choose(counts)` gives the place of the chosen number among each row's, in rising order.
    """
    nan = kept & (values != values)
    usable, rows = kept & ~nan, np.arange(len(values))
    rising = np.lexsort((values, ~usable))
    chosen = values[rows, rising[rows, choose(usable.sum(axis=1))]]
    first = (usable & (values == chosen[:, None])).argmax(axis=1)
    last_nan = values.shape[1] - 1 - nan[:, ::-1].argmax(axis=1)
    return np.where(nan.any(axis=1), last_nan, first)


def copied(planes, outs, rows, indices, otherwise=0):
    """The result whose outputs are the entries of `rows` at `indices`, or `otherwise` at -1."""
    found, cells = indices >= 0, np.maximum(indices, 0)
    values = np.take_along_axis(rows, cells, axis=1)
    values = np.where(found, values, np.array(otherwise, rows.dtype))
    slopes = [(cells[:, [out]], found[:, [out]] * 1.0) for out in range(indices.shape[1])]
    return Result(planes, outs, values, slopes, indices)


class Windows:
    """The windows of an array, in row-major order, from those of each axis."""

    def __init__(self, x, planes, axes, mask=None):
        self.shape, self.planes, self.axes = x.shape, planes, axes
        self.outs = tuple(map(len, axes))
        self.kept = self.rows(True if mask is None else np.asarray(mask) != 0, True)
        values = self.rows(exact(x), 0)
        self.values = np.where(self.kept, values, values.dtype.type(0))

    def rows(self, array, zero):
        """One row for each plane, and a last column, which `ZERO` reads."""
        rows = self.planes.rows(np.broadcast_to(array, self.shape))
        return np.pad(rows, [(0, 0), (0, 1)], constant_values=zero)

    def __iter__(self):
        sizes = self.planes.sizes
        grid = np.pad(np.arange(math.prod(sizes)).reshape(sizes), (0, 1), constant_values=ZERO)
        for sides in itertools.product(*self.axes):
            cells = grid[np.ix_(*(positions for positions, _ in sides))].ravel()
            padding = math.prod(taps for _, taps in sides) - len(cells)
            yield Window(cells, padding, self.values[:, cells], self.kept[:, cells])

    @np.errstate(all="ignore")
    def reduced(self, function):
        """From `function(window)`, which gives values and slopes, and perhaps the sizes of both."""
        windows = [(w.cells, function(w._replace(values=widen(w.values)))) for w in self]

        def rows(at):
            return np.stack([answer[at] for _, answer in windows], 1)

        def slopes(at):
            return [(np.maximum(c, 0), np.where(c == ZERO, 0, a[at])) for c, a in windows]

        sizes = (rows(2), slopes(3)) if len(windows[0][1]) > 2 else ()
        return Result(self.planes, self.outs, rows(0), slopes(1), None, *sizes)

    def selected(self, choose, empty=0):
        """Each window's winner, or `empty` for a window without cells."""
        indices = np.full((len(self.values), math.prod(self.outs)), ZERO)
        otherwise = np.zeros(indices.shape[1], self.values.dtype)
        for out, (cells, _, values, kept) in enumerate(self):
            if len(cells):
                chosen = cells[winners(values, kept, choose)]
                indices[:, out] = np.where(kept.any(axis=1), chosen, ZERO)
            else:
                otherwise[out] = empty
        return copied(self.planes, self.outs, self.values, indices, otherwise)
