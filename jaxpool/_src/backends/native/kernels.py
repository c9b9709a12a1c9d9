"""Calls the compiled kernels, with arrays and windows in the form that they take."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct

from jaxpool._src import operations as ops
from jaxpool._src.backends.native import library
from jaxpool._src.geometry.window import Axis, Plane, Shape, Sliding, Window
from jaxpool._src.numerics.monoids import Order
from jaxpool._src.operations.base import Arrays, Operation, Types, types_of

# The kernels see every array as (batch, depth, height, width, channels).
RANK = 3
_UNIT_AXIS = Sliding.unchanged(1)
_Divides: TypeAlias = ops.WindowSum | ops.WindowSpread | ops.CountsUnmasked | ops.QuantizedMean


def over_windows(operation: ops.Windowed, x: Array, *others: Array) -> Array | Arrays:
    """Computes an operation over windows that has no padding mode."""
    window, arrays, tables = operation.window, [x, *others], []
    if isinstance(operation, ops.QuantizedMean):
        arrays, tables = [x], [_zero_points(others[0], x, window)]
    elif isinstance(operation, ops.Maskable | ops.CountsUnmasked):
        arrays = [x, *(_for_batch(mask, x, window) for mask in others)]
    first, *rest = operation.result_types(*types_of([x]))
    # The minimum of no booleans is 255 to the kernels.
    as_bytes = x.dtype == np.bool_ and attributes(operation)["order"] == "min"
    stored = ShapeDtypeStruct(first.shape, np.uint8 if as_bytes else first.dtype)
    values, *winner = call(operation, arrays, [stored, *rest], tables)
    return (values.astype(first.dtype), *winner) if winner else values.astype(first.dtype)


def at_indices(operation: ops.Place | ops.PlaceTranspose, x: Array, indices: Array) -> Array:
    """Runs a kernel that sees planes of any rank as one axis, with a "window" for each index."""
    plane, [result] = operation.plane, operation.result_types(*types_of([x, indices]))
    lead, channels = _split(x.shape, plane)
    cells = [math.prod(y.shape[dim] for dim in plane.dims) for y in (x, indices, result)]
    axis = Sliding(math.prod(plane.sizes), cells[1], kernel=1)
    if axis.size == 0 or axis.out == 0:
        return jnp.zeros(result.shape, result.dtype)
    shapes: list[Shape] = [(math.prod(lead), 1, 1, count, channels) for count in cells]
    return _run(operation, [x, indices], [result], [axis], shapes)[0]


def attributes(operation: object) -> dict[str, str | bool | np.generic]:
    """What a handler is told about an operation, besides its windows and shapes."""
    inner = operation.inner if isinstance(operation, ops.WithMode) else operation
    assert isinstance(inner, Operation)
    divisor = inner.divisor if isinstance(inner, _Divides) else 1
    kind = "unmasked " * isinstance(inner, ops.CountsUnmasked) + str(divisor)
    order = inner.order if isinstance(inner, ops.WindowMax | ops.WindowArgmax) else Order.MAX
    common: dict[str, str | bool | np.generic] = {
        "operation": "place_transpose" if isinstance(inner, ops.PlaceTranspose) else inner.name,
        "divisor_kind": kind if isinstance(divisor, str) else "fixed",
        "divisor": np.int64(1 if isinstance(divisor, str) else divisor),
        "order": order.name.lower(),
        "of_extremes": isinstance(inner, ops.Put) and inner.of_extremes,
    }
    if not isinstance(operation, ops.Filter):
        return common
    correction = np.float64(operation.correction if isinstance(operation, ops.OfMoments) else 0)
    return common | {"padding_mode": operation.mode or "none", "correction": correction}


def call(operation: ops.Windowed, arrays: Arrays, results: Types, tables: Arrays = ()) -> Arrays:
    """Runs the kernel of an operation on `arrays` and then `tables`.

    The arrays and the results are laid out as its window says. Tables are passed on as they are.
    """
    window = operation.window
    # Axes of one cell are moved to the front, where they do not keep vectors from being filled.
    kept = [i for i, axis in enumerate(window.axes) if axis != _UNIT_AXIS]

    def flattened(y: Array | ShapeDtypeStruct) -> Shape:
        lead, channels = _split(y.shape, window)
        spatial = [y.shape[window.dims[i]] for i in kept]
        return (math.prod(lead), *(1,) * (RANK - len(kept)), *spatial, channels)

    shapes = [*map(flattened, arrays), *(t.shape for t in tables), *map(flattened, results)]
    return _run(operation, [*arrays, *tables], results, [window.axes[i] for i in kept], shapes)


def _run(
    operation: object, operands: Arrays, results: Types, axes: list[Axis], shapes: list[Shape]
) -> Arrays:
    """Calls a handler, which sees the operands and then the results in the given `shapes`.

    Nothing is reshaped here, because XLA would copy a bfloat16 array to do that.
    """
    handler = library.FILTERS if isinstance(operation, ops.Filter) else library.TARGET
    fields = [n for axis in [_UNIT_AXIS] * (RANK - len(axes)) + axes for n in _describe(axis)]
    return jax.ffi.ffi_call(handler, results)(
        *operands, axes=np.array(fields, np.int64), shapes=packed(shapes), **attributes(operation)
    )


def packed(shapes: Sequence[Shape]) -> np.ndarray:
    """Shapes as the handlers read them: each as its rank and then its sizes."""
    return np.array([size for shape in shapes for size in (len(shape), *shape)], np.int64)


def _zero_points(zero_point: Array, x: Array, window: Window) -> Array:
    """A table with one row, or with one for each item of the batch."""
    lead, _ = _split(x.shape, window)
    zero_lead, channels = _split(zero_point.shape, window)
    if math.prod(zero_lead) == 1:
        return zero_point.reshape(1, channels)
    full = jnp.broadcast_to(zero_point, (*lead, *zero_point.shape[len(lead) :]))
    return full.reshape(math.prod(lead), channels)


def _for_batch(mask: Array, x: Array, window: Window) -> Array:
    """Broadcasts a mask until each of its items serves a stretch of neighbouring items of `x`."""
    lead, _ = _split(x.shape, window)
    varying = max((i + 1 for i in range(len(lead)) if mask.shape[i] != 1), default=0)
    return jnp.broadcast_to(mask, (*lead[:varying], *mask.shape[varying:]))


def _split(shape: Shape, plane: Plane) -> tuple[Shape, int]:
    """The axes before the spatial ones, and the number of channels after them."""
    return shape[: plane.dims[0]], shape[-1] if plane.channels_last else 1


def _describe(axis: Axis) -> list[int]:
    """The fields of the kernels' `Axis`."""
    if isinstance(axis, Sliding):
        steps = axis.stride, axis.dilation, axis.low, axis.high
        return [0, axis.size, axis.out, axis.kernel, *steps]
    return [1, axis.size, axis.out, axis.kernel, 1, 1, 0, 0]
