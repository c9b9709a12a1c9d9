"""Lowerings for tools that read a jaxpr, such as jax2onnx and `jax.experimental.jet`.

They are traced in place of jaxpool's primitive, before the device is known. An operation that is
not listed here gets its portable lowering from the `xla` back end, or else its reference.
"""

import math
from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src import operations as ops
from jaxpool._src.backends import reference, xla
from jaxpool._src.backends.lax.norms import ratio_sum
from jaxpool._src.backends.lax.windows import window_max, window_sum
from jaxpool._src.backends.protocol import Answer, Lowering, Target, applying
from jaxpool._src.backends.shared.indexing import Indexing
from jaxpool._src.backends.shared.masks import masked_argmax
from jaxpool._src.backends.shared.padding import on_padded_copy
from jaxpool._src.backends.xla import regions
from jaxpool._src.backends.xla.portable import Portable
from jaxpool._src.geometry.cells import masked
from jaxpool._src.geometry.symbolic import int32
from jaxpool._src.geometry.window import Plane
from jaxpool._src.numerics.dtypes import accumulator, is_float
from jaxpool._src.operations.base import Linear, Operation, Types

NAME = "lax"
WHEN_PASSED_OVER = "it is for tools that read a jaxpr, and is used only by name"

ANYWHERE = Target(("cpu", "cuda", "rocm", "tpu"), exported=True)


def lower(operation: Operation[object], operands: Types, target: Target) -> Answer:
    dtype = operands[0].dtype
    match operation:
        case ops.WindowSum() if is_float(dtype):
            return Lowering(partial(window_sum, operation))
        case ops.WindowSum():
            return Lowering(partial(_integer_sum, operation))
        case ops.WindowMax() if is_float(dtype) or dtype.itemsize < 4:
            return Lowering(partial(window_max, operation))
        case ops.WindowArgmax():
            return Lowering(partial(_window_argmax, operation))
        case ops.WindowNorm():
            return Lowering(partial(operation.expand, applying(_lower_in_norm, target)))
        case ops.RatioSum():
            return Lowering(partial(ratio_sum, operation))
        case ops.WithMode():
            return Lowering(partial(on_padded_copy, lower, operation, target))
        case ops.Take():
            return Lowering(partial(_Indexing().at_winners, operation))
        case ops.BoxSum() | ops.BoxTake():
            return regions.transposable(operation, operands, target)
        case ops.Read():
            return Lowering(_Indexing().function_for(operation))
    tuned = xla.lower(operation, operands, target)
    return tuned if isinstance(tuned, Lowering) else reference.lower(operation, operands, target)


def _lower_in_norm(operation: Operation[object], operands: Types, target: Target) -> Answer:
    """A norm has its own derivative, so its sum needs no form that JAX can differentiate."""
    chosen = xla.lower if isinstance(operation, ops.RatioSum) else lower
    return chosen(operation, operands, target)


def is_differentiable(operation: Operation[object]) -> bool:
    """Whether JAX's derivatives of the lowering are those of the operation.

    Such a lowering needs no `custom_jvp` around it, on which `jet` fails.
    """
    if isinstance(operation, ops.WithMode):
        return type(operation.inner).jvp is Linear.jvp
    return type(operation).jvp in (Linear.jvp, ops.WindowArgmax.jvp)


class _Indexing(Indexing):
    def gather(self, plane: Plane, x: Array, indices: Array) -> Array:
        # JAX transposes a gather into a sum, which must be made in at least float32.
        wide = accumulator(x.dtype) if is_float(x.dtype) else x.dtype
        # ONNX Runtime refuses an index that is out of range.
        inside = (indices >= 0) & (indices < int32(math.prod(plane.sizes)))
        values = super().gather(plane, x.astype(wide), masked(indices, inside, 0))
        return masked(values, inside, 0).astype(x.dtype)


def _window_argmax(
    operation: ops.WindowArgmax, x: Array, mask: Array | None = None
) -> tuple[Array, Array]:
    """Reads the values at the winners, so that derivatives go there alone."""

    def search(operation: ops.WindowArgmax, x: Array) -> tuple[Array, Array]:
        # ONNX has no maximum of booleans.
        numbers = x.astype(np.int32) if x.dtype == bool else x
        values, winner = Portable(ANYWHERE).window_argmax(operation, lax.stop_gradient(numbers))
        return values > 0 if x.dtype == bool else values, winner

    window = operation.window
    values, winner = masked_argmax(search, operation, x, mask)
    taken = _Indexing().at_winners(ops.Take(window), x, winner)
    return jnp.where(winner == window.no_winner, values, taken), winner


def _integer_sum(operation: ops.WindowSum, x: Array, mask: Array | None = None) -> Array:
    """Widens first, since jax2onnx cannot pad the slices of a narrow input in a symbolic batch."""
    return Portable(ANYWHERE).window_sum(operation, x.astype(accumulator(x.dtype)), mask)
