"""Padding modes, weights, blur, median, moments and GeM, in plain NumPy loops.

It follows the conventions of `oracle`. A padding mode is whatever `np.pad` makes of the cells'
numbers.
"""

import functools
import itertools
import math
from dataclasses import dataclass

import numpy as np
import oracle
from oracle import Planes, widen

NUMPY_MODES = {"zeros": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}
ZERO = -1


@dataclass
class Result(oracle.Result):
    """One window may read a cell several times, so slopes are added up one tap at a time."""

    # For each value, the sum of the sizes of its terms.
    size_rows: np.ndarray | None = None
    # Like `slopes`, with the sum of the sizes of each slope's terms.
    slope_sizes: list | None = None

    def tangent(self, direction, absolute=False):
        slopes = self.slope_sizes if absolute and self.slope_sizes else self.slopes
        plain = oracle.Result(self.planes, self.outs, self.value_rows, slopes)
        return plain.tangent(direction, absolute)

    @np.errstate(invalid="ignore")
    def gradient(self, cotangent, absolute=False):
        cotangent = self.planes.rows(widen(cotangent))
        planes = np.arange(len(cotangent))[:, None]
        result = np.zeros((len(cotangent), math.prod(self.planes.sizes)), cotangent.dtype)
        slopes = self.slope_sizes if absolute and self.slope_sizes else self.slopes
        for out, (cells, weights) in enumerate(slopes):
            terms = np.where(weights == 0, 0, weights * cotangent[:, out, None])
            np.add.at(result, (planes, cells), np.abs(terms) if absolute else terms)
        return self.planes.array(result.real if absolute else result, self.planes.sizes)


