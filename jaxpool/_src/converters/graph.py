"""Writes an ONNX graph, one node at a time."""

import ast
import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from jax.typing import DTypeLike
from onnx import helper, numpy_helper

from jaxpool._src.geometry.symbolic import is_static
from jaxpool._src.geometry.window import Shape

_ARITHMETIC = {ast.Add: "Add", ast.Sub: "Sub", ast.Mult: "Mul", ast.Pow: "Pow"}


class Value(NamedTuple):
    """An array in a graph. Its shape is None where nothing needs to know it."""

    name: str
    dtype: np.dtype
    shape: Shape | None = None

    def info(self) -> onnx.ValueInfoProto:
        shape = None if self.shape is None else [n if is_static(n) else str(n) for n in self.shape]
        kind = helper.np_dtype_to_tensor_dtype(self.dtype)
        return helper.make_tensor_value_info(self.name, kind, shape)


class Graph:
    """The nodes of one call.

    Attributes:
        inputs: The call's arrays.
        variables: A further input for each variable in a symbolic size that is no axis of those.
        double: Whether jax2onnx will turn every float32 constant into float64.
    """

    def __init__(self, types: Sequence[Any], opset: int, double: bool) -> None:
        self.opset, self.double = opset, double
        self._numbers = itertools.count()
        self._nodes: list[onnx.NodeProto] = []
        self._values: dict[str, Value] = {}
        self._constants: dict[object, Value] = {}
        self.inputs = [self.value(x.dtype, x.shape) for x in types]
        self.variables: dict[str, Value] = {}

    def value(self, dtype: DTypeLike, shape: Shape | None = None) -> Value:
        """A new name for an array."""
        return self.note(Value(f"v{next(self._numbers)}", np.dtype(dtype), shape))

    def note(self, value: Value) -> Value:
        """Records the type of a value."""
        self._values[value.name] = value
        return value

    def add(
        self, kind: str, inputs: Sequence[Value | None], outputs: Sequence[Value], **attributes: Any
    ) -> None:
        names = [[x.name if x else "" for x in values] for values in (inputs, outputs)]
        self._nodes.append(helper.make_node(kind, names[0], names[1], **attributes))

    def node(
        self, kind: str, *inputs: Value, dtype: DTypeLike | None = None, **attributes: Any
    ) -> Value:
        """Adds a node with one result, which by default has the dtype of its first input."""
        result = self.value(inputs[0].dtype if dtype is None else dtype)
        self.add(kind, inputs, [result], **attributes)
        return result

    def constant(self, value: Any, dtype: DTypeLike) -> Value:
        array = np.asarray(value, dtype)
        if self.double and array.dtype == np.float32:
            return self.cast(self.constant(array, np.float64), dtype)
        key = array.dtype, array.shape, array.tobytes()
        if key not in self._constants:
            self._constants[key] = self.value(dtype, array.shape)
            self.add("Constant", [], [self._constants[key]], value=numpy_helper.from_array(array))
        return self._constants[key]

    def cast(self, x: Value, dtype: DTypeLike) -> Value:
        if x.dtype == dtype:
            return x
        result = self.value(dtype, x.shape)
        self.add("Cast", [x], [result], to=helper.np_dtype_to_tensor_dtype(result.dtype))
        return result

    def sizes(self, sizes: Sequence[Any]) -> Value:
        """An int64 vector of sizes, which may be symbolic."""
        if all(isinstance(size, int | np.integer) for size in sizes):
            return self.constant(sizes, np.int64)
        terms = (ast.parse(str(size).replace("^", "**"), mode="eval").body for size in sizes)
        return self.node("Concat", *map(self._size, terms), axis=0)

    def _size(self, term: ast.expr) -> Value:
        """Computes a size from the way that JAX prints it."""
        text = ast.unparse(term).replace(" ** ", "^")
        for x in self.inputs:
            if text in (axes := [str(n) if not is_static(n) else None for n in x.shape or ()]):
                at = axes.index(text)
                return self.node("Shape", x, dtype=np.int64, start=at, end=at + 1)
        match term:
            case ast.Constant(number):
                return self.constant([number], np.int64)
            case ast.Name(name):
                return self.variables.setdefault(name, self.value(np.int64, (1,)))
            case ast.UnaryOp(ast.USub(), operand):
                return self.node("Neg", self._size(operand))
            case ast.BinOp(left, operator, right):
                return self.node(_ARITHMETIC[type(operator)], self._size(left), self._size(right))
            case ast.Call(ast.Name("floordiv"), operands):
                a, b = map(self._size, operands)
                return self.node("Div", self.node("Sub", a, self.node("Mod", a, b)), b)
            case ast.Call(ast.Name("max" | "min" | "mod" as name), operands):
                return self.node(name.title(), *map(self._size, operands))
        raise NotImplementedError(f"the symbolic size {text} cannot be computed")

    @contextlib.contextmanager
    def body(self, inputs: Sequence[Value]) -> Iterator[Any]:
        """Collects the nodes of a loop's body. It gives the function from outputs to that graph."""
        outer = self._nodes, self._constants
        self._nodes, self._constants = [], {}
        yield functools.partial(self._finished, inputs)
        self._nodes, self._constants = outer

    def model(self, outputs: Sequence[Value]) -> onnx.ModelProto:
        graph = self._finished([*self.inputs, *self.variables.values()], outputs, copy=False)
        return helper.make_model_gen_version(
            graph, opset_imports=[helper.make_opsetid("", self.opset)]
        )

    def _finished(
        self, inputs: Sequence[Value], outputs: Sequence[Value], copy: bool = True
    ) -> onnx.GraphProto:
        if copy:
            # Each output of a body must be made inside it.
            outputs = [self.node("Identity", y)._replace(shape=y.shape) for y in outputs]
        made = {name for node in self._nodes for name in node.output} - {y.name for y in outputs}
        ends = [[x.info() for x in values] for values in (inputs, outputs)]
        inner = [value.info() for name, value in self._values.items() if name in made]
        return helper.make_graph(self._nodes, "jaxpool", ends[0], ends[1], value_info=inner)
