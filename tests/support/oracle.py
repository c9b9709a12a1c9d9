"""What every pooling function should give, in plain NumPy loops.

Nothing here comes from jaxpool or JAX. The loops visit one window at a time, for all examples and
channels at once, in double precision. Functions have the public ones' names and arguments, except
that `kernel_size` and `output_size` are always tuples and `layout` is always spelled out.
"""

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class Window(NamedTuple):
    cells: np.ndarray  # Its real positions, as row-major indices into the plane.
    padding: int = 0  # How many of its taps lie in the padding.


class Planes:
    """Converts between arrays in a layout and matrices with one row for each spatial plane."""

    def __init__(self, shape, rank, layout):
        self.last = {"channels_last": True, "channels_first": False}[layout]
        first_form = (
            (*shape[: -rank - 1], shape[-1], *shape[-rank - 1 : -1]) if self.last else shape
        )
        self.lead, self.sizes = first_form[:-rank], first_form[-rank:]

    def rows(self, array):
        array = np.asarray(array)
        if self.last:
            array = np.moveaxis(array, -1, len(self.lead) - 1)
        return array.reshape(math.prod(self.lead), math.prod(array.shape[len(self.lead) :]))

    def array(self, rows, spatial):
        array = rows.reshape(*self.lead, *spatial)
        return np.moveaxis(array, len(self.lead) - 1, -1) if self.last else array


@dataclass
class Result:
    """Values, and the derivative of each output by each cell that it reads."""

    planes: Planes
    outs: tuple
    value_rows: np.ndarray
    # For each output: the cells that it reads, and their weights. Both broadcast to (planes, taps).
    slopes: list
    index_rows: np.ndarray | None = None

    @property
    def values(self):
        return self.planes.array(self.value_rows, self.outs)

    @property
    def indices(self):
        return self.planes.array(self.index_rows, self.outs)

    @property
    def taps(self):
        return max(weights.shape[-1] for _, weights in self.slopes)

    def tangent(self, direction, absolute=False):
        """The directional derivative, or the sum of its terms' sizes if `absolute`."""
        direction = self.planes.rows(widen(direction))
        planes = np.arange(len(direction))[:, None]
        result = np.zeros(self.value_rows.shape, float if absolute else direction.dtype)
        for out, (cells, weights) in enumerate(self.slopes):
            result[:, out] = _terms(weights, direction[planes, cells], absolute).sum(axis=1)
        return self.planes.array(result, self.outs)

    def gradient(self, cotangent, absolute=False):
        """The transposed derivative, or the sum of its terms' sizes if `absolute`."""
        cotangent = self.planes.rows(widen(cotangent))
        planes = np.arange(len(cotangent))[:, None]
        shape = len(cotangent), math.prod(self.planes.sizes)
        result = np.zeros(shape, float if absolute else cotangent.dtype)
        for out, (cells, weights) in enumerate(self.slopes):
            with np.errstate(invalid="ignore"):
                result[planes, cells] += _terms(weights, cotangent[:, out, None], absolute)
        return self.planes.array(result, self.planes.sizes)


@np.errstate(invalid="ignore")
def _terms(weights, factors, absolute):
    terms = np.where(weights == 0, 0, weights * factors)
    return np.abs(terms) if absolute else terms


def widen(array):
    array = np.asarray(array)
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def _is_integer(array):
    return array.dtype.kind in "biu"


def _sliding_axis(size, kernel, stride, padding, dilation, ceil_mode):
    """For each window on one axis: its real positions, and its count of taps bar the overhang."""
    span = dilation * (kernel - 1) + 1
    if padding in ("SAME", "SAME_LOWER"):
        count = math.ceil(size / stride)
        total = max(0, (count - 1) * stride + span - size)
        low = total // 2 if padding == "SAME" else math.ceil(total / 2)
        high = total - low
    else:
        padding = 0 if padding == "VALID" else padding
        low, high = padding if isinstance(padding, tuple) else (padding, padding)
        whole, remainder = divmod(size + low + high - span, stride)
        count = whole + 1
        if ceil_mode and remainder and count * stride < size + low:
            count += 1
    windows = []
    for i in range(count):
        taps = [i * stride - low + j * dilation for j in range(kernel)]
        real = [tap for tap in taps if 0 <= tap < size]
        windows.append((real, sum(tap < size + high for tap in taps)))
    return windows


def _sliding_axes(sizes, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False):
    arguments = kernel_size, kernel_size if stride is None else stride, padding, dilation
    columns = [v if isinstance(v, tuple | list) else [v] * len(sizes) for v in arguments]
    return [_sliding_axis(*axis, ceil_mode) for axis in zip(sizes, *columns, strict=True)]


