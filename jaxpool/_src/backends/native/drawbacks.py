"""Where pure JAX is the better default, although a kernel could serve."""

from jaxpool._src import operations as ops
from jaxpool._src.backends.protocol import Target
from jaxpool._src.operations.base import Operation, Types

# Up to this many cells, saving a pass over the input outweighs a faster kernel.
_FUSED_CELLS = 27


def drawback(operation: Operation[object], operands: Types, target: Target) -> str | None:
    """Why pure JAX is the better default for an operation that the kernels can serve."""
    match operation:
        case ops.Windowed(window) if window.has_modes:
            return None
        case ops.WindowSum(window) | ops.WindowMax(window):
            if target.after_elementwise and window.cells <= _FUSED_CELLS:
                return "XLA fuses the elementwise work before this pass into it"
            if target.fuses_with_convolution(window):
                return "after a convolution, XLA is faster for small windows that lie side by side"
        case ops.WindowSpread(window) if window.whole:
            return "the gradient of a global sum is a broadcast, which XLA fuses into what follows"
        # Up to 3×3, pure JAX sums and divides in 16 bits, and measured about twice as fast.
        case ops.QuantizedMean(window) if window.cells <= 9:
            return "XLA averages a window this small faster"
    return None
