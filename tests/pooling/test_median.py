"""Median pooling."""

import re

import jax
import numpy as np
import pytest
from comparison import Call, check, lightly_optimized, sample, shape_of, training_step

import jaxpool as jp


@pytest.mark.quick
def test_the_lower_median_and_where_its_gradient_goes():
    x = np.array([[1, 9, 2, 7], [5, 3, 3, 9], [np.nan, 1, np.nan, 1], [0, -0.0, 1, -1]], np.float32)
    y, pull_back = jax.vjp(lambda x: jp.median_pool(x, 4, layout="BT")[:, 0], x)
    np.testing.assert_array_equal(y, [2, 3, np.nan, 0])
    np.testing.assert_array_equal(pull_back(np.ones(4, "f"))[0], np.eye(4)[[2, 1, 2, 0]])


SAME = {"stride": 1, "padding": "SAME"}
MASK = np.random.default_rng(0).random((2, 9, 11, 1)) < 0.4
# Small windows are sorted, and large ones counted. The kernel changes over at 256 cells.
CASES = {
    "3x3": ((9, 11), SAME | {"kernel_size": (3, 3), "padding_mode": "reflect"}, "bfloat16"),
    "masked": ((9, 11), SAME | {"kernel_size": (2, 2), "mask": MASK}, "uint8"),
    "6x6": ((9, 11), {"kernel_size": (6, 6), "stride": 2, "padding": 2, "mask": MASK}, "float32"),
    "overhang": (
        (9, 11),
        {
            "kernel_size": (7, 4),
            "stride": 3,
            "padding": 2,
            "ceil_mode": True,
            "padding_mode": "zeros",
        },
        "bfloat16",
    ),
    "long": ((310,), {"kernel_size": (290,), "stride": 7, "padding": 30}, "float16"),
    "volume": (
        (4, 5, 6),
        {"kernel_size": (2, 1, 3), "padding": 1, "ceil_mode": True, "padding_mode": "zeros"},
        "int8",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_against_the_oracle(case, implementation):
    sizes, options, dtype = CASES[case]
    layout = "channels_last" if "mask" in options else "channels_first"
    x = sample(shape_of(sizes, layout), dtype, "normal" if case == "long" else "special")
    call = Call("median_pool", len(sizes), options | {"layout": layout})
    check(call, x, implementation, transform=lightly_optimized)


@pytest.mark.parametrize("dtype", ["bool", "uint32", "int32"])
def test_the_ends_of_an_integer_range(dtype):
    call = Call("median_pool", 1, {"kernel_size": (30,), "stride": 3, "padding": 9})
    check(call, sample((40, 4), dtype, "ties"), None, transform=lightly_optimized)


@pytest.mark.parametrize("implementation", ["xla", "native"], indirect=True)
@pytest.mark.parametrize(
    ("kernel", "dtype"), [(5, "float32"), (7, "uint8"), (15, "uint8"), (101, "float32")]
)
def test_temporaries_are_within_four_times_input_plus_output(kernel, dtype, implementation):
    options = SAME | {"kernel_size": (kernel, kernel), "padding_mode": "reflect"}
    pool = Call("median_pool", 2, options).function(implementation)
    x = jax.ShapeDtypeStruct((2, 64, 64, 8), dtype)
    step = lightly_optimized(pool if dtype == "uint8" else training_step(pool))
    memory = step.lower(x).compile().memory_analysis()
    assert memory.temp_size_in_bytes <= 4 * 2 * x.size * x.dtype.itemsize


def test_the_largest_window():
    x = jax.ShapeDtypeStruct((300, 300, 1), np.float32)
    assert jax.eval_shape(lambda x: jp.median_pool(x, (255, 257)), x).shape == (1, 1, 1)
    with pytest.raises(ValueError, match="65536 cells, and a median's limit is 65535"):
        jax.eval_shape(lambda x: jp.median_pool2d(x, 256), x)


def test_the_compiler_counts_no_windows_itself():
    """It does that one cell at a time, which takes many seconds on a photograph."""
    x, mask = np.zeros((20, 20), np.float32), np.random.default_rng(0).random((20, 20)) < 0.5
    pool = jax.jit(lambda x: jp.median_pool(x, 6, 1, mask=mask, layout="HW", implementation="xla"))
    assert not re.search(r"u8\[15,15\]\S* constant", pool.lower(x).compile().as_text())
