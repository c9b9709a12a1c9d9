"""Padding modes where the padding is too wide to write out, computed one tap at a time."""

from collections.abc import Callable, Mapping

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpool._src import operations as ops
from jaxpool._src.backends.plain.ratios import Step, weighted
from jaxpool._src.backends.plain.taps import Tap, Taps
from jaxpool._src.geometry.cells import divided, masked
from jaxpool._src.geometry.symbolic import int32
from jaxpool._src.geometry.window import Window
from jaxpool._src.numerics.dtypes import accumulator, sum_dtype
from jaxpool._src.numerics.monoids import Order
from jaxpool._src.operations.base import Arrays


def _sum(operation: ops.Divided, x: Array, mask: Array | None = None) -> Array:
    window, divisor, wide = operation.window, operation.divisor, accumulator(x.dtype)
    total = Taps(window, [x.astype(wide)], mask).total(lambda tap: tap.values[0], wide)
    mean = divided(total, window, "padded" if isinstance(divisor, str) else divisor)
    return mean.astype(sum_dtype(x.dtype))


def _spread(operation: ops.WindowSpread, g: Array) -> Array:
    wide = g.astype(accumulator(g.dtype))
    return operation.apply_transpose(lambda x: _sum(operation, x), wide).astype(g.dtype)


def _extreme(window: Window, order: Order, x: Array, mask: Array | None = None) -> Arrays:
    taps = Taps(window, [x], mask)

    def entry(tap: Tap) -> tuple[Array, Array]:
        number = masked(int32(tap.number), tap.present, -1)
        return jnp.broadcast_to(tap.values[0], taps.shape), jnp.broadcast_to(number, taps.shape)

    zeros = jnp.zeros_like(x, shape=taps.shape)
    values, winner = taps.reduce(entry, order.better, (zeros, jnp.full_like(zeros, -1, np.int32)))
    return values, masked(winner.astype(window.winner_dtype), winner >= 0, window.no_winner)


def _weighted(operation: ops.Weighted, *operands: Array) -> Array:
    def pool(inner: ops.Weighted, value: Array, x: Array, scale: Array) -> Array:
        taps = Taps(operation.window, [value, x], None)
        return taps.total(lambda tap: inner.weigh(tap.values[0], tap.values[1], scale), x.dtype)

    def spread(inner: ops.Weighted, g: Array, x: Array, scale: Array) -> Array:
        return operation.apply_transpose(lambda value: pool(inner, value, x, scale), g)

    whole = Step(lambda x: _extreme(operation.window, Order.MAX, x)[0], pool, spread)
    return weighted(whole, operation, *operands)


BY_TAPS: Mapping[type, Callable[..., Array | Arrays]] = {
    ops.WindowSum: _sum,
    ops.WindowSpread: _spread,
    ops.WindowMax: lambda op, *operands: _extreme(op.window, op.order, *operands)[0],
    ops.WindowArgmax: lambda op, *operands: _extreme(op.window, op.order, *operands),
    ops.RatioSum: _weighted,
    ops.RatioSpread: _weighted,
}
