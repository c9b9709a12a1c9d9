"""Runs a schedule of passes: reductions, winners, and the transposes of both.

Each traversal emits all passes but the last, and returns that one as a function. The caller either
runs it apart, as the input of a further pass, or calls it, so that what follows fuses into it.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src import operations as ops
from jaxpool._src.backends.plain.ratios import Move, Step, chain
from jaxpool._src.backends.xla.passes import Gathers, Padded, Pass, Term
from jaxpool._src.backends.xla.schedule import Chain, Schedule, Union
from jaxpool._src.geometry.cells import masked
from jaxpool._src.numerics.dtypes import accumulator, is_float
from jaxpool._src.numerics.monoids import Monoid, Order, sums

T = TypeVar("T")

# A winner is found as the least *key* of its window. A tap's key is its number, negated if the
# window holds NaN, plus `_LOST` unless the tap holds the extreme. The least key therefore belongs
# to the first extreme, or to the last NaN.
MOST_KEYS = 2**28
_LOST = np.array(2 * MOST_KEYS, np.int32)
_LEAST = Monoid(lax.min, _LOST, selects=True)


def _no_tap(dtype: np.dtype) -> np.ndarray:
    return np.array(np.iinfo(dtype).max, dtype)


def _penalty(value: Array, best: Array) -> Array:
    return jnp.where((value == best) | (value != value), np.int32(0), _LOST)


def _key(number: Array | int, penalty: Array, best: Array, inner: Array | None = None) -> Array:
    """The key of a tap, which may itself be the winner `inner` of an earlier pass."""
    number = jnp.asarray(number, np.int32)
    if inner is not None:
        number += inner.astype(np.int32)
    key = penalty + jnp.where(best != best, -number, number)
    return key if inner is None else jnp.where(inner == _no_tap(inner.dtype), _LOST, key)


def _winner(key: Array, dtype: np.dtype) -> Array:
    return jnp.where(key < MOST_KEYS, jnp.abs(key), np.int32(_no_tap(dtype))).astype(dtype)


class Traversal:
    """The ways to run a schedule, for any compiler that respects barriers."""

    def apart(self, compute: Callable[[], T]) -> T:
        """Runs `compute` in loops of its own, so that later passes do not redo it for each tap."""
        return lax.optimization_barrier(compute())

    def reduce(
        self, passes: Schedule, x: Array, monoid: Monoid, mask: Array | None = None
    ) -> Callable[[], Array]:
        """Combines the unmasked cells of each window, in the dtype of the monoid."""
        if isinstance(passes, Chain):
            first = self.apart(self.reduce(passes.first, x, monoid, mask))
            return self.reduce(passes.second, first, monoid)
        if isinstance(passes, Union):
            parts = [self.reduce(part, x, monoid, mask) for part in passes.parts.values()]
            return lambda: functools.reduce(monoid.combine, [part() for part in parts])

        inputs = [Padded(x, monoid.identity.astype(x.dtype))]
        if mask is not None:
            inputs.append(Padded(mask, np.array(False)))

        # XLA would round a bfloat16 maximum after every tap, with conversions both ways.
        dtype = monoid.identity.dtype
        wide = accumulator(dtype) if is_float(dtype) else dtype
        widened = replace(monoid, identity=monoid.identity.astype(wide))

        def term(_: object, value: Array, kept: Array | None = None) -> Array:
            return masked(value.astype(wide), kept, widened.identity)

        return lambda: passes.fold(term, widened, inputs).astype(dtype)

    def argmax(
        self,
        passes: Schedule,
        order: Order,
        found: Sequence[Array],
        dtype: np.dtype,
        weight: int,
        offset: int,
    ) -> Callable[[], tuple[Array, Array]]:
        """Each window's extreme and winner.

        Args:
            passes: The schedule.
            order: Whether the largest or the smallest value wins.
            found: The values, and then their winners if they come from earlier passes.
            dtype: The dtype of winners.
            weight: What one step in the tap numbers of `passes` adds to a winner.
            offset: What their first tap adds.
        """
        if isinstance(passes, Chain):
            weights = (weight * passes.base, weight)[:: 1 if passes.first_is_major else -1]
            first = self.apart(self.argmax(passes.first, order, found, dtype, weights[0], offset))
            return self.argmax(passes.second, order, first, dtype, weights[1], 0)
        if isinstance(passes, Union):
            # A maximum may overlap its short windows, so it never needs a second part.
            [(skipped, part)] = passes.parts.items()
            return self.argmax(part, order, found, dtype, weight, offset + skipped * weight)

        def term(tap: Array | int, penalty: Array, *others: Array) -> Array:
            *inner, best = others
            return _key(tap * weight + offset, penalty, best, *inner)

        def compute() -> tuple[Array, Array]:
            x, *earlier = found
            extreme = self.reduce(passes, x, order.monoid(x.dtype))
            # Gathers that two loops share would be written out.
            best = self.apart(extreme) if isinstance(passes, Gathers) else extreme()
            inputs = [Padded(x, _LOST, _penalty), *(Padded(y, _no_tap(dtype)) for y in earlier)]
            return best, _winner(passes.fold(term, _LEAST, inputs, [best]), dtype)

        return compute

    def _unfold(
        self,
        one: Pass,
        term: Term,
        monoid: Monoid,
        outputs: Sequence[Padded],
        dtype: np.dtype,
        inputs: Sequence[Array] = (),
    ) -> Array:
        def blocks() -> Array:
            return one.unfold(term, monoid, outputs, inputs).astype(dtype)

        # Fused with the reshape that interleaves them, the blocks would not vectorise.
        return one.merge(self.apart(blocks) if one.interleaves else blocks())

    def spread(
        self, passes: Schedule, g: Array, scale: float, dtype: np.dtype
    ) -> Callable[[], Array]:
        """Adds each window's value, times `scale`, to all of its cells."""
        wide = accumulator(g.dtype)
        if isinstance(passes, Chain):
            between = self.apart(self.spread(passes.second, g, scale, wide))
            return self.spread(passes.first, between, 1, dtype)
        if isinstance(passes, Union):
            parts = [self.spread(part, g, scale, wide) for part in passes.parts.values()]
            return lambda: functools.reduce(lax.add, [part() for part in parts]).astype(dtype)

        def term(tap: Array | np.ndarray, value: Array) -> Array:
            share = value.astype(wide) * scale
            always = isinstance(tap, np.ndarray) and (tap >= 0).all()
            return share if always else jnp.where(tap >= 0, share, 0.0)

        outputs = [Padded(g, np.zeros((), g.dtype))]
        return lambda: self._unfold(passes, term, sums(wide), outputs, dtype)

    def ratios(self, passes: Schedule) -> Step:
        """The weighted sums of an Lp norm, and their transposes."""
        if isinstance(passes, Chain):
            return chain(self.ratios(passes.first), self.ratios(passes.second), self.apart)

        def largest(x: Array) -> Array:
            return self.reduce(passes, x, Order.MAX.monoid(x.dtype))()

        if isinstance(passes, Union):
            _, pools, spreads = zip(*map(self.ratios, passes.parts.values()), strict=True)
            return Step(largest, _added(pools), _added(spreads))

        def pool(operation: ops.Weighted, value: Array, x: Array, scale: Array) -> Array:
            def term(_: object, *arrays: Array) -> Array:
                return operation.weigh(*arrays)

            zero = np.zeros((), x.dtype)
            return passes.fold(term, sums(x.dtype), [Padded(value, zero), Padded(x, zero)], [scale])

        def spread(operation: ops.Weighted, g: Array, x: Array, scale: Array) -> Array:
            def term(tap: Array, g: Array, scale: Array, x: Array) -> Array:
                return jnp.where(tap >= 0, operation.weigh(g, x, scale), 0.0)

            outputs = [Padded(g, np.zeros((), g.dtype)), Padded(scale, np.array(np.inf, g.dtype))]
            return self._unfold(passes, term, sums(g.dtype), outputs, g.dtype, [x])

        return Step(largest, pool, spread)

    def put(
        self, passes: Schedule, g: Array, tap: Array, later: Sequence[Array], dtype: np.dtype
    ) -> Callable[[], list[Array]]:
        """Adds each window's value at its `tap`, for the winners of an extreme.

        A chain is undone one pass at a time, so a winner is split into one tap for each pass. The
        taps for the passes still to undo are in `later`, and move along with the values. Windows
        that reach the same cell between two passes agree on them, because they are the winner of
        one short window.
        """
        wide, none = accumulator(g.dtype), _no_tap(tap.dtype)
        if isinstance(passes, Chain):
            first, second = self.apart(lambda: _digits(passes, tap))
            g, first, *rest = self.apart(self.put(passes.second, g, second, [first, *later], wide))
            return self.put(passes.first, g, first, rest, dtype)
        if isinstance(passes, Union):
            [(skipped, part)] = passes.parts.items()
            return self.put(part, g, jnp.where(tap == none, none, tap - skipped), later, dtype)

        def move(values: Array, monoid: Monoid, dtype: np.dtype) -> Array:
            def term(number: np.ndarray, value: Array, winner: Array) -> Array:
                hit = winner.astype(np.int32) == number.astype(np.int32)
                return jnp.where(hit, value.astype(monoid.identity.dtype), monoid.identity)

            outputs = [Padded(values, monoid.identity.astype(values.dtype)), Padded(tap, none)]
            return self._unfold(passes, term, monoid, outputs, dtype)

        least = Order.MIN.monoid(tap.dtype)
        return lambda: [move(g, sums(wide), dtype), *(move(d, least, tap.dtype) for d in later)]


def _added(moves: Sequence[Move]) -> Move:
    return lambda *operands: functools.reduce(lax.add, [move(*operands) for move in moves])


def _digits(passes: Chain, tap: Array) -> tuple[Array, Array]:
    """The tap numbers for the first and the second part of a chain."""
    base, none = np.array(passes.base, tap.dtype), _no_tap(tap.dtype)
    major = jnp.minimum(lax.div(tap, base), passes.major.cells - 1)
    first, second = (major, tap - major * base)[:: 1 if passes.first_is_major else -1]
    return first, jnp.where(tap == none, none, second)
