"""Any operation over windows, from a *stack*: the cells of all windows, along one more axis.

Most go one spatial axis at a time, so that a stack is only as many times larger than the result as
a window is long. NaN and infinities come out as they do in JAX. No window here has a padding mode.
"""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src import operations as ops
from jaxpool._src.backends.plain.reductions import shrinking_first
from jaxpool._src.converters.nodes import smallest, take, take_along
from jaxpool._src.geometry.cells import divisors, masked, may_be_empty
from jaxpool._src.geometry.symbolic import int32, is_static, surely_at_least
from jaxpool._src.geometry.tables import cells_of
from jaxpool._src.geometry.window import Axis, Sliding, Window
from jaxpool._src.numerics.dtypes import accumulator, is_float, sum_dtype
from jaxpool._src.numerics.monoids import Order
from jaxpool._src.numerics.special import finite
from jaxpool._src.operations.base import Arrays

# Past this many elements, windows that overlap much are refused. A symbolic size counts as 1.
LARGEST_STACK = 2**30


def _known_size(x: Array) -> int:
    return math.prod(filter(is_static, x.shape))


class Stack(NamedTuple):
    """Stacks the windows along one spatial axis. The new axis, `rows`, comes just before it."""

    dim: int
    axis: Axis

    @property
    def rows(self) -> int:
        return self.dim - 1

    def of(self, x: Array, fill: np.ndarray | float) -> Array:
        """The stack of `x`, with `fill` below the cells of a window that has fewer than others."""
        axis = self.axis
        if isinstance(axis, Sliding) and axis.whole:
            return jnp.expand_dims(x, self.dim)
        position, _, real = self._entries()
        cells = take(x, position, self.dim)
        if _known_size(cells) > max(LARGEST_STACK, 2 * _known_size(x)):
            raise NotImplementedError(
                f"it would gather its windows in an array of shape {cells.shape}, which has more "
                f"than {LARGEST_STACK:,} elements"
            )
        inside = isinstance(axis, Sliding) and axis.low == 0 and surely_at_least(0, axis.beyond)
        return cells if inside else masked(cells, self._placed(real), fill)

    def taps(self) -> Array:
        """The number of each entry of a stack among the taps of its window, along this axis."""
        return self._placed(self._entries()[1])

    def _entries(self) -> Arrays:
        table = cells_of(self.axis)
        rows = table.rows if is_static(table.rows) else self.axis.kernel
        return table.at(lax.broadcasted_iota(np.int32, (rows, 1), 0))

    def _placed(self, table: Array) -> Array:
        return jnp.expand_dims(table, range(2, 1 - self.dim))


def _stacks(window: Window) -> list[Stack]:
    return [Stack(dim, axis) for dim, axis in shrinking_first(window.by_dim)]


def extreme(x: Array, order: Order, dim: int) -> Array:
    """The maximum or minimum along an axis. ONNX Runtime's own would lose a NaN."""
    best = x.max(dim) if order is Order.MAX else x.min(dim)
    return masked(best, ~(x != x).any(dim), np.nan) if is_float(x.dtype) else best


def _winners(x: Array, numbers: Array, chosen: Array, dim: int) -> Array:
    """The lowest number of a chosen value, or else the highest of a NaN. Absent cells have -1."""
    none = np.iinfo(np.int32).max
    first = masked(numbers, (numbers >= 0) & (x == jnp.expand_dims(chosen, dim)), none).min(dim)
    otherwise = masked(numbers, x != x, -1).max(dim) if is_float(x.dtype) else -1
    return jnp.where(first < none, first, otherwise)


def _as_winners(numbers: Array, window: Window) -> Array:
    return masked(numbers.astype(window.winner_dtype), numbers >= 0, window.no_winner)


def window_sum(operation: ops.WindowSum, x: Array) -> Array:
    total = x.astype(accumulator(x.dtype))
    for stack in _stacks(operation.window):
        total = stack.of(total, 0).sum(stack.rows, total.dtype)
    if operation.divisor != 1:
        total /= divisors(operation.window, operation.divisor, x.ndim)
    return total.astype(sum_dtype(x.dtype))


def window_max(operation: ops.WindowMax, x: Array) -> Array:
    for stack in _stacks(operation.window):
        x = extreme(stack.of(x, operation.order.loser(x.dtype)), operation.order, stack.rows)
    return x


