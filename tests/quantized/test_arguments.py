"""Bad quantization parameters get clear errors, and none wraps around."""

import functools

import jax
import numpy as np
import pytest
from comparison import sample
from numpy.testing import assert_array_equal

import jaxpool

X = sample((2, 4, 4, 3), "uint8")


def pool(x=X, **options):
    return jaxpool.quantized_avg_pool2d(x, 2, **({"zero_point": 0} | options))


@pytest.mark.parametrize(
    ("error", "options", "message"),
    [
        (TypeError, {"x": X.astype(np.float32)}, "got float32. Use jaxpool.quantize"),
        (TypeError, {"x": X.astype(np.int64)}, "got int64"),
        (TypeError, {"x": X.astype(np.uint16)}, "got uint16"),
        (TypeError, {"zero_point": 1.0}, "zero_point must be an integer"),
        (TypeError, {"zero_point": True}, "zero_point must be an integer"),
        (TypeError, {"zero_point": None}, "zero_point must be an integer, such as 0, got None"),
        (TypeError, {"output_max": 6.0}, "output_max must be an integer"),
        (TypeError, {"scale": 1j}, "scale has dtype complex"),
        (TypeError, {"emulate": True}, "emulate must be a string"),
        (ValueError, {"zero_point": -1}, "zero_point=-1 is outside the range of uint8"),
        (ValueError, {"zero_point": np.int64(2**32)}, "zero_point=4294967296 is outside"),
        (ValueError, {"output_zero_point": [0, 256, 0]}, "output_zero_point=.* is outside"),
        (ValueError, {"zero_point": np.zeros((4, 1), int)}, "cannot vary along a spatial axis"),
        (ValueError, {"scale": np.ones(3), "layout": "NCHW"}, r"shape \(C, 1, 1\)"),
        (ValueError, {"output_scale": 1.0}, "Pass scale"),
        (ValueError, {"output_min": 9, "output_max": 8}, "output_min=9 is above output_max=8"),
        (ValueError, {"output_min": 2**32}, "output_min=4294967296 leaves no value"),
        (ValueError, {"output_max": -1}, "output_max=-1 leaves no value"),
        (ValueError, {"divisor_override": 0}, "divisor_override=0"),
        (
            ValueError,
            {"x": X.astype(np.int32), "scale": 1.0, "output_scale": 2.0},
            "output_scale is not supported for int32",
        ),
    ],
)
def test_bad_pooling_arguments(error, options, message):
    with pytest.raises(error, match=f"^quantized_avg_pool2d: .*{message}"):
        pool(**options)


@pytest.mark.parametrize("scale", [0, -0.5, np.nan, np.inf, 1e-40, 1e40, [1.0, 0.0, 1.0]])
def test_bad_scales(scale):
    calls = [
        lambda: jaxpool.quantize(X.astype(np.float32), scale, 0, "uint8"),
        lambda: jaxpool.dequantize(X, scale, 0),
        lambda: pool(scale=scale),
        lambda: pool(scale=1.0, output_scale=scale),
    ]
    for call in calls:
        with pytest.raises(ValueError, match=r"scale=.* must be finite and positive"):
            call()


@pytest.mark.parametrize(
    ("error", "arguments", "message"),
    [
        (TypeError, (1.0, 1.0, 0, "float32"), "dtype must be uint8, int8, int16 or int32"),
        (TypeError, (1.0, 1.0, 0, int), "got int64"),
        (TypeError, (1.0, 1.0, 0, "quint8"), "got 'quint8'"),
        (TypeError, (1.0, 1.0, 0, None), "int32, got None"),
        (TypeError, (1.0, 1.0, None, "int8"), "zero_point must be an integer, such as 0, got None"),
        (TypeError, (1.0, None, 0, "int8"), "scale must be a positive number, got None"),
        (TypeError, (1j, 1.0, 0, "int8"), "only real numbers"),
        (ValueError, (1.0, 1.0, 128, "int8"), "outside the range of int8"),
        (ValueError, (1.0, 1.0, 2**31, "int32"), "outside the range of int32"),
        (ValueError, (np.ones((3, 2)), np.ones(3), 0, "int8"), "does not broadcast"),
    ],
)
def test_bad_quantize_arguments(error, arguments, message):
    with pytest.raises(error, match=f"^quantize: .*{message}"):
        jaxpool.quantize(*arguments)


@pytest.mark.parametrize(("dtype", "bits"), [("uint8", 23), ("int16", 15), ("int32", 15)])
def test_windows_that_could_overflow_are_refused(dtype, bits):
    x = jax.ShapeDtypeStruct((2 ** (bits - 5), 2**5, 1), dtype)
    for call in (
        functools.partial(jaxpool.quantized_adaptive_avg_pool2d, output_size=1),
        functools.partial(jaxpool.quantized_avg_pool2d, kernel_size=x.shape[:2]),
    ):
        with pytest.raises(ValueError, match=rf"limit for {dtype} is 2\*\*{bits} - 1"):
            jax.eval_shape(functools.partial(call, zero_point=0), x)


def test_bounds_looser_than_the_dtype_do_nothing():
    assert_array_equal(pool(output_min=-(2**40) + 200, output_max=2**32 + 3), pool())


@pytest.mark.parametrize(
    ("name", "value", "nearest"),
    [
        ("zero_point", np.int32(300), 255),
        ("output_zero_point", np.int8(-3), 0),
        ("output_max", np.uint32(2**32 - 250), 255),
        ("output_min", np.int32(-1), 0),
    ],
)
def test_traced_integers_out_of_range_saturate(name, value, nearest):
    traced = jax.jit(lambda value: pool(padding=1, **{name: value}))(value)
    assert_array_equal(traced, pool(padding=1, **{name: nearest}))


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"scale": 1.0, "output_scale": 2.0}, "no kernel for output_scale"),
        ({"output_zero_point": 1}, "no kernel for output_zero_point"),
        ({"emulate": "torch"}, 'no kernel for emulate="torch"'),
        ({"x": X.astype(np.int32)}, "no kernel for int32"),
        ({"x": X.astype(np.int16)}, "not int16"),
    ],
)
def test_native_says_why_it_cannot_serve(native, options, reason):
    with pytest.raises(NotImplementedError, match=f"^quantized_avg_pool2d: .*{reason}"):
        pool(**options, implementation="native")
