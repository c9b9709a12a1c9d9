"""The window maximum as a differentiable function, with masks."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_derivatives import SymbolicZero, zero_from_primal

from jaxpool._src import primitives
from jaxpool._src.dtypes import lowest
from jaxpool._src.planning import Plan


def maximum(x: Array, mask: Array | None, plan: Plan) -> Array:
    """Each window's maximum over its real, unmasked cells."""
    return _values(*_competing(x, mask, plan))


def maximum_and_winner(x: Array, mask: Array | None, plan: Plan) -> tuple[Array, Array]:
    """The same, and the tap that holds it."""
    return _values_and_winner(*_competing(x, mask, plan))


def _competing(x: Array, mask: Array | None, plan: Plan) -> tuple[Array, Array | None, Plan]:
    if mask is None:
        return x, None, plan
    window = plan.window
    # The mask is pooled too, but only along the spatial axes does it need its full size.
    planes = jnp.broadcast_to(mask, window.with_spatial(mask.shape, window.sizes))
    return jnp.where(mask, x, lowest(x.dtype)), planes.astype(np.uint8), plan.fused()


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def _values(x: Array, mask: Array | None, plan: Plan) -> Array:
    values = primitives.window_max(x, plan=plan)
    if mask is None:
        return values
    return jnp.where(primitives.window_max(mask, plan=plan) > 0, values, np.zeros((), x.dtype))


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def _values_and_winner(x: Array, mask: Array | None, plan: Plan) -> tuple[Array, Array]:
    values, winner = primitives.window_argmax(x, plan=plan)
    if mask is None:
        return values, winner
    # Masked cells hold the lowest value. If that is the maximum, the first unmasked cell wins.
    present, first = primitives.window_argmax(mask, plan=plan)
    winner = jnp.where(values == lowest(x.dtype), first, winner)
    return (
        jnp.where(present > 0, values, np.zeros((), x.dtype)),
        jnp.where(present > 0, winner, plan.window.no_winner),
    )


def _values_and_winner_jvp(plan: Plan, primals: Any, tangents: Any) -> Any:
    values, winner = _values_and_winner(primals[0], primals[1], plan)
    # Unlike an array of zeros, a symbolic one has the right type under `shard_map`.
    tangent, none = zero_from_primal((values, winner), symbolic_zeros=True)
    if not isinstance(tangents[0], SymbolicZero) and jnp.issubdtype(values.dtype, jnp.floating):
        tangent = primitives.take(tangents[0], winner, plan=plan)
    return (values, winner), (tangent, none)


def _values_jvp(plan: Plan, primals: Any, tangents: Any) -> Any:
    (values, _), (tangent, _) = _values_and_winner_jvp(plan, primals, tangents)
    return values, tangent


_values_and_winner.defjvp(_values_and_winner_jvp, symbolic_zeros=True)
_values.defjvp(_values_jvp, symbolic_zeros=True)
