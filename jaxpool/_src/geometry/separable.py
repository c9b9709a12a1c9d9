"""Reads the taps of sliding windows as slices, one axis at a time."""

import functools

import jax.numpy as jnp
from jax import Array, lax

from jaxpool._src.geometry.padding import pad_along, padded_axis
from jaxpool._src.geometry.reshaping import resize
from jaxpool._src.geometry.symbolic import is_static
from jaxpool._src.geometry.window import Sliding, Window

# A loop over more taps than this is not written out in full.
UNROLLED = 16


def with_overhang(x: Array, dim: int, axis: Sliding) -> Array:
    """`x`, with zeros at the end as far as `tap_slice` reads. `axis` has no low padding."""
    if is_static(axis.size):
        return resize(x, dim, 0, axis.size + max(axis.beyond, 0))
    return resize(x, dim, 0, axis.out * axis.stride + axis.span)


def tap_slice(x: Array, dim: int, axis: Sliding, tap: int | Array) -> Array:
    """One tap of every window, from an array that `with_overhang` gave."""
    # The partitioner picks the wrong element for a slice of one that has a stride.
    first, step, at = tap * axis.dilation, 1 if axis.out == 1 else axis.stride, x.ndim + dim
    length = (axis.out - 1) * step + 1 if is_static(axis.size) else axis.out * step
    if not isinstance(first, int):
        x, first = lax.dynamic_slice_in_dim(x, first, length, at, allow_negative_indices=False), 0
    return resize(lax.slice_in_dim(x, first, first + length, step, at), dim, 0, axis.out)


def correlate(x: Array, coefficients: Array, window: Window, *, sharded: bool) -> Array:
    """Each window's weighted sum. The operation `Blur` describes the coefficients."""
    # Each coefficient becomes an array that broadcasts to `x`.
    rows = jnp.expand_dims(jnp.moveaxis(coefficients, window.dims[0], 0), window.dims[0])
    first = 0
    for dim, axis in window.sliding.items():
        x = pad_along(x, dim, axis, sharded=sharded)
        x = _correlate_along(x, rows[first : first + axis.kernel], dim, padded_axis(axis))
        first += axis.kernel
    return x


def _correlate_along(x: Array, weights: Array, dim: int, axis: Sliding) -> Array:
    x = with_overhang(x, dim, axis)

    def term(tap: int | Array) -> Array:
        return weights[tap] * tap_slice(x, dim, axis, tap)

    if axis.kernel <= UNROLLED:
        return functools.reduce(jnp.add, map(term, range(axis.kernel)))
    return lax.fori_loop(1, axis.kernel, lambda tap, total: total + term(tap), term(0), unroll=4)
