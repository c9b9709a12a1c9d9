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
from jaxpool._src.numerics.division import rounded_divide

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
    low, high = _ends(boxes)
    lengths = jnp.unstack(jnp.maximum(high - low, 0), axis=-1)
    volume = functools.reduce(jnp.multiply, lengths)
    with np.errstate(over="ignore"):
        least = (np.array(sides, np.float64) ** len(lengths)).astype(boxes.dtype)
    reached = [(volume >= bound) & (volume > 0) for bound in least]
    return sum((one.astype(np.int32) for one in reached), jnp.zeros_like(volume, np.int32))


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
    grid, parts = grids[0], []
    low, high = _ends(corners - 0.5 * aligned)
    lengths = _bin_lengths(grid, high - low if aligned else _at_least_one(high - low))
    fixed = lax.stop_gradient(lengths)
    numbers = jnp.full_like(fixed, sampling_ratio) if sampling_ratio else jnp.ceil(fixed)
    # Samples for each cell, which tell where a long bin enters and leaves the image.
    rates = 1 if sampling_ratio else rounded_divide(*(jnp.maximum(a, 1) for a in (numbers, fixed)))
    columns = jnp.broadcast_arrays(low, lengths, numbers, rates)
    for axis, out in enumerate(grid.outs):
        start, length, number, rate = (column[..., axis, None] for column in columns)
        origin, first, count = start + _multiples(length, out, 0), jnp.zeros_like(number), number
        if not sampling_ratio:
            size = on_level(grids, images[..., None], [level.sizes[axis] for level in grids])
            origin, first, count = _in_reach(origin, length, number, rate, size)
        row = origin, length, jnp.maximum(number, 1), first, count
        parts.append(jnp.stack(jnp.broadcast_arrays(*row), -1))
    return jnp.concatenate(parts, -2)


def _in_reach(
    origin: Array, length: Array, number: Array, rate: Array, size: Array
) -> tuple[Array, Array, Array]:
    """The `origin`, `first` and `count` of bins with adaptive samples."""
    start, length = lax.stop_gradient((origin, length))
    # The samples of so long a bin are one cell apart, so they may start just before the image.
    far = start < -_FAR
    left = jnp.maximum(jnp.where(far, jnp.ceil(start + length + 4), number), 0)
    origin, start = jnp.where(far, -4, origin), jnp.where(far, -4, start)
    first = jnp.clip(jnp.floor((-1 - start) * rate) - 1, 0, left)
    end = jnp.clip(jnp.ceil((size.astype(rate.dtype) - start) * rate) + 1, 0, left)
    return origin, first, jnp.where((end > first) & (number > 0), end - first, 0)


def most_samples(size: int, sampling_ratio: int) -> int:
    """A bound on a row's `count`. Adaptive samples are more than half a cell apart."""
    return sampling_ratio or 2 * size + 8


def neighbours(
    rows: Array, step: Array, size: Array, slope: Slope, sampling_ratio: int
) -> list[tuple[Array, Array]]:
    """The two cells around each bin's sample `first + step`, each with its weight in the bin.

    A weight is 0 where there is no such sample, and the cell may then lie outside the image.
    """
    origin, length, number, first, count = jnp.unstack(rows, axis=-1)
    step, end = step.astype(rows.dtype), size.astype(rows.dtype)
    step = lax.expand_dims(step, range(first.ndim - step.ndim))
    offset = first + step + 0.5
    if sampling_ratio.bit_count() == 1:
        position = origin + bounded(offset * length * (1 / sampling_ratio), 2.0**62)
    else:
        position = origin + rounded_divide(offset * length, number)
    inside = jnp.clip(position, 0, end - 1)
    below = jnp.floor(inside)
    if slope is Slope.NONE:
        shares = 1 - (inside - below), inside - below
        counts = (position >= -1) & (position <= end)
    else:
        speed = offset / number if slope is Slope.BY_LENGTH else jnp.ones_like(offset)
        shares = -speed, speed
        counts = (position >= 0) & (position < end - 1)
    cell = jnp.minimum(below.astype(np.int32), size - 1)
    counts &= step < count
    return [(cell + i, jnp.where(counts, share / number, 0)) for i, share in enumerate(shares)]


def added_up(size: int, cells: Array, weights: Array) -> Array:
    """The total weight of each of `size` cells in one bin, accurate however many terms it has.

    No total is above 1 in size, so multiples of `2**-22` add up exactly. What remains is tiny.
    """
    coarse, zeros = jnp.round(weights * 2**22) * 2**-22, jnp.zeros_like(weights, shape=(size,))
    most, rest = (zeros.at[cells].add(part, mode="drop") for part in (coarse, weights - coarse))
    return most + rest


def range_table(grid: Grid, corners: Array) -> Array:
    """The table of `roi_max_pool`. A row is a bin's first cell and the one after its last."""
    (low, high), parts = _ends(lax.round(corners)), []
    lengths = _bin_lengths(grid, _at_least_one(high - low + 1))
    for axis, (size, out) in enumerate(zip(grid.sizes, grid.outs, strict=True)):
        length = lengths[..., axis, None]
        edges = jnp.floor(_multiples(length, out, 0)), jnp.ceil(_multiples(length, out, 1))
        # The conversion saturates.
        cells = jnp.stack([low[..., axis, None] + edge for edge in edges], -1).astype(np.int32)
        parts.append(jnp.clip(cells, 0, int32(size)))
    return jnp.concatenate(parts, -2)


def bounded(values: Array, limit: float = 2.0**60) -> Array:
    """Limits positions to where no later step overflows.

    It also keeps the compiler from fusing a product with the next addition, which would round
    differently from torchvision.
    """
    return jnp.clip(values, -limit, limit)


def _ends(boxes: Array) -> tuple[Array, Array]:
    """The boxes' low and high corners, each in the order of the spatial axes."""
    high, low = jnp.split(jnp.flip(boxes, -1), 2, -1)
    return low, high


def _at_least_one(length: Array) -> Array:
    # `jnp.maximum` would halve the gradient of a length of exactly 1.
    return jnp.where(length < 1, 1, length)


def _bin_lengths(grid: Grid, sides: Array) -> Array:
    # The last bit of a length can move an edge by a cell, or change the number of samples.
    return rounded_divide(sides, jnp.asarray(grid.outs))


def _multiples(length: Array, bins: int, first: int) -> Array:
    """`length` times `first`, `first + 1` and so on, for each bin."""
    shape = (*length.shape[:-1], bins)
    counts = lax.broadcasted_iota(length.dtype, shape, length.ndim - 1) + first
    return bounded(counts * length, 2.0**62)
