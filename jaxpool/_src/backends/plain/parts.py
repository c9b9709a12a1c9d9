"""Reads each window as a few *parts*, for the moments.

The parts of a small window are its cells. Those of a large one are shorter windows, which are made
of parts in turn, so the work grows with the logarithm of its length.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src.backends.plain.taps import Tap, Taps
from jaxpool._src.backends.protocol import Target
from jaxpool._src.geometry.cells import counts, masked, uniform_divisor
from jaxpool._src.geometry.padding import is_wide, pad, padded_window
from jaxpool._src.geometry.separable import tap_slice, with_overhang
from jaxpool._src.geometry.symbolic import int32, is_static, surely_at_least
from jaxpool._src.geometry.window import Sliding, Window
from jaxpool._src.numerics.special import finite

# A window of up to this many cells is read at once. On one accelerator, arithmetic costs less than
# the arrays between two passes.
_AT_ONCE, _AT_ONCE_ON_ACCELERATOR = 9, 49
# Along one axis of a larger window, this many taps are read at once.
_ALONG_AXIS = 8
# The most pieces that a sum over a whole plane is split into.
_PIECES = 8


class Part(NamedTuple):
    """What is known of a set of cells. A field is 0 for an empty set, and None if it is always 0.

    Attributes:
        pivot: A number near their mean, or the value of a single cell.
        shift: Their mean, less the pivot.
        deviation: The root of their variance, which fits the dtype even if the variance does not.
        change: The sum of their tangents.
        moment: The sum of each tangent times half its cell's difference from the pivot.
    """

    pivot: Array
    shift: Array | None = None
    deviation: Array | None = None
    change: Any = None
    moment: Array | None = None

    def mean_less(self, value: Array) -> Array:
        return self.pivot - value if self.shift is None else self.pivot - value + self.shift


# A part's number of cells, which is a plain number if that is the same in every window.
Count: TypeAlias = Array | int
_Counted: TypeAlias = tuple[Count, Part]
_Term: TypeAlias = Callable[[Count, Part], Any]


class Parts(NamedTuple):
    """The parts of every window.

    Attributes:
        cells: Each window's number of cells, as a float.
        small: A power of 4 that is less than half the inverse of any such number.
        sample: The pivot of one of a window's parts that is not empty, if it has any.
        fold: Adds up a term for each part, which is a function of its count and the part.
        estimate: What `rough_mean` gives, if it is known already.
        stores_terms: Whether XLA writes out the terms of a sum before it adds them up.
    """

    cells: Array
    small: float
    sample: Array
    fold: Callable[[_Term], Array]
    estimate: Array | None = None
    stores_terms: bool = False

    def rough_mean(self) -> Array:
        """A mean that is finite if the cells are, and exact if they are equal."""
        if self.estimate is not None:
            return self.estimate
        start = finite(self.sample) * self.small
        excess = self.total(lambda part: part.pivot * self.small - start)
        return (start + excess / jnp.maximum(self.cells, 1)) * (1 / self.small)

    def total(self, term: Callable[[Part], Array]) -> Array:
        """Adds up a term for each part, once for each of its cells."""
        return self.fold(lambda cells, part: cells * term(part))


# Makes one part of several. It gets a function, so that it can read them within its own loops.
Merge: TypeAlias = Callable[[Callable[[], Parts]], Part]


def parts_of(
    target: Target, window: Window, mask: Array | None, cells: Part, merge: Merge
) -> Callable[[], Parts]:
    """Merges as many short windows as needed, and gives a function that reads the last parts."""
    small = 0.25 ** (window.cells.bit_length() // 2 + 1 if is_static(window.cells) else 16)
    on_accelerator = "cpu" not in target.platforms and not target.partitioned
    if window.whole:
        whole = _in_pieces if on_accelerator and is_static(window.cells) else _whole
        return lambda: whole(window, mask, cells, small)
    cells = jax.tree.map(lambda array: masked(array, mask, 0), cells)
    if is_wide(window):
        return lambda: _by_taps(window, mask, cells, small)
    at_once = window.cells <= (_AT_ONCE_ON_ACCELERATOR if on_accelerator else _AT_ONCE)
    padded = functools.partial(pad, window=window, sharded=target.partitioned)
    x = cells.pivot
    count: Count = 1
    if mask is not None or not uniform_divisor(window, "padded" if window.has_modes else "real"):
        plane = window.with_spatial((1,) * x.ndim, window.sizes)
        present = jnp.ones_like(x, shape=plane) if mask is None else mask.astype(x.dtype)
        if mask is None and at_once and on_accelerator:
            # Ones again, or NaN for a NaN. The GPU compiler would store each slice of constants.
            present = jnp.clip(lax.stop_gradient(x), 1, 1)
        count = padded(present, fill=window.has_modes)
    source, axes = (count, jax.tree.map(padded, cells)), padded_window(window).sliding

    if at_once and mask is None:
        total = counts(window, x.ndim, padded=window.has_modes).astype(x.dtype)
        own = _own_tap(window)
        return lambda: _listed(_all_taps(source, axes), small, own)._replace(cells=total)
    if at_once:
        return lambda: _listed(_all_taps(source, axes), small)

    def merged(read: Callable[[], list[_Counted]]) -> _Counted:
        return _count(read()), merge(lambda: _listed(read(), small))

    def along(source: _Counted, dim: int, axis: Sliding) -> Callable[[], list[_Counted]]:
        if axis.kernel <= _ALONG_AXIS:
            return lambda: _slices(source, dim, axis, range(axis.kernel))
        length = min(range(_ALONG_AXIS, 2, -1), key=lambda n: n + sum(divmod(axis.kernel, n)))
        blocks, size = axis.kernel // length, source[1].pivot.shape[dim]
        short, long = replace(axis, size=size).factored(length, length, blocks)
        most = along(merged(along(source, dim, short)), dim, long)
        return lambda: most() + _slices(source, dim, axis, range(blocks * length, axis.kernel))

    *first, last = [(dim, a) for dim, a in axes.items() if a != Sliding.unchanged(a.size)]
    for dim, axis in first:
        source = merged(along(source, dim, axis))
    read = along(source, *last)
    return lambda: _listed(read(), small)


def _own_tap(window: Window) -> int | None:
    """The number of a tap that lies on a real cell in every window, if there is one."""
    number = 0
    for axis in window.sliding.values():
        tap = -(-axis.low // axis.dilation)
        room = (axis.kernel - 1 - tap) * axis.dilation
        if not (is_static(tap) and room >= 0 and surely_at_least(room, axis.beyond)):
            return None
        number = number * axis.kernel + tap
    return number


def _all_taps(source: _Counted, axes: dict[int, Sliding]) -> list[_Counted]:
    found = [source]
    for dim, axis in axes.items():
        found = [tap for row in found for tap in _slices(row, dim, axis, range(axis.kernel))]
    return found


def _slices(source: _Counted, dim: int, axis: Sliding, taps: range) -> list[_Counted]:
    def mapped(function: Callable[[Array], Array], tree: _Counted) -> _Counted:
        return jax.tree.map(lambda y: y if isinstance(y, int) else function(y), tree)

    source = mapped(lambda y: with_overhang(y, dim, axis), source)
    return [mapped(functools.partial(tap_slice, dim=dim, axis=axis, tap=t), source) for t in taps]


def _count(parts: Sequence[_Counted]) -> Count:
    return sum((count for count, _ in parts[1:]), parts[0][0])


def _not_zero(a: Array, b: Array) -> Array:
    return jnp.where(a != 0, a, b)


def _listed(parts: Sequence[_Counted], small: float, own: int | None = None) -> Parts:
    """`own` is the number of a part that is never empty."""

    def fold(term: _Term) -> Array:
        return functools.reduce(jnp.add, [term(*part) for part in parts])

    pivots = [part.pivot for _, part in parts]
    own = 0 if isinstance(parts[0][0], int) else own
    sample = functools.reduce(_not_zero, pivots) if own is None else pivots[own]
    return Parts(jnp.asarray(_count(parts), sample.dtype), small, sample, fold)


def _unmasked(window: Window, mask: Array | None, dtype: np.dtype) -> Array:
    count = int32(window.cells) if mask is None else mask.sum(window.dims, np.int32, keepdims=True)
    return count.astype(dtype)


def _whole(window: Window, mask: Array | None, cells: Part, small: float) -> Parts:
    x, dims = cells.pivot, window.dims
    if mask is None:
        sample = lax.slice(x, (0,) * x.ndim, window.with_spatial(x.shape, window.outs))
    else:
        sample = finite(masked(x, mask, -np.inf).max(dims, keepdims=True))
    # Without a selection, XLA's CPU compiler would write out each broadcast factor of a term.
    kept = jnp.asarray(lax.optimization_barrier(True)) if mask is None else mask

    def fold(term: _Term) -> Array:
        return masked(term(1, cells), kept, 0).sum(dims, keepdims=True)

    return Parts(_unmasked(window, mask, x.dtype), small, sample, fold, stores_terms=True)


def _in_pieces(window: Window, mask: Array | None, cells: Part, small: float) -> Parts:
    """Reduces a whole plane in a few pieces, which keep more of an accelerator's cores busy.

    With few cores at work, XLA's GPU compiler would write out the terms of each sum first.
    """
    x, count = cells.pivot, _unmasked(window, mask, cells.pivot.dtype)
    pieces = max(n for n in range(1, _PIECES + 1) if window.cells % n == 0)
    first = x.ndim + window.dims[0]
    shape = *x.shape[:first], pieces, window.cells // pieces, *x.shape[first + window.rank :]

    def joined(partial: Array, combine: Callable[[Array, Array], Array]) -> Array:
        each = jnp.unstack(lax.optimization_barrier(partial), axis=first)
        return functools.reduce(combine, each).reshape(window.with_spatial(x.shape, window.outs))

    def fold(term: _Term) -> Array:
        return joined(masked(term(1, cells), mask, 0).reshape(shape).sum(first + 1), jnp.add)

    # Slicing a sample from `x` would take a launch of its own, while this shares one with the sum.
    unseen = np.array(np.inf, x.dtype)
    common = lax.reduce(masked(x, mask, unseen).reshape(shape), unseen, _common, [first + 1])
    common = joined(common, _common)
    rough = fold(lambda _, part: part.pivot * small) / jnp.maximum(count, 1) * (1 / small)
    estimate = jnp.where(jnp.isfinite(common) & jnp.isfinite(rough), common, rough)
    return Parts(count, small, finite(common), fold, estimate)


def _common(a: Array, b: Array) -> Array:
    """The value of two equal numbers, and NaN for unequal ones. Infinity stands for no number."""
    return jnp.where(a == np.inf, b, masked(a, (a == b) | (b == np.inf), np.nan))


def _by_taps(window: Window, mask: Array | None, cells: Part, small: float) -> Parts:
    """Visits one tap at a time, where the padding is too wide to write out."""
    dtype = cells.pivot.dtype
    arrays, structure = jax.tree.flatten(cells)
    taps = Taps(window, arrays, mask)

    def fold(term: _Term, combine: Callable[[Array, Array], Array] = jnp.add) -> Array:
        def at(tap: Tap) -> Array:
            value = jnp.asarray(term(1, jax.tree.unflatten(structure, tap.values)), dtype)
            return jnp.broadcast_to(masked(value, tap.present, 0), taps.shape)

        return taps.reduce(at, combine, jnp.zeros_like(arrays[0], shape=taps.shape))

    sample = fold(lambda _, part: part.pivot, _not_zero)
    return Parts(fold(lambda count, _: count), small, sample, fold)
