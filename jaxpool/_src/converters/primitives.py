"""Translates a jaxpr into ONNX nodes.

A broadcast is put off: a value may have size 1 along an axis where its variable is larger.
Elementwise nodes take it as it is, and it is expanded for any other.
"""

import functools
import math
import string
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxpool._src.converters.decompositions import DECOMPOSITIONS, integer_sum, to_integers
from jaxpool._src.converters.graph import Graph, Value
from jaxpool._src.converters.nodes import LONGEST_SUM
from jaxpool._src.geometry.symbolic import is_static, surely_at_least
from jaxpool._src.geometry.window import Shape
from jaxpool._src.numerics.dtypes import accumulator, is_float
from jaxpool._src.operations.base import Apply, types_of

_ELEMENTWISE = {
    **{name: name.title() for name in ("add", "sub", "mul", "div", "max", "min", "pow", "neg")},
    **{name: name.title() for name in ("abs", "sign", "floor", "ceil", "exp", "log", "sqrt")},
    "add_any": "Add",
}
_COMPARISONS = {
    "eq": "Equal",
    "lt": "Less",
    "le": "LessOrEqual",
    "gt": "Greater",
    "ge": "GreaterOrEqual",
}
_LOGICAL = ("and", "or", "xor", "not")
# Each result is its operand, in the result's dtype.
_COPIES = ("convert_element_type", "stop_gradient", "optimization_barrier", "copy", "copy_p")
# The primitives that hold a jaxpr, and the parameter that it is in.
_CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "checkpoint": "jaxpr"}
# The inputs and the outputs of a node, by position, that ONNX wants in int64.
_INT64 = {"RoiAlign": ([2], []), "TopK": ([1], [1]), "MaxPool": ([], [1])}


def translate(graph: Graph, apply: Apply, traced: Any, inputs: Sequence[Value]) -> list[Value]:
    """Adds the nodes of a closed jaxpr. `apply` gives the form of each of jaxpool's operations."""
    results = _run(graph, apply, traced, inputs)
    return [_full(graph, y, like.shape) for y, like in zip(results, traced.out_avals, strict=True)]


def _run(graph: Graph, apply: Apply, traced: Any, inputs: Sequence[Value]) -> list[Value]:
    jaxpr = getattr(traced, "jaxpr", traced)
    constants = [graph.constant(c, c.dtype) for c in getattr(traced, "consts", ())]
    values = dict(zip((*jaxpr.constvars, *jaxpr.invars), (*constants, *inputs), strict=True))

    def read(atom: Any) -> Value:
        return graph.constant(atom.val, atom.aval.dtype) if hasattr(atom, "val") else values[atom]

    for equation in _needed(jaxpr):
        results = _equation(graph, apply, equation, [read(x) for x in equation.invars])
        for variable, y in zip(equation.outvars, results, strict=True):
            y = graph.note(y._replace(shape=variable.aval.shape)) if y.shape is None else y
            values[variable] = graph.cast(y, variable.aval.dtype)
    return [read(y) for y in jaxpr.outvars]


def _needed(jaxpr: Any) -> list[Any]:
    """The equations on which the results depend."""
    wanted, equations = set(map(id, jaxpr.outvars)), []
    for equation in reversed(jaxpr.eqns):
        if wanted.intersection(map(id, equation.outvars)):
            wanted.update(map(id, equation.invars))
            equations.append(equation)
    return equations[::-1]


def _equation(graph: Graph, apply: Apply, equation: Any, inputs: list[Value]) -> Sequence[Value]:
    name, parameters = equation.primitive.name, equation.params
    types = types_of(x.aval for x in equation.invars)
    results = [y.aval for y in equation.outvars]

    def by(function: Callable[..., Any]) -> list[Value]:
        return _run(graph, apply, jax.make_jaxpr(function)(*types), inputs)

    if name in _CALLS:
        return _run(graph, apply, parameters[_CALLS[name]], inputs)
    if name == "jaxpool":
        return by(functools.partial(apply, parameters["operation"]))
    if name in DECOMPOSITIONS:
        return by(functools.partial(DECOMPOSITIONS[name], **parameters))
    if (
        name == "convert_element_type"
        and is_float(types[0].dtype)
        and results[0].dtype.kind in "iu"
    ):
        return by(functools.partial(to_integers, dtype=results[0].dtype))
    if name == "reduce_sum" and not is_float(types[0].dtype):
        return by(functools.partial(integer_sum, **parameters))
    if name in _COPIES:
        return inputs
    if name == "broadcast_in_dim":
        return [_with_axes(graph, inputs[0], parameters["broadcast_dimensions"], results[0].ndim)]
    if name in (*_ELEMENTWISE, *_COMPARISONS, *_LOGICAL, "select_n"):
        return [_elementwise(graph, name, inputs)]
    inputs = [_full(graph, x, like.shape) for x, like in zip(inputs, types, strict=True)]
    if name == "while":
        return _while(graph, apply, inputs, **parameters)
    if name == "onnx_node":
        return _node(graph, inputs, **parameters)
    if name not in _OTHERS:
        raise NotImplementedError(f"ONNX has no node for JAX's primitive {name!r}")
    return [_OTHERS[name](graph, results[0], *inputs, **parameters)]


