"""Sums and extremes, in the forms that ONNX Runtime can run once they are converted."""

import math
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src import operations as ops
from jaxpool._src.backends.plain.reductions import reduce_axes, shrinking_first
from jaxpool._src.backends.plain.tables import reduce_table
from jaxpool._src.geometry.cells import divided, masked
from jaxpool._src.geometry.symbolic import is_static
from jaxpool._src.geometry.tables import is_sparse, windows_on
from jaxpool._src.geometry.window import Axis, Bins, Sliding, Window, spatial_dims
from jaxpool._src.numerics.dtypes import accumulator
from jaxpool._src.numerics.monoids import Monoid, Order, sums

# The kinds of cell: holding the value that beats no other, holding another number, and NaN.
# A window's extreme is of the highest kind among its cells.
_LOSER, _NUMBER, _NAN = (np.array(kind, np.float32) for kind in range(3))


def window_sum(operation: ops.WindowSum, x: Array) -> Array:
    window, wide = operation.window, accumulator(x.dtype)
    total = _reduce(x.astype(wide), window, sums(wide))
    return divided(total, window, operation.divisor).astype(x.dtype)


def window_spread(operation: ops.WindowSpread, g: Array) -> Array:
    """Gathers the windows on each cell, since jax2onnx cannot put padding between cells."""
    window = operation.window
    shares = divided(g.astype(accumulator(g.dtype)), window, operation.divisor)
    for dim, axis in reversed(shrinking_first(window.by_dim)):
        shares = reduce_table(shares, dim, windows_on(axis), sums(shares.dtype))
    return shares.astype(g.dtype)


def window_max(operation: ops.WindowMax, x: Array) -> Array:
    """Pools the values and their kinds.

    XLA's CPU compiler and ONNX Runtime both lose NaN, and the latter never gives -inf. The kinds
    put those back.
    """
    window, dtype = operation.window, x.dtype
    # jax2onnx pools only floats, and float32 holds every narrower type.
    x = x.astype(np.float32) if dtype.itemsize < 4 else x
    loser = operation.order.loser(dtype).astype(x.dtype)
    kinds = (x != loser).astype(np.float32) + (x != x).astype(np.float32)
    kind = _reduce(kinds, window, Order.MAX.monoid(kinds.dtype))
    # ONNX has no pooling node for a minimum.
    values = _reduce(x if operation.order is Order.MAX else -x, window, Order.MAX.monoid(x.dtype))
    values = values if operation.order is Order.MAX else -values
    # This is NaN only where it is used. A constant would raise a false alarm in `jax_debug_nans`.
    nan = ((kind - _NAN) / (kind - _NAN)).astype(values.dtype)
    return masked(jnp.where(kind < _NAN, values, nan), kind >= _NUMBER, loser).astype(dtype)


def _reduce(x: Array, window: Window, monoid: Monoid) -> Array:
    """Reduces the axes that have one window together, and then the others one by one.

    jax2onnx makes every axis of a `reduce_window` a spatial one, and ONNX Runtime allows three. So
    the array is reshaped to three axes first.
    """
    single = {dim: axis for dim, axis in window.by_dim.items() if axis.out == 1}
    x = reduce_axes(x, single, monoid)
    others = [
        (dim, axis)
        for dim, axis in shrinking_first(window.by_dim)
        if dim not in single and axis != Sliding.unchanged(axis.size)
    ]
    if others and not is_static(*window.sizes):
        return _reduce_planes(x, window, others, monoid)
    for dim, axis in others:
        if isinstance(axis, Bins) or is_sparse(axis):
            x = reduce_axes(x, {dim: axis}, monoid)
        else:
            x = _slide(x, x.ndim + dim, axis, monoid)
    return x


def _slide(x: Array, dim: int, axis: Sliding, monoid: Monoid) -> Array:
    """Merges the axes before `dim`, and those after it."""
    before, after = x.shape[:dim], x.shape[dim + 1 :]
    x = x.reshape(math.prod(before), axis.size, math.prod(after))
    if monoid.selects and max(axis.low, axis.beyond) >= axis.kernel:
        # ONNX Runtime refuses so wide a padding, and jax2onnx a `pad` with a symbolic batch.
        low, high = (
            lax.full_like(x, monoid.identity, shape=(x.shape[0], max(cells, 0), x.shape[2]))
            for cells in (axis.low, axis.beyond)
        )
        x = lax.concatenate([part for part in (low, x, high) if part.shape[1]], 1)
        axis = replace(axis, size=x.shape[1], low=0, high=0)
    return reduce_axes(x, {-2: axis}, monoid).reshape(*before, axis.out, *after)


def _reduce_planes(x: Array, window: Window, axes: list[tuple[int, Axis]], monoid: Monoid) -> Array:
    """Merges the batch and the channels, since JAX cannot multiply symbolic sizes of outputs."""
    last = spatial_dims(window.rank, 0)
    x = jnp.moveaxis(x, window.dims, last)
    lead = x.shape[: -window.rank]
    x = x.reshape(math.prod(lead), *x.shape[-window.rank :])
    for dim, axis in axes:
        x = _along_symbolic(x, dim + window.trailing, axis, monoid)
    return jnp.moveaxis(x.reshape(*lead, *window.outs), last, window.dims)


def _along_symbolic(x: Array, dim: int, axis: Axis, monoid: Monoid) -> Array:
    """Leaves the padding to `reduce_window` if one padding serves every size."""
    if isinstance(axis, Sliding) and is_static(axis.low, axis.high):
        kernels, strides, dilations = ([1] * x.ndim for _ in range(3))
        kernels[dim], strides[dim], dilations[dim] = axis.kernel, axis.stride, axis.dilation
        padding = [(0, 0)] * x.ndim
        padding[dim] = axis.low, axis.high
        room = axis.low + axis.size + axis.high - axis.span
        if axis.out == jax.core.max_dim(room // axis.stride + 1, 0):
            return lax.reduce_window(
                x, monoid.identity, monoid.combine, kernels, strides, padding, None, dilations
            )
    return reduce_axes(x, {dim: axis}, monoid)
