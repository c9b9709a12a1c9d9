"""Where the bins of a box lie.

A box is cut into *bins*, one for each element of its result. Along each axis a bin is described by
one row of numbers, and the *table* of a box holds the rows of the first axis, then those of the
second, and so on. All back ends read the same table, so they agree on every edge.
"""

import enum
import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src.geometry.symbolic import int32
from jaxpool._src.geometry.window import Plane, Shape
from jaxpool._src.numerics.division import divide

# The limit of `sampling_ratio`. csrc/regions/bins.h has it too.
MOST_SAMPLES = 1024
# A bin that starts this far before the image would lose its samples' positions to rounding.
_FAR = 2.0**20


@dataclass(frozen=True)
class Grid(Plane):
    """The shapes of pooling over boxes.

    The input has the shape `(*batch, images, *sizes, C)` and the result `(*batch, K, *outs, C)`,
    for `K` boxes. With channels first, `C` comes just before `sizes` and `outs`.
    """

    outs: Shape
    images: int

    def batch(self, shape: Shape) -> Shape:
        """The batch axes of an input's or a result's shape."""
        return shape[: -self.rank - 2]

    def pooled(self, shape: Shape, boxes: int) -> Shape:
        """The shape of the result, from that of the input."""
        return (*self.batch(shape), boxes, *self.with_spatial(shape, self.outs)[-self.rank - 1 :])

    def unpooled(self, shape: Shape) -> Shape:
        """The shape of the input, from that of the result."""
        image = self.with_spatial(shape, self.sizes)[-self.rank - 1 :]
        return (*self.batch(shape), self.images, *image)

    def rows(self, table: Array, axis: int) -> Array:
        """The part of a table that belongs to one spatial axis."""
        starts = (0, *itertools.accumulate(self.outs))
        return table[..., starts[axis] : starts[axis + 1], :]

    def along(self, values: Array, axis: int) -> Array:
        """Turns the last axis of `values` into all the spatial axes, of which it fills one."""
        spatial = [values.shape[-1] if a == axis else 1 for a in range(self.rank)]
        return values.reshape(*values.shape[:-1], *spatial)

    @property
    def cells(self) -> int:
        """The number of cells in one image."""
        return math.prod(self.sizes)


def on_level(grids: Sequence[Grid], images: Array, numbers: Sequence[int]) -> Array:
    """For each box, the number that belongs to its level. Images count through all levels."""
    chosen = int32(numbers[0])
    for level, number in enumerate(numbers[1:], 1):
        chosen = jnp.where(images >= int32(level * grids[0].images), int32(number), chosen)
    return chosen


def pyramid_levels(boxes: Array, sides: Sequence[float]) -> Array:
    """For each box, how many of `sides` the geometric mean of its own sides reaches.

    Volumes are compared, since no device promises to round a root or a logarithm correctly.
    """
    lengths = [high - low for low, high in _ends(boxes)]
    volume = functools.reduce(jnp.multiply, [jnp.maximum(length, 0) for length in lengths])
    with np.errstate(over="ignore"):
        least = (np.array(sides, np.float64) ** len(lengths)).astype(boxes.dtype)
    reached = [(volume >= bound) & (volume > 0) for bound in least]
    return sum(reached, jnp.zeros_like(volume, np.int32))[..., 0]


class Slope(enum.IntEnum):
    """Whether samples give the interpolated value, or its derivative by a column of the table."""

    NONE = -1
    BY_ORIGIN = 0
    BY_LENGTH = 1


def sample_table(
    grids: Sequence[Grid], images: Array, corners: Array, sampling_ratio: int, aligned: bool
) -> Array:
    """The table of `roi_align`, for finite boxes that are measured in the cells of their images.

    A row is `(origin, length, number, first, count)`. The bin has `number` samples, and sample `s`
    lies at `origin + (s + 0.5) * length / number`. Only the `count` samples from `first` on can lie
    in the image. A `sampling_ratio` of 0 takes as many samples as the length, rounded up.
    """
    parts = []
    for axis, (low, high) in enumerate(_ends(corners - 0.5 * aligned)):
        out = grids[0].outs[axis]
        length = _bin_length(high - low if aligned else _at_least_one(high - low), out)
        origin = low + _multiples(length, out, 0)
        if sampling_ratio:
            number = count = jnp.full_like(length, sampling_ratio)
            first = jnp.zeros_like(length)
        else:
            size = on_level(grids, images, [grid.sizes[axis] for grid in grids])[..., None]
            origin, number, first, count = _adaptive_samples(origin, length, size)
        parts.append(jnp.stack(jnp.broadcast_arrays(origin, length, number, first, count), -1))
    return jnp.concatenate(parts, -2)


