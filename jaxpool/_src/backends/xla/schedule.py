"""Breaks a window into passes, so that neither time nor program size grows with its area."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import ClassVar, TypeAlias

from jaxpool._src.backends.xla.passes import Gathers, Pass, Shifts, Slices, Tiles
from jaxpool._src.geometry.tables import is_sparse
from jaxpool._src.geometry.window import Axis, Bins, Sliding, Window

# The most terms in one pass along one axis, and in one pass over all axes. With more, a further
# pass measured faster than the extra reads.
_ALONG_AXIS = 8
_AT_ONCE = 9
# The longest single window that is broken into short ones all the way.
_IN_PASSES = 512


@dataclass(frozen=True)
class Chain:
    """Two schedules, of which `second` pools the output of `first`.

    A tap of the whole is one tap of each. Its number is `major * base + minor`, where `major` is
    the tap of `first` if `first_is_major`, and otherwise the tap of `second`.
    """

    first: "Schedule"
    second: "Schedule"
    first_is_major: bool
    base: int

    @property
    def major(self) -> "Schedule":
        return self.first if self.first_is_major else self.second

    @property
    def cells(self) -> int:
        minor = self.second if self.first_is_major else self.first
        return (self.major.cells - 1) * self.base + minor.cells


@dataclass(frozen=True)
class Union:
    """A window of `cells` taps, in parts. Each is keyed by the number of its first tap."""

    parts: dict[int, "Schedule"]
    cells: int


Schedule: TypeAlias = Pass | Chain | Union


@dataclass(frozen=True)
class Scheduler:
    """Makes schedules that suit any compiler. A subclass adapts the public methods to one.

    Attributes:
        backward: Whether the passes will `unfold`, whose cost differs from that of `fold`.
        overlap: Whether a cell may be met twice, which is harmless to a maximum but not to a sum.
        widens: Whether arrays between passes would have a wider dtype than the input. XLA would
            then write out a widened copy of the input for `Tiles`.
    """

    backward: bool
    overlap: bool
    widens: bool = False
    slices: ClassVar[type[Slices]] = Shifts

    def __call__(self, window: Window) -> Schedule:
        axes = window.by_dim
        sliding = {dim: axis for dim, axis in axes.items() if isinstance(axis, Sliding)}
        if len(sliding) == window.rank:
            if self.terms(sliding.values()) <= self.most_at_once(window):
                return self.slices(sliding)
            if window.whole and not self.widens and self.tiles_win(window.dims[-1]):
                return Tiles(sliding)
        # The innermost axis vectorises worst, so it comes late, on a small array. Only axes that
        # grow come later still.
        moving = [(dim, axis) for dim, axis in axes.items() if axis != Sliding.unchanged(axis.size)]
        inner = self._along(*moving.pop())
        for dim, axis in reversed(moving):
            outer, grows = self._along(dim, axis), axis.out > axis.size
            first, second = (inner, outer) if grows else (outer, inner)
            inner = Chain(first, second, first_is_major=not grows, base=inner.cells)
        return inner

    def terms(self, axes: Iterable[Sliding]) -> int:
        """How many terms one pass over all of `axes` would combine."""
        return math.prod(axis.kernel for axis in axes)

    def most_at_once(self, window: Window) -> int:
        """The most terms for which one pass beats a pass for each axis."""
        return _AT_ONCE

    def can_tile(self, axis: Sliding) -> bool:
        """Whether a reshape can give the taps of these undilated windows an axis of their own."""
        return axis.out == 1

    def tiles_win(self, dim: int) -> bool:
        """Whether a reduction along this dimension is faster than slices."""
        return True

    def _along(self, dim: int, axis: Axis) -> Schedule:
        """The passes for one axis. A long window pools the results of short ones."""
        if isinstance(axis, Bins):
            return Gathers(dim, axis)
        kernel, stride, dilation = axis.kernel, axis.stride, axis.dilation
        if self.terms([axis]) <= _ALONG_AXIS:
            return self.slices({dim: axis})
        # Taps that never leave the padding would only make the arrays in between longer.
        first = min(max(0, -(((axis.out - 1) * stride - axis.low) // dilation)), kernel - 1)
        stop = max(min(kernel, (axis.size - 1 + axis.low) // dilation + 1), first + 1)
        if stop - first < kernel:
            return Union({first: self._along(dim, axis.taps(first, stop))}, kernel)

        if is_sparse(axis):
            return Gathers(dim, axis)

        block = _block(axis, self.widens)
        count, rest = divmod(kernel, block)
        side_by_side = dilation == 1 and self.can_tile(axis)
        uneven = side_by_side and rest and axis.out > 1
        if self.widens and uneven:
            return Gathers(dim, axis)
        if uneven or (side_by_side and not self.widens and self.tiles_win(dim)):
            return Tiles({dim: axis})
        short, long = _without_padding(*axis.factored(block + rest * self.overlap, block, count))
        # Further passes over one very long window would cost more to compile than they save.
        at_once = side_by_side and axis.out == 1 and kernel > _IN_PASSES
        second = Tiles({dim: long}) if at_once else self._along(dim, long)
        chain = Chain(self._along(dim, short), second, False, block)
        if chain.cells == kernel:
            return chain
        remainder = self._along(dim, axis.taps(chain.cells, kernel))
        return Union({0: chain, chain.cells: remainder}, kernel)


def _block(axis: Sliding, widens: bool) -> int:
    """How many taps apart the short windows within a long one are."""
    # If that is a whole number of strides, short windows are needed only once a stride.
    aligned = axis.stride // math.gcd(axis.stride, axis.dilation)
    if 1 < aligned <= axis.kernel // 2:
        return aligned
    # The array of short sums must be smaller than a narrow input.
    if axis.out == 1 and (widens or axis.kernel > _IN_PASSES):
        return _ALONG_AXIS
    if widens and aligned >= axis.kernel:
        return next((block for block in (8, 7, 6, 5) if aligned % block == 0), _ALONG_AXIS)
    even = (block for block in (4, 5, 6, 7, 8, 3) if axis.kernel % block == 0)
    return next(even, min(math.isqrt(axis.kernel), 5))


def _without_padding(short: Sliding, long: Sliding) -> tuple[Sliding, Sliding]:
    """Leaves out the short windows that lie wholly in the padding, as padding of the long ones."""
    skipped = max(0, -((short.span - 1 - short.low) // short.stride))
    kept = max(min(short.out, (short.size - 1 + short.low) // short.stride + 1) - skipped, 1)
    short = replace(short, out=kept, low=short.low - skipped * short.stride)
    return short, replace(long, size=kept, low=skipped)
