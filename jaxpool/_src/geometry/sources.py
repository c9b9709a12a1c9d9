"""Which cell a position in the padding copies, and which cell a winner stands for."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src.geometry.cells import along
from jaxpool._src.geometry.symbolic import int32, surely_at_least
from jaxpool._src.geometry.tables import starts
from jaxpool._src.geometry.window import Axis, Window


def source_cells(position: Array, axis: Axis) -> Array:
    """The cell that each position on an axis copies, or the nearest cell if it copies none."""
    if axis.mode == "circular":
        return position % int32(axis.size)
    if axis.mode not in ("reflect", "symmetric"):
        return jnp.clip(position, 0, int32(axis.size - 1))
    # The mode "symmetric" repeats the border cell.
    repeated = int(axis.mode == "symmetric")
    # The period may not fit int32, but LiteRT has no remainder of uint32.
    wide = np.int32 if surely_at_least(2**30 - 1, axis.size) else np.uint32
    period = jnp.maximum(2 * int32(axis.size - 1 + repeated).astype(wide), 1)
    phase = jnp.maximum(position, -repeated - position).astype(wide) % period
    return jnp.minimum(phase, period - repeated - phase).astype(np.int32)


def plane_indices(winner: Array, window: Window) -> Array:
    """The row-major position of the cell that each winner is or copies, or -1 if there is none."""
    rest, lost = winner.astype(np.int32), winner == window.no_winner
    index = jnp.zeros_like(rest)
    for i, (dim, axis) in enumerate(window.by_dim.items()):
        weight = int32(math.prod(window.kernels[i + 1 :]))
        tap = lax.div(rest, weight)
        rest -= tap * weight
        position = along(starts(axis), dim, winner.ndim) + tap * axis.dilation
        cell = source_cells(position, axis) if axis.mode else position
        index = index * int32(axis.size) + cell
        if axis.mode == "zeros":
            lost |= cell != position
    return jnp.where(lost, -1, index)
