"""The definition of the median, which sorts every window."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src import operations as ops
from jaxpool._src.geometry.cells import masked
from jaxpool._src.geometry.padding import pad, padded_window
from jaxpool._src.geometry.tables import starts
from jaxpool._src.geometry.window import Window
from jaxpool._src.numerics.monoids import Order


def _taps(x: Array, window: Window) -> Array:
    """Every window's taps, along a new last axis. Those past the end of `x` are 0."""
    numbers = jnp.unravel_index(lax.iota(np.int32, window.cells), window.kernels)
    index: list[slice | Array] = [slice(None)] * x.ndim
    for i, (dim, axis) in enumerate(window.by_dim.items()):
        first = starts(axis).reshape(axis.out, *[1] * (window.rank - i))
        index[dim] = first + (numbers[i] * axis.dilation).reshape((1,) * (first.ndim - 1) + (-1,))
    taps = x.at[tuple(index)].get(mode="fill", fill_value=x.dtype.type(0).item())
    return jnp.moveaxis(taps, window.dims[-1], -1)


def window_median(operation: ops.WindowMedian, x: Array, mask: Array | None = None) -> list[Array]:
    window = operation.window
    # Without the barrier, XLA would take seconds to gather a constant while it compiles.
    kept = jnp.broadcast_to(lax.optimization_barrier(True) if mask is None else mask, x.shape)
    taps, present = (
        _taps(pad(array, window, fill), padded_window(window))
        for array, fill in ((x, 0), (kept, window.has_modes))
    )
    ordered = jnp.sort(masked(taps, present, Order.MIN.loser(x.dtype)), -1)
    count = present.sum(-1, keepdims=True)
    median = jnp.take_along_axis(ordered, jnp.maximum(count - 1, 0) // 2, -1, mode="clip")
    nan = present & (taps != taps)
    first = (present & (taps == median)).argmax(-1)
    winner = jnp.where(nan.any(-1), window.cells - 1 - nan[..., ::-1].argmax(-1), first)
    values = jnp.take_along_axis(taps, winner[..., None], -1, mode="clip")[..., 0]
    found = present.any(-1)
    winner = masked(winner.astype(window.winner_dtype), found, window.no_winner)
    return [masked(values, found, 0), winner][: 1 + operation.with_winners]
