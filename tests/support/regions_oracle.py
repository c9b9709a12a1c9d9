"""Pooling over boxes and segments in plain NumPy, one sample or cell at a time.

It shares no code with the library. Arrays are channels last, with exactly one batch axis. Positions
are computed in the dtype of `boxes`, and values in float64.
"""

import itertools
import math

import numpy as np


def _corners(box, scale):
    """The low and the high corner, in the order of the spatial axes."""
    scaled = box * box.dtype.type(scale)
    return scaled[: len(box) // 2][::-1], scaled[len(box) // 2 :][::-1]


def _sample_positions(low, high, bins, sampling_ratio, aligned):
    """For each bin along one axis, the positions of its samples."""
    real = type(low)
    shift = real(0.5 if aligned else 0)
    low, high = low - shift, high - shift
    length = (high - low if aligned else max(high - low, real(1))) / real(bins)
    count = sampling_ratio if sampling_ratio > 0 else math.ceil(length)
    return [
        [low + real(i) * length + real(s + 0.5) * length / real(count) for s in range(count)]
        for i in range(bins)
    ]


def _neighbours(position, size):
    """The cells between which a sample is interpolated, with their weights."""
    if position < -1 or position > size:
        return []
    position = min(max(float(position), 0), size - 1)
    below = math.floor(position)
    pairs = [(below, below + 1 - position), (below + 1, position - below)]
    return [(cell, weight) for cell, weight in pairs if weight]


def _align_terms(box, sizes, output_size, spatial_scale, sampling_ratio, aligned):
    """Yields `(bin, cell, weight)` for each term of one box's result."""
    axes = [
        _sample_positions(low, high, bins, sampling_ratio, aligned)
        for low, high, bins in zip(*_corners(box, spatial_scale), output_size, strict=True)
    ]
    for where in np.ndindex(*output_size):
        samples = list(itertools.product(*(axis[i] for axis, i in zip(axes, where, strict=True))))
        for sample in samples:
            for corner in itertools.product(*map(_neighbours, sample, sizes)):
                cell, weights = zip(*corner, strict=True)
                yield where, cell, math.prod(weights) / len(samples)


def _used_boxes(x, boxes, batch_indices, y):
    """Yields the numbers of the boxes that read `x`, and marks those that are not finite in `y`."""
    for k, (box, image) in enumerate(zip(boxes, batch_indices, strict=True)):
        if not 0 <= image < len(x):
            continue
        if np.isfinite(box).all():
            yield k
        else:
            y[k] = np.nan


def roi_align(
    x, boxes, output_size, batch_indices, g, spatial_scale=1.0, sampling_ratio=-1, aligned=False
):
    """The result, and the gradient by `x` for the cotangent `g`."""
    x, g = x.astype(np.float64), g.astype(np.float64)
    y, dx = np.zeros(g.shape), np.zeros(x.shape)
    options = (output_size, spatial_scale, sampling_ratio, aligned)
    for k in _used_boxes(x, boxes, batch_indices, y):
        for where, cell, weight in _align_terms(boxes[k], x.shape[1:-1], *options):
            with np.errstate(invalid="ignore"):
                y[k, *where] += weight * x[batch_indices[k], *cell]
                dx[batch_indices[k], *cell] += weight * g[k, *where]
    return y, dx


def pyramid_level(box, spatial_scales, canonical_scale=224, canonical_level=4):
    """The index of the scale that is nearest to the one that the box's size asks for."""
    sides = [float(high - low) for low, high in zip(*_corners(box, 1), strict=True)]
    if not all(0 < side < math.inf for side in sides):
        return 0
    size = math.prod(sides) ** (1 / len(sides))
    wanted = math.floor(canonical_level + math.log2(size / canonical_scale) + 1e-6)
    return int(np.abs(np.log2(spatial_scales) + wanted).argmin())


def multiscale_roi_align(
    features, boxes, output_size, batch_indices, g, spatial_scales, levels=None, **options
):
    """The result, and the gradient by each level for the cotangent `g`."""
    rule = {key: options.pop(key) for key in list(options) if key.startswith("canonical")}
    if levels is None:
        levels = [pyramid_level(box, spatial_scales, **rule) for box in boxes]
    results = []
    for level, (x, scale) in enumerate(zip(features, spatial_scales, strict=True)):
        images = np.where(np.ravel(levels) == level, batch_indices, -1)
        results.append(roi_align(x, boxes, output_size, images, g, scale, **options))
    return sum(y for y, _ in results), [dx for _, dx in results]


def _bin_cells(low, high, bins, size):
    """For each bin along one axis, the range of its cells."""
    real = type(low)
    low, high = (int(math.copysign(math.floor(abs(float(v)) + 0.5), v)) for v in (low, high))
    length = real(max(high - low + 1, 1)) / real(bins)
    return [
        range(
            max(low + math.floor(real(i) * length), 0),
            min(low + math.ceil(real(i + 1) * length), size),
        )
        for i in range(bins)
    ]


def _winner(values):
    """The position of the last NaN, or else of the first maximum."""
    nans = [i for i, value in enumerate(values) if value != value]
    return nans[-1] if nans else values.index(max(values))


def roi_max_pool(x, boxes, output_size, batch_indices, g, spatial_scale=1.0, read=None):
    """The result, or `read` at its winners, and the gradient by `x` for the cotangent `g`."""
    read = x if read is None else read
    x, g = x.astype(np.float64), g.astype(np.float64)
    y, dx = np.zeros(g.shape), np.zeros(x.shape)
    for k in _used_boxes(x, boxes, batch_indices, y):
        axes = list(map(_bin_cells, *_corners(boxes[k], spatial_scale), output_size, x.shape[1:-1]))
        for *where, c in np.ndindex(*output_size, x.shape[-1]):
            cells = itertools.product(*(axis[i] for axis, i in zip(axes, where, strict=True)))
            if places := [(batch_indices[k], *cell, c) for cell in cells]:
                best = places[_winner([x[place] for place in places])]
                y[k, *where, c] = read[best]
                dx[best] += g[k, *where, c]
    return y, dx
