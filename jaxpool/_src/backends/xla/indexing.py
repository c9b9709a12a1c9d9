"""Gathers and scatters for the CPU, over the whole array as one vector.

One int32 offset for each value is several times faster there than an index for each axis.
"""

import math
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src.backends.plain.indexing import Indexing
from jaxpool._src.geometry.symbolic import in_range, is_static
from jaxpool._src.geometry.window import Plane
from jaxpool._src.numerics.dtypes import accumulator

_GATHER = lax.GatherDimensionNumbers((), (0,), (0,))
# Updates are windows of one cell, as XLA wants them; it would copy plain scalars into that form.
_SCATTER = lax.ScatterDimensionNumbers((1,), (), (0,))


class FlatIndexing(Indexing):
    """It serves planes that together have elements, and no more than int32 can count."""

    def gather(self, plane: Plane, x: Array, indices: Array) -> Array:
        if not _fits(plane, indices):
            return super().gather(plane, x, indices)
        offsets = _offsets(plane, indices)
        values = lax.gather(x.ravel(), offsets, _GATHER, (1,), mode="clip")
        return jnp.where(offsets[..., 0] < 0, np.zeros((), x.dtype), values)

    def scatter(self, plane: Plane, g: Array, indices: Array) -> Array:
        if not _fits(plane, indices):
            return super().scatter(plane, g, indices)
        wide = g.astype(accumulator(g.dtype))
        return _scatter(lax.scatter_add, plane, wide, indices).astype(g.dtype)

    def place(self, plane: Plane, values: Array, indices: Array) -> Array:
        if not _fits(plane, indices):
            return super().place(plane, values, indices)
        # The CPU applies a scatter's updates in order, so the last of duplicates stays.
        return _scatter(lax.scatter, plane, values, indices)


def _fits(plane: Plane, indices: Array) -> bool:
    elements = math.prod(plane.with_spatial(indices.shape, plane.sizes))
    return is_static(elements, *indices.shape) and 0 < elements < 2**31


def _offsets(plane: Plane, indices: Array) -> Array:
    """The offset of each index in the whole array, or -1 if it is outside its plane."""
    cells, channels = (
        math.prod(plane.sizes),
        math.prod(indices.shape[indices.ndim - plane.trailing :]),
    )
    rows = indices.reshape(math.prod(indices.shape[: plane.dims[0]]), -1, channels)
    row, channel = (lax.broadcasted_iota(np.int32, rows.shape, dim) for dim in (0, 2))
    offsets = (row * cells + rows) * channels + channel
    return jnp.where(in_range(rows, cells), offsets, -1).reshape(*indices.shape, 1)


def _scatter(scatter: Callable[..., Array], plane: Plane, values: Array, indices: Array) -> Array:
    shape = plane.with_spatial(values.shape, plane.sizes)
    zeros = jnp.zeros(math.prod(shape), values.dtype)
    offsets = _offsets(plane, indices).reshape(-1, 1)
    return scatter(zeros, offsets, values.reshape(-1, 1), _SCATTER, mode="drop").reshape(shape)
