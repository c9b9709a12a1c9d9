"""The ways to combine the cells of a window: a sum, a maximum and a minimum."""

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src.numerics.dtypes import is_float


@dataclass(frozen=True)
class Monoid:
    """An associative way to combine values.

    Attributes:
        combine: Joins two values.
        identity: Changes nothing that it is joined with. It is a NumPy value, so that `lax`
            recognises it and picks its own reduction.
        selects: Whether `combine` returns one of its two values. Meeting a cell twice then does no
            harm, but XLA's CPU compiler may lose a NaN.
    """

    combine: Callable[[Array, Array], Array]
    identity: np.ndarray
    selects: bool

    def reduce(self, x: Array, by: Callable[[Array, "Monoid"], Array]) -> Array:
        """Runs the reduction `by(x, self)`, and restores any NaN that it may have lost.

        On the CPU, XLA's maxima and minima drop NaN once an array has a few thousand elements.
        """
        result = by(x, self)
        if not (self.selects and is_float(x.dtype)):
            return result
        has_nan = by(jnp.isnan(x), Order.MAX.monoid(np.dtype(bool)))
        return jnp.where(has_nan, np.array(np.nan, x.dtype), result)

    def over(self, x: Array, dims: Sequence[int]) -> Array:
        """Combines `x` along whole axes."""
        return self.reduce(x, lambda x, how: lax.reduce(x, how.identity, how.combine, dims))


def sums(dtype: np.dtype) -> Monoid:
    return Monoid(lax.add, np.zeros((), dtype), selects=False)


class Order(enum.Enum):
    """Whether the largest or the smallest value wins."""

    MAX = enum.auto()
    MIN = enum.auto()

    def loser(self, dtype: np.dtype) -> np.ndarray:
        """The value that beats no other."""
        if is_float(dtype):
            ends = -np.inf, np.inf
        elif dtype == np.bool_:
            ends = False, True
        else:
            ends = np.iinfo(dtype).min, np.iinfo(dtype).max
        return np.array(ends[self is Order.MIN], dtype)

    def monoid(self, dtype: np.dtype) -> Monoid:
        return Monoid(lax.max if self is Order.MAX else lax.min, self.loser(dtype), selects=True)

    def better(self, a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
        """The winner of two pairs of a value and its position: the first extreme, or the last NaN.

        A position of -1 always loses, and `a` stays if both have it.
        """
        (x, i), (y, j) = a, b
        by_number = (x > y if self is Order.MAX else x < y) | ((x == y) & (i < j))
        by_nan = (x != x) & ((y == y) | (i > j))
        first = (j < 0) | ((i >= 0) & (by_number | by_nan))
        return lax.select(first, x, y), lax.select(first, i, j)
