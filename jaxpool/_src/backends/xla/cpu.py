"""Lowerings for XLA's CPU compiler in this process, on one device."""

import functools
import math
from collections.abc import Callable, Iterable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src import operations as ops
from jaxpool._src.backends.plain.reductions import reduce_windows
from jaxpool._src.backends.protocol import Target
from jaxpool._src.backends.trial import fault_on_cpu
from jaxpool._src.backends.xla.indexing import FlatIndexing
from jaxpool._src.backends.xla.lowerings import Lowerings
from jaxpool._src.backends.xla.passes import Slices, shift_count
from jaxpool._src.backends.xla.schedule import Scheduler
from jaxpool._src.backends.xla.traversal import T, Traversal
from jaxpool._src.geometry.cells import side_by_side
from jaxpool._src.geometry.window import Shape, Sliding, Window, spatial_dims
from jaxpool._src.jax_internals import CPU_REDUCE_WINDOW_IS_FAST
from jaxpool._src.numerics.monoids import Monoid, Order

# For `Put`, passes beat a scatter on a 3×3 window at stride 1, and lose from 5×5 up.
_SCATTER_ABOVE = 16


def _backward_terms(axes: Iterable[Sliding]) -> int:
    """How many windows a cell looks at, when `Slices` unfolds all of `axes` in one pass."""
    return math.prod(map(shift_count, axes))


class CpuScheduler(Scheduler):
    slices = Slices

    def terms(self, axes: Iterable[Sliding]) -> int:
        return _backward_terms(axes) if self.backward else super().terms(axes)

    def most_at_once(self, window: Window) -> int:
        # At stride 1 and going backward, each term costs as much as the whole input, so fewer pay.
        # With channels first, strided reads along a row are slow, and best left to a smaller array.
        strided = any(isinstance(axis, Sliding) and axis.stride > 1 for axis in window.axes)
        shrinks = window.channels_last and strided and not self.backward
        return super().most_at_once(window) if shrinks or self.widens else 4

    def can_tile(self, axis: Sliding) -> bool:
        return axis.out == 1 or axis.stride == axis.kernel

    def tiles_win(self, dim: int) -> bool:
        return dim == -1


class CpuTraversal(Traversal):
    def apart(self, compute: Callable[[], T]) -> T:
        # The CPU compiler fuses through barriers, but not into or out of a conditional.
        traced = jax.jit(compute, inline=True)

        def never() -> T:
            return jax.tree.map(lambda y: jnp.zeros(y.shape, y.dtype), traced.eval_shape())

        return lax.cond(lax.optimization_barrier(True), traced, never)


class Cpu(Lowerings):
    scheduler = CpuScheduler
    traversal = CpuTraversal()
    indexing = FlatIndexing()

    def reduce(self, x: Array, mask: Array | None, window: Window, monoid: Monoid) -> Array:
        if (
            mask is None
            and x.dtype == np.float32
            and _reduce_window_wins(window, monoid, self.target)
        ):
            return reduce_windows(x, window, monoid, keeps_nan=True)
        widens = monoid.identity.dtype != x.dtype
        passes = CpuScheduler(backward=False, overlap=monoid.selects, widens=widens)(window)
        return self.traversal.reduce(passes, x, monoid, mask)()

    def window_max(self, operation: ops.WindowMax, x: Array, mask: Array | None = None) -> Array:
        return super().window_max(operation, self._comparable(x), mask).astype(x.dtype)

    def window_argmax(self, operation: ops.WindowArgmax, x: Array) -> tuple[Array, Array]:
        values, winner = super().window_argmax(operation, self._comparable(x))
        return values.astype(x.dtype), winner

    def prefers_scatter(self, window: Window) -> bool:
        # A scatter costs the same for any window, which pays once many windows share a cell.
        sliding = [axis for axis in window.axes if isinstance(axis, Sliding)]
        return len(sliding) < window.rank or _backward_terms(sliding) > _SCATTER_ABOVE

    def _comparable(self, x: Array) -> Array:
        """XLA compares float16 one value at a time, six times slower than a widened copy."""
        return self.traversal.apart(lambda: x.astype(np.float32)) if x.dtype == np.float16 else x


def _reduce_window_wins(window: Window, monoid: Monoid, target: Target) -> bool:
    """Whether `reduce_window` is right for these float32 windows, and faster than slices."""
    small = window.cells <= 4 and window.trailing == 1 and side_by_side(window)
    alone = CPU_REDUCE_WINDOW_IS_FAST and monoid.selects and small
    fused = target.fuses_with_convolution(window)
    return (alone or fused) and (not monoid.selects or _keeps_nan(window.kernels, fused))


@functools.cache
def _keeps_nan(kernels: Shape, after_convolution: bool) -> bool:
    """Tries `reduce_window` on windows of this size that lie side by side.

    Whether it loses NaN depends on the version of XLA, and on which of its libraries gets the work.
    """
    axes = [Sliding(8 * kernel, 8, kernel, kernel) for kernel in kernels]
    window = Window(axes, spatial_dims(len(kernels), 1))

    def keeps_nan() -> Array:
        # Each example has its NaN at another tap.
        tap = lax.iota(np.int32, window.cells)
        x = jnp.zeros((window.cells, *window.sizes, 64), np.float32)
        x = lax.optimization_barrier(x.at[(tap, *jnp.unravel_index(tap, kernels))].set(np.nan))
        found = []
        for order in Order:
            y = x
            if after_convolution:
                # Each extreme has a convolution of its own, which XLA can then fuse with it.
                weights = lax.optimization_barrier(jnp.full((1, 1, 64, 64), order.value, x.dtype))
                layouts = "NHWC", "HWIO", "NHWC"
                y = jax.nn.relu(
                    lax.conv_general_dilated(x, weights, (1, 1), "SAME", None, None, layouts)
                )
            found.append(reduce_windows(y, window, order.monoid(x.dtype), keeps_nan=True))
        return jnp.isnan(jnp.stack(found).reshape(2, window.cells, -1)[..., :64]).all()

    return fault_on_cpu(keeps_nan) is None
