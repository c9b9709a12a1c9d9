"""Operations over windows: sums, extremes, and the derivatives of both."""

from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct

from jaxpool._src.geometry.window import Divisor, Window
from jaxpool._src.numerics.dtypes import sum_dtype
from jaxpool._src.numerics.monoids import Order
from jaxpool._src.operations.base import Apply, Arrays, Derivatives, Jvp, Linear, Operation, Types


@dataclass(frozen=True)
class Windowed:
    """The part that all operations over windows have in common."""

    window: Window
    # Whether it maps windows back to their cells.
    backward: ClassVar[bool] = False

    def result_types(self, x: ShapeDtypeStruct, /, *_: ShapeDtypeStruct) -> Types:
        return [self.result(x, x.dtype)]

    def result(self, x: ShapeDtypeStruct, dtype: np.dtype) -> ShapeDtypeStruct:
        """The type of an array with one element for each window, or each cell if `backward`."""
        spatial = self.window.sizes if self.backward else self.window.outs
        return ShapeDtypeStruct(self.window.with_spatial(x.shape, spatial), dtype)

    def over(self, window: Window) -> Self:
        """The same operation over other windows."""
        return replace(self, window=window)

    def to_channels_last(self, operands: Arrays) -> Arrays:
        """Channels-first operands, as the same operation takes them with channels last."""
        return [jnp.moveaxis(x, self.window.channel_dim, -1) for x in operands]


@dataclass(frozen=True)
class Maskable(Windowed):
    """If `masked`, a second operand says which cells take part.

    That mask is boolean, and has the plane's full size. Its other axes may have size 1.
    """

    masked: bool = field(default=False, kw_only=True)

    def with_mask(self) -> Self:
        return replace(self, masked=True)


@dataclass(frozen=True)
class WindowSum(Maskable, Linear):
    """Each window's sum over its divisor, which for integers must be 1 and no mask changes."""

    name = "window_sum"
    divisor: Divisor = 1

    def result_types(self, x: ShapeDtypeStruct, /, *_: ShapeDtypeStruct) -> Types:
        return [self.result(x, sum_dtype(x.dtype))]

    def transposed(self) -> Linear:
        return WindowSpread(self.window, self.divisor, masked=self.masked)


@dataclass(frozen=True)
class WindowSpread(Maskable, Linear):
    """Adds each window's value, over its divisor, to all of the window's cells."""

    name = "window_spread"
    backward = True
    divisor: Divisor = 1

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
