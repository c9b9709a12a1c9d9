"""The exact average of quantized integers, from any back end's window sum."""

from collections.abc import Callable

from jax import Array

from jaxpool._src.cells import counts, divisors
from jaxpool._src.integers import rounded_quotient, saturate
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
    mean = rounded_quotient(total, divisors(window, divisor, x.ndim))
    return saturate(mean + zero_point, x.dtype)