def _wide(graph: Graph, x: Value) -> Value:
    """`x` in a dtype for which ONNX Runtime has all kernels: signed, and of 32 or 64 bits."""
    wide = accumulator(x.dtype)
    return graph.cast(x, np.int64 if wide.kind == "u" else wide)


def _summable(graph: Graph, x: Value, terms: int) -> Value:
    """`x` in a dtype in which a sum of so many terms stays accurate."""
    drifts = is_float(x.dtype) and not surely_at_least(LONGEST_SUM, terms)
    return graph.cast(x, np.float64) if drifts else x


def _shaped(graph: Graph, x: Value, shape: Shape) -> Value:
    return graph.note(x._replace(shape=tuple(shape)))


def _full(graph: Graph, x: Value, shape: Shape) -> Value:
    """Makes the broadcast that was put off."""
    if x.shape == shape:
        return x
    source = x if x.dtype != jnp.bfloat16 else _wide(graph, x)
    expanded = graph.node("Expand", source, graph.sizes(shape))
    return graph.cast(_shaped(graph, expanded, shape), x.dtype)


def _with_axes(graph: Graph, x: Value, dims: Sequence[int], ndim: int) -> Value:
    """Adds axes of size 1, so that those of `x` are at `dims`. A scalar needs none."""
    if not x.shape or len(dims) == ndim:
        return x
    sizes = dict(zip(dims, x.shape, strict=True))
    added = graph.node("Unsqueeze", x, graph.sizes([d for d in range(ndim) if d not in sizes]))
    return _shaped(graph, added, tuple(sizes.get(d, 1) for d in range(ndim)))


def _elementwise(graph: Graph, name: str, inputs: list[Value]) -> Value:
    shape = jnp.broadcast_shapes(*(x.shape or () for x in inputs))
    if name in _LOGICAL and inputs[0].dtype == bool:
        return _shaped(graph, graph.node(name.title(), *inputs), shape)
    if name == "select_n":
        which, no, yes = inputs[0], *(_wide(graph, x) for x in inputs[1:])
        return _shaped(graph, graph.node("Where", which, yes, no, dtype=yes.dtype), shape)
    inputs = [_wide(graph, x) for x in inputs]
    if name in _COMPARISONS:
        return _shaped(graph, graph.node(_COMPARISONS[name], *inputs, dtype=bool), shape)
    kind = f"Bitwise{name.title()}" if name in _LOGICAL else _ELEMENTWISE[name]
    return _shaped(graph, graph.node(kind, *inputs), shape)


def _node(
    graph: Graph, inputs: list[Value], *, kind: str, types: Any, attributes: Any
) -> Sequence[Value]:
    """A node that a rule has asked for."""
    if kind == "Cast":
        return inputs
    if kind.startswith("Reduce"):
        return [_reduce(kind, graph, types[0], *inputs, **dict(attributes))]
    given, made = _INT64.get(kind, ([], []))
    if kind not in ("Gather", "GatherElements", "MaxPool"):
        inputs = [_wide(graph, x) for x in inputs]
    if ("reduction", "add") in attributes:
        terms = (inputs[2].shape or ())[dict(attributes)["axis"]]
        inputs = [_summable(graph, x, terms) for x in inputs]
    inputs = [graph.cast(x, np.int64) if i in given else x for i, x in enumerate(inputs)]
    dtypes = [np.dtype(np.int64) if i in made else inputs[0].dtype for i in range(len(types))]
    outputs = [graph.value(dtype, y.shape) for dtype, y in zip(dtypes, types, strict=True)]
    graph.add(kind, inputs, outputs, **dict(attributes))
    if kind == "MaxPool" and len(outputs) == 2:
        # ONNX counts through the whole array, which may not fit int32. The rule wants the cell.
        cells = graph.sizes([np.prod((inputs[0].shape or ())[2:])])
        outputs[1] = graph.node("Mod", outputs[1], cells)
    return outputs


def _while(
    graph: Graph,
    apply: Apply,
    inputs: list[Value],
    *,
    cond_jaxpr: Any,
    cond_nconsts: int,
    body_jaxpr: Any,
    body_nconsts: int,
) -> Sequence[Value]:
    split = cond_nconsts + body_nconsts

    def goes_on(state: Sequence[Value]) -> Value:
        return translate(graph, apply, cond_jaxpr, [*inputs[:cond_nconsts], *state])[0]

    state, results = ([graph.value(x.dtype, x.shape) for x in inputs[split:]] for _ in range(2))
    with graph.body([graph.value(np.int64, ()), graph.value(bool, ()), *state]) as finished:
        after = translate(graph, apply, body_jaxpr, [*inputs[cond_nconsts:split], *state])
        body = finished([goes_on(after), *after])
    graph.add("Loop", [None, goes_on(inputs[split:]), *inputs[split:]], results, body=body)
    return results


