"""The plain definition of each operation, against which the other back ends are checked."""

from functools import partial

from jax import Array

from jaxpool._src import operations as ops
from jaxpool._src.backends.protocol import Answer, Lowering, Refusal, Target, applying
from jaxpool._src.backends.reference import median, regions
from jaxpool._src.backends.shared import by_axis, ratios
from jaxpool._src.backends.shared.indexing import Indexing
from jaxpool._src.backends.shared.masks import masked_argmax
from jaxpool._src.backends.shared.moments import moments
from jaxpool._src.backends.shared.padding import on_padded_copy
from jaxpool._src.backends.shared.reductions import reduce_windows, shrinking_first
from jaxpool._src.backends.shared.tables import reduce_table
from jaxpool._src.geometry.cells import divided, masked
from jaxpool._src.geometry.tables import cells_of
from jaxpool._src.numerics.dtypes import accumulator, sum_dtype
from jaxpool._src.numerics.monoids import sums
from jaxpool._src.operations.base import Composite, Operation, Types

NAME = "reference"
WHEN_PASSED_OVER = "it is the plain definition, and is used only by name"


def lower(operation: Operation[object], operands: Types, target: Target) -> Answer:
    match operation:
        case Composite():
            return Lowering(partial(operation.expand, applying(lower, target)))
        case ops.WithMode():
            return Lowering(partial(on_padded_copy, lower, operation, target))
        case ops.WindowSum():
            return Lowering(partial(_window_sum, operation))
        case ops.WindowSpread():
            return Lowering(partial(by_axis.window_spread, operation))
        case ops.WindowMax():
            return Lowering(partial(_window_max, operation))
        case ops.WindowArgmax():
            return Lowering(partial(masked_argmax, by_axis.window_argmax, operation))
        case ops.Weighted():
            return Lowering(partial(ratios.weighted, ratios.by_axis(operation.window), operation))
        case ops.AtWinners():
            return Lowering(partial(Indexing().at_winners, operation))
        case ops.Read() | ops.Write():
            return Lowering(Indexing().function_for(operation))
        case ops.WindowMedian():
            return Lowering(partial(median.window_median, operation))
        case ops.Blur():
            return Lowering(operation.by_slices)
        case ops.OfMoments():
            return Lowering(partial(moments, operation, lambda compute: compute(), True))
        case ops.OverRegions():
            return regions.lower(operation, operands, target)
    return Refusal(f"{operation.name} has no definition")


def _window_sum(operation: ops.WindowSum, x: Array, mask: Array | None = None) -> Array:
    window, wide = operation.window, accumulator(x.dtype)
    total = masked(x, mask, 0)
    if sum_dtype(x.dtype) == x.dtype:
        total = reduce_windows(total.astype(wide), window, sums(wide))
    else:
        # Narrow integers are widened as they are read, since a wide copy would be large.
        for dim, axis in shrinking_first(window.by_dim):
            total = reduce_table(total, dim, cells_of(axis), sums(wide))
    return divided(total, window, operation.divisor).astype(sum_dtype(x.dtype))


def _window_max(operation: ops.WindowMax, x: Array, mask: Array | None = None) -> Array:
    window, monoid = operation.window, operation.order.monoid(x.dtype)
    values = reduce_windows(masked(x, mask, monoid.identity), window, monoid)
    return values if mask is None else masked(values, _window_max(ops.WindowMax(window), mask), 0)
