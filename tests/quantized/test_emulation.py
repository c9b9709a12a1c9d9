"""`emulate` without the runtimes: recorded outputs, formulas in NumPy, and refusals."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import quantized_oracle
from comparison import sample
from emulation import check_emulation

import jaxpool

with np.load(Path(__file__).parents[1] / "data" / "torch_quantized.npz") as file:
    RECORDED = dict(file)
CASES = json.loads(RECORDED["cases"].item())


@pytest.mark.parametrize(
    "number",
    [pytest.param(i, marks=[pytest.mark.quick] * (i in (0, 4, 6, 10))) for i in range(len(CASES))],
)
def test_recorded_torch_outputs(number):
    case, expected = CASES[number], RECORDED[str(number)]
    x = RECORDED[case["dtype"]].ravel()[: math.prod(case["shape"])].reshape(case["shape"])
    if case["options"]["layout"] == "channels_last":
        x, expected = np.moveaxis(x, 1, -1), np.moveaxis(expected, 1, -1)
    pool = getattr(jaxpool, "quantized_" + case["function"])
    check_emulation(pool, x, expected, "torch", count=False, **case["options"])


def test_xnnpack_formula_on_a_million_outputs():
    outputs = changed = 0
    for shape, window, output_scale in [
        ((16, 20, 21, 128), {"kernel_size": (2, 7), "stride": 1, "padding": "SAME"}, 0.037),
        (
            (8, 20, 21, 128),
            {"kernel_size": (7, 2), "stride": 2, "padding": [(3, 0), (1, 2)]},
            0.111,
        ),
        ((256, 2, 5, 256), {"kernel_size": (2, 5)}, 0.037 / 3),
    ]:
        x = sample(shape, "uint8")
        options = window | {"scale": 0.037, "output_scale": output_scale}
        options |= {"zero_point": 131, "output_zero_point": 120}
        expected = quantized_oracle.xnnpack(x, **options)
        changed += check_emulation(jaxpool.quantized_avg_pool, x, expected, "xnnpack", **options)
        outputs += expected.size
    assert outputs > 10**6
    assert changed > 1000


@pytest.mark.quick
@pytest.mark.parametrize("emulate", ["xnnpack", "onnxruntime"])
def test_global_pooling_with_bounds(emulate):
    x = sample((64, 2, 7, 32), "uint8")
    options = {"scale": 0.037, "zero_point": 131, "output_scale": 0.0185, "output_zero_point": 120}
    expected = quantized_oracle.xnnpack(x, **options, output_size=(1, 1)).clip(60, 170)
    options |= {"output_size": 1, "output_min": 60, "output_max": 170}
    check_emulation(
        jaxpool.quantized_adaptive_avg_pool2d, x, expected, emulate, count=False, **options
    )


@pytest.mark.quick
def test_onnxruntime_adds_floats_in_row_major_order():
    x, scale = sample((16, 9, 20, 16), "int8"), np.float32(0.037)
    real = (x.astype(np.float32) - 5) * scale
    total = sum(real[:, i : i + 8, j : j + 18] for i in range(2) for j in range(3))
    expected = np.rint(total / np.float32(6) / scale + 5).astype(np.int8)
    options = {"kernel_size": (2, 3), "stride": 1, "zero_point": 5, "scale": scale}
    assert check_emulation(jaxpool.quantized_avg_pool, x, expected, "onnxruntime", **options) > 0


@pytest.mark.quick
def test_litert_rounds_halves_away_from_zero():
    x = np.array([0, 1, 2, 3, -1, 0, -3, -2], np.int8)[None, :, None]
    for zero_point in (0, 9):
        y = jaxpool.quantized_avg_pool(x, (1, 2), zero_point=zero_point, emulate="litert")
        assert y.ravel().tolist() == [1, 3, -1, -3]


@pytest.mark.parametrize(
    ("emulate", "options", "way_out"),
    [
        ("torch", {"kernel_size": (2,)}, "2 or 3 spatial axes"),
        ("torch", {"dilation": 2}, "dilation=1"),
        ("torch", {"output_scale": 0.2}, "Leave output_scale out"),
        ("torch", {"output_zero_point": 2}, "Leave output_zero_point out"),
        ("xnnpack", {"kernel_size": (1, 2, 2)}, "serves 2 spatial axes"),
        ("xnnpack", {"padding": 1, "count_include_pad": False}, "count_include_pad=True"),
        ("xnnpack", {"ceil_mode": True}, "ceil_mode=False"),
        ("xnnpack", {"divisor_override": 3}, "divisor_override=3"),
        ("xnnpack", {"scale": None}, "Pass scale"),
        ("xnnpack", {"output_scale": 2.0**-8}, "scale / output_scale"),
        ("xnnpack", {"output_scale": 257.0}, "scale / output_scale"),
        ("litert", {"padding": 1}, "count_include_pad=False"),
        ("litert", {"divisor_override": 3}, "divisor_override=3"),
        ("litert", {"output_scale": 0.2}, "Leave output_scale out"),
        ("onnxruntime", {"ceil_mode": True}, "count_include_pad=False or ceil_mode=False"),
        ("onnxruntime", {"dilation": 2}, "dilation=1"),
        ("onnxruntime", {"scale": None}, "Pass scale"),
        ("tflite", {}, "is unknown"),
    ],
)
def test_calls_that_a_runtime_does_not_serve(emulate, options, way_out):
    options = {"kernel_size": (2, 2), "zero_point": 0, "scale": 1.0} | options
    with pytest.raises(ValueError, match=f"^quantized_avg_pool: emulate=.{emulate}.*{way_out}"):
        jaxpool.quantized_avg_pool(np.zeros((1, 5, 5, 2), np.uint8), **options, emulate=emulate)


@pytest.mark.parametrize(
    ("emulate", "output_size", "way_out"),
    [("torch", (1, 2, 2), "serves 2 spatial axes"), ("litert", (2, 2), "output_size that divides")],
)
def test_bins_that_a_runtime_does_not_serve(emulate, output_size, way_out):
    x = np.zeros((1, 5, 5, 2), np.uint8)
    with pytest.raises(ValueError, match=way_out):
        jaxpool.quantized_adaptive_avg_pool(x, output_size, zero_point=0, emulate=emulate)


@pytest.mark.parametrize(
    ("emulate", "dtype"),
    [("torch", "int16"), ("xnnpack", "int8"), ("litert", "int32"), ("onnxruntime", "int16")],
)
def test_dtypes_that_a_runtime_does_not_serve(emulate, dtype):
    x = np.zeros((4, 4, 2), dtype)
    with pytest.raises(TypeError, match=f"x has dtype {dtype}"):
        jaxpool.quantized_avg_pool2d(x, 2, zero_point=0, scale=1.0, emulate=emulate)
