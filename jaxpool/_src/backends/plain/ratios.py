"""`RatioSum` and `RatioSpread` in steps, each of which pools the results of the one before.

Between two steps, the scale is the largest size that each partial window holds. The weights of the
steps then multiply to the whole weight, and none of them can overflow.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpool._src import operations as ops
from jaxpool._src.backends.plain.reductions import shrinking_first
from jaxpool._src.backends.plain.tables import combine_rows, reduce_table
from jaxpool._src.geometry.tables import cells_of, windows_on
from jaxpool._src.geometry.window import Axis
from jaxpool._src.numerics.monoids import Order, sums

# Maps an operation, what is weighted, `x` and the scale to the result of one step.
Move: TypeAlias = Callable[[ops.Weighted, Array, Array, Array], Array]


class Step(NamedTuple):
    """Gives each window's largest value, its weighted sum, and the transpose of that sum."""

    largest: Callable[[Array], Array]
    pool: Move
    spread: Move


def weighted(whole: Step, operation: ops.Weighted, value: Array, x: Array, scale: Array) -> Array:
    """Computes `operation` with a step that covers its whole window."""
    # A NaN comes from the scale alone, so that a cell which lies in no window gives none.
    x = jnp.where(jnp.isfinite(x), x, 1.0)
    unusable = jnp.where(jnp.isfinite(scale), scale, np.nan)
    if not operation.backward:
        return jnp.where(scale == 0, 0.0, whole.pool(operation, value, x, unusable))
    return whole.spread(operation, jnp.where(scale == 0, 0.0, value), x, unusable)


def chain(first: Step, second: Step, apart: Callable[[Callable[[], Array]], Array]) -> Step:
    """Two steps as one. `apart` computes the arrays between them."""

    def between(x: Array) -> Array:
        return apart(lambda: jnp.maximum(first.largest(jnp.abs(x)), 0))

    def pool(operation: ops.Weighted, value: Array, x: Array, scale: Array) -> Array:
        inner = between(x)
        partial = apart(lambda: first.pool(operation, value, x, inner))
        return second.pool(replace(operation, signed=False), partial, inner, scale)

    def spread(operation: ops.Weighted, g: Array, x: Array, scale: Array) -> Array:
        inner = between(x)
        partial = apart(lambda: second.spread(replace(operation, signed=False), g, inner, scale))
        return first.spread(operation, partial, x, inner)

    return Step(lambda x: second.largest(between(x)), pool, spread)


def by_axes(operation: ops.Weighted, value: Array, x: Array, scale: Array) -> Array:
    """Takes one step for each axis, for any geometry and for symbolic sizes."""
    steps = [_along(dim, axis) for dim, axis in shrinking_first(operation.window.by_dim)]
    return weighted(_chained(steps), operation, value, x, scale)


def _chained(steps: Sequence[Step]) -> Step:
    first, *rest = steps
    return chain(first, _chained(rest), lambda compute: compute()) if rest else first


def _along(dim: int, axis: Axis) -> Step:
    def pool(operation: ops.Weighted, value: Array, x: Array, scale: Array) -> Array:
        def term(_: Array, *arrays: Array) -> Array:
            return operation.weigh(*arrays)

        return combine_rows(cells_of(axis), dim, term, sums(x.dtype), [value, x], [scale])

    def spread(operation: ops.Weighted, g: Array, x: Array, scale: Array) -> Array:
        def term(_: Array, g: Array, scale: Array, x: Array) -> Array:
            return operation.weigh(g, x, scale)

        return combine_rows(windows_on(axis), dim, term, sums(x.dtype), [g, scale], [x])

    return Step(
        lambda x: reduce_table(x, dim, cells_of(axis), Order.MAX.monoid(x.dtype)), pool, spread
    )
