"""The average of the cells that a mask keeps, and its transpose.

Both take floats and a mask like that of `Maskable`. They are operations of their own so that a
kernel can count and divide as it adds, which saves a pass over the result.
"""

from dataclasses import dataclass
from typing import Literal

import jax.numpy as jnp
from jax import Array

from jaxpool._src.geometry.cells import padding_counts
from jaxpool._src.numerics.division import divide_in_lowering
from jaxpool._src.numerics.dtypes import accumulator
from jaxpool._src.operations.base import Apply, Composite, Linear
from jaxpool._src.operations.windows import Windowed, WindowSpread, WindowSum


@dataclass(frozen=True)
class CountsUnmasked(Windowed, Composite, Linear):
    """A window's divisor is its count of unmasked cells, with its padding if it is "padded"."""

    divisor: Literal["real", "padded"]

    def expand(self, apply: Apply, /, *operands: Array) -> Array:
        (x, mask), window = operands, self.window
        wide = accumulator(x.dtype)
        count = apply(WindowSum(window), mask.astype(wide))
        if self.divisor == "padded":
            count += padding_counts(window, x.ndim).astype(wide)
        count = jnp.maximum(count, 1)
        if self.backward:
            shares = divide_in_lowering(x.astype(wide), count)
            return apply(WindowSpread(window, masked=True), shares, mask).astype(x.dtype)
        total = apply(WindowSum(window, masked=True), x.astype(wide), mask)
        return divide_in_lowering(total, count).astype(x.dtype)


class MaskedMean(CountsUnmasked):
    """Each window's sum of unmasked cells, over its divisor."""

    name = WindowSum.name

    def transposed(self) -> Linear:
        return MaskedSpread(self.window, self.divisor)


class MaskedSpread(CountsUnmasked):
    """Adds each window's value, over its divisor, to the window's unmasked cells."""

    name = WindowSpread.name
    backward = True

    def transposed(self) -> Linear:
        return MaskedMean(self.window, self.divisor)
