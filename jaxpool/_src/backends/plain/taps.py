"""Visits the taps of sliding windows one at a time, with no array much larger than the input."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpool._src.geometry.cells import along, masked
from jaxpool._src.geometry.padding import is_thin, pad_along, padded_axis
from jaxpool._src.geometry.separable import UNROLLED, tap_slice, with_overhang
from jaxpool._src.geometry.sources import source_cells
from jaxpool._src.geometry.symbolic import in_range, int32, surely_at_least
from jaxpool._src.geometry.tables import starts
from jaxpool._src.geometry.window import Sliding, Window

T = TypeVar("T")

# A longer loop runs in blocks of this many turns, which keeps the rounding errors of a sum small.
_BLOCK = 256


def fold_range(
    part: Callable[[Array], T], count: int, combine: Callable[[T, T], T], nothing: T
) -> T:
    """Combines `part(0)` to `part(count - 1)` in a loop. `nothing` is the result for no part."""

    def loop(part: Callable[[Array], T], count: int) -> T:
        # Without the checkpoint, a transposed loop would keep arrays for every turn.
        kept = jax.checkpoint(part, prevent_cse=False)
        steps = lax.iota(jnp.int32, count)
        return lax.scan(lambda done, i: (combine(done, kept(i)), None), nothing, steps)[0]

    def block(number: Array) -> T:
        return loop(lambda i: part(number * _BLOCK + i), _BLOCK)

    blocks, rest = divmod(count, _BLOCK)
    if blocks < 2:
        return loop(part, count)
    most = fold_range(block, blocks, combine, nothing)
    return combine(most, loop(lambda i: part(count - rest + i), rest)) if rest else most


class Tap(NamedTuple):
    """One tap of every window.

    Attributes:
        number: Its row-major number in the window.
        values: What each of the arrays holds there.
        present: Where it takes part, or None if it does everywhere.
    """

    number: int | Array
    values: Sequence[Array]
    present: Array | None

    def where_present(self, condition: Array) -> Array:
        return condition if self.present is None else condition & self.present


class Taps:
    """The taps of `arrays`, under the given windows.

    If `unrolled`, they are visited without a loop.
    """

    def __init__(
        self,
        window: Window,
        arrays: Sequence[Array],
        mask: Array | None,
        sharded: bool = False,
        unrolled: bool = False,
    ) -> None:
        self.window, self.unrolled = window, unrolled
        self.arrays, self.masked = arrays if mask is None else [*arrays, mask], mask is not None
        self.axes = list(window.sliding.items())
        self.shape = self.window.with_spatial(arrays[0].shape, self.window.outs)
        # Slices are faster than gathers. In a loop, they pay only along the last axis, and only
        # while its padding adds little.
        last = [(d, a) for d, a in self.axes[-1:] if surely_at_least(a.size, 2 * (a.low + a.high))]
        sliced = self.axes if unrolled else last
        self.padded = {dim: padded_axis(axis) for dim, axis in sliced if is_thin(axis)}
        for dim, axis in self.axes:
            if dim in self.padded:
                padded = [pad_along(x, dim, axis, sharded=sharded) for x in self.arrays]
                self.arrays = [with_overhang(x, dim, self.padded[dim]) for x in padded]

    def reduce(self, term: Callable[[Tap], T], combine: Callable[[T, T], T], nothing: T) -> T:
        """Combines a term for each tap, in their order. `nothing` is the result for no tap."""

        def visit(arrays: Sequence[Array], taps: list[int | Array]) -> T:
            if len(taps) == len(self.axes):
                return term(self._tap(arrays, taps))
            dim, axis = self.axes[len(taps)]

            def part(tap: int | Array) -> T:
                return visit([self._read(x, dim, axis, tap) for x in arrays], [*taps, tap])

            if self.unrolled or (dim in self.padded and axis.kernel <= UNROLLED):
                return functools.reduce(combine, map(part, range(axis.kernel)))
            return fold_range(part, axis.kernel, combine, nothing)

        return visit(self.arrays, [])

    def total(self, term: Callable[[Tap], Array], dtype: jnp.dtype) -> Array:
        """The sum of a term over the taps that take part."""
        zeros = jnp.zeros_like(self.arrays[0], dtype, self.shape)

        def kept(tap: Tap) -> Array:
            return jnp.broadcast_to(masked(term(tap).astype(dtype), tap.present, 0), self.shape)

        return self.reduce(kept, lax.add, zeros)

    def _read(self, x: Array, dim: int, axis: Sliding, tap: int | Array) -> Array:
        """Reads a tap along one axis. What it gives where no cell is copied does not matter."""
        if dim in self.padded:
            return tap_slice(x, dim, self.padded[dim], tap)
        cells = source_cells(starts(axis) + tap * axis.dilation, axis)
        return jnp.take(x, cells, axis=dim, mode="clip")

    def _tap(self, arrays: Sequence[Array], taps: Sequence[int | Array]) -> Tap:
        split = len(arrays) - self.masked
        values, conditions = list(arrays[:split]), list(arrays[split:])
        number: int | Array = 0
        # Where the tap is no padded zero, and where it is a cell or padding that holds something.
        real: list[Array] = []
        reached: list[Array] = []
        for (dim, axis), tap in zip(self.axes, taps, strict=True):
            number = number * axis.kernel + tap
            position = along(starts(axis) + tap * axis.dilation, dim, len(self.shape))
            if axis.mode in (None, "zeros") and not (
                axis.low == 0 and surely_at_least(0, axis.beyond)
            ):
                inside = in_range(position, axis.size)
                (real if axis.mode else reached).append(inside)
            if axis.mode and not surely_at_least(axis.high, axis.beyond):
                reached.append(position < int32(axis.size + axis.high))
        if real:
            inside = functools.reduce(jnp.logical_and, real)
            values = [masked(value, inside, 0) for value in values]
            conditions = [kept | ~inside for kept in conditions]
        conditions += reached
        present = functools.reduce(jnp.logical_and, conditions) if conditions else None
        return Tap(number, values, present)
