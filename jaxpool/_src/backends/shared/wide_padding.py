"""Padding modes where the padding is too wide to write out, computed one tap at a time."""

from dataclasses import replace
from functools import partial
from typing import cast

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpool._src import operations as ops
from jaxpool._src.backends.shared.ratios import Step, weighted
from jaxpool._src.backends.shared.taps import Tap, Taps
from jaxpool._src.geometry.cells import divided, masked
from jaxpool._src.geometry.symbolic import int32
from jaxpool._src.geometry.window import Divisor
from jaxpool._src.numerics.dtypes import accumulator, sum_dtype
from jaxpool._src.numerics.monoids import Order
from jaxpool._src.operations.base import Apply, Arrays, Operation


def by_taps(operation: ops.WithMode[object], x: Array, *others: Array) -> Array | Arrays:
    wide = x.astype(accumulator(x.dtype))
    match inner := operation.inner:
        case ops.WindowSum():
            return _sum(operation, inner.divisor, wide, *others).astype(sum_dtype(x.dtype))
        case ops.WindowSpread():
            forward = partial(_sum, operation, inner.divisor, mask=others[0] if others else None)
            return operation.apply_transpose(forward, wide).astype(x.dtype)
        case ops.WindowMax():
            return _extreme(operation, inner.order, x, *others)[0]
        case ops.WindowArgmax():
            return _extreme(operation, inner.order, x, *others)
        case ops.Weighted():
            return weighted(_step(operation), inner, x, *others)
        case ops.WindowNorm():
            return inner.expand(cast(Apply, partial(_part, operation)), x)
    raise NotImplementedError(f"{inner.name} takes no padding mode.")


def _part(whole: ops.WithMode[object], part: Operation[object], *operands: Array) -> Array | Arrays:
    return by_taps(replace(whole, inner=part), *operands)


def _sum(operation: ops.Filter, divisor: Divisor, x: Array, mask: Array | None = None) -> Array:
    total = Taps(operation, [x], mask).total(lambda tap: tap.values[0], x.dtype)
    return divided(total, operation.window, "padded" if isinstance(divisor, str) else divisor)


def _extreme(operation: ops.Filter, order: Order, x: Array, mask: Array | None = None) -> Arrays:
    taps, window = Taps(operation, [x], mask), operation.window

    def entry(tap: Tap) -> tuple[Array, Array]:
        number = masked(int32(tap.number), tap.present, -1)
        return jnp.broadcast_to(tap.values[0], taps.shape), jnp.broadcast_to(number, taps.shape)

    zeros = jnp.zeros_like(x, shape=taps.shape)
    values, winner = taps.reduce(entry, order.better, (zeros, jnp.full_like(zeros, -1, np.int32)))
    return values, masked(winner.astype(window.winner_dtype), winner >= 0, window.no_winner)


def _step(operation: ops.WithMode[object]) -> Step:
    def pool(inner: ops.Weighted, value: Array, x: Array, scale: Array) -> Array:
        taps = Taps(operation, [value, x], None)
        return taps.total(lambda tap: inner.weigh(tap.values[0], tap.values[1], scale), x.dtype)

    def spread(inner: ops.Weighted, g: Array, x: Array, scale: Array) -> Array:
        return operation.apply_transpose(lambda value: pool(inner, value, x, scale), g)

    return Step(lambda x: _extreme(operation, Order.MAX, x)[0], pool, spread)
