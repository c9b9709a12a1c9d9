"""Means and variances of windows, and their derivatives in closed form.

Each window is read twice. The first reading gives a *pivot*, which is a rough mean, and the second
adds up the differences from it and their squares. So an offset costs no precision.
"""

import functools
from collections.abc import Callable
from typing import Protocol, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src import operations as ops
from jaxpool._src.backends.plain.parts import Count, Merge, Part, Parts, parts_of
from jaxpool._src.backends.protocol import Target
from jaxpool._src.geometry.cells import masked
from jaxpool._src.numerics.special import finite
from jaxpool._src.operations.base import Arrays

T = TypeVar("T")

# Gives the parts of the windows, from the single cells.
_Read: TypeAlias = Callable[[Part, Merge], Callable[[], Parts]]


class Apart(Protocol):
    """Runs a pass in loops of its own, so that the next one does not redo it for each tap."""

    def __call__(self, compute: Callable[[], T], /) -> T: ...


def moments(
    apart: Apart, target: Target, operation: ops.OfMoments, *operands: Array
) -> Array | Arrays:
    """Computes the moments, their tangents or their gradient."""
    *arrays, x = operands[: len(operands) - operation.masked]
    mask = operands[-1] if operation.masked else None
    read = functools.partial(parts_of, target, operation.window, mask)
    if not arrays:
        return _moments(read, apart, operation.correction, x)
    tangents = functools.partial(_tangents, read, apart, target, operation.correction, x)
    if not operation.backward:
        # A linear function is its own derivative, and JAX transposes some loops only as one.
        return jax.jvp(functools.partial(tangents, True), [x], arrays)[1]
    return jax.vjp(functools.partial(tangents, arrays[1] != 0), x)[1](tuple(arrays))[0]


def _moments(read: _Read, apart: Apart, correction: float, x: Array) -> tuple[Array, Array]:
    def summary(parts: Parts) -> Part:
        pivot, shift = _centre(parts)
        squares, scale = _squares(parts, pivot, shift)
        return Part(pivot, shift, jnp.sqrt(squares / jnp.maximum(parts.cells, 1)) * scale)

    parts = read(Part(x), lambda parts: apart(lambda: summary(parts())))()
    pivot, shift = _centre(parts)
    squares, scale = _squares(parts, pivot, shift)
    freedom = parts.cells - correction
    variance = squares / masked(freedom, freedom > 0, 1) * (scale * scale)
    return pivot + shift, masked(variance, freedom > 0, 0)


def _tangents(
    read: _Read,
    apart: Apart,
    target: Target,
    correction: float,
    x: Array,
    used: Array | bool,
    direction: Array,
) -> tuple[Array, Array]:
    """Linear in `direction`, by factors that are all finite until the last step.

    So its transpose carries no NaN from one window to the cells of another, and none at all from a
    window whose variance is not `used`.
    """

    def sums(parts: Parts, pivot: Array) -> tuple[Array, Array]:
        def moment(_: Count, part: Part) -> Array:
            # A difference of halves cannot overflow.
            term = finite(part.pivot / 2 - pivot / 2) * part.change
            return term if part.moment is None else term + part.moment

        return parts.fold(lambda _, part: part.change), parts.fold(moment)

    def merge(parts: Callable[[], Parts], stored: bool = True) -> Part:
        pivot, shift = apart(lambda: _centre(parts()))

        def both() -> tuple[Array, Array]:
            return sums(parts(), pivot)

        return Part(pivot, shift, None, *(apart(both) if stored else both()))

    parts = read(Part(x, change=direction), merge)
    # Going backward, an accelerator does better to scale the cotangents again for each tap.
    pivot, shift, _, change, moment = merge(parts, stored="cpu" in target.platforms)
    count = parts().cells
    assert shift is not None
    freedom = count - correction
    usable = jnp.isfinite(pivot) | jnp.logical_not(used)
    factor = masked(masked(4 / masked(freedom, freedom > 0, 1), usable, np.nan), freedom > 0, 0)
    return change / jnp.maximum(count, 1), factor * (moment - shift / 2 * change)


def _centre(parts: Parts) -> tuple[Array, Array]:
    """Each window's pivot, which is finite if its cells are, and its mean less that."""
    pivot, count = lax.stop_gradient(parts.rough_mean()), jnp.maximum(parts.cells, 1)
    # This overflows only where the variance does, and the pivot is then accurate enough.
    return pivot, finite(parts.total(lambda part: part.mean_less(pivot)) / count)


def _squares(parts: Parts, pivot: Array, shift: Array) -> tuple[Array, Array]:
    """Each window's sum of squared deviations, in units of a scale, and that scale."""
    # A plain sum can overflow where the variance does not. Among tiny cells, scaled terms could
    # underflow instead.
    size = jnp.abs(parts.sample) + jnp.abs(pivot)
    is_tiny = (size > 0) & (size < 2.0**-40)
    ones = jnp.ones_like(pivot)
    shrink, scale = (masked(ones, is_tiny, parts.small**power) for power in (0.5, -0.5))

    def square(cells: Count, size: Array) -> Array:
        scaled = size * shrink
        return cells * scaled * scaled

    if parts.stores_terms:
        # Squares about the mean wait for the shift, so that both sums use one buffer in turn.
        return parts.fold(lambda cells, part: square(cells, part.mean_less(pivot) - shift)), scale

    def term(cells: Count, part: Part) -> Array:
        between = square(cells, part.mean_less(pivot))
        return between if part.deviation is None else between + square(cells, part.deviation)

    excess = jnp.minimum(square(parts.cells, shift), jnp.finfo(shift.dtype).max)
    return jnp.maximum(parts.fold(term) - excess, 0), scale
