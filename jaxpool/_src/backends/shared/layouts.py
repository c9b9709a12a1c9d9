"""Pooling after a convolution on the CPU.

XLA's CPU compiler runs every convolution with the channels last, and transposes around it. Our own
transposes cancel those, so a channels-first model then moves no data for the sake of its pools.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from jaxpool._src import operations as ops
from jaxpool._src.backends.protocol import Lowering, Target
from jaxpool._src.geometry.cells import side_by_side
from jaxpool._src.geometry.window import Window
from jaxpool._src.operations.base import Operation, Types


def fuses_with_convolution(window: Window, target: Target) -> bool:
    """Whether `reduce_window` costs less than any separate pass over these windows.

    From jax 0.10, XLA runs it in one graph with the convolution and the activation before it.
    """
    small = window.rank == 2 and window.channels_last and window.cells <= 64
    return target.after_convolution and small and side_by_side(window)


def in_memory_order(
    lower: Callable[[Operation[object], Types], Lowering],
    operation: Operation[object],
    operands: Types,
    target: Target,
) -> Lowering:
    """Calls `lower`, for the channels-last form of `operation` where that is faster."""
    if not (target.after_convolution and isinstance(operation, ops.Windowed)):
        return lower(operation, operands)
    channels, to_last = operation.window.channel_dim, operation.to_channels_last
    if operation.window.channels_last or operands[0].ndim <= -channels:
        return lower(operation, operands)
    moved = operation.over(Window(operation.window.axes, channels_last=True))
    lowering = lower(moved, jax.eval_shape(to_last, operands))

    def compute(*arrays: Array) -> list[Array]:
        results = jax.tree.leaves(lowering.compute(*to_last(arrays)))
        return [jnp.moveaxis(y, -1, channels) for y in results]

    return Lowering(compute)
