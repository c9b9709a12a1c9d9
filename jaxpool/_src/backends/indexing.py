"""Gathers and scatters for the CPU, over the whole array as one vector.

One int32 offset for each value is several times faster there than an index for each axis.
"""

import math
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src.cells import plane_indices
from jaxpool._src.dtypes import accumulator
from jaxpool._src.window import Shape, Window

_GATHER = lax.GatherDimensionNumbers((), (0,), (0,))
# Updates are windows of one cell, as XLA wants them; it would copy plain scalars into that form.
_SCATTER = lax.ScatterDimensionNumbers((1,), (), (0,))


def fits(shape: Shape, window: Window) -> bool:
    """Whether the unpooled array has elements, and int32 reaches them all."""
    return 0 < math.prod(window.with_spatial(shape, window.sizes)) < 2**31


def _offsets(winner: Array, window: Window) -> Array:
    """Each winner's offset in the unpooled array, or -1."""
    channels = winner.shape[-1] if window.channels_last else 1
    indices = plane_indices(winner, window).reshape(-1, math.prod(window.outs), channels)
    plane, channel = (lax.broadcasted_iota(np.int32, indices.shape, dim) for dim in (0, 2))
    offsets = (plane * math.prod(window.sizes) + indices) * channels + channel
    return jnp.where(indices < 0, -1, offsets).reshape(*winner.shape, 1)


def take(x: Array, winner: Array, window: Window) -> Array:
    offsets = _offsets(winner, window)
    values = lax.gather(x.ravel(), offsets, _GATHER, (1,), mode="clip")
    return jnp.where(offsets[..., 0] < 0, np.zeros((), x.dtype), values)


def put(g: Array, winner: Array, window: Window) -> Array:
    wide = g.astype(accumulator(g.dtype))
    return _scatter(lax.scatter_add, wide, winner, window).astype(g.dtype)


def place(values: Array, indices: Array, window: Window) -> Array:
    # The CPU applies a scatter's updates in order, so the last of duplicates stays.
    return _scatter(lax.scatter, values, indices, window)


def _scatter(scatter: Callable[..., Array], values: Array, winner: Array, window: Window) -> Array:
    shape = window.with_spatial(values.shape, window.sizes)
    zeros = jnp.zeros(math.prod(shape), values.dtype)
    offsets = _offsets(winner, window).reshape(-1, 1)
    return scatter(zeros, offsets, values.reshape(-1, 1), _SCATTER, mode="drop").reshape(shape)
