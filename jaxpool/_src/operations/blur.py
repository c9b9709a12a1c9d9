"""A filter along each spatial axis, and its transpose."""

from functools import partial

import jax
from jax import Array

from jaxpool._src.geometry.separable import Gradient, correlate
from jaxpool._src.operations.base import Apply, Arrays, Derivatives, Jvp, Linear
from jaxpool._src.operations.coverage import in_windows
from jaxpool._src.operations.windows import Windowed


class Blur(Windowed, Linear):
    """Each window's sum, with a tap weighted by one coefficient for each axis.

    The second operand holds the coefficients of one axis after another, along its first spatial
    axis. Its other axes broadcast to the input's. It has the dtype in which sums are made.
    """

    name = "blur"

    def transposed(self) -> "Blur":
        return (Blur if self.backward else BlurTranspose)(self.window)

    def broadcasts(self, operand: int, operands: int) -> bool:
        return operand == 1

    def by_slices(
        self, x: Array, coefficients: Array, gradient: Gradient = None, *, sharded: bool = True
    ) -> Array:
        """Computes it in plain JAX, in the form that suits the `gradient` that JAX will take."""
        gradient = gradient or ("by cells" if self.backward else None)
        wide = x.astype(coefficients.dtype)

        def forward(x: Array) -> Array:
            return correlate(x, coefficients, self.window, gradient, sharded=sharded)

        if not self.backward:
            return forward(wide).astype(x.dtype)
        return self.apply_transpose(forward, wide).astype(x.dtype)

    def jvp(self, apply: Apply, operands: Arrays, tangents: Derivatives) -> Jvp:
        (x, coefficients), (by_x, by_coefficients) = operands, tangents
        terms = [] if by_x is None else [apply(self, by_x, coefficients)]
        if by_coefficients is not None:
            read = x if self.backward else in_windows(apply, self.window, x)[0]
            filtered = partial(self.by_slices, read, gradient="by coefficients")
            terms.append(jax.jvp(filtered, [coefficients], [by_coefficients])[1])
        return [apply(self, x, coefficients)], [sum(terms[1:], terms[0])]


class BlurTranspose(Blur):
    """Adds each window's value, weighted as in `Blur`, to the window's cells."""

    name = "blur_transpose"
    backward = True
