"""The exact average of quantized integers, and the division that decides such integers."""

from dataclasses import dataclass

import numpy as np
from jax import Array, ShapeDtypeStruct, lax

from jaxpool._src.geometry.cells import counts, divisors, uniform_divisor
from jaxpool._src.geometry.window import Divisor
from jaxpool._src.numerics.division import divide_in_lowering
from jaxpool._src.numerics.integers import rounded_quotient, saturate
from jaxpool._src.operations.base import Apply, Composite, Types
from jaxpool._src.operations.windows import Windowed, WindowSum

# Up to this many bytes, and half a divisor for the rounding, add up to less than 2**16.
_NARROW_CELLS = 256


@dataclass(frozen=True)
class Quotient(Composite):
    """The correctly rounded quotient of two float arrays of one shape. It has no derivative.

    It is an operation because only some devices need a correction, which would slow the others.
    """

    name = "quotient"

    def result_types(self, x: ShapeDtypeStruct, /, *_: ShapeDtypeStruct) -> Types:
        return [x]

    def expand(self, apply: Apply, /, *operands: Array) -> Array:
        """This is right where division is, as in ONNX."""
        return divide_in_lowering(*operands)


@dataclass(frozen=True)
class QuantizedMean(Windowed, Composite):
    """`round_half_even(sum(x - zero_point) / divisor) + zero_point`, saturated.

    `x` has up to 16 bits. The second operand is the zero point, in int32.
    """

    name = "quantized_mean"
    divisor: Divisor

    def expand(self, apply: Apply, /, *operands: Array) -> Array:
        (x, zero_point), window = operands, self.window
        sums, real = apply(WindowSum(window), x), counts(window, x.ndim, padded=False)
        cells = uniform_divisor(window, self.divisor)
        if x.dtype.itemsize == 1 and cells == window.cells and cells <= _NARROW_CELLS:
            return _narrow_mean(sums, zero_point, real, cells, x.dtype)
        mean = rounded_quotient(sums - real * zero_point, divisors(window, self.divisor, x.ndim))
        return saturate(mean + zero_point, x.dtype)


def _narrow_mean(sums: Array, zero_point: Array, real: Array, cells: int, dtype: np.dtype) -> Array:
    """The mean of `cells` bytes, of which those that are not `real` hold the zero point.

    Such a mean cannot saturate. It is computed in 16 bits, where a vector holds twice as many
    values as in int32, and where a division by a constant vectorises.
    """
    lowest = np.iinfo(dtype).min
    offset = (cells - real) * zero_point - cells * lowest
    total = sums.astype(np.uint16) + offset.astype(np.uint16)
    nudged = total + (cells - 1) // 2
    if cells % 2 == 0:
        # A tie goes up from an odd number of steps above or below the zero point.
        nudged += (lax.div(total, np.uint16(cells)) ^ zero_point.astype(np.uint16)) & 1
    return lax.div(nudged, np.uint16(cells)).astype(dtype) + dtype.type(lowest)