def window_argmax(operation: ops.WindowArgmax, x: Array, mask: Array | None = None) -> Arrays:
    window, loser = operation.window, operation.order.loser(x.dtype)
    x, numbers = masked(x, mask, loser), masked(jnp.zeros(x.shape, np.int32), mask, -1)
    for stack in _stacks(window):
        weight = int32(math.prod(window.kernels[window.dims.index(stack.dim) + 1 :]))
        cells, inner = stack.of(x, loser), stack.of(numbers, -1)
        x = extreme(cells, operation.order, stack.rows)
        numbers = masked(inner + stack.taps() * weight, inner >= 0, -1)
        numbers = _winners(cells, numbers, x, stack.rows)
    return x if mask is None else masked(x, numbers >= 0, 0), _as_winners(numbers, window)


def window_norm(operation: ops.WindowNorm, x: Array) -> Array:
    """A window's norm is the norm of the norms of its rows."""
    x = jnp.abs(x)
    for stack in _stacks(operation.window):
        cells = stack.of(x, 0)
        largest = extreme(cells, Order.MAX, stack.rows)
        usable = (largest > 0) & jnp.isfinite(largest)
        ratios = cells / jnp.expand_dims(masked(largest, usable, 1), stack.rows)
        root = (ratios**operation.p).sum(stack.rows) ** (1 / operation.p)
        x = largest * masked(root, usable, 1)
    return x


def blur(operation: ops.Blur, x: Array, coefficients: Array) -> Array:
    window, total, first = operation.window, x.astype(coefficients.dtype), 0
    for dim, axis in window.sliding.items():
        stack, at = Stack(dim, axis), x.ndim + window.dims[0]
        own = lax.slice_in_dim(coefficients, first, first + axis.kernel, axis=at)
        taps = jnp.minimum(stack.taps(), axis.kernel - 1)
        weights = take(jnp.swapaxes(own, at, dim), taps.reshape(taps.shape[:2]), dim)
        total, first = (stack.of(total, 0) * weights).sum(stack.rows), first + axis.kernel
    return total.astype(x.dtype)


def moments(operation: ops.WindowMoments, x: Array, mask: Array | None = None) -> Arrays:
    """Keeps each mean as a rough `centre` and a small `shift`, which an offset does not blur."""
    window, centre = operation.window, masked(x, mask, 0)
    plane = window.with_spatial((1,) * x.ndim, window.sizes)
    count = jnp.ones(plane, x.dtype) if mask is None else mask.astype(x.dtype)
    shift = variance = None
    for stack in _stacks(window):
        counts, centres = stack.of(count, 0), stack.of(centre, 0)
        count = counts.sum(stack.rows, keepdims=True)
        shares = counts / jnp.maximum(count, 1)
        centre = finite((shares * centres).sum(stack.rows, keepdims=True))
        means = centres - centre if shift is None else centres - centre + stack.of(shift, 0)
        shift = (shares * means).sum(stack.rows, keepdims=True)
        terms = shares * (means - shift) * (means - shift)
        terms = terms if variance is None else terms + shares * stack.of(variance, 0)
        variance = terms.sum(stack.rows)
        count, centre, shift = (y.squeeze(stack.rows) for y in (count, centre, shift))
    assert shift is not None and variance is not None
    freedom = count - operation.correction
    return centre + shift, masked(variance * (count / freedom), freedom > 0, 0)


def median(operation: ops.WindowMedian, x: Array, mask: Array | None = None) -> Array:
    """A median is not made of medians, so this stacks all the cells of each window at once."""
    window = operation.window

    def stacked(y: Array, fill: np.ndarray | float) -> Array:
        y = y[..., None]
        for dim, axis in window.by_dim.items():
            stack = Stack(dim - 1, axis)
            y = jnp.moveaxis(stack.of(y, fill), stack.rows, -1)
            y = y.reshape(*y.shape[:-2], y.shape[-2] * y.shape[-1])
        return y

    last = Order.MIN.loser(x.dtype)
    plane = jnp.ones(window.with_spatial((1,) * x.ndim, window.sizes), bool)
    cells = stacked(masked(x, mask, last), last)
    count = stacked(plane if mask is None else mask, False).sum(-1, np.int32, keepdims=True)
    middle = jnp.broadcast_to(jnp.maximum(count - 1, 0) // 2, (*cells.shape[:-1], 1))
    y = take_along(smallest(cells, (cells.shape[-1] + 1) // 2), middle, -1)
    if is_float(x.dtype):
        y = masked(y, ~(cells != cells).any(-1, keepdims=True), np.nan)
    empty = mask is not None or any(map(may_be_empty, window.axes))
    return (masked(y, count > 0, 0) if empty else y).squeeze(-1)
