"""Keeps NaN and infinities out of products in which they should take no part."""

import jax.numpy as jnp
import numpy as np
from jax import Array


def finite(x: Array) -> Array:
    """`x`, with 0 in place of NaN and infinities."""
    return jnp.where(jnp.isfinite(x), x, np.zeros((), x.dtype))
