"""Operations for segments.

Their second operand holds the int32 id of each cell, of shape `(*batch, cells)`, and a cell whose
id is out of range is left out. Values have the shape `(*batch, cells, *channels)` or
`(*batch, count, *channels)`, with any number of axes for channels.
"""

from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct

from jaxpool._src.geometry.window import Plane
from jaxpool._src.numerics.dtypes import accumulator
from jaxpool._src.numerics.monoids import Order
from jaxpool._src.numerics.special import finite
from jaxpool._src.operations.base import (
    Apply,
    Arrays,
    Composite,
    Derivatives,
    Jvp,
    Linear,
    Operation,
    Types,
)
from jaxpool._src.operations.indexed import Read, Write


@dataclass(frozen=True)
class OverSegments:
    """An operation between cells of some `dtype` and `count` segments."""

    count: int
    dtype: np.dtype

    def pooled(self, x: ShapeDtypeStruct, ids: ShapeDtypeStruct, dtype: Any) -> ShapeDtypeStruct:
        return ShapeDtypeStruct((*ids.shape[:-1], self.count, *x.shape[ids.ndim :]), dtype)


class SegmentSum(OverSegments, Linear):
    """The sum of each segment, in at least 32 bits."""

    name = "segment_sum"

    def result_types(self, x: ShapeDtypeStruct, /, *ids: ShapeDtypeStruct) -> Types:
        return [self.pooled(x, ids[0], accumulator(self.dtype))]

    def transposed(self) -> Linear:
        return SegmentSpread(self.count, self.dtype)


@dataclass(frozen=True)
class SegmentSpread(OverSegments, Linear):
    """Gives each cell the value of its segment, or 0 if it is left out.

    Unless `fills`, such a cell may get any segment's value instead, and must take no part in what
    follows. XLA's CPU compiler can then vectorise an exponential in the same loop.
    """

    name = "segment_spread"
    fills: bool = True

    def result_types(self, g: ShapeDtypeStruct, /, *ids: ShapeDtypeStruct) -> Types:
        return [ShapeDtypeStruct((*ids[0].shape, *g.shape[ids[0].ndim :]), self.dtype)]

    def transposed(self) -> Linear:
        return SegmentSum(self.count, self.dtype)


@dataclass(frozen=True)
class SegmentMax(OverSegments, Operation[Any]):
    """The maximum of each segment, or its minimum if `order` says so, or 0 if it has no cell.

    If `with_winners`, a second result holds the position of the first cell with that value, or else
    of the last NaN, or -1.
    """

    name = "segment_max"
    with_winners: bool
    order: Order = Order.MAX

    def result_types(self, x: ShapeDtypeStruct, /, *ids: ShapeDtypeStruct) -> Types:
        dtypes = (self.dtype, np.int32)[: 1 + self.with_winners]
        return [self.pooled(x, ids[0], dtype) for dtype in dtypes]

    def jvp(self, apply: Apply, operands: Arrays, tangents: Derivatives) -> Jvp:
        (x, ids), kept = operands, 1 + self.with_winners
        results = jax.tree.leaves(apply(replace(self, with_winners=True), x, ids))
        take = SegmentTake(Plane(ids.shape[-1:], (ids.ndim - 1 - x.ndim,)))
        assert tangents[0] is not None
        return results[:kept], [apply(take, tangents[0], results[1]), None][:kept]


class SegmentMoments(OverSegments, Composite):
    """The float nearest to each segment's mean, the rest of the mean, and the variance.

    Its arrays have at least 32 bits. It has no derivative of its own, since its caller has one that
    also serves weights.
    """

    name = "segment_moments"

    def result_types(self, x: ShapeDtypeStruct, /, *ids: ShapeDtypeStruct) -> Types:
        return [self.pooled(x, ids[0], self.dtype)] * 3

    def expand(self, apply: Apply, /, *operands: Array) -> Any:
        x, ids = operands
        ones = jnp.ones_like(ids, x.dtype, (*ids.shape, *[1] * (x.ndim - ids.ndim)))
        shares = 1 / jnp.maximum(apply(SegmentSum(self.count, x.dtype), ones, ids), 1)
        return self.weighted(apply, x, ids, apply(SegmentSpread(self.count, x.dtype), shares, ids))

    def weighted(self, apply: Apply, x: Array, ids: Array, shares: Array) -> Arrays:
        """The results for weights that add up to 1 in each segment.

        No cell lies closer to the mean than its nearest float does, so taking the rest off the
        squares about that float cancels nothing. Equal cells give exactly 0.
        """

        def total(terms: Array) -> Array:
            return apply(SegmentSum(self.count, x.dtype), terms, ids)

        def less(centre: Array) -> Array:
            return x - apply(SegmentSpread(self.count, x.dtype), centre, ids)

        estimate = total(shares * x)
        shift = finite(total(shares * less(estimate)))
        centre = estimate + shift
        rest, distance = finite(estimate - centre + shift), less(centre)
        return centre, rest, jnp.maximum(total(shares * distance * distance) - rest * rest, 0)


class SegmentTake(Read):
    """The value at each segment's winner. The second operand holds those, in place of ids."""

    def transposed(self) -> Linear:
        return SegmentPut(self.plane)


class SegmentPut(Write):
    """Adds each segment's value to the cell of its winner."""

    name = "put"

    def transposed(self) -> Linear:
        return SegmentTake(self.plane)
