"""Calls the kernels for medians, blurs and moments."""

import itertools
import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpool._src import operations as ops
from jaxpool._src.backends.native import kernels
from jaxpool._src.geometry.window import Sliding, Window
from jaxpool._src.operations.base import Arrays, types_of


def median(operation: ops.WindowMedian, x: Array, *mask: Array) -> Arrays:
    return _call(operation, [x, *(kernels.for_batch(kept, x, operation.window) for kept in mask)])


def blur(operation: ops.Blur, x: Array, coefficients: Array) -> Array:
    table = _coefficients(operation.window, x, coefficients)
    return _call(operation, [x.astype(np.float32)], [table])[0].astype(x.dtype)


def moments(operation: ops.OfMoments, *operands: Array) -> Arrays:
    *arrays, last = operands
    if operation.masked:
        last = kernels.for_batch(last, arrays[-1], operation.window)
    return _call(operation, [*arrays, last])


def _call(operation: ops.Windowed, arrays: Arrays, tables: Arrays = ()) -> Arrays:
    return kernels.call(operation, arrays, operation.result_types(*types_of(arrays)), tables)


def _coefficients(window: Window, x: Array, coefficients: Array) -> Array:
    """A table whose rows each serve a stretch of neighbouring items of the batch."""
    rows = kernels.for_batch(coefficients, x, window)
    rows = rows.reshape(math.prod(rows.shape[: window.dims[0]]), sum(window.kernels))
    filters = jnp.split(rows, list(itertools.accumulate(window.kernels[:-1])), axis=1)
    # The kernel sees three axes, with those of one cell in front.
    order = sorted(range(window.rank), key=lambda i: window.axes[i] != Sliding.unchanged(1))
    missing = jnp.ones((len(rows), kernels.RANK - window.rank), rows.dtype)
    return jnp.concatenate([missing, *(filters[i] for i in order)], axis=1)
