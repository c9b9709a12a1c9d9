"""Operations for segments.

They read `(*batch, cells, C)` and give `(*batch, count, C)`. Their second operand holds the int32
id of each cell, `(*batch, cells)`, and a cell whose id is out of range is left out.
"""

from dataclasses import dataclass

import numpy as np
from jax import Array, ShapeDtypeStruct

from jaxpool._src.geometry.boxes import Grid
from jaxpool._src.numerics.dtypes import accumulator
from jaxpool._src.operations.base import Apply, Linear, Types
from jaxpool._src.operations.boxes import BoxTake, Maximum


@dataclass(frozen=True)
class OverSegments:
    """An operation between cells of some `dtype` and `count` segments."""

    count: int
    dtype: np.dtype

    def pooled(self, x: ShapeDtypeStruct, dtype: np.dtype) -> ShapeDtypeStruct:
        return ShapeDtypeStruct((*x.shape[:-2], self.count, x.shape[-1]), dtype)


class SegmentSum(OverSegments, Linear):
    """The sum of each segment, in at least 32 bits."""

    name = "segment_sum"

    def result_types(self, x: ShapeDtypeStruct, /, *_: ShapeDtypeStruct) -> Types:
        return [self.pooled(x, accumulator(self.dtype))]

    def transposed(self) -> Linear:
        return SegmentSpread(self.count, self.dtype)


class SegmentSpread(OverSegments, Linear):
    """Gives each cell the value of its segment."""

    name = "segment_spread"

    def result_types(self, g: ShapeDtypeStruct, /, *ids: ShapeDtypeStruct) -> Types:
        return [ShapeDtypeStruct((*ids[0].shape, g.shape[-1]), self.dtype)]

    def transposed(self) -> Linear:
        return SegmentSum(self.count, self.dtype)


@dataclass(frozen=True)
class SegmentMax(Maximum, OverSegments):
    """The maximum of each segment."""

    name = "segment_max"

    def result_types(self, x: ShapeDtypeStruct, /, *_: ShapeDtypeStruct) -> Types:
        return self.and_winners(self.pooled(x, self.dtype))

    def take(self, apply: Apply, x: Array, winners: Array) -> Array:
        # The segments are read as the bins of one box, over one image.
        grid = Grid(x.shape[-2:-1], dims=(-2,), outs=(self.count,), images=1)
        return apply(BoxTake(grid), x[..., None, :, :], winners[..., None, :, :]).squeeze(-3)
