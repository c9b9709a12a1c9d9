"""Medians in pure JAX, without an array that holds every tap of every window.

Values are compared as *keys*: integers of the same width and order. A small window sorts its taps
with minima and maxima. A large one finds its median's key bit by bit, by counting the keys below.
"""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src import operations as ops
from jaxpool._src.backends.plain.taps import Tap, Taps
from jaxpool._src.geometry.cells import masked
from jaxpool._src.numerics.dtypes import is_float

# Up to this many cells, the taps are sorted.
_SORTED = 27


def _to_keys(x: Array) -> Array:
    """Both zeros have the key 0, and every NaN has the largest key."""
    if not is_float(x.dtype):
        return x.astype(np.uint8) if x.dtype == np.bool_ else x
    bits = x.view(f"i{x.dtype.itemsize}")
    largest = np.array(np.iinfo(bits.dtype).max, bits.dtype)
    return jnp.where(jnp.isnan(x), largest, jnp.where(bits < 0, -(bits & largest), bits))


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
    taps = Taps(window, [keys], mask, sharded, window.cells <= _SORTED)
    counter = window.winner_dtype
    nan = np.array(np.iinfo(keys.dtype).max, keys.dtype)

    def find() -> Array:
        median = _by_sorting(taps) if taps.unrolled else _by_counting(taps)
        if not is_float(x.dtype):
            return median
        return jnp.where(taps.total(lambda tap: tap.values[0] == nan, counter) > 0, nan, median)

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


def _by_sorting(taps: Taps) -> Array:
    every = taps.reduce(lambda tap: [tap], operator.add, list[Tap]())
    largest = np.array(np.iinfo(taps.arrays[0].dtype).max)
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


def _by_counting(taps: Taps) -> Array:
    keys, counter = taps.arrays[0], taps.window.winner_dtype
    cells, limits = taps.total(lambda _: jnp.ones((), bool), counter), np.iinfo(keys.dtype)

    def settle(i: Array, found: Array) -> Array:
        # For signed keys, the first addition wraps around to 0.
        candidate = found + (np.ones((), keys.dtype) << (limits.bits - 1 - i).astype(keys.dtype))
        below = taps.total(lambda tap: tap.values[0] < candidate, counter)
        return jnp.where(below < cells - cells // 2, candidate, found)

    lowest = jnp.full_like(keys, np.array(limits.min, keys.dtype), shape=taps.shape)
    return masked(lax.fori_loop(0, limits.bits, settle, lowest), cells > 0, 0)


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
