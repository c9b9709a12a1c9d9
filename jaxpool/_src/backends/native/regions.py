"""Calls the kernels for boxes. csrc/regions/call.h describes their arrays."""

import math
from typing import cast

import jax
import numpy as np
from jax import Array, ShapeDtypeStruct

from jaxpool._src import operations as ops
from jaxpool._src.backends.native import kernels, library
from jaxpool._src.numerics.dtypes import accumulator
from jaxpool._src.operations.base import Apply, Arrays, types_of

# What the handler calls each operation. Programs that were compiled ahead of time hold these names.
NAMES: dict[type, str] = {
    ops.BoxSum: "box_sum",
    ops.BoxSpread: "box_spread",
    ops.BoxMax: "box_max",
    ops.BoxPut: "put",
}


def compute(operation: ops.ReadsBoxes | ops.WritesBoxes, x: Array, *others: Array) -> Arrays:
    operands = types_of([x, *others])
    types = operation.result_types(*operands)
    batch = operation.grid.batch(x.shape)
    # The kernels see one batch axis.
    seen = [(math.prod(batch), *array.shape[len(batch) :]) for array in (*operands, *types)]
    # They give float32, and read nothing else where they add to an image.
    wide = [ShapeDtypeStruct(y.shape, accumulator(y.dtype)) for y in types]
    results = jax.ffi.ffi_call(library.REGIONS, wide)(
        x.astype(np.float32) if isinstance(operation, ops.WritesBoxes) else x,
        *others,
        shapes=kernels.packed(seen),
        operation=NAMES[type(operation)],
        channels_last=operation.grid.channels_last,
        slopes=np.array(operation.slopes if isinstance(operation, ops.Sampled) else [-1], np.int64),
    )
    return [y.astype(like.dtype) for y, like in zip(results, types, strict=True)]


def by_levels(operation: ops.OverPyramid, *operands: Array) -> Array | Arrays:
    return operation.expand(cast(Apply, lambda part, *xs: compute(part, *xs)[0]), *operands)