def _reduce(kind: str, graph: Graph, y: Any, x: Value, *, axes: Sequence[int], **_: Any) -> Value:
    if not axes:
        return x
    shape, x = x.shape or (), _wide(graph, x)
    keepdims = int(y.ndim == len(shape))
    if kind in ("ReduceSum", "ReduceMean"):
        x = _summable(graph, x, math.prod(shape[axis] for axis in axes))
    # Up to opset 17, only ReduceSum takes its axes as an input.
    if graph.opset < 18 and kind != "ReduceSum":
        return graph.node(kind, x, axes=axes, keepdims=keepdims)
    return graph.node(kind, x, graph.sizes(axes), keepdims=keepdims)


def _reshape(graph: Graph, y: Any, x: Value, *, dimensions: Any = None, **_: Any) -> Value:
    assert dimensions is None
    if sum(not is_static(size) for size in y.shape) == 1 and 0 not in y.shape:
        return graph.node("Reshape", x, graph.sizes([n if is_static(n) else -1 for n in y.shape]))
    return graph.node("Reshape", x, graph.sizes(y.shape), allowzero=1)


def _concatenate(graph: Graph, y: Any, *parts: Value, dimension: int) -> Value:
    # ONNX Runtime's optimiser gets the reshapes of an empty part wrong.
    filled = [x for x in parts if 0 not in (x.shape or ())]
    return graph.node("Concat", *filled or parts, axis=dimension)


def _slice(
    graph: Graph, y: Any, x: Value, *, start_indices: Any, limit_indices: Any, strides: Any
) -> Value:
    vectors = start_indices, limit_indices, range(y.ndim), strides or [1] * y.ndim
    return graph.node("Slice", x, *map(graph.sizes, vectors))


def _reverse(graph: Graph, y: Any, x: Value, *, dimensions: Sequence[int]) -> Value:
    first, stop, step = ([n] * len(dimensions) for n in (-1, np.iinfo(np.int64).min, -1))
    return graph.node("Slice", x, *map(graph.sizes, (first, stop, dimensions, step)))


def _pad(graph: Graph, y: Any, x: Value, fill: Value, *, padding_config: Any) -> Value:
    low, high, between = zip(*padding_config, strict=True)
    if any(between):
        raise NotImplementedError("ONNX has no node for padding between cells")
    return graph.node("Pad", _wide(graph, x), graph.sizes(low + high), _wide(graph, fill))


def _scalar(graph: Graph, size: int) -> Value:
    if is_static(size):
        return graph.constant(size, np.int64)
    return graph.node("Squeeze", graph.sizes([size]))


def _iota(graph: Graph, y: Any, *, dimension: int, **_: Any) -> Value:
    size = y.shape[dimension]
    numbers = graph.node("Range", *(_scalar(graph, n) for n in (0, size, 1)))
    return _with_axes(graph, _shaped(graph, numbers, (size,)), [dimension], y.ndim)


def _dot(graph: Graph, y: Any, a: Value, b: Value, *, dimension_numbers: Any, **_: Any) -> Value:
    (a_summed, b_summed), (a_batch, b_batch) = dimension_numbers
    letters = iter(string.ascii_lowercase)
    left = [next(letters) for _ in a.shape or ()]
    shared = dict(zip((*b_summed, *b_batch), (*a_summed, *a_batch), strict=True))
    right = [left[shared[d]] if d in shared else next(letters) for d in range(len(b.shape or ()))]
    free = [letter for letter in left + right if (letter in left) != (letter in right)]
    formula = [*left, ",", *right, "->", *(left[d] for d in a_batch), *free]
    return graph.node("Einsum", _wide(graph, a), _wide(graph, b), equation="".join(formula))


# Each gets the graph, the type of the result, and the primitive's operands and parameters.
_OTHERS: Mapping[str, Callable[..., Value]] = {
    "reduce_sum": functools.partial(_reduce, "ReduceSum"),
    **dict.fromkeys(("reduce_max", "reduce_or"), functools.partial(_reduce, "ReduceMax")),
    **dict.fromkeys(("reduce_min", "reduce_and"), functools.partial(_reduce, "ReduceMin")),
    "reshape": _reshape,
    "squeeze": lambda graph, y, x, *, dimensions: graph.node("Squeeze", x, graph.sizes(dimensions)),
    "transpose": lambda graph, y, x, *, permutation: graph.node("Transpose", x, perm=permutation),
    "concatenate": _concatenate,
    "slice": _slice,
    "rev": _reverse,
    "pad": _pad,
    "iota": _iota,
    "dim_as_value": lambda graph, y, *, dim: _scalar(graph, dim),
    "dot_general": _dot,
}
