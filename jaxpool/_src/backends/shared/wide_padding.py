"""Padding modes where the padding is too wide to write out, computed one tap at a time."""

from dataclasses import replace
from functools import partial
from typing import cast

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpool._src.backends.shared.ratios import Step, weighted
from jaxpool._src.backends.shared.taps import Tap, Taps
from jaxpool._src.geometry.cells import divisors, masked
from jaxpool._src.geometry.symbolic import int32
from jaxpool._src.geometry.window import Divisor
from jaxpool._src.numerics.division import divide
from jaxpool._src.numerics.dtypes import accumulator, sum_dtype
from jaxpool._src.numerics.monoids import Order
from jaxpool._src.operations.base import Apply, Arrays, Operation
from jaxpool._src.operations.filters import Filter, WithMode
from jaxpool._src.operations.norms import Weighted, WindowNorm
from jaxpool._src.operations.windows import WindowArgmax, WindowMax, WindowSpread, WindowSum


def by_taps(operation: WithMode[object], x: Array, *others: Array) -> Array | Arrays:
    wide = x.astype(accumulator(x.dtype))
    match inner := operation.inner:
        case WindowSum():
            return _sum(operation, inner.divisor, wide, *others).astype(sum_dtype(x.dtype))
        case WindowSpread():
            forward = partial(_sum, operation, inner.divisor, mask=others[0] if others else None)
            return operation.apply_transpose(forward, wide).astype(x.dtype)
        case WindowMax():
            return _extreme(operation, inner.order, x, *others)[0]
        case WindowArgmax():
            return _extreme(operation, inner.order, x, *others)
        case Weighted():
            return weighted(_step(operation), inner, x, *others)
        case WindowNorm():
            return inner.expand(cast(Apply, partial(_part, operation)), x)
    raise NotImplementedError(f"{inner.name} takes no padding mode.")


def _part(whole: WithMode[object], part: Operation[object], *operands: Array) -> Array | Arrays:
    return by_taps(replace(whole, inner=part), *operands)


def _sum(operation: Filter, divisor: Divisor, x: Array, mask: Array | None = None) -> Array:
    total = Taps(operation, [x], mask).total(lambda tap: tap.values[0], x.dtype)
    by: Divisor = "padded" if isinstance(divisor, str) else divisor
    return total if by == 1 else divide(total, divisors(operation.window, by, x.ndim))


def _extreme(operation: Filter, order: Order, x: Array, mask: Array | None = None) -> Arrays:
    taps, window = Taps(operation, [x], mask), operation.window

    def entry(tap: Tap) -> tuple[Array, Array]:
        number = masked(int32(tap.number), tap.present, -1)
        return jnp.broadcast_to(tap.values[0], taps.shape), jnp.broadcast_to(number, taps.shape)

    zeros = jnp.zeros_like(x, shape=taps.shape)
    values, winner = taps.reduce(entry, order.better, (zeros, jnp.full_like(zeros, -1, np.int32)))
    return values, masked(winner.astype(window.winner_dtype), winner >= 0, window.no_winner)


def _step(operation: WithMode[object]) -> Step:
    def pool(inner: Weighted, value: Array, x: Array, scale: Array) -> Array:
        taps = Taps(operation, [value, x], None)
        return taps.total(lambda tap: inner.weigh(tap.values[0], tap.values[1], scale), x.dtype)

    def spread(inner: Weighted, g: Array, x: Array, scale: Array) -> Array:
        return operation.apply_transpose(lambda value: pool(inner, value, x, scale), g)

    return Step(lambda x: _extreme(operation, Order.MAX, x)[0], pool, spread)
