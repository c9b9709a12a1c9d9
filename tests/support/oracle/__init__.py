"""What every function over windows should give, in plain NumPy loops.

Nothing here comes from jaxpool or JAX. The loops visit one window at a time, for all examples and
channels at once, in double precision. Functions have the public ones' names and arguments, except
that `kernel_size` and `output_size` are always tuples and `layout` is always spelled out.
"""

import functools
import math

import numpy as np

from oracle.result import Planes, Result as Result, widen
from oracle.segments import Segments, Softmax, for_each_channel
from oracle.windows import (
    Windows,
    adaptive,
    copied,
    exact,
    fractional_axis,
    pooled_size as pooled_size,
    sliding,
    whole,
    winners,
)


def _largest(counts):
    return counts - 1


def _smallest(counts):
    return 0


def _ends(dtype):
    """The lowest and the highest value."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if dtype.kind == "b" else (-np.inf, np.inf)


def max_pool(x, kernel_size, mask=None, **options):
    empty = _ends(x.dtype)[0] if mask is None else 0
    return sliding(x, kernel_size, mask=mask, **options).selected(_largest, empty)


def min_pool(x, kernel_size, mask=None, **options):
    empty = _ends(x.dtype)[1] if mask is None else 0
    return sliding(x, kernel_size, mask=mask, **options).selected(_smallest, empty)


def median_pool(x, kernel_size, **options):
    return sliding(x, kernel_size, **options).selected(lambda counts: (counts - 1) // 2)


def adaptive_max_pool(x, output_size, **options):
    return adaptive(x, output_size, **options).selected(_largest)


def global_max_pool(x, **options):
    return whole(x, **options).selected(_largest)


def fractional_max_pool(x, kernel_size, output_size, samples, layout="channels_last"):
    rank = len(kernel_size)
    planes = Planes(x.shape, rank, layout)
    draws = np.broadcast_to(np.asarray(samples, np.float32), (*planes.lead, rank)).reshape(-1, rank)
    alone, indices = Planes(planes.sizes, rank, "channels_first"), []
    for row, draw in zip(planes.rows(x), draws, strict=True):
        axes = list(map(fractional_axis, planes.sizes, kernel_size, output_size, draw))
        windows = Windows(row.reshape(planes.sizes), alone, axes)
        indices.append(windows.selected(_largest).index_rows)
    return copied(planes, output_size, planes.rows(exact(x)), np.concatenate(indices))


max_pool_with_indices = max_pool
adaptive_max_pool_with_indices = adaptive_max_pool
fractional_max_pool_with_indices = fractional_max_pool


def max_unpool(values, indices, output_size, layout="channels_last"):
    planes = Planes(values.shape, len(output_size), layout)
    rows = planes.rows(exact(values))
    writers = np.full((len(rows), math.prod(output_size)), -1)
    for position, targets in enumerate(planes.rows(indices).T):
        inside = (targets >= 0) & (targets < writers.shape[1])
        writers[inside, targets[inside]] = position
    return copied(planes, output_size, rows, writers)


def _average(windows, weights=1.0, count_include_pad=True, divisor_override=None):
    weights = windows.rows(widen(weights), 1)

    def average(window):
        here = np.where(window.kept, weights[:, window.cells], 0)
        total = here.sum(axis=1, keepdims=True) + (window.padding if count_include_pad else 0)
        divisor = divisor_override or np.where(total == 0, 1, total)
        return ((here * window.values).sum(axis=1, keepdims=True) / divisor)[:, 0], here / divisor

    return windows.reduced(average)


def avg_pool(
    x,
    kernel_size,
    count_include_pad=True,
    divisor_override=None,
    output_min=-np.inf,
    output_max=np.inf,
    weights=1.0,
    **options,
):
    windows = sliding(x, kernel_size, **options)
    result = _average(windows, weights, count_include_pad, divisor_override)
    if x.dtype.kind == "c":
        return result
    values = result.values
    cut = result.planes.rows((values < output_min) | (values > output_max))
    result.value_rows = result.planes.rows(np.clip(values, output_min, output_max))
    for out, (_, slopes) in enumerate(result.slopes):
        slopes[cut[:, out]] = 0
    return result


def sum_pool(x, kernel_size, **options):
    return avg_pool(x, kernel_size, divisor_override=1, **options)


def adaptive_avg_pool(x, output_size, **options):
    return _average(adaptive(x, output_size, **options))


def global_avg_pool(x, weights=1.0, **options):
    return _average(whole(x, **options), weights)


def lp_pool(x, p, kernel_size, **options):
    def signed(slopes, values):
        return np.where(values == 0, 0, np.where(values < 0, -slopes, slopes))

    def extreme(window):
        sizes = np.abs(window.values)
        if not len(window.cells):
            return np.zeros(len(sizes)), sizes
        winner = winners(sizes, window.kept, _largest if p > 0 else _smallest)
        won = np.arange(sizes.shape[1]) == winner[:, None]
        return sizes[won], signed(won * 1.0, window.values)

    def norm(window):
        sizes = np.abs(window.values)
        # Dividing by the largest entry keeps the powers in range.
        top = sizes.max(axis=1, keepdims=True, initial=0)
        norms = top * ((sizes / top) ** p).sum(axis=1, keepdims=True) ** (1 / p)
        norms = np.where((top > 0) & (top < np.inf), norms, top)
        slopes = np.where(np.isfinite(top), (sizes / norms) ** (p - 1), np.nan)
        return norms[:, 0], signed(slopes, window.values)

    return sliding(x, kernel_size, **options).reduced(extreme if math.isinf(p) else norm)


def blur_pool(x, kernel_size, stride=2, padding=None, coefficients=None, **options):
    padding = [((k - 1) // 2, k // 2) for k in kernel_size] if padding is None else padding
    filters = [np.poly([-1] * (k - 1)) / 2 ** (k - 1) for k in kernel_size]
    filters = filters if coefficients is None else [widen(coefficients)] * len(kernel_size)
    weights = np.ravel(functools.reduce(np.multiply.outer, filters))
    windows = sliding(x, kernel_size, stride, padding, **{"padding_mode": "reflect"} | options)
    return windows.reduced(lambda w: ((w.values * weights).sum(axis=1), w.kept * weights))


def _moments(windows, correction, weights, parts):
    """`parts[0] * mean + parts[1] * variance`."""
    weights = windows.rows(widen(weights), 1)

    def moments(window):
        cells, _, values, kept = window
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

    return windows.reduced(moments)


def moments_pool(x, correction=0, parts=(1, 1), **options):
    return _moments(sliding(x, **options), correction, 1.0, parts)


def global_moments_pool(x, correction=0, weights=1.0, parts=(1, 1), **options):
    return _moments(whole(x, **options), correction, weights, parts)


def global_gem_pool(x, p=3.0, eps=1e-6, **options):
    windows = whole(x, **options)
    p = windows.rows(widen(p), 1)[:, :1]

    def gem(window):
        values, kept = window.values, window.kept
        raised, count = np.where(kept, np.maximum(values, eps), 0), kept.sum(axis=1, keepdims=True)
        top = raised.max(axis=1, keepdims=True)
        mean = top * (((raised / top) ** p).sum(axis=1, keepdims=True) / count) ** (1 / p)
        mean = np.where((top > 0) & (top < np.inf), mean, top)
        slopes = np.where(kept & (values >= eps), (raised / mean) ** (p - 1) / count, 0)
        return mean[:, 0], slopes

    return windows.reduced(gem)


def segment_max_pool(x, **options):
    return Segments(x, **options).selected(_largest)


segment_max_pool_with_indices = segment_max_pool


def segment_min_pool(x, **options):
    return Segments(x, **options).selected(_smallest)


def segment_avg_pool(x, weights=1.0, divisor=None, layout="channels_last", **options):
    segments = Segments(x, layout=layout, **options)
    return _average(segments, for_each_channel(weights, x, layout), divisor_override=divisor)


segment_sum_pool = functools.partial(segment_avg_pool, divisor=1)


def segment_moments_pool(
    x, correction=0, weights=1.0, parts=(1, 1), layout="channels_last", **options
):
    segments = Segments(x, layout=layout, **options)
    return _moments(segments, correction, for_each_channel(weights, x, layout), parts)


def segment_softmax(x, **options):
    return Softmax(Segments(x, **options))
