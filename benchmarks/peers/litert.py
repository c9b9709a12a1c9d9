"""LiteRT, which runs XNNPACK, on a one-operator model: 2-D, channels last, forward only."""

import math

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from benchmarks.cases import SCALE, ZERO_POINT, Case, Contender, Inputs
from benchmarks.peers import THREADS
from benchmarks.rows import Row, Shape

OPERATIONS = ("max_pool", "avg_pool", "adaptive_avg_pool", "quantized_avg_pool")
TYPES = {"float32": schema.TensorType.FLOAT32, "uint8": schema.TensorType.UINT8}


def contenders(case: Case, inputs: Inputs) -> list[Contender]:
    row = case.row
    serves = row.op in OPERATIONS and row.rank == 2 and row.sliding and row.dtype in TYPES
    if not case.last or case.training or not serves:
        return []
    mirrored = _mirrored_axes(row)
    if mirrored is None:
        return []
    interpreter = Interpreter(model_content=_model(case), num_threads=THREADS)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, np.ascontiguousarray(np.flip(inputs.x, mirrored)))

    def read(_: None) -> list[np.ndarray]:
        return [np.flip(interpreter.get_tensor(1), mirrored)]

    # LiteRT never counts padding in an average, so only windows without any can agree.
    region = ... if row.selects else _unpadded_windows(row)
    return [Contender("litert", interpreter.invoke, read, region)]


def _mirrored_axes(row: Row) -> Shape | None:
    """Returns the axes to mirror for SAME to give the row's windows, or None if it cannot.

    LiteRT pads by VALID or SAME alone, and SAME puts an odd cell at the high end where the rows
    put it at the low end. A padding operator would add a pass; mirroring the data costs nothing.
    """
    kernels, stride, padding = row.sliding
    if padding == 0:
        return ()
    axes = []
    for axis, (size, out, kernel) in enumerate(zip(row.sizes, row.outs, kernels, strict=True), 1):
        total = (out - 1) * stride + kernel - size
        if out != math.ceil(size / stride) or padding != math.ceil(total / 2):
            return None
        if total % 2:
            axes.append(axis)
    return tuple(axes)


def _unpadded_windows(row: Row) -> tuple[slice, ...]:
    _, stride, padding = row.sliding
    margin = math.ceil(padding / stride)
    return (slice(None), *(slice(margin, out - margin) for out in row.outs))


def _tensor(shape: Shape, dtype: str) -> schema.TensorT:
    tensor = schema.TensorT(shape=list(shape), type=TYPES[dtype])
    if dtype == "uint8":
        tensor.quantization = schema.QuantizationParametersT(scale=[SCALE], zeroPoint=[ZERO_POINT])
    return tensor


def _model(case: Case) -> bytes:
    row = case.row
    (height, width), stride, padding = row.sliding
    options = schema.Pool2DOptionsT(
        padding=schema.Padding.SAME if padding else schema.Padding.VALID,
        strideH=stride,
        strideW=stride,
        filterHeight=height,
        filterWidth=width,
    )
    operator = schema.OperatorT(
        inputs=[0],
        outputs=[1],
        builtinOptionsType=schema.BuiltinOptions.Pool2DOptions,
        builtinOptions=options,
    )
    tensors = [_tensor(shape, row.dtype) for shape in (case.input_shape, case.output_shape)]
    graph = schema.SubGraphT(tensors=tensors, inputs=[0], outputs=[1], operators=[operator])
    builtin = schema.BuiltinOperator
    code = builtin.MAX_POOL_2D if row.selects else builtin.AVERAGE_POOL_2D
    model = schema.ModelT(
        version=3,
        operatorCodes=[schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code)],
        subgraphs=[graph],
        buffers=[schema.BufferT()],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())