def _adaptive_samples(origin: Array, length: Array, size: Array) -> tuple[Array, ...]:
    start, length = lax.stop_gradient((origin, length))
    number = jnp.maximum(jnp.ceil(length), 0)
    step = jnp.where(number > 1, length / jnp.maximum(number, 1), 1)
    # The samples of so long a bin are one cell apart, so they may start just before the image.
    far = start < -_FAR
    left = jnp.where(far, jnp.maximum(jnp.ceil(start + length + 4), 0), number)
    origin, start = jnp.where(far, -4, origin), jnp.where(far, -4, start)
    first = jnp.clip(jnp.floor((-1 - start) / step) - 1, 0, left)
    end = jnp.clip(jnp.ceil((size.astype(step.dtype) - start) / step) + 1, 0, left)
    return origin, jnp.maximum(number, 1), first, jnp.where(end > first, end - first, 0)


def most_samples(size: int, sampling_ratio: int) -> int:
    """A bound on a row's `count`. Adaptive samples are more than half a cell apart."""
    return sampling_ratio or 2 * size + 8


def neighbours(rows: Array, step: Array, size: int, slope: Slope) -> list[tuple[Array, Array]]:
    """The two cells around each bin's sample `first + step`, each with its weight in the bin.

    A weight is 0 where there is no such sample, and the cell may then lie outside the image.
    """
    origin, length, number, first, count = jnp.unstack(rows, axis=-1)
    step, end = step.astype(rows.dtype), int32(size).astype(rows.dtype)
    offset = first + step + 0.5
    position = origin + divide(offset * length, number)
    inside = jnp.clip(position, 0, end - 1)
    below = jnp.floor(inside)
    if slope is Slope.NONE:
        shares = 1 - (inside - below), inside - below
        counts = (position >= -1) & (position <= end)
    else:
        speed = offset / number if slope is Slope.BY_LENGTH else jnp.ones_like(offset)
        shares = -speed, speed
        counts = (position >= 0) & (position < end - 1)
    cell = jnp.minimum(below.astype(np.int32), int32(size - 1))
    counts &= step < count
    return [(cell + i, jnp.where(counts, share / number, 0)) for i, share in enumerate(shares)]


def range_table(grid: Grid, corners: Array) -> Array:
    """The table of `roi_max_pool`. A row is a bin's first cell and the one after its last."""
    parts = []
    for (low, high), size, out in zip(
        _ends(lax.round(corners)), grid.sizes, grid.outs, strict=True
    ):
        length = _bin_length(_at_least_one(high - low + 1), out)
        edges = jnp.floor(_multiples(length, out, 0)), jnp.ceil(_multiples(length, out, 1))
        # The conversion saturates.
        cells = jnp.stack([low + edge for edge in edges], -1).astype(np.int32)
        parts.append(jnp.clip(cells, 0, int32(size)))
    return jnp.concatenate(parts, -2)


def bounded(values: Array, limit: float = 2.0**60) -> Array:
    """Limits positions to where no later step overflows.

    It also keeps the compiler from fusing a product with the next addition, which would round
    differently from torchvision.
    """
    return jnp.clip(values, -limit, limit)


def _ends(boxes: Array) -> list[tuple[Array, Array]]:
    """The boxes' two ends along each spatial axis, in the order of the axes."""
    rank = boxes.shape[-1] // 2
    ends = jnp.split(boxes, 2 * rank, -1)
    return list(zip(ends[:rank], ends[rank:], strict=True))[::-1]


def _at_least_one(length: Array) -> Array:
    # `jnp.maximum` would halve the gradient of a length of exactly 1.
    return jnp.where(length < 1, 1, length)


def _bin_length(length: Array, bins: int) -> Array:
    return divide(length, jnp.asarray(bins))


def _multiples(length: Array, bins: int, first: int) -> Array:
    """`length` times `first`, `first + 1` and so on, for each bin."""
    shape = (*length.shape[:-1], bins)
    counts = lax.broadcasted_iota(length.dtype, shape, length.ndim - 1) + first
    return bounded(counts * length, 2.0**62)
