"""The tuned lowerings in pure JAX: one set for this process's CPU, and one for anywhere else."""

from functools import partial

from jaxpool._src import operations as ops
from jaxpool._src.backends.protocol import Answer, Lowering, Refusal, Target, applying
from jaxpool._src.backends.shared.masks import masked_argmax
from jaxpool._src.backends.shared.moments import moments
from jaxpool._src.backends.shared.padding import on_padded_copy
from jaxpool._src.backends.xla import median, regions
from jaxpool._src.backends.xla.cpu import Cpu
from jaxpool._src.backends.xla.lowerings import can_square
from jaxpool._src.backends.xla.portable import Portable
from jaxpool._src.operations.base import Composite, Operation, Types

NAME = "xla"
WHEN_PASSED_OVER = "the kernel is faster"


def lower(operation: Operation[object], operands: Types, target: Target) -> Answer:
    lowerings = Cpu(target) if target.is_local_cpu else Portable(target)
    apart, sharded = lowerings.traversal.apart, target.partitioned
    match operation:
        case ops.WindowNorm(window, p=2) if can_square(window, operands[0].dtype):
            return Lowering(partial(lowerings.euclidean_norm, window))
        case Composite():
            return Lowering(partial(operation.expand, applying(lower, target)))
        case ops.WithMode():
            return Lowering(partial(on_padded_copy, lower, operation, target))
        case ops.WindowSum():
            return Lowering(partial(lowerings.window_sum, operation))
        case ops.WindowSpread():
            return Lowering(partial(lowerings.window_spread, operation))
        case ops.WindowMax():
            return Lowering(partial(lowerings.window_max, operation))
        case ops.WindowArgmax():
            return Lowering(partial(masked_argmax, lowerings.window_argmax, operation))
        case ops.Weighted():
            return Lowering(partial(lowerings.weighted, operation))
        case ops.Take():
            return Lowering(partial(lowerings.take, operation))
        case ops.Put():
            return Lowering(partial(lowerings.put, operation))
        case ops.Read(plane) | ops.Write(plane):
            return Lowering(lowerings.indexing(plane, operands[0].shape).function_for(operation))
        case ops.WindowMedian():
            return Lowering(partial(median.window_median, operation, apart, sharded))
        case ops.Blur():
            return Lowering(partial(operation.by_slices, sharded=sharded))
        case ops.OfMoments():
            return Lowering(partial(moments, operation, apart, sharded))
        case ops.OverRegions():
            return regions.lower(operation, operands, target)
    return Refusal(f"{operation.name} has no tuned lowering")
