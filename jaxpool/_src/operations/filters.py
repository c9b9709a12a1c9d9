"""Operations for padding modes, medians, blurs and moments."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct

from jaxpool._src.geometry.padding import PaddingMode
from jaxpool._src.geometry.separable import correlate
from jaxpool._src.geometry.window import Window
from jaxpool._src.operations.base import (
    Apply,
    Arrays,
    Derivatives,
    Jvp,
    Known,
    Linear,
    Operation,
    R,
    R_co,
    Types,
)
from jaxpool._src.operations.windows import Maskable, Take, WindowArgmax, Windowed

T = TypeVar("T")


@dataclass(frozen=True)
class Filter(Windowed):
    """An operation over sliding windows whose padding takes part like any cell, if it has a mode.

    A mask is padded like the values, and a zero of the mode `"zeros"` is never masked.
    """

    mode: PaddingMode | None = field(kw_only=True)

    def apply_transpose(self, forward: Callable[[Array], Array], g: Array) -> Array:
        """Applies the transpose of `forward`, which is a linear function of the cells."""
        zeros = jnp.zeros_like(g, shape=self.window.with_spatial(g.shape, self.window.sizes))
        return jax.vjp(forward, zeros)[1](g)[0]


@dataclass(frozen=True)
class WithMode(Filter, Operation[R_co]):
    """A sum, an extreme, a norm or one of their derivatives, with a padding mode."""

    inner: Operation[R_co]
    mode: PaddingMode = field(kw_only=True)

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.inner.name

    def result_types(self, *operands: ShapeDtypeStruct) -> Types:
        return self.inner.result_types(*operands)

    def jvp(self, apply: Apply, operands: Arrays, tangents: Derivatives) -> Jvp:
        return self.inner.jvp(self._with_mode(apply), operands, tangents)

    def transpose(self, apply: Apply, cotangents: Arrays, operands: Known) -> Derivatives:
        return self.inner.transpose(self._with_mode(apply), cotangents, operands)

    def over(self, window: Window) -> Self:
        assert isinstance(self.inner, Windowed)
        return replace(self, window=window, inner=self.inner.over(window))

    def with_mask(self) -> Self:
        assert isinstance(self.inner, Maskable)
        return replace(self, inner=self.inner.with_mask())

    def _with_mode(self, apply: Apply) -> Apply:
        return lambda operation, /, *operands: apply(with_mode(operation, self.mode), *operands)


def with_mode(operation: Operation[R], mode: PaddingMode | None) -> Operation[R]:
    """A sum, an extreme, a norm or one of their derivatives, with a padding mode or with none."""
    assert isinstance(operation, Windowed)
    return operation if mode is None else WithMode(operation.window, operation, mode=mode)


@dataclass(frozen=True)
class WindowMedian(Filter, Maskable, Operation[Any]):
    """Each window's lower median, or 0 if it has no cell. A NaN wins.

    If `with_winners`, a second result holds the first tap with that value, or else the last NaN.
    """

    name = "window_median"
    with_winners: bool = False

    def result_types(self, x: ShapeDtypeStruct, /, *_: ShapeDtypeStruct) -> Types:
        return WindowArgmax(self.window).result_types(x)[: 1 + self.with_winners]

    def jvp(self, apply: Apply, operands: Arrays, tangents: Derivatives) -> Jvp:
        search = WindowMedian(self.window, True, mode=self.mode, masked=self.masked)
        values, winner = apply(search, *operands)
        assert tangents[0] is not None
        taken = apply(with_mode(Take(self.window), self.mode), tangents[0], winner)
        return ([values, winner], [taken, None]) if self.with_winners else ([values], [taken])


@dataclass(frozen=True)
class Blur(Filter, Linear):
    """Each window's sum, with a tap weighted by one coefficient for each axis.

    The second operand holds the coefficients of one axis after another, along its last axis. Its
    other axes broadcast to those before the spatial ones. It has the dtype in which sums are made.
    """

    name = "blur"
    mode: PaddingMode = field(kw_only=True)

    def transposed(self) -> "Blur":
        return (Blur if self.backward else BlurTranspose)(self.window, mode=self.mode)

    def to_channels_last(self, operands: Arrays) -> Arrays:
        # All channels share the coefficients.
        return [*super().to_channels_last(operands[:1]), operands[1].squeeze(-2)]

    def by_slices(self, x: Array, coefficients: Array, sharded: bool = True) -> Array:
        """Computes it in plain JAX, which can differentiate it by the coefficients."""
        wide = x.astype(coefficients.dtype)

        def forward(x: Array) -> Array:
            return correlate(x, coefficients, self.window, self.mode, sharded=sharded)

        if not self.backward:
            return forward(wide).astype(x.dtype)
        return self.apply_transpose(forward, wide).astype(x.dtype)

    def jvp(self, apply: Apply, operands: Arrays, tangents: Derivatives) -> Jvp:
        (x, coefficients), (by_x, by_coefficients) = operands, tangents
        terms = [] if by_x is None else [apply(self, by_x, coefficients)]
        if by_coefficients is not None:
            moved = jax.jvp(lambda c: self.by_slices(x, c), [coefficients], [by_coefficients])
            terms.append(moved[1])
        return [apply(self, x, coefficients)], [sum(terms[1:], terms[0])]


class BlurTranspose(Blur):
    """Adds each window's value, weighted as in `Blur`, to the window's cells."""

    name = "blur_transpose"
    backward = True


@dataclass(frozen=True)
class OfMoments(Filter, Maskable):
    """What the moments and their derivatives have in common. Their arrays have at least 32 bits.

    The variance is the sum of squared deviations over the number of cells less `correction`, or 0
    if that is not positive. A mask is the last operand.
    """

    correction: float = field(kw_only=True)

    def result_types(self, x: ShapeDtypeStruct, /, *_: ShapeDtypeStruct) -> Types:
        return [self.result(x, x.dtype)] * (1 if self.backward else 2)

    def like(self, kind: type[T]) -> T:
        """Another of these operations, with the same parameters."""
        return kind(**vars(self))


class WindowMoments(OfMoments, Operation[tuple[Array, Array]]):
    """Each window's mean and variance."""

    name = "window_moments"

    def jvp(self, apply: Apply, operands: Arrays, tangents: Derivatives) -> Jvp:
        assert tangents[0] is not None
        return apply(self, *operands), apply(self.like(MomentTangents), tangents[0], *operands)


