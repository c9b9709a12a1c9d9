"""The window maximum as a differentiable function, with masks."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero, zero_from_primal

from jaxpool._src import primitives
from jaxpool._src.cells import mask_planes, masked
from jaxpool._src.dtypes import lowest
from jaxpool._src.planning import Plan


def any_unmasked(mask: Array, plan: Plan) -> Array:
    """Whether each window holds a real, unmasked cell."""
    return primitives.window_max(mask_planes(mask, plan.window), plan=plan)


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def maximum(x: Array, mask: Array | None, plan: Plan) -> Array:
    """Each window's maximum over its real, unmasked cells."""
    if mask is None:
        return primitives.window_max(x, plan=plan)
    values = primitives.window_max(x, mask_planes(mask, plan.window), plan=plan.fused())
    return masked(values, any_unmasked(mask, plan.fused()), 0)


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def maximum_and_winner(x: Array, mask: Array | None, plan: Plan) -> tuple[Array, Array]:
    """The same, and the tap that holds it."""
    values, winner = primitives.window_argmax(masked(x, mask, lowest(x.dtype)), plan=plan)
    if mask is None:
        return values, winner
    # Masked cells hold the lowest value. If that is the maximum, the first unmasked cell wins.
    present, first = primitives.window_argmax(mask_planes(mask, plan.window), plan=plan)
    winner = jnp.where(values == lowest(x.dtype), first, winner)
    return masked(values, present, 0), masked(winner, present, plan.window.no_winner)


def _values_and_winner_jvp(plan: Plan, primals: Any, tangents: Any) -> Any:
    values, winner = maximum_and_winner(primals[0], primals[1], plan)
    # Unlike an array of zeros, a symbolic one has the right type under `shard_map`.
    tangent, none = zero_from_primal((values, winner), symbolic_zeros=True)
    if not isinstance(tangents[0], SymbolicZero) and jnp.issubdtype(values.dtype, jnp.floating):
        tangent = primitives.take(tangents[0], winner, plan=plan)
    return (values, winner), (tangent, none)


def _values_jvp(plan: Plan, primals: Any, tangents: Any) -> Any:
    (values, _), (tangent, _) = _values_and_winner_jvp(plan, primals, tangents)
    return values, tangent


maximum_and_winner.defjvp(_values_and_winner_jvp, symbolic_zeros=True)
maximum.defjvp(_values_jvp, symbolic_zeros=True)
