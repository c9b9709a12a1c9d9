"""The exact average of quantized integers, from any back end's window sum."""

from collections.abc import Callable

import numpy as np
from jax import Array, lax

from jaxpool._src.cells import counts, divisors, uniform_divisor
from jaxpool._src.integers import rounded_quotient, saturate
from jaxpool._src.window import Divisor, Window

# Up to this many bytes, and half a divisor for the rounding, add up to less than 2**16.
_NARROW_CELLS = 256


def _narrow_mean(sums: Array, zero_point: Array, real: Array, cells: int, dtype: np.dtype) -> Array:
    """The mean of `cells` bytes, of which those that are not `real` hold the zero point.

    It cannot saturate, and division by a constant vectorises, at twice the width of int32.
    """
    lowest = np.iinfo(dtype).min
    offset = (cells - real) * zero_point - cells * lowest
    total = sums.astype(np.uint16) + offset.astype(np.uint16)
    nudged = total + (cells - 1) // 2
    if cells % 2 == 0:
        # A tie goes up from an odd number of steps above or below the zero point.
        nudged += (lax.div(total, np.uint16(cells)) ^ zero_point.astype(np.uint16)) & 1
    return lax.div(nudged, np.uint16(cells)).astype(dtype) + dtype.type(lowest)


def quantized_mean(
    x: Array,
    zero_point: Array,
    window: Window,
    divisor: Divisor,
    *,
    window_sum: Callable[[Array, Window, Divisor], Array],
) -> Array:
    """`round_half_even(sum(x - zero_point) / divisor) + zero_point`, saturated; up to 16 bits."""
    sums, real = window_sum(x, window, 1), counts(window, x.ndim, padded=False)
    cells = uniform_divisor(window, divisor)
    if x.dtype.itemsize == 1 and cells == window.cells and cells <= _NARROW_CELLS:
        return _narrow_mean(sums, zero_point, real, cells, x.dtype)
    mean = rounded_quotient(sums - real * zero_point, divisors(window, divisor, x.ndim))
    return saturate(mean + zero_point, x.dtype)