def _axis(size, kernel, stride, padding, dilation, ceil_mode, mode):
    """For each window, the cell that each tap reads. Absent taps and the overhang are left out."""
    [count] = oracle.pooled_size(
        (size,), (kernel,), stride=stride, padding=[padding], dilation=dilation, ceil_mode=ceil_mode
    )
    if padding in ("SAME", "SAME_LOWER"):
        total = max(0, (count - 1) * stride + dilation * (kernel - 1) + 1 - size)
        padding = (total // 2, total - total // 2)[:: 1 if padding == "SAME" else -1]
    cells = np.pad(np.arange(1, size + 1), padding, NUMPY_MODES[mode or "zeros"]) - 1
    windows = [cells[i * stride :: dilation][:kernel] for i in range(count)]
    return [taps if mode else taps[taps != ZERO] for taps in windows]


class Windows:
    """The sliding windows of an array. Each is a vector of cells, in which `ZERO` is a padded 0."""

    def __init__(
        self,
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
        self.planes = Planes(x.shape, len(kernel_size), layout)
        self.shape, sizes = x.shape, self.planes.sizes
        given = kernel_size, kernel_size if stride is None else stride, padding, dilation
        columns = [v if isinstance(v, tuple | list) else [v] * len(sizes) for v in given]
        axes = [_axis(*a, ceil_mode, padding_mode) for a in zip(sizes, *columns, strict=True)]
        grid = np.pad(np.arange(math.prod(sizes)).reshape(sizes), (0, 1), constant_values=ZERO)
        self.outs = tuple(map(len, axes))
        self.cells = [grid[np.ix_(*sides)].ravel() for sides in itertools.product(*axes)]
        self.kept = self.rows(True if mask is None else np.asarray(mask) != 0, True)
        self.values = self.rows(x if x.dtype.kind in "biu" else widen(x), 0)

    def rows(self, array, zero):
        """One row for each plane, and a last column that `ZERO` reads."""
        rows = self.planes.rows(np.broadcast_to(array, self.shape))
        return np.pad(rows, [(0, 0), (0, 1)], constant_values=zero)

    def __iter__(self):
        """Each window's cells, their values (0 where masked), and which of them take part."""
        for cells in self.cells:
            kept = self.kept[:, cells]
            yield cells, np.where(kept, self.values[:, cells], self.values.dtype.type(0)), kept

    def result(self, function):
        """From `function(cells, values, kept)`, which gives values, slopes, and any sizes."""
        with np.errstate(all="ignore"):
            answers = [function(cells, widen(values), kept) for cells, values, kept in self]

        def slopes(position):
            pairs = zip(self.cells, answers, strict=True)
            return [(np.maximum(c, 0), np.where(c == ZERO, 0, a[position])) for c, a in pairs]

        result = Result(self.planes, self.outs, np.stack([a[0] for a in answers], 1), slopes(1))
        if len(answers[0]) > 2:
            result.size_rows, result.slope_sizes = np.stack([a[2] for a in answers], 1), slopes(3)
        return result

    def selected(self, choose):
        """From `choose(values)`, which picks among the numbers of one window of one plane."""
        indices = np.full((len(self.values), len(self.cells)), ZERO)
        for out, (cells, values, kept) in enumerate(self):
            for plane in np.flatnonzero(kept.any(axis=1)):
                own, numbers = cells[kept[plane]], values[plane, kept[plane]]
                nans = own[numbers != numbers]
                indices[plane, out] = nans[-1] if len(nans) else own[numbers == choose(numbers)][0]
        slopes = [(np.maximum(i[:, None], 0), (i[:, None] != ZERO) * 1.0) for i in indices.T]
        values = np.take_along_axis(self.values, indices, axis=1)
        return Result(self.planes, self.outs, values, slopes, indices)


def _whole(x, rank, keepdims, layout="channels_last", **options):
    assert keepdims, "The oracle always keeps the spatial axes."
    return Windows(x, Planes(x.shape, rank, layout).sizes, layout=layout, **options)


def max_pool(x, **options):
    return Windows(x, **options).selected(np.max)


max_pool_with_indices = max_pool


def min_pool(x, **options):
    return Windows(x, **options).selected(np.min)


def median_pool(x, **options):
    return Windows(x, **options).selected(lambda v: np.sort(v)[(len(v) - 1) // 2])


def _average(windows, weights=1.0, divisor=None):
    weights = windows.rows(widen(weights), 1)

    def average(cells, values, kept):
        here = np.where(kept, weights[:, cells], 0)
        total = here.sum(axis=1, keepdims=True)
        shares = here / (divisor or np.where(total == 0, 1, total))
        return (shares * values).sum(axis=1), shares

    return windows.result(average)


def avg_pool(x, weights=1.0, count_include_pad=True, divisor_override=None, **options):
    if count_include_pad:
        options["padding_mode"] = options.get("padding_mode") or "zeros"
    return _average(Windows(x, **options), weights, divisor_override)


def sum_pool(x, **options):
    return avg_pool(x, divisor_override=1, **options)


def global_avg_pool(x, weights=1.0, **options):
    return _average(_whole(x, **options), weights)


def lp_pool(x, p, **options):
    def norm(cells, values, kept):
        norms = (np.abs(values) ** p).sum(axis=1) ** (1 / p)
        slopes = np.sign(values) * (np.abs(values) / norms[:, None]) ** (p - 1)
        return norms, np.where(values == 0, 0, slopes)

    return Windows(x, **options).result(norm)


def blur_pool(x, kernel_size, stride=2, padding=None, coefficients=None, **options):
    padding = [((k - 1) // 2, k // 2) for k in kernel_size] if padding is None else padding
    filters = [np.poly([-1] * (k - 1)) / 2 ** (k - 1) for k in kernel_size]
    filters = filters if coefficients is None else [widen(coefficients)] * len(kernel_size)
    weights = np.ravel(functools.reduce(np.multiply.outer, filters))
    windows = Windows(x, kernel_size, stride, padding, **{"padding_mode": "reflect"} | options)
    return windows.result(lambda _, values, kept: ((values * weights).sum(axis=1), kept * weights))


def _moments(windows, correction, weights, parts):
    """`parts[0] * mean + parts[1] * variance`."""
    weights = windows.rows(widen(weights), 1)

    def moments(cells, values, kept):
        here = np.where(kept, weights[:, cells], 0)
        total = here.sum(axis=1, keepdims=True)
        shares = here / np.where(total == 0, 1, total)
        mean = (shares * values).sum(axis=1)
        deviations = np.where(kept, values - mean[:, None], 0)
        free = total[:, 0] > correction
        factors = np.where(free[:, None], here / (total - correction), 0)
        variance = np.where(free, (factors * deviations**2).sum(axis=1), 0)

        def mix(of_mean, of_variance):
            pairs = zip(parts, (of_mean, of_variance), strict=True)
            return sum(part * term for part, term in pairs if part)

        # A deviation is a sum too: of the differences between its cell and every other.
        spread = np.abs(deviations) + (shares * np.abs(deviations)).sum(axis=1, keepdims=True)
        return (
            mix(mean, variance),
            mix(shares, 2 * factors * deviations),
            mix((shares * np.abs(values)).sum(axis=1), variance),
            mix(shares, 2 * factors * spread),
        )

    return windows.result(moments)


def moments_pool(x, correction=0, parts=(1, 1), **options):
    return _moments(Windows(x, **options), correction, 1.0, parts)


def global_moments_pool(x, correction=0, weights=1.0, parts=(1, 1), **options):
    return _moments(_whole(x, **options), correction, weights, parts)


def global_gem_pool(x, p=3.0, eps=1e-6, **options):
    windows = _whole(x, **options)
    p = windows.rows(widen(p), 1)[:, :1]

    def gem(cells, values, kept):
        raised, count = np.where(kept, np.maximum(values, eps), 0), kept.sum(axis=1, keepdims=True)
        top = raised.max(axis=1, keepdims=True)
        mean = top * (((raised / top) ** p).sum(axis=1, keepdims=True) / count) ** (1 / p)
        mean = np.where((top > 0) & (top < np.inf), mean, top)
        slopes = np.where(kept & (values >= eps), (raised / mean) ** (p - 1) / count, 0)
        return mean[:, 0], slopes

    return windows.result(gem)
