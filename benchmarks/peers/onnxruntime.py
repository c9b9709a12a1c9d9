"""ONNX Runtime on a one-operator model: channels first, forward only."""

import math

import numpy as np
import onnx
import onnxruntime
from onnx import helper

from benchmarks.cases import SCALE, ZERO_POINT, Case, Contender, Inputs
from benchmarks.peers import THREADS
from benchmarks.rows import Row

OPERATORS = {
    "max_pool": "MaxPool",
    "max_pool_with_indices": "MaxPool",
    "avg_pool": "AveragePool",
    "adaptive_avg_pool": "GlobalAveragePool",
    "quantized_avg_pool": "QLinearAveragePool",
}
# Optimisation moves the operator to a blocked layout, which wins on some rows and loses on others.
LEVELS = (
    onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL,
    onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL,
)


def contenders(case: Case, inputs: Inputs) -> list[Contender]:
    row = case.row
    serves = row.op in OPERATORS and row.sliding is not None and row.dtype != "bfloat16"
    if case.last or case.training or not serves:
        return []
    model = _model(row)
    return [_contender(row, model, level, inputs.x) for level in LEVELS]


def _model(row: Row) -> onnx.ModelProto:
    element = helper.np_dtype_to_tensor_dtype(np.dtype(row.dtype))
    operands, constants, attributes = ["x"], [], {}
    outputs = [helper.make_tensor_value_info("y", element, None)]
    if row.window is not None:
        kernel, stride, padding = row.sliding
        attributes.update(
            kernel_shape=kernel, strides=[stride] * row.rank, pads=[padding] * 2 * row.rank
        )
        if not row.selects:
            attributes.update(count_include_pad=1)
    if row.op == "max_pool_with_indices":
        outputs.append(helper.make_tensor_value_info("indices", onnx.TensorProto.INT64, None))
    if row.op == "quantized_avg_pool":
        operands += ["scale", "zero_point"] * 2
        constants = [
            helper.make_tensor("scale", onnx.TensorProto.FLOAT, [], [SCALE]),
            helper.make_tensor("zero_point", element, [], [ZERO_POINT]),
        ]
        attributes.update(domain="com.microsoft")
    names = [output.name for output in outputs]
    node = helper.make_node(OPERATORS[row.op], operands, names, **attributes)
    x = helper.make_tensor_value_info("x", element, row.shape)
    graph = helper.make_graph([node], "pool", [x], outputs, constants)
    # Not the newest set: with 22, unoptimised AveragePool measured 6 to 250 times slower.
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8)


def _contender(
    row: Row, model: onnx.ModelProto, level: onnxruntime.GraphOptimizationLevel, x: np.ndarray
) -> Contender:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = level
    options.intra_op_num_threads = THREADS
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    # Binding keeps copies to and from NumPy out of the timing.
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    for output in model.graph.output:
        binding.bind_output(output.name)

    def read(_: None) -> list[np.ndarray]:
        values, *indices = binding.copy_outputs_to_cpu()
        # ONNX counts positions through the whole array, not within each plane.
        return [values, *(index % math.prod(row.sizes) for index in indices)]

    return Contender("onnxruntime", lambda: session.run_with_iobinding(binding), read)
