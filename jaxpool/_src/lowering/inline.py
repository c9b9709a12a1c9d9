"""Traces a lowering in place of jaxpool's primitive, and keeps the operation's derivatives."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero, zero_from_primal

from jaxpool._src import operations as ops
from jaxpool._src.backends.protocol import ANYWHERE
from jaxpool._src.lowering import dispatch
from jaxpool._src.lowering.dispatch import Request
from jaxpool._src.operations.base import Arrays, Derivatives, Jvp, Linear, Operation


def compute(
    request: Request,
    operation: Operation[object],
    operands: Arrays,
    differentiate: Callable[[Arrays, Derivatives], Jvp],
) -> Arrays:
    """Computes `operation` with JAX's own primitives, which JAX maps and transposes itself."""

    def lowered(*arrays: Array) -> list[Array]:
        return jax.tree.leaves(dispatch.lowered(request, ANYWHERE)(operation, *arrays))

    def jvp(
        arrays: Arrays, tangents: Sequence[Array | SymbolicZero]
    ) -> tuple[list[Array], list[Array | SymbolicZero]]:
        given = [None if isinstance(t, SymbolicZero) else t for t in tangents]
        values, derivatives = differentiate(arrays, given)
        return list(values), [
            zero_from_primal(y, symbolic_zeros=True) if tangent is None else tangent
            for y, tangent in zip(values, derivatives, strict=True)
        ]

    # `jet` fails on a `custom_jvp`, so these two kinds are left to JAX's own derivatives.
    if type(operation).jvp is Linear.jvp:
        return lowered(*operands)
    if isinstance(operation, ops.WindowArgmax):
        (x, *mask), window = operands, operation.window
        # `jet` gives even a mask a series of zeros, which a logical operation drops.
        values, winner = lowered(lax.stop_gradient(x), *(kept & kept for kept in mask))
        taken = dispatch.lowered(request, ANYWHERE, as_part=True)(ops.Take(window), x, winner)
        return jnp.where(winner == window.no_winner, values, taken), winner
    differentiable = jax.custom_jvp(lowered)
    differentiable.defjvp(jvp, symbolic_zeros=True)  # type: ignore[arg-type]
    return differentiable(*operands)
