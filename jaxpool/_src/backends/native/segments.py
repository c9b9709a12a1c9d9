"""Calls the kernels for segments. csrc/regions/call.h describes their arrays."""

import math

import jax
import numpy as np
from jax import Array, ShapeDtypeStruct

from jaxpool._src import operations as ops
from jaxpool._src.backends.native import kernels, library
from jaxpool._src.numerics.dtypes import accumulator
from jaxpool._src.numerics.monoids import Order
from jaxpool._src.operations.base import Arrays, Operation, types_of

# What the handler calls each operation. Programs that were compiled ahead of time hold these names.
NAMES: dict[type, str] = {
    ops.SegmentSum: "segment_sum",
    ops.SegmentMax: "segment_max",
    ops.SegmentMoments: "segment_moments",
    ops.SegmentPut: "put",
}


def compute(operation: Operation[object], x: Array, other: Array) -> Arrays:
    operands = types_of([x, other])
    types = operation.result_types(*operands)
    puts = isinstance(operation, ops.SegmentPut)
    at = (
        x.ndim + operation.plane.dims[0]
        if isinstance(operation, ops.SegmentPut)
        else other.ndim - 1
    )
    # The kernels see one batch axis and one for channels. To `put`, the segments are the bins of
    # one box, over one image.
    batch, channels = math.prod(x.shape[:at]), math.prod(x.shape[at + 1 :])
    seen = [(batch, *[1] * puts, array.shape[at], channels) for array in (*operands, *types)]
    if not puts:
        seen[1] = seen[1][:2]
    # They give float32, and `put` reads nothing else.
    wide = [ShapeDtypeStruct(y.shape, accumulator(y.dtype)) for y in types]
    is_min = isinstance(operation, ops.SegmentMax) and operation.order is Order.MIN
    results = jax.ffi.ffi_call(library.REGIONS, wide)(
        x.astype(np.float32) if puts else x,
        other,
        shapes=kernels.packed(seen),
        operation="segment_min" if is_min else NAMES[type(operation)],
        channels_last=True,
        slopes=np.array([-1], np.int64),
    )
    return [y.astype(like.dtype) for y, like in zip(results, types, strict=True)]
