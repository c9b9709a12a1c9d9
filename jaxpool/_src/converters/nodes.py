"""ONNX nodes as functions of JAX arrays, for rules that are traced only to be translated."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
from jax import Array, ShapeDtypeStruct

from jaxpool._src.geometry.window import Shape
from jaxpool._src.jax_internals import define_primitive
from jaxpool._src.operations.base import Arrays

# ONNX Runtime adds one term after another, so in float32 a longer sum would drift.
LONGEST_SUM = 4096


def only_translated(*_: object, **__: object) -> NoReturn:
    """Stands for the rules that a primitive does not need."""
    raise NotImplementedError("This trace was made for ONNX, and JAX cannot run or transform it.")


_bind = define_primitive(
    "onnx_node",
    result_types=lambda operands, *, types, **_: types,
    batch=only_translated,
    jvp=only_translated,
    transpose=only_translated,
    lower=only_translated,
)


def node(
    kind: str, inputs: Arrays, types: Sequence[tuple[Shape, Any]], **attributes: Any
) -> Arrays:
    """A node with results of the given shapes and dtypes. Indices are int32 on this side."""
    results = tuple(ShapeDtypeStruct(shape, dtype) for shape, dtype in types)
    return _bind(*inputs, kind=kind, types=results, attributes=tuple(attributes.items()))


def take(x: Array, indices: Array, dim: int) -> Array:
    """`jnp.take`, for indices that are in range."""
    dim %= x.ndim
    shape = (*x.shape[:dim], *indices.shape, *x.shape[dim + 1 :])
    return node("Gather", [x, indices], [(shape, x.dtype)], axis=dim)[0]


def take_along(x: Array, indices: Array, dim: int) -> Array:
    """`jnp.take_along_axis` without broadcasting, for indices that are in range."""
    return node("GatherElements", [x, indices], [(indices.shape, x.dtype)], axis=dim % x.ndim)[0]


def combine_along(x: Array, indices: Array, values: Array, dim: int, reduction: str) -> Array:
    """Combines `values` into `x` by `"add"`, `"max"` or `"min"`, at indices that are in range."""
    # ONNX Runtime's ScatterND would let its threads race for an index that occurs twice.
    inputs, types = [x, indices, values], [(x.shape, x.dtype)]
    return node("ScatterElements", inputs, types, axis=dim % x.ndim, reduction=reduction)[0]


def smallest(x: Array, count: int) -> Array:
    """The `count` smallest values along the last axis, in rising order."""
    shape = (*x.shape[:-1], count)
    inputs: list[Any] = [x, np.array([count], np.int32)]
    return node("TopK", inputs, [(shape, x.dtype), (shape, np.int32)], largest=0)[0]
