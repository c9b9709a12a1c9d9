"""Means and variances of windows, by merging those of shorter windows.

No sum of squares about zero is ever formed, so an offset costs no precision. A long window merges
a few short ones, and those merge shorter ones, so the work grows with the logarithm of its length.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpool._src import operations as ops
from jaxpool._src.backends.plain.reductions import reduce_windows
from jaxpool._src.backends.plain.taps import Taps
from jaxpool._src.geometry.cells import masked
from jaxpool._src.geometry.padding import is_wide, pad, padded_window
from jaxpool._src.geometry.separable import tap_slice, with_overhang
from jaxpool._src.geometry.symbolic import is_static
from jaxpool._src.geometry.window import Sliding, Window
from jaxpool._src.numerics.division import divide
from jaxpool._src.numerics.monoids import sums
from jaxpool._src.operations.base import Arrays

# The most parts that one pass merges.
_PARTS = 4


class Summary(NamedTuple):
    """What is known of a set of cells. All is 0 for an empty set.

    Attributes:
        cells: How many there are. It has the shape of the mask, or else of one plane.
        pivot: A number near them, such as one of them. It has no derivative.
        excess: The sum of their differences from the pivot, which stays small at any offset.
        squares: The sum of their squared deviations from their mean.
    """

    cells: Array
    pivot: Array
    excess: Array
    squares: Array


# Runs a pass in loops of its own, so that the next one does not redo it for each tap.
Apart: TypeAlias = Callable[[Callable[[], Summary]], Summary]


def moments(
    apart: Apart, sharded: bool, operation: ops.OfMoments, *operands: Array
) -> Array | Arrays:
    """Computes the moments, their tangents or their gradient."""
    *arrays, x = operands[: len(operands) - operation.masked]
    mask = operands[-1] if operation.masked else None
    compute = functools.partial(_moments, operation, apart, sharded, mask)
    if operation.backward:
        return jax.vjp(compute, x)[1](tuple(arrays))[0]
    return jax.jvp(compute, [x], arrays)[1] if arrays else compute(x)


def _moments(
    operation: ops.OfMoments, apart: Apart, sharded: bool, mask: Array | None, x: Array
) -> tuple[Array, Array]:
    window, x = operation.window, masked(x, mask, 0)
    unit = 0.5 ** window.cells.bit_length() if is_static(window.cells) else 1
    if window.whole:
        summary = _about_the_mean(functools.partial(_plane_total, window, x, mask), unit)
    elif is_wide(window):
        taps = Taps(window, [x], mask)
        summary = _about_the_mean(functools.partial(_tap_total, taps), unit)
    else:
        summary, unit = _by_axis(operation, apart, sharded, x, mask), 1
    count, pivot, excess, squares = summary
    freedom = count - operation.correction
    variance = masked(squares / (unit * masked(freedom, freedom > 0, 1)), freedom > 0, 0)
    return pivot + divide(excess, jnp.maximum(count, 1)), variance


def _pivot(x: Array) -> Array:
    """An infinite pivot would turn an infinite mean into NaN."""
    return lax.stop_gradient(masked(x, jnp.isfinite(x), 0))


def _about_the_mean(total: Callable[[Callable[[Array], Array]], Array], unit: float) -> Summary:
    """`total(term)` sums a term of each cell. The pivot is a first estimate of the mean.

    The squares come multiplied by `unit`.
    """
    count = total(jnp.ones_like)
    pivot = _pivot(total(lambda x: x) / jnp.maximum(count, 1))
    excess = total(lambda x: x - pivot)
    shift = divide(excess, jnp.maximum(count, 1))
    # Scaling each term keeps the sum from overflowing where the variance does not.
    squares = total(lambda x: (x - pivot - shift) * unit * (x - pivot - shift))
    return Summary(count, pivot, excess, squares)


def _plane_total(
    window: Window, x: Array, mask: Array | None, term: Callable[[Array], Array]
) -> Array:
    # Without the barrier, XLA would add up an array of ones while it compiles.
    kept = lax.optimization_barrier(True) if mask is None else mask
    return reduce_windows(masked(term(x), jnp.asarray(kept), 0), window, sums(x.dtype))


def _tap_total(taps: Taps, term: Callable[[Array], Array]) -> Array:
    return taps.total(lambda tap: term(tap.values[0]), taps.arrays[0].dtype)


def _by_axis(
    operation: ops.OfMoments, apart: Apart, sharded: bool, x: Array, mask: Array | None
) -> Summary:
    window = operation.window
    plane = window.with_spatial((1,) * x.ndim, window.sizes)
    count = jnp.ones_like(x, shape=plane) if mask is None else mask.astype(x.dtype)
    count = pad(count, window, window.has_modes, sharded=sharded)
    x = pad(x, window, sharded=sharded)
    summary = Summary(count, _pivot(x), x - _pivot(x), jnp.zeros_like(x))
    *first, last = padded_window(window).sliding.items()
    for dim, axis in first:
        summary = apart(functools.partial(_windows, summary, dim, axis, apart))
    return _windows(summary, *last, apart)


def _windows(summary: Summary, dim: int, axis: Sliding, apart: Apart) -> Summary:
    """Summarises the windows along one axis, which has no low padding."""
    summary = Summary(*(with_overhang(array, dim, axis) for array in summary))

    def taps(numbers: range) -> list[Summary]:
        return [Summary(*(tap_slice(a, dim, axis, tap) for a in summary)) for tap in numbers]

    if axis.kernel <= _PARTS:
        return _merge(taps(range(axis.kernel)))
    count = axis.kernel // _PARTS
    short, long = replace(axis, size=summary.pivot.shape[dim]).factored(_PARTS, _PARTS, count)
    blocks = _windows(apart(lambda: _windows(summary, dim, short, apart)), dim, long, apart)
    rest = taps(range(count * _PARTS, axis.kernel))
    return _merge([blocks, *rest]) if rest else blocks


def _merge(parts: Sequence[Summary]) -> Summary:
    """The summary of the union of disjoint sets."""
    pivot = parts[-1].pivot
    for part in reversed(parts[:-1]):
        pivot = jnp.where(part.cells > 0, part.pivot, pivot)
    count = functools.reduce(jnp.add, [part.cells for part in parts])
    # Each part's mean, less the new pivot.
    means = [
        masked(part.pivot - pivot + part.excess / jnp.maximum(part.cells, 1), part.cells > 0, 0)
        for part in parts
    ]
    pairs = list(zip(parts, means, strict=True))
    excess = functools.reduce(jnp.add, [part.cells * mean for part, mean in pairs])
    centre = excess / jnp.maximum(count, 1)
    squares = [
        part.squares + part.cells * (mean - centre) * (mean - centre) for part, mean in pairs
    ]
    return Summary(count, pivot, excess, functools.reduce(jnp.add, squares))
