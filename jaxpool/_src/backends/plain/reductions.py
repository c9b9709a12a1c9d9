"""Window reductions with `lax.reduce_window`, for any geometry and for symbolic sizes."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src.backends.plain.tables import reduce_table
from jaxpool._src.geometry.cells import along
from jaxpool._src.geometry.reshaping import resize
from jaxpool._src.geometry.symbolic import int32, is_static
from jaxpool._src.geometry.tables import cells_of, is_sparse
from jaxpool._src.geometry.window import Axis, Bins, Sliding, Window
from jaxpool._src.numerics.monoids import Monoid

# `reduce_window` adds its terms one after another, so its error grows with their number.
_SUMMED_AT_ONCE = 128


def _reduce_sliding(x: Array, axes: dict[int, Sliding], monoid: Monoid) -> Array:
    """Reduces the windows of all `axes`, keyed by their dimension, at once."""
    combine, identity = monoid.combine, monoid.identity
    kernels, strides, dilations = ([1] * x.ndim for _ in range(3))
    padding = [(0, 0)] * x.ndim
    for dim, axis in axes.items():
        kernels[dim], strides[dim], dilations[dim] = axis.kernel, axis.stride, axis.dilation
        if is_static(axis.size) and axis.low >= 0:
            padding[dim] = (axis.low, max(axis.beyond, 0))
        elif is_static(axis.size):
            x = lax.slice_in_dim(x, min(-axis.low, axis.size), None, axis=x.ndim + dim)
            padding[dim] = (0, max((axis.out - 1) * axis.stride + axis.span - x.shape[dim], 0))
        else:
            # Symbolic padding inside `reduce_window` would be exported as a custom call.
            x = resize(x, dim, axis.low, axis.out * axis.stride + axis.span, identity)
    y = lax.reduce_window(x, identity, combine, kernels, strides, padding, None, dilations)
    for dim, axis in axes.items():
        y = resize(y, dim, 0, axis.out, identity)
    return y


def _long_sum(x: Array, dim: int, axis: Sliding, monoid: Monoid) -> Array:
    """Adds up a long window as a sum of short ones, so that rounding errors do not pile up."""
    # The errors of all levels add up, so a window that needs a third one starts with a shorter one.
    longest = _SUMMED_AT_ONCE // (2 if axis.kernel > _SUMMED_AT_ONCE**2 else 1)
    lengths = range(longest, longest // 4, -1)
    length = next((n for n in lengths if axis.kernel % n == 0), lengths[0])
    count, rest = divmod(axis.kernel, length)
    short, long = axis.factored(length, length, count)
    total = reduce_axes(_reduce_sliding(x, {dim: short}, monoid), {dim: long}, monoid)
    if not rest:
        return total
    last = axis.taps(count * length, axis.kernel)
    return monoid.combine(total, _reduce_sliding(x, {dim: last}, monoid))


def shrinking_first(axes: dict[int, Axis]) -> list[tuple[int, Axis]]:
    """The axes in an order that keeps the arrays between them no larger than input or output."""

    def grows(item: tuple[int, Axis]) -> bool:
        axis = item[1]
        return is_static(axis.size, axis.out) and axis.out > axis.size

    return sorted(axes.items(), key=grows)


def nth_cells(window: Window, number: Array, *arrays: Array) -> tuple[list[Array], Array]:
    """What `arrays` hold at one of each window's real cells, and whether the window has that cell.

    The cells come in row-major order as `number` runs up to `most_cells(window)`.
    """
    tables, rows = {dim: cells_of(axis) for dim, axis in window.by_dim.items()}, {}
    for dim in reversed(window.dims):
        number, rows[dim] = jnp.divmod(number, int32(tables[dim].rows))
    values, inside = list(arrays), jnp.ones((1,) * arrays[0].ndim, bool)
    for dim, _ in shrinking_first(window.by_dim):
        entries = tables[dim].at(rows[dim])
        values = [jnp.take(x, entries.position, axis=dim, mode="clip") for x in values]
        inside &= along(entries.real, dim, inside.ndim)
    return values, inside


def most_cells(window: Window) -> int:
    return math.prod(cells_of(axis).rows for axis in window.axes)


def reduce_windows(x: Array, window: Window, monoid: Monoid, *, keeps_nan: bool = False) -> Array:
    """Reduces every window of `x`. Pass `keeps_nan` only for a compiler that is known to."""
    axes = window.by_dim
    if keeps_nan:
        return reduce_axes(x, axes, monoid)
    return monoid.reduce(x, lambda x, monoid: reduce_axes(x, axes, monoid))


def reduce_axes(x: Array, axes: dict[int, Axis], monoid: Monoid) -> Array:
    """Reduces the windows along `axes`, keyed by their dimension. A maximum may lose a NaN."""
    combine, identity = monoid.combine, monoid.identity
    whole, sliding, separate = [], {}, {}
    for dim, axis in axes.items():
        if isinstance(axis, Bins) or is_sparse(axis):
            separate[dim] = axis
        elif axis.whole:
            whole.append(x.ndim + dim)
        elif axis.out == 1 and is_static(axis.size):
            # XLA gets `reduce_window` wrong for a single window: a dilated one over one cell
            # becomes a copy, and a padded one over a sharded axis aborts the partitioner.
            position = along(lax.iota(np.int32, axis.size), dim, x.ndim) + axis.low
            x = jnp.where((position < axis.span) & (position % axis.dilation == 0), x, identity)
            whole.append(x.ndim + dim)
        elif not monoid.selects and axis.kernel > _SUMMED_AT_ONCE:
            separate[dim] = axis
        else:
            sliding[dim] = axis
    if whole:
        x = lax.expand_dims(lax.reduce(x, identity, combine, whole), whole)
    # One `reduce_window` takes all the sliding axes, in the turn of the last of them.
    last = {dim: axis for dim, axis in sliding.items() if dim == max(sliding)}
    for dim, axis in shrinking_first(separate | last):
        if dim in sliding:
            x = _reduce_sliding(x, sliding, monoid)
        elif isinstance(axis, Bins) or is_sparse(axis):
            x = reduce_table(x, dim, cells_of(axis), monoid)
        else:
            x = _long_sum(x, dim, axis, monoid)
    return x
