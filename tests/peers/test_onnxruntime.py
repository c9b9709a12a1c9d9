"""What PyTorch lacks, against ONNX Runtime: dilated averages, any padding, and true Lp norms."""

import numpy as np
import onnxruntime
import pytest
from comparison import assert_same, sample
from onnx import TensorProto, helper

import jaxpool

pytestmark = pytest.mark.lightly_optimized

SIZES = (13, 10, 7)
WINDOWS = {
    "dilated": {
        "kernel_size": (3, 2),
        "stride": (2, 1),
        "padding": [(1, 1)] * 2,
        "dilation": (2, 3),
    },
    "dilated_3d": {"kernel_size": (2, 2, 3), "stride": (1, 2, 1), "dilation": (3, 1, 2)},
    "same": {"kernel_size": (4, 2), "stride": (2, 1), "padding": "SAME"},
    "same_lower": {"kernel_size": (4, 2), "stride": (2, 1), "padding": "SAME_LOWER"},
    "same_lower_1d": {"kernel_size": (6,), "stride": (3,), "padding": "SAME_LOWER"},
    "asymmetric": {"kernel_size": (3, 4), "stride": (2, 3), "padding": [(0, 2), (3, 1)]},
    "asymmetric_ceil": {
        "kernel_size": (4,),
        "stride": (3,),
        "padding": [(2, 0)],
        "ceil_mode": True,
    },
}
each_window = pytest.mark.parametrize("window", WINDOWS.values(), ids=WINDOWS)


def attributes(kernel_size, stride, padding=(), dilation=None, ceil_mode=False):
    found = {"kernel_shape": kernel_size, "strides": stride, "ceil_mode": int(ceil_mode)}
    if isinstance(padding, str):
        found["auto_pad"] = "SAME_UPPER" if padding == "SAME" else padding
    elif padding:
        found["pads"] = [low for low, _ in padding] + [high for _, high in padding]
    return found | ({"dilations": dilation} if dilation else {})


def run(operator, x, window, indices=False, **others):
    outputs = [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)]
    outputs += [helper.make_tensor_value_info("i", TensorProto.INT64, None)] * indices
    names = [output.name for output in outputs]
    node = helper.make_node(operator, ["x"], names, **attributes(**window), **others)
    inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, x.shape)]
    graph = helper.make_graph([node], operator, inputs, outputs)
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 22)])
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    return session.run(None, {"x": x})


def data_for(window, kind="normal"):
    return sample((2, 3, *SIZES[: len(window["kernel_size"])]), kind=kind)


def assert_close(ours, theirs):
    assert ours.shape == theirs.shape
    np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6)


@each_window
@pytest.mark.parametrize("counted", [False, True])
def test_average(window, counted):
    x = data_for(window)
    [theirs] = run("AveragePool", x, window, count_include_pad=int(counted))
    assert_close(
        jaxpool.avg_pool(x, **window, count_include_pad=counted, layout="channels_first"), theirs
    )


@each_window
def test_max_with_indices(window):
    x = data_for(window, "ties")
    theirs, flat = run("MaxPool", x, window, indices=True)
    values, indices = jaxpool.max_pool_with_indices(x, **window, layout="channels_first")
    assert_same(values, theirs)
    # ONNX counts from the start of the whole array, and not of the plane.
    assert_same(indices, flat % x[0, 0].size)


@each_window
@pytest.mark.parametrize("p", [1, 2, 3])
def test_lp(window, p):
    x = data_for(window)
    [theirs] = run("LpPool", x, window, p=p)
    assert_close(jaxpool.lp_pool(x, p, **window, layout="channels_first"), theirs)
