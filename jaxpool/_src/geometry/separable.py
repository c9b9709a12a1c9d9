"""Reads the taps of sliding windows as slices, one axis at a time."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Literal, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src.geometry.cells import along, masked
from jaxpool._src.geometry.padding import pad_along, padded_axis
from jaxpool._src.geometry.reshaping import resize
from jaxpool._src.geometry.symbolic import is_static
from jaxpool._src.geometry.window import Sliding, Window

# A loop over more taps than this is not written out in full.
UNROLLED = 16
# The transpose of a slice with a longer stride than this writes too many zeros.
_LONGEST_STRIDE = 4
# So many terms take little memory, even if all are held at once.
_FEW = 3

# The gradient that will be taken of a filter, if any, which decides how it is best written.
Gradient: TypeAlias = Literal["by cells", "by coefficients"] | None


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


def correlate(
    x: Array, coefficients: Array, window: Window, gradient: Gradient, *, sharded: bool
) -> Array:
    """Each window's weighted sum. The operation `Blur` describes the coefficients."""
    # Each coefficient becomes an array that broadcasts to `x`.
    rows = jnp.expand_dims(jnp.moveaxis(coefficients, window.dims[0], 0), window.dims[0])
    first = 0
    for dim, axis in window.sliding.items():
        x = pad_along(x, dim, axis, sharded=sharded)
        weights, first = rows[first : first + axis.kernel], first + axis.kernel
        x = _correlate_along(x, weights, dim, padded_axis(axis), gradient, sharded)
    return x


def _correlate_along(
    x: Array, weights: Array, dim: int, axis: Sliding, gradient: Gradient, sharded: bool
) -> Array:
    step, short = axis.kernel if axis.out == 1 else axis.stride, axis.kernel <= UNROLLED
    # Of a sharded axis, slices at fixed places need only a halo.
    if gradient and min(step, axis.kernel) > _LONGEST_STRIDE and not (short and sharded):
        return _by_blocks(x, weights, dim, axis, step)
    read = functools.partial(tap_slice, with_overhang(x, dim, axis), dim, axis)
    if short and gradient == "by cells" and 1 < step < axis.kernel:
        taps = _by_phases(with_overhang(x, dim, axis), dim, axis)
        return functools.reduce(jnp.add, [weights[tap] * cells for tap, cells in enumerate(taps)])
    if not short or gradient != "by coefficients" or axis.kernel <= _FEW:
        return _added(lambda tap: weights[tap] * read(tap), axis.kernel, UNROLLED)
    # Outside a loop, XLA's CPU compiler would hold the products of all taps at once.
    slices = [functools.partial(read, tap) for tap in range(axis.kernel)]
    return _added(lambda tap: weights[tap] * lax.switch(tap, slices), axis.kernel, 0)


def _by_phases(x: Array, dim: int, axis: Sliding) -> list[Array]:
    """All taps. Those a stride apart share one strided slice, whose transpose is a whole array."""
    phases = []
    for first in range(axis.stride):
        count = axis.out + (axis.kernel - 1 - first) // axis.stride
        phases.append(tap_slice(x, dim, replace(axis, out=count), first))
    dense = replace(axis, stride=1)
    return [
        tap_slice(phases[tap % axis.stride], dim, dense, tap // axis.stride)
        for tap in range(axis.kernel)
    ]


def _by_blocks(x: Array, weights: Array, dim: int, axis: Sliding, step: int) -> Array:
    """Cuts the axis into a block for each stride, and reads a whole block of taps at a time."""
    at, length = x.ndim + dim, min(step, axis.kernel)
    count = -(-axis.kernel // step)
    blocks = resize(x, dim, 0, (axis.out + count - 1) * step)
    blocks = blocks.reshape(*x.shape[:at], axis.out + count - 1, step, *x.shape[at + 1 :])
    blocks = resize(blocks, dim, 0, length)
    weights = resize(weights, 0, 0, count * length).reshape(count, length, *weights.shape[1:])
    weights = jnp.moveaxis(weights, 1, dim)

    def term(block: int | Array) -> Array:
        cells = lax.dynamic_slice_in_dim(blocks, block, axis.out, at, allow_negative_indices=False)
        if not axis.kernel % length:
            return (weights[block] * cells).sum(dim)
        # The last block reaches past the window, where a NaN must count for nothing.
        real = block * length + along(lax.iota(np.int32, length), dim, cells.ndim) < axis.kernel
        return masked(weights[block] * cells, real, 0).sum(dim)

    return _added(term, count, _FEW)


def _added(term: Callable[[int | Array], Array], count: int, unrolled: int) -> Array:
    """The sum of `count` terms, in a loop if there are more than `unrolled`."""
    if count <= unrolled:
        return functools.reduce(jnp.add, map(term, range(count)))
    # Without the checkpoint, the gradient by the coefficients would keep a slice for every term.
    kept = jax.checkpoint(term, prevent_cse=False)
    unroll = 4 if unrolled == UNROLLED else 1
    return lax.fori_loop(1, count, lambda i, total: total + kept(i), term(0), unroll=unroll)
