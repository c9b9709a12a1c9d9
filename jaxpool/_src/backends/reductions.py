"""Window reductions with `lax.reduce_window`, for any geometry and for symbolic sizes."""

from collections.abc import Callable
from typing import Any, TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src.compat import is_static
from jaxpool._src.window import Bins, Sliding, Window

Combine: TypeAlias = Callable[[Array, Array], Array]


def resize(x: Array, dim: int, low: int, length: int, fill: Any) -> Array:
    """Shifts axis `dim` by `low` cells, and pads or cuts it to `length`."""
    if (low, length) == (0, x.shape[dim]):
        return x
    config = [(0, 0, 0)] * x.ndim
    config[dim] = (low, length - low - x.shape[dim], 0)
    return lax.pad(x, np.asarray(fill, x.dtype), config)


def reduce_sliding(x: Array, axes: dict[int, Sliding], combine: Combine, identity: Any) -> Array:
    """Reduces the windows of all `axes`, keyed by their dimension, at once."""
    kernels, strides, dilations = ([1] * x.ndim for _ in range(3))
    padding = [(0, 0)] * x.ndim
    for dim, axis in axes.items():
        kernels[dim], strides[dim], dilations[dim] = axis.kernel, axis.stride, axis.dilation
        if is_static(axis.size):
            padding[dim] = (axis.low, max(axis.beyond, 0))
        else:
            # Symbolic padding inside `reduce_window` would be exported as a custom call.
            x = resize(x, dim, axis.low, axis.out * axis.stride + axis.span, identity)
    y = lax.reduce_window(x, identity, combine, kernels, strides, padding, None, dilations)
    for dim, axis in axes.items():
        y = resize(y, dim, 0, axis.out, identity)
    return y


def reduce_bins(x: Array, dim: int, bins: Bins, combine: Combine, identity: Any) -> Array:
    positions = bins.starts[:, None] + np.arange(bins.kernel)
    inside = (positions < bins.ends[:, None]).reshape(positions.shape + (1,) * (-dim - 1))
    taps = jnp.take(x, positions.astype(np.int32), dim, mode="clip")
    taps = jnp.where(jnp.broadcast_to(inside, taps.shape), taps, identity)
    return lax.reduce(taps, identity, combine, [taps.ndim + dim])


def reduce_windows(x: Array, window: Window, combine: Combine, identity: Any) -> Array:
    """Reduces every window of `x`; padding holds `identity`."""
    whole, sliding = [], {}
    for axis, dim in zip(window.axes, window.dims, strict=True):
        if isinstance(axis, Bins):
            x = reduce_bins(x, dim, axis, combine, identity)
        elif isinstance(axis, Sliding) and axis.whole:
            whole.append(x.ndim + dim)
        elif isinstance(axis, Sliding) and (axis.size, axis.out) == (1, 1):
            # XLA takes a dilated window over one cell for a copy, even if its taps miss the cell.
            hit = axis.low < axis.span and axis.low % axis.dilation == 0
            x = x if hit else jnp.where(False, x, identity)
        elif isinstance(axis, Sliding):
            sliding[dim] = axis
    if whole:
        x = lax.expand_dims(lax.reduce(x, identity, combine, whole), whole)
    return reduce_sliding(x, sliding, combine, identity) if sliding else x


def with_nans(maxima: Array, x: Array, any_of: Callable[[Array], Array]) -> Array:
    """The maxima of `x`, with NaN wherever `any_of` finds one among the same cells.

    On the CPU, XLA's max reductions drop NaN once an array has a few thousand elements.
    """
    if not jnp.issubdtype(x.dtype, jnp.floating):
        return maxima
    return jnp.where(any_of(jnp.isnan(x)), np.array(np.nan, x.dtype), maxima)
