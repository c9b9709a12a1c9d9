"""Sizes that may be symbolic.

Under `jax.export` a size can be a variable, such as a batch of `b`. It is typed as `int` here, and
supports arithmetic, but a comparison of two such sizes often has no answer.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpool._src.jax_internals import Inconclusive


def is_static(*sizes: int) -> bool:
    """Whether all of `sizes` are numbers, rather than symbolic."""
    return all(isinstance(size, int) for size in sizes)


def surely_at_least(size: int, bound: int) -> bool:
    """`size >= bound`, or False if symbolic sizes leave that open."""
    try:
        return bool(size >= bound)
    except Inconclusive:
        return False


def int32(size: int | Array) -> Array:
    """A number or a symbolic size, as an int32 scalar."""
    return jnp.asarray(size).astype(np.int32)


def in_range(indices: Array, size: int | Array) -> Array:
    return (indices >= 0) & (indices < int32(size))


def past_end(indices: Array, size: int) -> Array:
    """Moves each index that is out of range to `size`, since a negative one would wrap around."""
    return jnp.where(in_range(indices, size), indices, int32(size))
