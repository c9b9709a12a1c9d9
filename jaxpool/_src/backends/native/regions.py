"""Calls the kernels for boxes. csrc/regions/call.h describes their arrays."""

import math
from typing import Any

import jax
import numpy as np
from jax import Array, ShapeDtypeStruct

from jaxpool._src import operations as ops
from jaxpool._src.backends.native import kernels, library
from jaxpool._src.numerics.dtypes import accumulator, is_float
from jaxpool._src.operations.base import Arrays, types_of

# What the handler calls each operation. Programs that were compiled ahead of time hold these names.
NAMES: dict[type, str] = {
    ops.BoxSum: "box_sum",
    ops.BoxSpread: "box_spread",
    ops.BoxMax: "box_max",
    ops.BoxPut: "put",
}


def compute(operation: ops.OverBoxes, x: Array, *others: Array) -> Arrays:
    return [y.astype(x.dtype) if is_float(y.dtype) else y for y in _call(operation, x, *others)]


def pyramid_sum(operation: ops.PyramidSum, *operands: Array) -> Array:
    """Each level after the first writes its own boxes into the result so far."""
    *features, table, images = operands
    so_far: Arrays = []
    for x, (level, own) in zip(features, operation.levels(ops.BoxSum, images), strict=True):
        so_far = _call(level, x, table, own, *so_far)
    return so_far[0].astype(features[0].dtype)


def pyramid_spread(operation: ops.PyramidSpread, g: Array, table: Array, images: Array) -> Arrays:
    levels = operation.levels(ops.BoxSpread, images)
    return [compute(level, g, table, own)[0] for level, own in levels]


def _call(operation: Any, x: Array, *others: Array) -> Arrays:
    """The kernel's results, whose values are float32. A fourth operand becomes the result."""
    operands = types_of([x, *others])
    types = operation.result_types(*operands[:3])
    batch = operation.grid.batch(x.shape)
    # The kernels see one batch axis.
    seen = [(math.prod(batch), *array.shape[len(batch) :]) for array in (*operands, *types)]
    wide = [ShapeDtypeStruct(y.shape, accumulator(y.dtype)) for y in types]
    aliases = {3: 0} if len(operands) == 4 else {}
    return jax.ffi.ffi_call(library.REGIONS, wide, input_output_aliases=aliases)(
        # They read nothing but float32 where they add to an image.
        x.astype(np.float32) if isinstance(operation, ops.WritesBoxes) else x,
        *others,
        shapes=kernels.packed(seen),
        operation=NAMES[type(operation)],
        channels_last=operation.grid.channels_last,
        slopes=np.array(operation.slopes if isinstance(operation, ops.Sampled) else [-1], np.int64),
    )