def _adaptive_axes(sizes, output_size):
    axes = []
    for size, out in zip(sizes, output_size, strict=True):
        out = out or size
        bins = [range(i * size // out, ((i + 1) * size + out - 1) // out) for i in range(out)]
        axes.append([(list(cells), len(cells)) for cells in bins])
    return axes


def _windows(sizes, axes):
    """The output's spatial shape, and its windows in row-major order."""
    grid = np.arange(math.prod(sizes)).reshape(sizes)
    windows = []
    for sides in itertools.product(*axes):
        cells = grid[np.ix_(*(real for real, _ in sides))].ravel()
        windows.append(Window(cells, math.prod(counted for _, counted in sides) - len(cells)))
    return tuple(map(len, axes)), windows


def pooled_size(input_size, kernel_size, **geometry):
    """The output's spatial shape, with 0 where no window fits."""
    return tuple(map(len, _sliding_axes(input_size, kernel_size, **geometry)))


def _sliding(x, kernel_size, layout="channels_last", **geometry):
    planes = Planes(x.shape, len(kernel_size), layout)
    return planes, *_windows(planes.sizes, _sliding_axes(planes.sizes, kernel_size, **geometry))


def _adaptive(x, output_size, layout="channels_last"):
    planes = Planes(x.shape, len(output_size), layout)
    return planes, *_windows(planes.sizes, _adaptive_axes(planes.sizes, output_size))


def _kept(x, mask, planes):
    return planes.rows(np.broadcast_to(True if mask is None else np.asarray(mask) != 0, x.shape))


def _winners(values, kept, largest):
    """For each row: the last NaN, or else the first extreme, among the kept entries."""
    nan = kept & (values != values)
    usable = kept & ~nan
    # A usable entry of the row stands in for the others, so that they cannot change the extreme.
    stand_in = np.take_along_axis(values, usable.argmax(axis=1)[:, None], axis=1)
    filled = np.where(usable, values, stand_in)
    extreme = filled.max(axis=1) if largest else filled.min(axis=1)
    first = (usable & (values == extreme[:, None])).argmax(axis=1)
    last_nan = values.shape[1] - 1 - nan[:, ::-1].argmax(axis=1)
    return np.where(nan.any(axis=1), last_nan, first)


def _empty_value(x, largest):
    if x.dtype.kind == "b":
        return not largest
    if _is_integer(x):
        return np.iinfo(x.dtype).min if largest else np.iinfo(x.dtype).max
    return -np.inf if largest else np.inf


def _selected(planes, outs, rows, indices, empty):
    found = indices >= 0
    cells = np.maximum(indices, 0)
    values = np.where(found, np.take_along_axis(rows, cells, axis=1), np.array(empty, rows.dtype))
    slopes = [(cells[:, [out]], found[:, [out]] * 1.0) for out in range(indices.shape[1])]
    return Result(planes, outs, values, slopes, indices)


def _select(x, planes, outs, windows, mask=None, largest=True):
    rows, kept = planes.rows(x if _is_integer(x) else widen(x)), _kept(x, mask, planes)
    indices = np.full((len(rows), len(windows)), -1)
    for out, (cells, _) in enumerate(windows):
        if len(cells):
            winner = cells[_winners(rows[:, cells], kept[:, cells], largest)]
            indices[:, out] = np.where(kept[:, cells].any(axis=1), winner, -1)
    return _selected(planes, outs, rows, indices, _empty_value(x, largest) if mask is None else 0)


@np.errstate(invalid="ignore")
def _average(x, planes, outs, windows, mask=None, count_include_pad=True, divisor_override=None):
    rows, kept = planes.rows(widen(x)), _kept(x, mask, planes)
    values, slopes = np.zeros((len(rows), len(windows)), rows.dtype), []
    for out, (cells, padding) in enumerate(windows):
        here = kept[:, cells]
        count = here.sum(axis=1) + (padding if count_include_pad else 0)
        divisor = np.full(len(rows), divisor_override) if divisor_override else np.maximum(count, 1)
        values[:, out] = np.where(here, rows[:, cells], 0).sum(axis=1) / divisor
        slopes.append((cells, here / divisor[:, None]))
    return Result(planes, outs, values, slopes)


def max_pool(x, kernel_size, mask=None, **geometry):
    return _select(x, *_sliding(x, kernel_size, **geometry), mask)


def min_pool(x, kernel_size, mask=None, **geometry):
    return _select(x, *_sliding(x, kernel_size, **geometry), mask, largest=False)


def sum_pool(x, kernel_size, mask=None, **geometry):
    return avg_pool(x, kernel_size, mask=mask, divisor_override=1, **geometry)


def avg_pool(
    x,
    kernel_size,
    count_include_pad=True,
    divisor_override=None,
    output_min=-np.inf,
    output_max=np.inf,
    mask=None,
    **geometry,
):
    windows = _sliding(x, kernel_size, **geometry)
    result = _average(x, *windows, mask, count_include_pad, divisor_override)
    if x.dtype.kind == "c":
        return result
    values = result.values
    cut = result.planes.rows((values < output_min) | (values > output_max))
    result.value_rows = result.planes.rows(np.clip(values, output_min, output_max))
    for out, (_, weights) in enumerate(result.slopes):
        weights[cut[:, out]] = 0
    return result


@np.errstate(all="ignore")
def lp_pool(x, p, kernel_size, mask=None, **geometry):
    planes, outs, windows = _sliding(x, kernel_size, **geometry)
    kept = _kept(x, mask, planes)
    rows = np.where(kept, planes.rows(widen(x)), 0)
    values, slopes = np.zeros((len(rows), len(windows))), []
    for out, (cells, _) in enumerate(windows):
        here = rows[:, cells]
        size = np.abs(here)
        weights = np.zeros(here.shape)
        values[:, out] = top = size.max(axis=1, initial=0)
        if p == -math.inf:
            usable = kept[:, cells]
            if len(cells):
                winner = _winners(size, usable, False)
                weights[np.arange(len(rows)), winner] = 1
                values[:, out] = size[np.arange(len(rows)), winner] * usable.any(axis=1)
        elif p < math.inf:
            # Dividing by the largest entry keeps the powers in range.
            norm = top * ((size / top[:, None]) ** p).sum(axis=1) ** (1 / p)
            values[:, out] = np.where((top > 0) & (top < np.inf), norm, top)
            weights = (size / values[:, out, None]) ** (p - 1)
            weights[~np.isfinite(top)] = np.nan
        elif len(cells):
            weights[np.arange(len(rows)), _winners(size, np.ones(size.shape, bool), True)] = 1
        slopes.append((cells, np.where(here == 0, 0, np.where(here < 0, -weights, weights))))
    return Result(planes, outs, values, slopes)


def adaptive_avg_pool(x, output_size, layout="channels_last"):
    return _average(x, *_adaptive(x, output_size, layout))


def adaptive_max_pool(x, output_size, layout="channels_last"):
    return _select(x, *_adaptive(x, output_size, layout))


def _global(reduce, x, rank, keepdims=False, mask=None, layout="channels_last"):
    assert keepdims, "The oracle always keeps the spatial axes."
    return reduce(x, *_adaptive(x, (1,) * rank, layout), mask)


def global_avg_pool(x, rank, **options):
    return _global(_average, x, rank, **options)


def global_max_pool(x, rank, **options):
    return _global(_select, x, rank, **options)


def _fractional_axis(size, kernel, out, u):
    starts = []
    for i in range(out - 1):
        step = np.float32(size - kernel) / np.float32(out - 1)
        starts.append(math.floor((np.float32(i) + u) * step) - math.floor(u * step))
    return [(list(range(start, start + kernel)), kernel) for start in [*starts, size - kernel]]


def fractional_max_pool(x, kernel_size, output_size, samples, layout="channels_last"):
    rank = len(kernel_size)
    planes = Planes(x.shape, rank, layout)
    rows = planes.rows(x if _is_integer(x) else widen(x))
    draws = np.broadcast_to(np.asarray(samples, np.float32), (*planes.lead, rank)).reshape(-1, rank)
    indices = np.zeros((len(rows), math.prod(output_size)), int)
    for plane, draw in enumerate(draws):
        axes = list(map(_fractional_axis, planes.sizes, kernel_size, output_size, draw))
        for out, (cells, _) in enumerate(_windows(planes.sizes, axes)[1]):
            here = rows[plane, cells][None]
            indices[plane, out] = cells[_winners(here, np.ones(here.shape, bool), True)[0]]
    return _selected(planes, output_size, rows, indices, 0)


def max_unpool(values, indices, output_size, layout="channels_last"):
    planes = Planes(values.shape, len(output_size), layout)
    rows = planes.rows(values if _is_integer(values) else widen(values))
    writers = np.full((len(rows), math.prod(output_size)), -1)
    for position, targets in enumerate(planes.rows(indices).T):
        inside = (targets >= 0) & (targets < writers.shape[1])
        writers[inside, targets[inside]] = position
    return _selected(planes, output_size, rows, writers, 0)


max_pool_with_indices = max_pool
adaptive_max_pool_with_indices = adaptive_max_pool
fractional_max_pool_with_indices = fractional_max_pool
