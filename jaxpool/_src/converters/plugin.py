"""Hands each call of jaxpool to jax2onnx as one primitive, which carries a finished graph."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
from jax import Array, lax
from jax2onnx.plugins.plugin_system import PrimitiveLeafPlugin, register_primitive

from jaxpool._src import staging
from jaxpool._src.converters.graph import Graph
from jaxpool._src.converters.nodes import only_translated
from jaxpool._src.converters.primitives import translate
from jaxpool._src.converters.rules import LAST_WITH_ROI_ALIGN, Forms
from jaxpool._src.jax_internals import Inconclusive, define_primitive
from jaxpool._src.lowering.dispatch import Request, default
from jaxpool._src.numerics.division import division_rounds
from jaxpool._src.operations.base import Arrays, Types

_PRIMITIVE = "jaxpool_call"


@dataclass(frozen=True, eq=False)
class Conversion:
    """One run of jax2onnx.

    Attributes:
        opset: The version of ONNX's operators.
        double: jax2onnx's `enable_double_precision`.
        originals: What JAX's modules held before jax2onnx swapped their functions for its own.
    """

    opset: int
    double: bool
    originals: Mapping[ModuleType, dict[str, Any]]

    def __call__(self, request: Request, compute: Callable[..., Any], *arrays: Any) -> Any:
        """Stands in for the array part of a public function, `compute(request, *arrays)`."""
        leaves, structure = jax.tree.flatten(arrays)

        def function(*leaves: Array) -> Any:
            # The new request keeps jaxpool's primitive in the trace, whatever was named.
            return compute(Request(request.function, None), *jax.tree.unflatten(structure, leaves))

        return self.apply(request, function, leaves)

    def apply(self, request: Request, function: Callable[..., Any], operands: Arrays) -> Any:
        with self._tracing():
            traced, types = jax.make_jaxpr(function, return_shape=True)(*operands)
            graph, model = self._converted(request, traced)
        leaves, structure = jax.tree.flatten(types)
        call = _Call(self, request, function, leaves, model, list(graph.variables))
        return jax.tree.unflatten(structure, _bind(*operands, call=call))

    @contextlib.contextmanager
    def _tracing(self) -> Iterator[None]:
        """Puts JAX's own functions back for a while, and sets jaxpool's switches for ONNX."""
        swapped = {module: dict(vars(module)) for module in self.originals}
        try:
            for module, contents in self.originals.items():
                vars(module).update(contents)
            with staging.converter(None), default(None), division_rounds(True):
                yield
        finally:
            for module, contents in swapped.items():
                vars(module).update(contents)

    def _converted(self, request: Request, traced: Any) -> tuple[Graph, onnx.ModelProto]:
        """The graph of a call, once ONNX Runtime has loaded it."""
        for x in (*traced.in_avals, *(y.aval for step in traced.eqns for y in step.outvars)):
            if jnp.issubdtype(x.dtype, jax.dtypes.prng_key):
                _refuse(request, "ONNX cannot draw JAX's random numbers", "Pass samples, not a key")
            if x.dtype.kind == "c":
                way_out = "Pool the real and the imaginary part, each by itself"
                _refuse(request, "ONNX Runtime has no complex numbers", way_out)
            if x.dtype == np.uint64:
                _refuse(request, "ONNX Runtime has few kernels for uint64", "Cast it to int64")
        graph = Graph(traced.in_avals, self.opset, self.double)
        forms = Forms(self.opset, exact=request.implementation == "lax")
        try:
            model = graph.model(translate(graph, forms, traced, graph.inputs))
        except NotImplementedError as error:
            _refuse(
                request,
                str(error),
                "Use smaller windows or inputs, or compute this call outside the model",
            )
        except Inconclusive:
            reason = "JAX cannot work out a product of its symbolic sizes"
            _refuse(request, reason, "Give its spatial axes fixed sizes")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        try:
            onnxruntime.InferenceSession(
                model.SerializeToString(), options, ["CPUExecutionProvider"]
            )
        except Exception as error:
            way_out = f"Pass opset={LAST_WITH_ROI_ALIGN}, and float32 arrays"
            _refuse(request, f"ONNX Runtime refuses it at opset {self.opset} ({error})", way_out)
        return graph, model


def _refuse(request: Request, reason: str, way_out: str) -> NoReturn:
    raise NotImplementedError(
        f"{request.function}: this call cannot be converted to ONNX, because {reason}. {way_out}."
    )


@contextlib.contextmanager
def converting(opset: int, double: bool) -> Iterator[None]:
    """Converts the calls that this thread traces inside the block."""
    originals = {module: dict(vars(module)) for module in (jnp, lax)}
    with staging.converter(Conversion(opset, double, originals)):
        yield


@dataclass(frozen=True, eq=False)
class _Call:
    """A converted call. The last inputs of its model are the sizes that `variables` name."""

    conversion: Conversion
    request: Request
    function: Callable[..., Any]
    types: Types
    model: onnx.ModelProto
    variables: Sequence[str]

    def __repr__(self) -> str:
        return self.request.function


def _batch(operands: Arrays, mapped: Sequence[bool], *, call: _Call) -> Arrays:
    function = jax.vmap(call.function, [0 if has_axis else None for has_axis in mapped])
    return jax.tree.leaves(call.conversion.apply(call.request, function, operands))


def _jvp(*_: object, call: _Call) -> NoReturn:
    way_out = "Convert the forward pass alone, or use jax.export"
    _refuse(call.request, "the model differentiates it", way_out)


_bind = define_primitive(
    _PRIMITIVE,
    result_types=lambda operands, *, call: call.types,
    batch=_batch,
    jvp=_jvp,
    transpose=only_translated,
    lower=only_translated,
)


@register_primitive(jaxpr_primitive=_PRIMITIVE)
class _Plugin(PrimitiveLeafPlugin):  # type: ignore[misc]
    """Copies the nodes of a call into jax2onnx's graph."""

    def lower(self, ctx: Any, eqn: Any) -> None:
        call: _Call = eqn.params["call"]
        graph, name = ir.from_proto(call.model).graph, ctx.fresh_name(call.request.function)

        def node(kind: str, x: ir.Value, dtype: Any, shape: Any, **attributes: Any) -> ir.Value:
            y = ir.Value(name=ctx.fresh_name(name), type=ir.TensorType(dtype), shape=shape)
            ctx.add_node(ir.node(kind, [x], attributes, outputs=[y], name=y.name))
            return y

        def cast(x: ir.Value, dtype: Any) -> ir.Value:
            return x if x.dtype == dtype else node("Cast", x, dtype, x.shape, to=int(dtype))

        inputs = [ctx.get_value_for_var(x) for x in eqn.invars]
        for origin in map(ctx.get_symbolic_dim_origin, call.variables):
            axis = {"start": origin.axis, "end": origin.axis + 1}
            inputs.append(node("Shape", origin.value, ir.DataType.INT64, ir.Shape([1]), **axis))
        for inner, outer in zip(graph.inputs, inputs, strict=True):
            inner.replace_all_uses_with(cast(outer, inner.dtype), replace_graph_outputs=False)
        outputs = [dict(zip(graph.inputs, inputs, strict=True)).get(y, y) for y in graph.outputs]
        graph.outputs.clear()
        for step in graph.all_nodes():
            step.name = ctx.fresh_name(f"{name}/{step.op_type}")
            bodies = [a.as_graph() for a in step.attributes.values() if a.type.name == "GRAPH"]
            for value in (*step.outputs, *(x for body in bodies for x in body.inputs)):
                value.name = f"{name}/{value.name}"
        for step in list(graph):
            graph.remove(step)
            ctx.add_node(step)
        for variable, y in zip(eqn.outvars, outputs, strict=True):
            # In double precision, jax2onnx takes every float32 array for one of float64.
            promoted = call.conversion.double and y.dtype == ir.DataType.FLOAT
            ctx.bind_value_for_var(variable, cast(y, ir.DataType.DOUBLE) if promoted else y)
