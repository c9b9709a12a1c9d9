"""Chooses among the lowerings in pure JAX for boxes and segments."""

from collections.abc import Callable
from functools import partial

from jax import Array, ShapeDtypeStruct

from jaxpool._src import operations as ops
from jaxpool._src.backends.protocol import Answer, Lowering, Refusal, Target
from jaxpool._src.backends.reference import regions as reference
from jaxpool._src.backends.shared.indexing import per_example
from jaxpool._src.backends.shared.regions import at_winners, box_lowering
from jaxpool._src.backends.xla import boxes, segments
from jaxpool._src.backends.xla.cpu import Cpu
from jaxpool._src.geometry.symbolic import is_static
from jaxpool._src.numerics.dtypes import accumulator
from jaxpool._src.operations.base import Arrays, Types


def lower(operation: ops.OverRegions, operands: Types, target: Target) -> Answer:
    sizes = [size for operand in operands for size in operand.shape]
    on_one_cpu = target.platforms == ("cpu",) and not target.partitioned and is_static(*sizes)
    compute: Callable[..., Array | Arrays]
    match operation:
        case ops.SegmentSum():
            return Lowering(per_example(partial(segments.total, operation), operands[1].ndim - 1))
        case ops.SegmentMax():
            return Lowering(per_example(partial(segments.maximum, operation), operands[1].ndim - 1))
        case ops.BoxSum() | ops.BoxSpread() | ops.BoxMax():
            # Devices that share a batch would have to communicate to agree on a loop's length.
            shared_batch = target.partitioned and operands[2].ndim > 1
            if boxes.has_fixed_loops(operation) or not shared_batch:
                compute = boxes.spread if isinstance(operation, ops.BoxSpread) else boxes.pool
                return box_lowering(operation, operands, partial(compute, in_chunks=on_one_cpu))
        case ops.BoxTake(grid) | ops.BoxPut(grid) if on_one_cpu:
            indexing = Cpu(target).indexing(grid, grid.unpooled(operands[0].shape))
            return box_lowering(operation, operands, partial(at_winners, indexing))
    return reference.lower(operation, operands, target)


def transposable(operation: ops.BoxSum | ops.BoxTake, operands: Types, target: Target) -> Answer:
    """A lowering that JAX itself can transpose, which it cannot if a loop's length is traced."""
    x, *others = operands
    # JAX transposes a gather into a sum, which must be made in at least float32.
    wide = ShapeDtypeStruct(x.shape, accumulator(x.dtype))
    varies = isinstance(operation, ops.BoxSum) and not boxes.has_fixed_loops(operation)
    plain = (reference.lower if varies else lower)(operation, [wide, *others], target)
    if isinstance(plain, Refusal):
        return plain
    return Lowering(lambda a, *rest: plain.compute(a.astype(wide.dtype), *rest)[0].astype(a.dtype))
