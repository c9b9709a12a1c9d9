"""Leaves out the cells that lie in no window, so that their NaN reaches no gradient."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src.geometry.cells import masked
from jaxpool._src.geometry.symbolic import surely_at_least
from jaxpool._src.geometry.window import Window
from jaxpool._src.operations.base import Apply
from jaxpool._src.operations.windows import WindowSpread


def in_windows(apply: Apply, window: Window, *arrays: Array) -> list[Array]:
    """The arrays, with 0 at each cell that no sliding window reads."""
    if all(
        axis.dilation == 1
        and surely_at_least(axis.kernel, axis.stride)
        and surely_at_least(axis.beyond, 0)
        for axis in window.sliding.values()
    ):
        return list(arrays)
    # Without the barrier, XLA would spread the ones while it compiles.
    one = lax.optimization_barrier(np.ones((), np.float32))
    ones = jnp.broadcast_to(one, window.with_spatial((1,) * arrays[0].ndim, window.outs))
    read = apply(WindowSpread(window), ones) > 0
    return [masked(x, read, 0) for x in arrays]
