"""Padding modes where the padding is too wide to write out at once.

The taps of a window are cut into *parts*, each of which reads a copy that is not much larger than
the input and the output. A part is pooled like any window, and the parts' results are combined.
"""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src import operations as ops
from jaxpool._src.backends.plain.taps import fold_range
from jaxpool._src.geometry.cells import along, divided, masked
from jaxpool._src.geometry.padding import is_thin, pad_along, padded_axis, read_along
from jaxpool._src.geometry.window import Divisor, Sliding, Window
from jaxpool._src.numerics.dtypes import accumulator, is_float, sum_dtype
from jaxpool._src.operations.base import Apply, Arrays

T = TypeVar("T")


def _part_length(axis: Sliding) -> int | None:
    """The number of taps in a part, or None if the axis can be padded as a whole."""
    room = axis.size + 2 * axis.out
    if is_thin(axis) or axis.low + axis.size + axis.high <= room:
        return None
    # Longer parts pay only where neighbouring windows share the cells of the copy.
    shared = (room - (axis.out - 1) * axis.stride - 1) // axis.dilation + 1
    most = max(shared, axis.size // (2 * axis.out), 1)
    fewest = -(-axis.kernel // most)
    # A shorter last part has to be compiled apart from the others.
    even = (count for count in range(fewest, 2 * fewest)[:100] if axis.kernel % count == 0)
    return axis.kernel // next(even, fewest)


def _copy_of(axis: Sliding, taps: int) -> tuple[Sliding, Array]:
    """The windows on the copy that a part reads, and its cells' distances from the first."""
    part = Sliding(0, axis.out, taps, axis.stride, axis.dilation)
    if part.beyond <= axis.out * taps:
        return replace(part, size=part.beyond), lax.iota(np.int32, part.beyond)
    # Most cells would not be read, so the copy holds the taps of one window after another.
    window, tap = jnp.divmod(lax.iota(np.int32, axis.out * taps), taps)
    distances = window * axis.stride + tap * axis.dilation
    return Sliding(axis.out * taps, axis.out, taps, taps), distances


@dataclass(frozen=True)
class _Part:
    """Some taps of the windows `whole`. `cuts` has the first and their number for each cut axis."""

    whole: Window
    cuts: dict[int, tuple[Array | int, int]]

    @property
    def window(self) -> Window:
        """The windows of these taps, on the array that `read` gives."""
        axes = [
            _copy_of(axis, self.cuts[dim][1])[0] if dim in self.cuts else padded_axis(axis)
            for dim, axis in self.whole.sliding.items()
        ]
        return Window(axes, self.whole.dims)

    def read(self, x: Array, zero: float = 0, absent: np.ndarray | float = 0) -> Array:
        """The copy, with `zero` in the mode "zeros" and `absent` past the end of the padding."""
        axes, present = self.whole.sliding, []
        for dim, (first, taps) in self.cuts.items():
            axis = axes.pop(dim)
            position = _copy_of(axis, taps)[1] + (first * axis.dilation - axis.low)
            x = read_along(x, dim, axis, position, zero)
            if axis.beyond > axis.high:
                present.append(along(position < axis.size + axis.high, dim, x.ndim))
        for dim, axis in axes.items():
            x = pad_along(x, dim, axis, zero, sharded=True)
        return masked(x, functools.reduce(jnp.logical_and, present), absent) if present else x

    def number(self, tap: Array) -> Array:
        """The number in the whole window of a tap of this part."""
        kernels, number = self.whole.kernels, jnp.zeros_like(tap)
        for i, within in enumerate(jnp.unravel_index(tap, self.window.kernels)):
            first, _ = self.cuts.get(self.whole.dims[i], (0, 0))
            number += (first + within) * math.prod(kernels[i + 1 :])
        return number


def _over_parts(
    window: Window, pool: Callable[[_Part], T], combine: Callable[[T, T], T], nothing: T
) -> T:
    lengths = {dim: n for dim, axis in window.sliding.items() if (n := _part_length(axis))}

    def visit(cuts: dict[int, tuple[Array | int, int]]) -> T:
        if len(cuts) == len(lengths):
            return pool(_Part(window, cuts))
        dim, length = list(lengths.items())[len(cuts)]
        count, rest = divmod(window.sliding[dim].kernel, length)
        most = fold_range(
            lambda i: visit(cuts | {dim: (i * length, length)}), count, combine, nothing
        )
        return combine(most, visit(cuts | {dim: (count * length, rest)})) if rest else most

    return visit({})


def _filled(operation: Any, x: Array, value: np.ndarray | int, dtype: np.dtype) -> Array:
    return jnp.full_like(x, value, dtype, shape=operation.result(x, dtype).shape)


def _added(operation: Any, pool: Callable[[_Part], Array], x: Array, dtype: np.dtype) -> Array:
    return _over_parts(operation.window, pool, lax.add, _filled(operation, x, 0, dtype))


def _divided(operation: ops.Divided, total: Array) -> Array:
    divisor: Divisor = "padded" if isinstance(operation.divisor, str) else operation.divisor
    return divided(total, operation.window, divisor)


def _sum(apply: Apply, operation: ops.WindowSum, x: Array, mask: Array | None = None) -> Array:
    dtype = sum_dtype(x.dtype)
    wide = masked(x.astype(accumulator(dtype)) if is_float(dtype) else x, mask, 0)

    def pool(part: _Part) -> Array:
        return apply(ops.WindowSum(part.window), part.read(wide))

    return _divided(operation, _added(operation, pool, x, sum_dtype(wide.dtype))).astype(dtype)


def _spread(apply: Apply, operation: ops.WindowSpread, g: Array) -> Array:
    shares = _divided(operation, g.astype(accumulator(g.dtype)))

    def spread(part: _Part) -> Array:
        return operation.apply_transpose(part.read, apply(ops.WindowSpread(part.window), shares))

    return _added(operation, spread, g, shares.dtype).astype(g.dtype)


def _weighted(apply: Apply, operation: ops.Weighted, value: Array, x: Array, scale: Array) -> Array:
    def move(part: _Part) -> Array:
        on_part, cells = replace(operation, window=part.window), part.read(x)
        if operation.backward:
            return operation.apply_transpose(part.read, apply(on_part, value, cells, scale))
        return apply(on_part, part.read(value), cells, scale)

    return _added(operation, move, value, value.dtype)


def _extreme(apply: Apply, operation: ops.WindowMax, x: Array, mask: Array | None = None) -> Array:
    def reduce(plain: ops.WindowMax, x: Array, zero: float) -> Array:
        monoid = plain.order.monoid(x.dtype)

        def pool(part: _Part) -> Array:
            return apply(replace(plain, window=part.window), part.read(x, zero, monoid.identity))

        nothing = _filled(plain, x, monoid.identity, x.dtype)
        return _over_parts(plain.window, pool, monoid.combine, nothing)

    values = reduce(
        replace(operation, masked=False), masked(x, mask, operation.order.loser(x.dtype)), 0
    )
    if mask is None:
        return values
    return masked(values, reduce(ops.WindowMax(operation.window), mask, 1), 0)


def _winners(
    apply: Apply, operation: ops.WindowArgmax, x: Array, mask: Array | None = None
) -> Arrays:
    window = operation.window
    if mask is None and any(axis.beyond > axis.high for axis in window.sliding.values()):
        mask = jnp.ones(window.with_spatial((1,) * x.ndim, window.sizes), bool)

    def pool(part: _Part) -> tuple[Array, Array]:
        masks = [] if mask is None else [part.read(mask, 1)]
        on_part = replace(operation, window=part.window, masked=bool(masks))
        values, winner = apply(on_part, part.read(x), *masks)
        found = winner != on_part.window.no_winner
        return values, masked(part.number(winner.astype(np.int32)), found, -1)

    nothing = _filled(operation, x, 0, x.dtype), _filled(operation, x, -1, np.dtype(np.int32))
    values, winner = _over_parts(window, pool, operation.order.better, nothing)
    return values, masked(winner.astype(window.winner_dtype), winner >= 0, window.no_winner)


IN_PARTS: Mapping[type, Callable[..., Array | Arrays]] = {
    ops.WindowSum: _sum,
    ops.WindowSpread: _spread,
    ops.WindowMax: _extreme,
    ops.WindowArgmax: _winners,
    ops.RatioSum: _weighted,
    ops.RatioSpread: _weighted,
}
