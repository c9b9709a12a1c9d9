"""`RatioSum` in a form whose derivatives JAX gets right by itself.

Reverse mode drops the `custom_jvp` around an operation on tangents, and so differentiates its
lowering the next time. The other lowerings are flat where a cell is 0.
"""

import functools
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src import operations as ops
from jaxpool._src.backends.plain.reductions import most_cells, nth_cells
from jaxpool._src.geometry.cells import masked


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _weight(operation: ops.RatioSum, x: Array, scale: Array) -> Array:
    return operation.weigh(jnp.ones_like(x), x, scale)


@_weight.defjvp
def _weight_jvp(
    operation: ops.RatioSum, primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    (x, scale), (by_x, by_scale) = primals, tangents
    weight = _weight(operation, x, scale)
    if operation.power == 0:
        return weight, jnp.zeros_like(weight)
    lower = replace(operation, power=operation.power - 1, signed=not operation.signed)
    return weight, operation.power / scale * (_weight(lower, x, scale) * by_x - weight * by_scale)


def ratio_sum(operation: ops.RatioSum, value: Array, x: Array, scale: Array) -> Array:
    """Visits the cells of all windows one by one."""
    # A NaN comes from the scale alone, so that a cell which lies in no window gives none.
    x, used = masked(x, jnp.isfinite(x), 1), scale != 0
    scale = masked(masked(scale, jnp.isfinite(scale), np.nan), used, 1)

    def term(value: Array, number: Array) -> Array:
        (values, cells), inside = nth_cells(operation.window, number, value, x)
        inside &= used
        return masked(_weight(operation, cells, scale), inside, 0) * masked(values, inside, 0)

    def total(value: Array) -> Array:
        # Without the checkpoint, the backward pass would keep weights for every tap.
        kept = jax.checkpoint(term, prevent_cse=False)
        numbers = lax.iota(np.int32, most_cells(operation.window))
        zeros = jnp.zeros_like(scale)
        return lax.scan(lambda done, i: (done + kept(value, i), None), zeros, numbers)[0]

    # A linear function is its own derivative, and jax 0.7.2 transposes a loop only as one.
    return jax.jvp(total, [x], [value])[1]