class MomentTangents(OfMoments, Operation[tuple[Array, Array]]):
    """Maps `(direction, x)` to the derivatives of the mean and the variance of `x`.

    The variance is quadratic, so its derivative is linear in both operands, and symmetric in them.
    """

    name = "moment_tangents"

    def jvp(self, apply: Apply, operands: Arrays, tangents: Derivatives) -> Jvp:
        direction, x, *mask = operands
        mean, variance = None, None
        if tangents[0] is not None:
            mean, variance = apply(self, tangents[0], x, *mask)
        if tangents[1] is not None:
            by_x = apply(self, tangents[1], direction, *mask)[1]
            variance = by_x if variance is None else variance + by_x
        return apply(self, *operands), [mean, variance]

    def transpose(self, apply: Apply, cotangents: Arrays, operands: Known) -> Derivatives:
        known = [operand for operand in operands[1:] if operand is not None]
        return [apply(self.like(MomentGradient), *cotangents, *known), *[None] * len(known)]


class MomentGradient(OfMoments, Operation[Array]):
    """Maps the cotangents of the mean and the variance, and then `x`, to the gradient by `x`.

    It is linear in the two cotangents. Where that of the mean is 0, it is also linear in `x`, and
    is its own transpose.
    """

    name = "moment_gradient"
    backward = True

    def jvp(self, apply: Apply, operands: Arrays, tangents: Derivatives) -> Jvp:
        _, of_variance, x, *mask = operands
        zeros, terms = jnp.zeros_like(of_variance), []
        if any(tangent is not None for tangent in tangents[:2]):
            filled = [zeros if tangent is None else tangent for tangent in tangents[:2]]
            terms.append(apply(self, *filled, x, *mask))
        if tangents[2] is not None:
            terms.append(apply(self, zeros, of_variance, tangents[2], *mask))
        return [apply(self, *operands)], [sum(terms[1:], terms[0])]

    def transpose(self, apply: Apply, cotangents: Arrays, operands: Known) -> Derivatives:
        known = [operand for operand in operands if operand is not None]
        mask = known[len(known) - self.masked :]
        results: list[Array | None] = [None] * len(operands)
        if (x := operands[2]) is None:
            assert operands[1] is not None
            results[2] = apply(self, jnp.zeros_like(operands[1]), operands[1], *cotangents, *mask)
        else:
            both = apply(self.like(MomentTangents), *cotangents, x, *mask)
            results[:2] = [g if operands[i] is None else None for i, g in enumerate(both)]
        return results
