"""The Lp norm of each window, for `p` above 1, and its derivatives of every order.

`|x| ** p` leaves the floating-point range long before the norm does. So a power is only ever taken
of a *ratio*: a cell's size over a scale of its window that is at least as large.
"""

from dataclasses import dataclass, replace

import jax.numpy as jnp
from jax import Array

from jaxpool._src.numerics.division import divide_in_lowering
from jaxpool._src.operations.base import Apply, Arrays, Composite, Derivatives, Jvp, Linear
from jaxpool._src.operations.windows import Windowed, WindowMax


def _power(ratio: Array, power: float) -> Array:
    """`ratio ** power`, or 0 where that is a pole, in steps that XLA vectorises on the CPU."""
    if power < 0:
        return jnp.where(ratio == 0, 0.0, ratio**power)
    whole, rest = divmod(power, 1)
    result, root = ratio ** int(whole), ratio
    # The exponent magnifies the logarithm's error, so square roots take its first bits.
    for bit in (1 / 2, 1 / 4, 1 / 8):
        root = jnp.sqrt(root)
        if rest >= bit:
            result, rest = result * root, rest - bit
    return result * jnp.exp(rest * jnp.log(ratio)) if rest else result


@dataclass(frozen=True)
class WindowNorm(Windowed, Composite):
    """`sum(|x| ** p) ** (1 / p)` over each window."""

    name = "window_norm"
    p: float

    def jvp(self, apply: Apply, operands: Arrays, tangents: Derivatives) -> Jvp:
        [x], [tangent] = operands, tangents
        assert tangent is not None
        norm = apply(self, x)
        return [norm], [apply(RatioSum(self.window, self.p - 1, signed=True), tangent, x, norm)]

    def expand(self, apply: Apply, /, *operands: Array) -> Array:
        """Takes each window's largest size as its scale."""
        [x] = operands
        largest = jnp.maximum(apply(WindowMax(self.window), jnp.abs(x)), 0)
        total = apply(RatioSum(self.window, self.p, signed=False), jnp.ones_like(x), x, largest)
        # The total lies between 1 and the number of cells, where this is as accurate as a power.
        root = jnp.sqrt(total) if self.p == 2 else jnp.exp(jnp.log(total) / self.p)
        return jnp.where(jnp.isfinite(largest), largest * root, largest)


@dataclass(frozen=True)
class Weighted(Windowed, Linear):
    """Links each window to its cells with the weight `(|x| / scale) ** power`.

    The operands are what is weighted, `x`, and each window's scale. If `signed`, a weight also has
    the sign of `x`. A scale of 0 gives weights of 0, and one that is not finite gives NaN. A cell
    that holds 0 has weight 0, except that an unsigned `0 ** 0` is 1.
    """

    power: float
    signed: bool

    def weigh(self, value: Array, x: Array, scale: Array) -> Array:
        """`value`, times the weight that links `x` to a window with this scale."""
        ratio = jnp.where(x == 0, 0.0, divide_in_lowering(jnp.abs(x), scale))
        weight = _power(ratio, self.power)
        if self.signed:
            weight *= jnp.sign(x)
        return jnp.where(weight == 0, 0.0, weight * value)

    def jvp(self, apply: Apply, operands: Arrays, tangents: Derivatives) -> Jvp:
        (value, x, scale), (by_value, by_x, by_scale) = operands, tangents
        result = apply(self, value, x, scale)
        terms = [] if by_value is None else [apply(self, by_value, x, scale)]
        if self.power != 0:
            # A weight's derivative by `x` is a weight with one power less, over the scale.
            lower = replace(self, power=self.power - 1, signed=not self.signed)
            factor = jnp.where(scale == 0, 0.0, self.power / jnp.where(scale == 0, 1.0, scale))
            if by_x is not None and not self.backward:
                terms.append(factor * apply(lower, value * by_x, x, scale))
            elif by_x is not None:
                terms.append(by_x * apply(lower, value * factor, x, scale))
            if by_scale is not None and not self.backward:
                terms.append(-factor * by_scale * result)
            elif by_scale is not None:
                terms.append(apply(self, -factor * by_scale * value, x, scale))
        return [result], [sum(terms[1:], terms[0]) if terms else None]


class RatioSum(Weighted):
    """Each window's weighted sum."""

    name = "ratio_sum"

    def transposed(self) -> Linear:
        return RatioSpread(self.window, self.power, self.signed)


class RatioSpread(Weighted):
    """Adds each window's value, weighted, to all of the window's cells."""

    name = "ratio_spread"
    backward = True

    def transposed(self) -> Linear:
        return RatioSum(self.window, self.power, self.signed)
