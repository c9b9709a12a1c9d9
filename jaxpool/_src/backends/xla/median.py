"""Medians in pure JAX, without an array that holds every tap of every window.

Values are compared as *keys*: integers of the same width and order. A small window sorts its taps
with minima and maxima. A large one finds its median's key bit by bit, by counting the keys below.
"""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src import operations as ops
from jaxpool._src.backends.plain.reductions import reduce_windows
from jaxpool._src.backends.plain.taps import Tap, Taps
from jaxpool._src.geometry.cells import mask_planes, masked
from jaxpool._src.geometry.padding import is_thin, pad, padded_window
from jaxpool._src.geometry.separable import with_overhang
from jaxpool._src.geometry.window import Window
from jaxpool._src.numerics.dtypes import is_float
from jaxpool._src.numerics.monoids import sums

# Up to this many cells, the taps are sorted. For 49, a GPU's compiler takes half a minute.
_SORTED = 27
# Up to this many cells, a count is one pass over a padded copy, and no loop over the taps.
_UNROLLED = 121

# Gives each window's number of keys that take part and meet a condition.
_Count: TypeAlias = Callable[[Callable[[Array], Array]], Array]


def _largest(dtype: np.dtype) -> np.ndarray:
    return np.array(np.iinfo(dtype).max, dtype)


def _nan(dtype: np.dtype) -> np.ndarray:
    """The key of every NaN. It leaves the largest key to the taps that take no part."""
    return np.array(np.iinfo(dtype).max - 1, dtype)


def _to_keys(x: Array) -> Array:
    """Both zeros have the key 0."""
    if not is_float(x.dtype):
        return x.astype(np.uint8) if x.dtype == np.bool_ else x
    bits = x.view(f"i{x.dtype.itemsize}")
    keys = jnp.where(bits < 0, -(bits & _largest(bits.dtype)), bits)
    return jnp.where(jnp.isnan(x), _nan(bits.dtype), keys)


def _from_keys(keys: Array, dtype: np.dtype) -> Array:
    if not is_float(dtype):
        return keys.astype(dtype)
    sign = np.array(np.iinfo(keys.dtype).min, keys.dtype)
    return jnp.where(keys < 0, -keys | sign, keys).view(dtype)


def window_median(
    apart: Callable[[Callable[[], Array]], Array],
    sharded: bool,
    operation: ops.WindowMedian,
    x: Array,
    mask: Array | None = None,
) -> Sequence[Array]:
    window, keys = operation.window, _to_keys(x)
    counter, nan, sorts = window.winner_dtype, _nan(keys.dtype), window.cells <= _SORTED
    # Among integers, a winner cannot be told from a tap of the copy that takes no part.
    distinct = is_float(x.dtype) or not operation.with_winners
    if (
        _SORTED < window.cells <= _UNROLLED
        and distinct
        and all(map(is_thin, window.sliding.values()))
    ):
        taps, count = _on_copy(window, keys, mask, sharded)
    else:
        taps = Taps(window, [keys], mask, sharded, unrolled=sorts)

        def count(condition: Callable[[Array], Array], /) -> Array:
            return taps.total(lambda tap: condition(tap.values[0]), counter)

    def always(_: Array) -> Array:
        # Without the barrier, XLA would count each window's cells while it compiles.
        return lax.optimization_barrier(jnp.bool(True))

    def find() -> Array:
        median = _by_sorting(taps) if sorts else _by_counting(taps, count(always))
        if not is_float(x.dtype):
            return median
        return jnp.where(count(lambda key: key == nan) > 0, nan, median)

    if not operation.with_winners:
        return [_from_keys(find(), x.dtype)]
    median = apart(find)

    def number(tap: Tap) -> Array:
        wins = tap.where_present(tap.values[0] == median)
        return jnp.where(wins, jnp.asarray(tap.number).astype(counter), window.no_winner)

    def choose(earlier: Array, later: Array) -> Array:
        last_nan = is_float(x.dtype) & (median == nan) & (later != window.no_winner)
        return jnp.where(last_nan, later, lax.min(earlier, later))

    nobody = jnp.full_like(median, window.no_winner, counter)
    return [_from_keys(median, x.dtype), apart(lambda: taps.reduce(number, choose, nobody))]


def _on_copy(window: Window, keys: Array, mask: Array | None, sharded: bool) -> tuple[Taps, _Count]:
    """The taps of a padded copy, in which whatever takes no part has the largest key."""
    present = mask_planes(jnp.ones((1,) * keys.ndim, bool) if mask is None else mask, window)
    keys = pad(keys, window, sharded=sharded)
    present = pad(present, window, window.has_modes, sharded=sharded)
    axes = padded_window(window).sliding
    for dim, axis in axes.items():
        keys, present = with_overhang(keys, dim, axis), with_overhang(present, dim, axis)
    inside = Window([replace(a, size=keys.shape[dim]) for dim, a in axes.items()], window.dims)
    keys, counter = masked(keys, present, _largest(keys.dtype)), window.winner_dtype

    def count(condition: Callable[[Array], Array]) -> Array:
        return reduce_windows((condition(keys) & present).astype(counter), inside, sums(counter))

    return Taps(inside, [keys], None, unrolled=True), count


def _by_sorting(taps: Taps) -> Array:
    every = taps.reduce(lambda tap: [tap], operator.add, list[Tap]())
    largest = _largest(taps.arrays[0].dtype)
    keys = [masked(tap.values[0], tap.present, largest) for tap in every]
    for i, j in _comparisons(len(keys)):
        keys[i], keys[j] = lax.min(keys[i], keys[j]), lax.max(keys[i], keys[j])
    if every[0].present is None:
        return keys[(len(keys) - 1) // 2]
    cells = functools.reduce(jnp.add, [jnp.asarray(tap.present, np.int32) for tap in every])
    median = jnp.zeros_like(keys[0])
    for rank, key in enumerate(keys[: (len(keys) + 1) // 2]):
        median = jnp.where(cells > 2 * rank, key, median)
    return median


def _by_counting(taps: Taps, cells: Array) -> Array:
    keys, counter = taps.arrays[0], taps.window.winner_dtype
    limits = np.iinfo(keys.dtype)
    lowest = np.array(limits.min, keys.dtype)

    # A guess counts from the lowest key, and its last bit that is set is the one to settle. A bit
    # that came from the loop's counter would cost a GPU a launch.
    def settle(_: Array, guess: Array) -> Array:
        bit = guess & -guess
        below = taps.total(lambda tap: tap.values[0] < guess + lowest, counter)
        found = jnp.where(below < cells - cells // 2, guess, guess - bit)
        return found + lax.shift_right_logical(bit, np.ones((), keys.dtype))

    top_bit = np.ones(1, keys.dtype) << limits.bits - 1
    first = jnp.full_like(keys, top_bit[0], shape=taps.shape)
    found = lax.fori_loop(0, limits.bits, settle, first, unroll=4 if taps.unrolled else 1)
    return masked(found + lowest, cells > 0, 0)


def _comparisons(count: int) -> Iterator[tuple[int, int]]:
    """The pairs that Batcher's odd-even merge sort puts in order, one after another."""
    run = 1
    while run < count:
        gap = run
        while gap:
            for i in range(gap % run, count - gap):
                in_turn = (i - gap % run) // gap % 2 == 0
                if in_turn and i // (2 * run) == (i + gap) // (2 * run):
                    yield i, i + gap
            gap //= 2
        run *= 2
