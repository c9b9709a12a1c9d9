"""Calls the kernels for padding modes, medians, blurs and moments."""

import itertools
import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpool._src import operations as ops
from jaxpool._src.backends.native import kernels
from jaxpool._src.geometry.cells import masked
from jaxpool._src.geometry.padding import is_thin, sliding_by_dim
from jaxpool._src.geometry.window import Sliding, Window
from jaxpool._src.operations.base import Arrays, Operation, types_of


def is_too_wide(window: Window) -> bool:
    """The kernels write out all the padding between the first tap and the last."""
    axes = sliding_by_dim(window).values()
    reach = math.prod(axis.low + axis.size + axis.beyond for axis in axes)
    needed = math.prod(window.sizes) + math.prod(window.outs) + window.cells
    return not all(map(is_thin, axes)) and reach > 4 * needed


def has_modes(inner: Operation[object]) -> bool:
    """Whether the kernel of an operation takes a padding mode, and so needs no padded copy."""
    return not (isinstance(inner, ops.Maskable) and inner.masked and not inner.backward)


def compute(operation: ops.Filter, x: Array, *others: Array) -> Array | Arrays:
    match operation:
        case ops.WithMode(inner=ops.WindowSpread()):
            return masked(_in_float32(operation, x), others[0] if others else None, 0)
        case ops.WithMode(inner=ops.Put()):
            return _in_float32(operation, x, *others)
        case ops.Blur():
            return _in_float32(operation, x, tables=[_coefficients(operation.window, x, *others)])
        case ops.OfMoments():
            return _moments(operation, x, *others)
    return _call(operation, [x, *(jnp.broadcast_to(mask, x.shape) for mask in others)])


def _call(operation: ops.Filter, arrays: Arrays, tables: Arrays = ()) -> Arrays:
    return kernels.call(operation, arrays, operation.result_types(*types_of(arrays)), tables)


def _in_float32(operation: ops.Filter, x: Array, *winner: Array, tables: Arrays = ()) -> Array:
    """Runs a kernel that takes only float32, in which a cell and its copies are added up."""
    return _call(operation, [x.astype(np.float32), *winner], tables)[0].astype(x.dtype)


def _coefficients(window: Window, x: Array, coefficients: Array) -> Array:
    """A table with one row, or with one for each item of the batch."""
    if math.prod(coefficients.shape[:-1]) != 1:
        lead = x.shape[: window.dims[0]]
        coefficients = jnp.broadcast_to(coefficients, (*lead, coefficients.shape[-1]))
    rows = coefficients.reshape(math.prod(coefficients.shape[:-1]), sum(window.kernels))
    filters = jnp.split(rows, list(itertools.accumulate(window.kernels[:-1])), axis=1)
    # The kernel sees three axes, with those of one cell in front.
    order = sorted(range(window.rank), key=lambda i: window.axes[i] != Sliding.unchanged(1))
    missing = jnp.ones((len(rows), kernels.RANK - window.rank), rows.dtype)
    return jnp.concatenate([missing, *(filters[i] for i in order)], axis=1)


def _moments(operation: ops.OfMoments, *operands: Array) -> Array | Arrays:
    *cotangents, x = operands[: len(operands) - operation.masked]
    mask = jnp.broadcast_to(operands[-1], x.shape) if operation.masked else None
    arrays = [*cotangents, x] if mask is None else [*cotangents, masked(x, mask, 0), mask]
    results = _call(operation, arrays)
    return masked(results[0], mask, 0) if operation.backward else results
