"""What the lowerings for the CPU and the portable ones have in common."""

import abc
from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpool._src import operations as ops
from jaxpool._src.backends.plain import by_axis, ratios
from jaxpool._src.backends.plain.indexing import Indexing
from jaxpool._src.backends.protocol import Refusal, Target
from jaxpool._src.backends.xla.schedule import Chain, Scheduler, Union
from jaxpool._src.backends.xla.traversal import MOST_KEYS, Traversal
from jaxpool._src.geometry.cells import divisors, masked, uniform_divisor
from jaxpool._src.geometry.symbolic import is_static, surely_at_least
from jaxpool._src.geometry.window import Window
from jaxpool._src.numerics import division
from jaxpool._src.numerics.division import divide_in_lowering
from jaxpool._src.numerics.dtypes import accumulator, sum_dtype
from jaxpool._src.numerics.monoids import Monoid, Order, sums
from jaxpool._src.operations.base import Types

# Up to this many cells, XLA computes three sums of squares in one loop.
_SQUARED_CELLS = 4


@dataclass(frozen=True)
class Lowerings(abc.ABC):
    """One method for each operation. Subclasses supply the parts that depend on the compiler."""

    target: Target
    scheduler: ClassVar[type[Scheduler]]
    traversal: ClassVar[Traversal]
    indexing: ClassVar[Indexing]

    @abc.abstractmethod
    def reduce(self, x: Array, mask: Array | None, window: Window, monoid: Monoid) -> Array:
        """Combines the unmasked cells of each window, in the dtype of the monoid."""

    def window_sum(self, operation: ops.WindowSum, x: Array, mask: Array | None = None) -> Array:
        window = operation.window
        total = self.reduce(x, mask, window, sums(_narrowest_sum(x.dtype, window)))
        by = uniform_divisor(window, operation.divisor)
        if by is None or abs(by).bit_count() > 1:
            total = divide_in_lowering(total, divisors(window, operation.divisor, x.ndim))
        elif by != 1:
            total *= 1 / by
        return total.astype(sum_dtype(x.dtype))

    def window_spread(self, operation: ops.WindowSpread, g: Array) -> Array:
        window, dtype = operation.window, g.dtype
        if not has_schedule(window):
            return by_axis.window_spread(operation, g)
        by = uniform_divisor(window, operation.divisor)
        if by is None:
            wide = accumulator(dtype)
            g = g.astype(wide) / divisors(window, operation.divisor, g.ndim).astype(wide)
        passes = self.scheduler(backward=True, overlap=False)(window)
        return self.traversal.spread(passes, g, 1 / (by or 1), dtype)()

    def window_max(self, operation: ops.WindowMax, x: Array, mask: Array | None = None) -> Array:
        values = self.reduce(x, mask, operation.window, operation.order.monoid(x.dtype))
        if mask is None:
            return values
        present = self.reduce(mask, None, operation.window, Order.MAX.monoid(mask.dtype))
        return masked(values, present, 0)

    def window_argmax(self, operation: ops.WindowArgmax, x: Array) -> tuple[Array, Array]:
        window = operation.window
        if not has_schedule(window):
            return by_axis.window_argmax(operation, x)
        passes = self.scheduler(backward=False, overlap=True)(window)
        found = self.traversal.argmax(passes, operation.order, [x], window.winner_dtype, 1, 0)
        # If it were fused, the backward pass would find a winner again for each cell of its window.
        return self.traversal.apart(found)

    def euclidean_norm(self, operation: ops.WindowNorm, x: Array) -> Array:
        squares = ops.WindowSum(operation.window)

        # Three fixed scales cover all squares, and save a division for each tap.
        def norm(scale: float) -> Array:
            # The cap keeps XLA from moving the scale out of the square.
            sizes = jnp.minimum(jnp.abs(x) * scale, 2.0**60)
            return jnp.sqrt(self.window_sum(squares, sizes * sizes)) / scale

        plain = norm(1.0)
        extreme = jnp.where(plain < 1, norm(2.0**80), norm(2.0**-80))
        return jnp.where((plain > 2.0**-40) & (plain < 2.0**59), plain, extreme)

    def weighted(self, operation: ops.Weighted, value: Array, x: Array, scale: Array) -> Array:
        window, backward = operation.window, operation.backward
        if not has_schedule(window):
            return ratios.by_axes(operation, value, x, scale)
        whole = self.traversal.ratios(self.scheduler(backward, overlap=False)(window))
        return ratios.weighted(whole, operation, value, x, scale)

    def quotient(self, operation: ops.Quotient, a: Array, b: Array) -> Array:
        rounds = division.ROUNDING_PLATFORMS.issuperset(self.target.platforms)
        return divide_in_lowering(a, b) if rounds else division.rounded_divide(a, b)

    def take(self, operation: ops.Take, x: Array, winner: Array) -> Array:
        return self.indexing.at_winners(operation, x, winner)

    def put(self, operation: ops.Put, g: Array, winner: Array) -> Array:
        window = operation.window
        if has_schedule(window) and not self.prefers_scatter(window):
            passes = self.scheduler(backward=True, overlap=True)(window)
            # Several passes are right only if windows agree on the cells that they share.
            if operation.of_extremes or not isinstance(passes, Chain | Union):
                return self.traversal.put(passes, g, winner, [], g.dtype)()[0]
        return self.indexing.at_winners(operation, g, winner)

    def prefers_scatter(self, window: Window) -> bool:
        """Whether `Put` is faster as a scatter than as passes."""
        return False


def unless_squares_fit(operation: ops.WindowNorm, operands: Types) -> Refusal | None:
    """Refuses `euclidean_norm` where it is wrong, or slower than a norm by ratios."""
    small = surely_at_least(_SQUARED_CELLS, operation.window.cells)
    fits = operation.p == 2 and operands[0].dtype == np.float32 and small
    return None if fits else Refusal("plain squares serve only small Euclidean norms")


def has_schedule(window: Window) -> bool:
    """Whether the window can be broken into passes."""
    return is_static(*window.sizes) and window.cells < MOST_KEYS


def _narrowest_sum(dtype: np.dtype, window: Window) -> np.dtype:
    """A sum of up to 128 bytes fits 16 bits, which halves the arrays between passes."""
    small = is_static(window.cells) and window.cells <= 128
    return np.dtype(np.int16) if small and dtype in (np.int8, np.uint8) else accumulator(dtype)
