"""Masked winners, for back ends whose own search for them reads no mask."""

from collections.abc import Callable
from dataclasses import replace

import jax.numpy as jnp
from jax import Array

from jaxpool._src import operations as ops
from jaxpool._src.geometry.cells import masked


def masked_argmax(
    window_argmax: Callable[[ops.WindowArgmax, Array], tuple[Array, Array]],
    operation: ops.WindowArgmax,
    x: Array,
    mask: Array | None = None,
) -> tuple[Array, Array]:
    """Fills the masked cells with a value that beats no other, and calls `window_argmax`."""
    window, loser = operation.window, operation.order.loser(x.dtype)
    values, winner = window_argmax(replace(operation, masked=False), masked(x, mask, loser))
    if mask is None:
        return values, winner
    # If that value is the extreme, a masked cell may have won. The first unmasked one should.
    present, first = window_argmax(ops.WindowArgmax(window), mask)
    winner = jnp.where(values == loser, first, winner)
    return masked(values, present, 0), masked(winner, present, window.no_winner)
