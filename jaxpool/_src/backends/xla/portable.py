"""Lowerings for accelerators, and for partitioned and exported programs.

Values alone come from `reduce_window`, which accelerators run well and converters know. The
partitioner turns it, and the padded slices of the other passes, into exchanges between neighbours.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpool._src import operations as ops
from jaxpool._src.backends.plain import exported
from jaxpool._src.backends.plain.indexing import Indexing
from jaxpool._src.backends.plain.reductions import reduce_windows, shrinking_first
from jaxpool._src.backends.xla.lowerings import Lowerings, has_schedule
from jaxpool._src.backends.xla.passes import Padded, Shifts
from jaxpool._src.backends.xla.schedule import Scheduler
from jaxpool._src.backends.xla.traversal import Traversal
from jaxpool._src.geometry.cells import masked
from jaxpool._src.geometry.symbolic import is_static
from jaxpool._src.geometry.window import Sliding, Window
from jaxpool._src.numerics.dtypes import accumulator, is_float
from jaxpool._src.numerics.monoids import Monoid, Order

# Above this many cells, `reduce_window` gets one axis at a time.
_REDUCE_AT_ONCE = 27


class Portable(Lowerings):
    scheduler = Scheduler
    traversal = Traversal()
    indexing = Indexing()

    def reduce(self, x: Array, mask: Array | None, window: Window, monoid: Monoid) -> Array:
        widens = x.dtype.kind in "biu" and monoid.identity.dtype != x.dtype
        on_cpu = "cpu" in self.target.platforms and not self.target.exported
        if widens and on_cpu and has_schedule(window):
            # The CPU compiler would write out a widened copy of the input for `reduce_window`.
            # An exported program accepts that, because LiteRT's converter cannot pad bytes.
            passes = Scheduler(backward=False, overlap=False, widens=True)(window)
            return self.traversal.reduce(passes, x, monoid, mask)()
        x = masked(x.astype(monoid.identity.dtype), mask, monoid.identity)
        reduce = exported.reduce_windows if self.target.exported else reduce_windows
        for part in _by_axis(window):
            x = reduce(x, part, monoid, keeps_nan="cpu" not in self.target.platforms)
        return x

    def window_argmax(self, operation: ops.WindowArgmax, x: Array) -> tuple[Array, Array]:
        window = operation.window
        # The CPU gives each result a loop of its own, and would run the comparisons twice.
        if "cpu" not in self.target.platforms and is_float(x.dtype) and has_schedule(window):
            passes = Scheduler(backward=False, overlap=True)(window)
            if isinstance(passes, Shifts):
                return self.traversal.apart(lambda: _running_argmax(operation, passes, x))
        return super().window_argmax(operation, x)

    def take(self, operation: ops.Take, x: Array, winner: Array) -> Array:
        if not (self.target.partitioned and has_schedule(operation.window)):
            return super().take(operation, x, winner)
        # A gather would collect a sharded axis on every device, while the passes of `put` do not.
        zeros = jnp.zeros(winner.shape, x.dtype)
        return jax.vjp(lambda g: self.put(operation.transposed(), g, winner), zeros)[1](x)[0]


def _running_argmax(operation: ops.WindowArgmax, one: Shifts, x: Array) -> tuple[Array, Array]:
    """Carries the extreme and its winner through the taps together, so that one loop gives both."""
    order, none, wide = operation.order, operation.window.no_winner, accumulator(x.dtype)
    loser, beats = order.loser(wide), jnp.greater if order is Order.MAX else jnp.less
    # The second reading tells an infinite cell from padding.
    inputs = Padded(x, order.loser(x.dtype)), Padded(x, np.zeros((), x.dtype))
    taps = [[y.astype(wide) for y in tap] for tap in one.taps(inputs)]
    best, winner = jnp.full_like(taps[0][0], loser), jnp.full_like(taps[0][0], none, none.dtype)
    for number, (value, again) in enumerate(taps):
        wins = beats(value, best) | (value != value) | ((again == loser) & (winner == none))
        best, winner = jnp.where(wins, value, best), jnp.where(wins, number, winner)
    return best.astype(x.dtype), winner


def _by_axis(window: Window) -> list[Window]:
    """Windows that, one after another, amount to `window`."""
    if window.whole or not is_static(window.cells) or window.cells <= _REDUCE_AT_ONCE:
        return [window]
    parts, axes = [], dict(zip(window.dims, map(Sliding.unchanged, window.sizes), strict=True))
    for dim, axis in shrinking_first(window.by_dim):
        parts.append(Window((axes | {dim: axis}).values(), window.dims))
        axes[dim] = Sliding.unchanged(axis.out)
    return parts
