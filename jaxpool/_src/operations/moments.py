"""The mean and the variance of each window, and their derivatives of every order."""

from dataclasses import dataclass, field
from typing import TypeVar

import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct

from jaxpool._src.operations.base import Apply, Arrays, Derivatives, Jvp, Known, Operation, Types
from jaxpool._src.operations.windows import Maskable

T = TypeVar("T")


@dataclass(frozen=True)
class OfMoments(Maskable):
    """What the moments and their derivatives have in common. Their arrays have at least 32 bits.

    The variance is the sum of squared deviations over the number of cells less `correction`, or 0
    if that is not positive.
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
