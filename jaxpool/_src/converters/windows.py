"""Sums and extremes of windows as ONNX's own nodes, or from stacks where it has none."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src import operations as ops
from jaxpool._src.backends.plain.reductions import shrinking_first
from jaxpool._src.converters import stacks
from jaxpool._src.converters.nodes import LONGEST_SUM, node
from jaxpool._src.geometry.cells import (
    along,
    counts,
    divisors,
    masked,
    may_be_empty,
    uniform_divisor,
)
from jaxpool._src.geometry.reshaping import resize
from jaxpool._src.geometry.symbolic import int32, is_static
from jaxpool._src.geometry.tables import is_sparse, starts
from jaxpool._src.geometry.window import Plane, Sliding, Window, spatial_dims
from jaxpool._src.numerics.dtypes import accumulator, is_float, sum_dtype
from jaxpool._src.numerics.monoids import Order
from jaxpool._src.operations.base import Arrays


def to_images(x: Array, plane: Plane) -> Array:
    """`x` in ONNX's layout, `(N, C, *spatial)`."""
    others = plane.others(x.shape) or (1,)
    x = jnp.moveaxis(x, plane.dims, spatial_dims(plane.rank, 0))
    return x.reshape(math.prod(others[:-1]), others[-1], *x.shape[-plane.rank :])


def from_images(y: Array, plane: Plane, like: Array) -> Array:
    """Undoes `to_images(like, plane)`, for a result with any spatial sizes."""
    y = y.reshape(*plane.others(like.shape), *y.shape[2:])
    return jnp.moveaxis(y, spatial_dims(plane.rank, 0), plane.dims)


def _slides(window: Window) -> bool:
    """Whether one of ONNX's pooling nodes can take these windows, perhaps after a pad."""
    return window.rank <= 3 and all(
        isinstance(axis, Sliding) and is_static(axis.kernel) and not is_sparse(axis)
        for axis in window.axes
    )


def _stride(axis: Sliding) -> int:
    """A single window has stride 1, with which ONNX would find more of them."""
    if axis.out == 1 and is_static(axis.size):
        return max(axis.high - axis.beyond, 0) + 1
    return axis.stride


def _pads(axis: Sliding) -> tuple[int, int] | None:
    """The padding with which ONNX, which rounds down, has these windows, if it takes so much."""
    # Runtimes know the padding as it was given best. Ceil mode may need more.
    for high in (axis.high, jax.core.max_dim(axis.beyond, 0)):
        if is_static(axis.low, high) and max(axis.low, high) < axis.kernel:
            count = (axis.low + axis.size + high - axis.span) // _stride(axis) + 1
            if axis.out in (count, jax.core.max_dim(count, 0)):
                return axis.low, high
    return None


def _pool(
    kind: str, x: Array, window: Window, fill: np.ndarray | float, results: int = 1, **more: int
) -> Arrays:
    """One pooling node. Padding that it does not take is written out first, and holds `fill`."""
    axes, pads = window.sliding, []
    for dim, axis in axes.items():
        own = _pads(axis)
        if own is None:
            x = resize(x, dim, axis.low, (axis.out - 1) * axis.stride + axis.span, fill)
        pads.append(own or (0, 0))
    images = to_images(x, window)
    dilations = tuple(axis.dilation for axis in axes.values())
    outputs = node(
        kind,
        [images],
        [((*images.shape[:2], *window.outs), dtype) for dtype in (x.dtype, np.int32)[:results]],
        kernel_shape=window.kernels,
        strides=tuple(map(_stride, axes.values())),
        pads=tuple(pad[end] for end in (0, 1) for pad in pads),
        **({"dilations": dilations} if max(dilations) > 1 else {}),
        **more,
    )
    return [from_images(y, window, x) for y in outputs]


def _reduce(kind: str, x: Array, window: Window) -> Array:
    shape, axes = window.with_spatial(x.shape, window.outs), [x.ndim + dim for dim in window.dims]
    return node(kind, [x], [(shape, x.dtype)], axes=tuple(axes))[0]


