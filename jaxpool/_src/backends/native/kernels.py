"""Calls the compiled kernels, with arrays and windows in the form that they take."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct

from jaxpool._src import operations as ops
from jaxpool._src.backends.native import library
from jaxpool._src.geometry.padding import is_thin
from jaxpool._src.geometry.window import Axis, Plane, Shape, Sliding, Window
from jaxpool._src.numerics.monoids import Order
from jaxpool._src.operations.base import Arrays, Types, types_of

# The kernels see every array as (batch, depth, height, width, channels).
RANK = 3
_UNIT_AXIS = Sliding.unchanged(1)
# What the handlers call each operation. Programs that were compiled ahead of time hold these names.
_FOLDS: dict[type, str] = {
    ops.WindowSum: "window_sum",
    ops.WindowSpread: "window_spread",
    ops.WindowMax: "window_max",
    ops.WindowArgmax: "window_argmax",
    ops.Put: "put",
    ops.QuantizedMean: "quantized_mean",
    ops.Place: "place",
    ops.PlaceTranspose: "place_transpose",
}
_FILTERS: dict[type, str] = {
    ops.WindowMedian: "window_median",
    ops.Blur: "blur",
    ops.BlurTranspose: "blur_transpose",
    ops.WindowMoments: "window_moments",
    ops.MomentGradient: "moment_gradient",
}


def obstacle(operation: ops.Windowed, operands: Types) -> str | None:
    """Why the kernels leave an operation over windows to pure JAX, if they do."""
    window = operation.window
    if isinstance(operation, ops.Blur) and split(operands[1].shape, window)[1] != 1:
        return "the kernel has one filter for all channels"
    if not (window.has_modes or type(operation) in _FILTERS):
        return None
    # The kernels write out all of a wide padding between the first tap and the last.
    axes = window.sliding.values()
    reach = math.prod(axis.low + axis.size + axis.beyond for axis in axes)
    needed = math.prod(window.sizes) + math.prod(window.outs) + window.cells
    if not all(map(is_thin, axes)) and reach > 4 * needed:
        return "the padding is far wider than the input and the window"
    return None


def over_windows(operation: ops.Windowed, x: Array, *others: Array) -> Array | Arrays:
    """Computes a sum, an extreme or the transpose of one."""
    if isinstance(operation, ops.Maskable):
        others = tuple(for_batch(mask, x, operation.window) for mask in others)
    first, *rest = operation.result_types(*types_of([x]))
    # An empty window's minimum comes back as 255, which is no valid bool, so it is stored as uint8
    # and converted.
    as_bytes = x.dtype == np.bool_ and attributes(operation)["order"] == "min"
    stored = ShapeDtypeStruct(first.shape, np.uint8 if as_bytes else first.dtype)
    values, *winner = call(operation, [x, *others], [stored, *rest])
    return (values.astype(first.dtype), *winner) if winner else values.astype(first.dtype)


def quantized_mean(operation: ops.QuantizedMean, x: Array, zero_point: Array) -> Array:
    table = _zero_points(zero_point, x, operation.window)
    return call(operation, [x], operation.result_types(*types_of([x])), [table])[0]


def at_indices(operation: ops.Place | ops.PlaceTranspose, x: Array, indices: Array) -> Array:
    """Runs a kernel that sees planes of any rank as one axis, with a "window" for each index."""
    plane, [result] = operation.plane, operation.result_types(*types_of([x, indices]))
    lead, channels = split(x.shape, plane)
    cells = [math.prod(y.shape[dim] for dim in plane.dims) for y in (x, indices, result)]
    axis = Sliding(math.prod(plane.sizes), cells[1], kernel=1)
    if axis.size == 0 or axis.out == 0:
        return jnp.zeros(result.shape, result.dtype)
    shapes: list[Shape] = [(math.prod(lead), 1, 1, count, channels) for count in cells]
    return _run(operation, [x, indices], [result], [axis], shapes)[0]


def attributes(operation: object) -> dict[str, str | bool | np.generic]:
    """What a handler is told about an operation, besides its windows and shapes."""
    divisor, order = getattr(operation, "divisor", 1), getattr(operation, "order", Order.MAX)
    masked = getattr(operation, "masked", False)
    return {
        "operation": (_FOLDS | _FILTERS)[type(operation)],
        "divisor_kind": "unmasked " * masked + divisor if isinstance(divisor, str) else "fixed",
        "divisor": np.int64(1 if isinstance(divisor, str) else divisor),
        "order": order.name.lower(),
        "of_extremes": getattr(operation, "of_extremes", False),
        "masked": masked,
        "correction": np.float64(getattr(operation, "correction", 0)),
    }


def call(operation: ops.Windowed, arrays: Arrays, results: Types, tables: Arrays = ()) -> Arrays:
    """Runs the kernel of an operation on `arrays` and then `tables`.

    The arrays and the results are laid out as its window says. Tables are passed on as they are.
    """
    window = operation.window
    # Axes of one cell are moved to the front, where they do not keep vectors from being filled.
    kept = [i for i, axis in enumerate(window.axes) if axis != _UNIT_AXIS]

    def flattened(y: Array | ShapeDtypeStruct) -> Shape:
        lead, channels = split(y.shape, window)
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
    axes = [_UNIT_AXIS] * (RANK - len(axes)) + axes
    handler = library.FILTERS if type(operation) in _FILTERS else library.TARGET
    modes = ",".join(axis.mode or "none" for axis in axes)
    fields = np.array([number for axis in axes for number in _describe(axis)], np.int64)
    call = jax.ffi.ffi_call(handler, results)
    return call(
        *operands, axes=fields, shapes=packed(shapes), padding_mode=modes, **attributes(operation)
    )


def packed(shapes: Sequence[Shape]) -> np.ndarray:
    """Shapes as the handlers read them: each as its rank and then its sizes."""
    return np.array([size for shape in shapes for size in (len(shape), *shape)], np.int64)


def _zero_points(zero_point: Array, x: Array, window: Window) -> Array:
    """A table with one row, or with one for each item of the batch."""
    zero_point = _for_channels(zero_point, x, window)
    lead, _ = split(x.shape, window)
    zero_lead, channels = split(zero_point.shape, window)
    if math.prod(zero_lead) == 1:
        return zero_point.reshape(1, channels)
    full = jnp.broadcast_to(zero_point, (*lead, *zero_point.shape[len(lead) :]))
    return full.reshape(math.prod(lead), channels)


def for_batch(array: Array, x: Array, window: Window) -> Array:
    """Broadcasts an array until each of its items serves a stretch of neighbouring items of `x`."""
    array, (lead, _) = _for_channels(array, x, window), split(x.shape, window)
    varying = max((i + 1 for i in range(len(lead)) if array.shape[i] != 1), default=0)
    return jnp.broadcast_to(array, (*lead[:varying], *array.shape[varying:]))


def _for_channels(array: Array, x: Array, plane: Plane) -> Array:
    """Broadcasts an array until it has one value for all channels of `x`, or one for each."""
    first = x.ndim - plane.trailing
    shared = split(array.shape, plane)[1] == 1
    return array if shared else jnp.broadcast_to(array, (*array.shape[:first], *x.shape[first:]))


def split(shape: Shape, plane: Plane) -> tuple[Shape, int]:
    """The axes before the spatial ones, and the number of channels in all those after them."""
    return shape[: plane.dims[0]], math.prod(shape[len(shape) - plane.trailing :])


def _describe(axis: Axis) -> list[int]:
    """The fields of the kernels' `Axis`."""
    if isinstance(axis, Sliding):
        steps = axis.stride, axis.dilation, axis.low, axis.high
        return [0, axis.size, axis.out, axis.kernel, *steps]
    return [1, axis.size, axis.out, axis.kernel, 1, 1, 0, 0]
