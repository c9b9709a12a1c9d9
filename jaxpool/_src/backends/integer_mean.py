"""The exact average of quantized integers, from any back end's window sum."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpool._src.cells import counts, divisors
from jaxpool._src.window import Divisor, Window


def quantized_mean(
    x: Array,
    zero_point: Array,
    window: Window,
    divisor: Divisor,
    *,
    window_sum: Callable[[Array, Window, Divisor], Array],
) -> Array:
    """`round_half_even(sum(x - zero_point) / divisor) + zero_point`, saturated; up to 16 bits."""
    total = window_sum(x, window, 1) - counts(window, x.ndim, padded=False) * zero_point
    by = divisors(window, divisor, x.ndim)
    quotient, rest = jnp.divmod(total * jnp.sign(by), jnp.abs(by))
    other = jnp.abs(by) - rest
    up = (rest > other) | ((rest == other) & (quotient % 2 == 1))
    limits = np.iinfo(x.dtype)
    return jnp.clip(quotient + up.astype(np.int32) + zero_point, limits.min, limits.max).astype(
        x.dtype
    )