def window_sum(operation: ops.WindowSum, x: Array, *, opset: int) -> Array:
    window, divisor = operation.window, operation.divisor
    wide = x.astype(accumulator(x.dtype))
    if window.rank > 1 and is_static(window.cells) and window.cells > LONGEST_SUM:
        # One axis after another makes the sums shorter. A number divides them only once.
        for step, (dim, axis) in enumerate(shrinking_first(window.by_dim)):
            own = divisor if isinstance(divisor, str) or step == 0 else 1
            wide = window_sum(ops.WindowSum(Window([axis], (dim,)), own), wide, opset=opset)
        return wide.astype(sum_dtype(x.dtype))
    if window.whole and is_float(x.dtype):
        y = _reduce("ReduceMean" if isinstance(divisor, str) else "ReduceSum", wide, window)
        return (y if divisor in (1, "real", "padded") else y / divisor).astype(x.dtype)
    dilates = opset >= 19 or all(axis.dilation == 1 for axis in window.axes)
    if wide.dtype != np.float32 or not (_slides(window) and dilates):
        return stacks.window_sum(operation, x)
    axes = window.sliding.values()
    unpadded = all(axis.low == axis.high == 0 for axis in axes)
    real = divisor == "real" or (divisor == "padded" and unpadded)
    if real and all(_pads(axis) and not may_be_empty(axis) for axis in axes):
        return _pool("AveragePool", wide, window, 0)[0].astype(x.dtype)
    [y] = _pool("AveragePool", wide, window, 0, count_include_pad=1)
    if (uniform := uniform_divisor(window, divisor)) is None:
        y *= window.cells / divisors(window, divisor, x.ndim).astype(y.dtype)
    elif uniform != window.cells:
        y *= window.cells / uniform
    return y.astype(x.dtype)


def _as_maximum(
    pool: Callable[[Array], Arrays], order: Order, x: Array, keeps: bool = False
) -> Arrays:
    """Runs `pool` in a float dtype that holds `x`, and on negated values for a minimum."""
    y = x if keeps else x.astype(np.float32 if x.dtype.itemsize < 4 else x.dtype)
    values, *rest = pool(y if order is Order.MAX else -y)
    return (values if order is Order.MAX else -values).astype(x.dtype), *rest


def _fits_floats(dtype: np.dtype) -> bool:
    return is_float(dtype) or dtype.itemsize < 4


def window_max(operation: ops.WindowMax, x: Array) -> Array:
    window, order = operation.window, operation.order
    if window.whole:
        return _reduce(f"Reduce{order.name.title()}", x, window)
    if not (_slides(window) and _fits_floats(x.dtype)):
        return stacks.window_max(operation, x)
    keeps = x.dtype == np.float16 or (order is Order.MAX and x.dtype in (np.int8, np.uint8))
    [y] = _as_maximum(
        lambda y: _pool("MaxPool", y, window, Order.MAX.loser(y.dtype)), order, x, keeps
    )
    if any(map(may_be_empty, window.axes)):
        y = masked(y, counts(window, x.ndim, padded=False) > 0, order.loser(x.dtype))
    return y


def window_argmax(operation: ops.WindowArgmax, x: Array, mask: Array | None = None) -> Arrays:
    window = operation.window
    plain = mask is None and _slides(window) and _fits_floats(x.dtype) and not window.whole
    if not plain or any(may_be_empty(a) or not _pads(a) for a in window.sliding.values()):
        return stacks.window_argmax(operation, x, mask)
    values, cells = _as_maximum(lambda y: _pool("MaxPool", y, window, 0, 2), operation.order, x)
    winner, weight = jnp.zeros_like(cells), 1
    for dim, axis in reversed(window.sliding.items()):
        before = lax.div(cells, int32(axis.size))
        distance = cells - before * int32(axis.size) - along(starts(axis), dim, x.ndim)
        winner += lax.div(distance, int32(axis.dilation)) * weight
        cells, weight = before, weight * axis.kernel
    return values, winner.astype(window.winner_dtype)
