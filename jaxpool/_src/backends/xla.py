"""The tuned lowerings in pure JAX, and which of them suits a target."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src.backends import indexing, reference
from jaxpool._src.backends.passes import Monoid
from jaxpool._src.backends.reductions import reduce_windows
from jaxpool._src.backends.schedule import Schedule, Scheduler, backward_terms
from jaxpool._src.backends.traversal import MOST_KEYS, Traversal, maxima, sums
from jaxpool._src.cells import divide, divisors, masked, uniform_divisor
from jaxpool._src.compat import CPU_REDUCE_WINDOW_IS_GOOD, Target, is_static
from jaxpool._src.dtypes import accumulator, sum_dtype
from jaxpool._src.window import Anywhere, Divisor, Sliding, Window

# Above this many cells, `reduce_window` gets one axis at a time.
_REDUCE_AT_ONCE = 27
# Passes win on the CPU for 3×3 at stride 1, and lose from 5×5 up.
_SCATTER_ABOVE = 16


@dataclass(frozen=True)
class Xla:
    """The `"xla"` implementation.

    On this process's CPU, everything runs as a schedule of passes. Elsewhere, forward passes are
    `reduce_window`, which accelerators run well, and converters and the partitioner know.
    """

    target: Target

    @property
    def _traversal(self) -> Traversal:
        return Traversal(self.target.local_cpu)

    def _schedule(self, window: Window, *, backward: bool, overlap: bool) -> Schedule:
        return Scheduler(self.target.local_cpu, backward, overlap)(window)

    def _reduce(self, x: Array, mask: Array | None, window: Window, monoid: Monoid) -> Array:
        if self.target.local_cpu:
            if mask is None and monoid.combine is lax.max and _reduce_window_wins(x.dtype, window):
                return reduce_windows(x, window, *monoid)
            overlap, widens = monoid.combine is lax.max, monoid.identity.dtype != x.dtype
            passes = Scheduler(True, backward=False, overlap=overlap, widens=widens)(window)
            return self._traversal.reduce(passes, x, monoid, mask)()
        x = masked(x.astype(monoid.identity.dtype), mask, monoid.identity)
        for part in _by_axis(window):
            if self.target.cpu and monoid.combine is lax.max:
                x = reference.window_max(x, part)  # It restores the NaNs that the CPU drops.
            else:
                x = reduce_windows(x, part, *monoid)
        return x

    def window_sum(
        self, x: Array, window: Window, divisor: Divisor, mask: Array | None = None
    ) -> Array:
        total = self._reduce(x, mask, window, sums(_narrowest_sum(x.dtype, window)))
        by = uniform_divisor(window, divisor)
        if by is not None and abs(by).bit_count() == 1:
            total = total if by == 1 else total * (1 / by)
        elif self.target.local_cpu:
            total = divide(total, divisors(window, divisor, x.ndim))
        else:
            # Only the CPU compiler drops `divide`'s barrier in time to fuse the divisor.
            total /= lax.optimization_barrier(divisors(window, divisor, x.ndim).astype(total.dtype))
        return total.astype(sum_dtype(x.dtype))

    def window_spread(self, g: Array, window: Window, divisor: Divisor) -> Array:
        if not _has_schedule(window):
            return reference.window_spread(g, window, divisor)
        passes = self._schedule(window, backward=True, overlap=False)
        if by := uniform_divisor(window, divisor):
            return self._traversal.spread(passes, g, 1 / by, g.dtype)()
        wide = accumulator(g.dtype)
        shares = g.astype(wide) / divisors(window, divisor, g.ndim).astype(wide)
        return self._traversal.spread(passes, shares, 1, g.dtype)()

    def _comparable(self, x: Array) -> Array:
        """The CPU compares float16 one value at a time, six times slower than a widened copy."""
        if x.dtype == np.float16 and self.target.local_cpu:
            return self._traversal.apart(lambda: x.astype(np.float32))
        return x

    def window_max(self, x: Array, window: Window, mask: Array | None = None) -> Array:
        wide = self._comparable(x)
        return self._reduce(wide, mask, window, maxima(wide.dtype)).astype(x.dtype)

    def window_argmax(self, x: Array, window: Window) -> tuple[Array, Array]:
        if not _has_schedule(window):
            return reference.window_argmax(x, window)
        passes = self._schedule(window, backward=False, overlap=True)
        found = self._traversal.argmax(passes, [self._comparable(x)], window.winner_dtype, 1, 0)
        # Apart, or the backward pass would find each winner again for every cell of its window.
        values, winner = self._traversal.apart(found)
        return values.astype(x.dtype), winner

    def put(self, g: Array, winner: Array, window: Window) -> Array:
        if not _has_schedule(window) or (self.target.local_cpu and _scatter_wins(window)):
            return self._indexing(g, window).put(g, winner, window)
        passes = self._schedule(window, backward=True, overlap=True)
        return self._traversal.put(passes, g, winner, [], g.dtype)()[0]

    def take(self, x: Array, winner: Array, window: Window) -> Array:
        if not (self.target.partitioned and _has_schedule(window)):
            return self._indexing(x, window).take(x, winner, window)
        # A gather would collect a sharded axis on every device; this exchanges halos.
        zeros = jnp.zeros(winner.shape, x.dtype)
        return jax.vjp(lambda g: self.put(g, winner, window), zeros)[1](x)[0]

    def place(self, values: Array, indices: Array, window: Window) -> Array:
        return self._indexing(values, window).place(values, indices, window)

    def _indexing(self, x: Array, window: Window) -> Any:
        """The back end for gathers and scatters."""
        flat = self.target.local_cpu and indexing.fits(x.shape, window)
        return indexing if flat else reference


def _has_schedule(window: Window) -> bool:
    sliding = not isinstance(window.axes[0], Anywhere)
    return sliding and is_static(*window.sizes) and window.cells < MOST_KEYS


def _reduce_window_wins(dtype: Any, window: Window) -> bool:
    """Where it is good at all, it beats slices at the maxima of small, disjoint windows."""
    disjoint = all(isinstance(axis, Sliding) and axis.span <= axis.stride for axis in window.axes)
    small = window.cells <= 4 and window.channels_last and dtype == np.float32
    return CPU_REDUCE_WINDOW_IS_GOOD and disjoint and small


def _scatter_wins(window: Window) -> bool:
    """A scatter costs the same for any window, which pays once many windows share a cell."""
    sliding = [axis for axis in window.axes if isinstance(axis, Sliding)]
    return len(sliding) < window.rank or backward_terms(sliding) > _SCATTER_ABOVE


def _by_axis(window: Window) -> list[Window]:
    """Windows that, one after another, amount to `window`."""
    whole = all(isinstance(axis, Sliding) and axis.whole for axis in window.axes)
    if whole or not is_static(window.cells) or window.cells <= _REDUCE_AT_ONCE:
        return [window]
    done = [Sliding(out, out, 1) for out in window.outs]
    waiting = [Sliding(size, size, 1) for size in window.sizes]
    return [
        replace(window, axes=(*done[:i], axis, *waiting[i + 1 :]))
        for i, axis in enumerate(window.axes)
    ]


def _narrowest_sum(dtype: Any, window: Window) -> np.dtype:
    """16 bits where they hold any sum of 8-bit integers, which halves the arrays in between."""
    small = is_static(window.cells) and window.cells <= 128
    return np.dtype(np.int16) if small and dtype in (np.int8, np.uint8) else accumulator(dtype)
