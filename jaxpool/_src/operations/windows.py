"""Operations over windows: sums, extremes, and the derivatives of both."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct

from jaxpool._src.geometry.cells import padding_counts
from jaxpool._src.geometry.window import Divisor, Plane, Window
from jaxpool._src.numerics.dtypes import sum_dtype
from jaxpool._src.numerics.monoids import Order
from jaxpool._src.operations.base import (
    Apply,
    Arrays,
    Derivatives,
    Jvp,
    Linear,
    Operation,
    OverPlanes,
    Types,
)


@dataclass(frozen=True)
class Windowed(OverPlanes):
    """The part that all operations over windows have in common."""

    window: Window
    # Whether it maps windows back to their cells.
    backward: ClassVar[bool] = False

    @property
    def plane(self) -> Plane:
        return self.window

    def at(self, dims: tuple[int, ...]) -> Self:
        return replace(self, window=self.window.at(dims))

    def result_types(self, x: ShapeDtypeStruct, /, *_: ShapeDtypeStruct) -> Types:
        return [self.result(x, x.dtype)]

    def result(self, x: ShapeDtypeStruct, dtype: np.dtype) -> ShapeDtypeStruct:
        """The type of an array with one element for each window, or each cell if `backward`."""
        spatial = self.window.sizes if self.backward else self.window.outs
        return ShapeDtypeStruct(self.window.with_spatial(x.shape, spatial), dtype)

    def apply_transpose(self, forward: Callable[[Array], Array], g: Array) -> Array:
        """Applies the transpose of `forward`, which is a linear function of the cells."""
        zeros = jnp.zeros_like(g, shape=self.window.with_spatial(g.shape, self.window.sizes))
        return jax.vjp(forward, zeros)[1](g)[0]


@dataclass(frozen=True)
class Maskable(Windowed):
    """If `masked`, a last operand says which cells take part.

    That mask is boolean, and has the plane's full size. Its other axes may have size 1.
    """

    masked: bool = field(default=False, kw_only=True)

    def broadcasts(self, operand: int, operands: int) -> bool:
        return self.masked and operand == operands - 1

    def with_mask(self) -> Self:
        return replace(self, masked=True)


@dataclass(frozen=True)
class Divided(Maskable):
    """Each window has a divisor. One that counts cells leaves out those that are masked."""

    divisor: Divisor = 1

    @property
    def counts_unmasked(self) -> bool:
        return self.masked and isinstance(self.divisor, str)

    def total_weight(self, apply: Apply, weights: Array) -> Array:
        """Each window's sum of `weights`, with 1 for each padded zero or counted empty cell."""
        total = apply(WindowSum(self.window), weights)
        modes = {axis.mode for axis in self.window.axes}
        if self.divisor == "padded" and (modes == {None} or "zeros" in modes):
            total += padding_counts(self.window, total.ndim).astype(total.dtype)
        return total


class WindowSum(Divided, Linear):
    """Each window's sum over its divisor, which for integers must be 1."""

    name = "window_sum"

    def result_types(self, x: ShapeDtypeStruct, /, *_: ShapeDtypeStruct) -> Types:
        return [self.result(x, sum_dtype(x.dtype))]

    def transposed(self) -> Linear:
        return WindowSpread(self.window, self.divisor, masked=self.masked)


class WindowSpread(Divided, Linear):
    """Adds each window's value, over its divisor, to all of the window's cells."""

    name = "window_spread"
    backward = True

    def transposed(self) -> Linear:
        return WindowSum(self.window, self.divisor, masked=self.masked)


@dataclass(frozen=True)
class WindowMax(Maskable, Operation[Array]):
    """Each window's maximum, or its minimum if `order` says so. A NaN beats every number.

    A window without a cell gives `order.loser`, or 0 if there is a mask.
    """

    name = "window_max"
    order: Order = Order.MAX

    def jvp(self, apply: Apply, operands: Arrays, tangents: Derivatives) -> Jvp:
        argmax = WindowArgmax(self.window, self.order, masked=self.masked)
        results, derivatives = argmax.jvp(apply, operands, tangents)
        return results[:1], derivatives[:1]


@dataclass(frozen=True)
class WindowArgmax(Maskable, Operation[tuple[Array, Array]]):
    """The values of `WindowMax`, and each window's winner: the tap that holds that value.

    The first of equal values wins, or else the last NaN.
    """

    name = "window_argmax"
    order: Order = Order.MAX

    def result_types(self, x: ShapeDtypeStruct, /, *_: ShapeDtypeStruct) -> Types:
        return [self.result(x, x.dtype), self.result(x, self.window.winner_dtype)]

    def jvp(self, apply: Apply, operands: Arrays, tangents: Derivatives) -> Jvp:
        values, winner = apply(self, *operands)
        take = Take(self.window, of_extremes=True)
        assert tangents[0] is not None
        return [values, winner], [apply(take, tangents[0], winner), None]


@dataclass(frozen=True)
class AtWinners(Windowed):
    """The second operand holds a winner for each window, which may be any of its real taps.

    Attributes:
        of_extremes: Whether the winners come from `WindowArgmax`. Two windows that choose among the
            same cells then choose the same one, which allows a faster lowering. That is untrue of
            a median, for example, so only the derivative of `WindowArgmax` sets it.
    """

    of_extremes: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class Take(AtWinners, Linear):
    """The value at each window's winner, or 0 where there is none."""

    name = "take"

    def transposed(self) -> "Put":
        return Put(self.window, of_extremes=self.of_extremes)


@dataclass(frozen=True)
class Put(AtWinners, Linear):
    """Adds each window's value to the cell of its winner."""

    name = "put"
    backward = True

    def transposed(self) -> Take:
        return Take(self.window, of_extremes=self.of_extremes)
