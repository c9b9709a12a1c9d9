"""Keeps jax2onnx's optimiser from changing the results of a model.

It cancels the transposes and reshapes between two pools or convolutions, which changes the layout
of the values between them. Version 0.17 does that also to an output of the model, to a value that a
branch reads, and to one operand of a `Max`, `Min` or `Clip` without the others. It does leave a
value alone that some other node reads, so each such value gets a reader while the optimiser runs.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from unittest import mock

import onnx_ir as ir
from jax2onnx.converter import conversion_api
from onnx_ir.passes.common import RemoveUnusedNodesPass


def _kept(graph: ir.Graph) -> Iterator[ir.Value]:
    """The values whose layout must stay as it is."""
    for node in graph:
        arrays = [x for x in node.inputs if x is not None and (x.shape is None or len(x.shape))]
        compares = node.op_type in ("Max", "Min", "Clip") and len(arrays) > 1
        for y in node.outputs:
            read_inside = any(reader.graph is not graph for reader in y.consumers())
            if compares or read_inside or y.is_graph_output():
                yield y


@contextmanager
def guarded_optimizer() -> Iterator[None]:
    optimize = conversion_api.optimize_graph

    def guarded(model: ir.Model) -> None:
        graphs = [model.graph, *(function.graph for function in model.functions.values())]
        counts = [len(graph.outputs) for graph in graphs]
        for graph in graphs:
            for reader in [ir.node("Size", [y]) for y in _kept(graph)]:
                graph.append(reader)
                graph.outputs.append(reader.outputs[0])
        try:
            optimize(model)
        finally:
            for graph, count in zip(graphs, counts, strict=True):
                while len(graph.outputs) > count:
                    graph.outputs.pop()
            RemoveUnusedNodesPass()(model)

    with mock.patch.object(conversion_api, "optimize_graph", guarded):
        yield
