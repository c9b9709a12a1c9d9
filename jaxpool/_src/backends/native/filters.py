"""Calls the kernels for padding modes, medians, blurs and moments."""

import itertools
import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpool._src import operations as ops
from jaxpool._src.backends.native import kernels
from jaxpool._src.geometry.cells import masked
from jaxpool._src.geometry.padding import is_thin, is_wide
from jaxpool._src.geometry.window import Sliding, Window
from jaxpool._src.operations.base import Arrays, Types, types_of


def obstacle(operation: ops.Windowed, operands: Types) -> str | None:
    """Why these kernels leave an operation to pure JAX, if it is theirs and they do."""
    window = operation.window
    if not kernels.is_filter(operation):
        return None
    if isinstance(operation, ops.Blur) and kernels.split(operands[1].shape, window)[1] != 1:
        return "the kernel has one filter for all channels"
    # The kernels write out all the padding between the first tap and the last.
    axes = window.sliding.values()
    reach = math.prod(axis.low + axis.size + axis.beyond for axis in axes)
    needed = math.prod(window.sizes) + math.prod(window.outs) + window.cells
    # A sum or an extreme with a mask needs a padded copy of the whole input.
    copies = (
        isinstance(operation, ops.WindowSum | ops.WindowMax | ops.WindowArgmax) and operation.masked
    )
    if (not all(map(is_thin, axes)) and reach > 4 * needed) or (copies and is_wide(window)):
        return "the padding is far wider than the input and the window"
    return None


def with_modes(operation: ops.Windowed, x: Array, *winner: Array) -> Array | Arrays:
    """Computes a sum, an extreme or the transpose of one."""
    return _in_float32(operation, x, *winner) if operation.backward else _call(operation, [x])


def median(operation: ops.WindowMedian, x: Array, *mask: Array) -> Arrays:
    return _call(operation, [x, *(jnp.broadcast_to(kept, x.shape) for kept in mask)])


def blur(operation: ops.Blur, x: Array, coefficients: Array) -> Array:
    return _in_float32(operation, x, tables=[_coefficients(operation.window, x, coefficients)])


def moments(operation: ops.OfMoments, *operands: Array) -> Array | Arrays:
    *cotangents, x = operands[: len(operands) - operation.masked]
    mask = jnp.broadcast_to(operands[-1], x.shape) if operation.masked else None
    arrays = [*cotangents, x] if mask is None else [*cotangents, masked(x, mask, 0), mask]
    results = _call(operation, arrays)
    return masked(results[0], mask, 0) if operation.backward else results


def _call(operation: ops.Windowed, arrays: Arrays, tables: Arrays = ()) -> Arrays:
    return kernels.call(operation, arrays, operation.result_types(*types_of(arrays)), tables)


def _in_float32(operation: ops.Windowed, x: Array, *winner: Array, tables: Arrays = ()) -> Array:
    """Runs a kernel that takes only float32, in which a cell and its copies are added up."""
    return _call(operation, [x.astype(np.float32), *winner], tables)[0].astype(x.dtype)


def _coefficients(window: Window, x: Array, coefficients: Array) -> Array:
    """A table with one row, or with one for each item of the batch."""
    lead, length = coefficients.shape[: window.dims[0]], sum(window.kernels)
    rows = coefficients.reshape(*lead, length)
    if math.prod(lead) != 1:
        rows = jnp.broadcast_to(rows, (*x.shape[: window.dims[0]], length))
    rows = rows.reshape(math.prod(rows.shape[:-1]), length)
    filters = jnp.split(rows, list(itertools.accumulate(window.kernels[:-1])), axis=1)
    # The kernel sees three axes, with those of one cell in front.
    order = sorted(range(window.rank), key=lambda i: window.axes[i] != Sliding.unchanged(1))
    missing = jnp.ones((len(rows), kernels.RANK - window.rank), rows.dtype)
    return jnp.concatenate([missing, *(filters[i] for i in order)], axis=1)
