"""Result dtypes, and sums that accumulate in at least float32 and round once."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from catalogue import CALLS, SHAPE
from comparison import IMPLEMENTATIONS, Call, check, sample
from generators import data, examples, small_sliding
from hypothesis import given, strategies as st

import jaxpool

REAL = [
    "float32",
    "bfloat16",
    "float16",
    "uint8",
    "int8",
    "int16",
    "uint16",
    "int32",
    "uint32",
    "bool",
]


def each_served(name, dtypes):
    cases = [
        pytest.param(dtype, how, marks=[pytest.mark.quick] * (dtype in ("bfloat16", "uint8")))
        for dtype in dtypes
        for how in IMPLEMENTATIONS
        if how != "native" or Call(name, 2).served_by_kernels(dtype)
    ]
    return pytest.mark.parametrize(("dtype", "implementation"), cases, indirect=["implementation"])


@pytest.mark.parametrize("name", CALLS)
def test_result_dtypes(name):
    call = CALLS[name]
    for dtype in filter(call.takes, REAL):
        result = jax.eval_shape(call.values_function(), jax.ShapeDtypeStruct(SHAPE, dtype))
        assert result.dtype == call.result_dtype(dtype), dtype


@each_served("max_pool", ["bfloat16", "float16", "uint8", "int8", "uint32", "bool"])
def test_max(dtype, implementation):
    """The dtype's lowest value fills whole windows here, and must still beat the padding."""
    window = {"kernel_size": (2, 3), "stride": (1, 2), "padding": (2, 1)}
    x = sample((2, 13, 11, 19), dtype, "special")
    check(Call("max_pool_with_indices", 2, window), x, implementation)


@each_served("avg_pool", ["bfloat16", "float16", "uint8", "complex64"])
def test_average(dtype, implementation):
    window = {"kernel_size": (7, 5), "stride": (1, 2), "padding": 2, "count_include_pad": False}
    check(Call("avg_pool", 2, window), sample((2, 13, 11, 19), dtype), implementation)


@pytest.mark.parametrize("name", ["max_pool_with_indices", "min_pool", "avg_pool", "sum_pool"])
@examples(5)
@given(
    dtype=st.sampled_from(REAL[::-1]),
    geometry=st.sampled_from([2, 1]).flatmap(small_sliding),
    recipe=data("special", "normal"),
)
def test_random_dtypes(name, dtype, geometry, recipe):
    x = recipe.array(geometry.sizes, dtype)
    if name == "sum_pool" and dtype in ("int32", "uint32"):
        x = x >> 5  # These sums wrap around, as those of `jnp.sum` do.
    check(Call(name, len(geometry.sizes), geometry.options | {"layout": recipe.layout}), x, None)


@pytest.mark.parametrize("implementation", ["reference", "xla"])
def test_integer_sums_are_exact_beyond_float32(implementation):
    x = sample((300, 2), "int32") >> 8
    check(Call("sum_pool", 1, {"kernel_size": (100,), "stride": 1}), x, implementation)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("name", ["adaptive_avg_pool", "global_avg_pool"])
def test_half_precision_over_thousands_of_cells(name, dtype, implementation):
    options = {"keepdims": True} if "global" in name else {"output_size": (2,)}
    x = (sample((5001, 2)) + 900).astype(jnp.dtype(dtype))
    check(Call(name, 1, options), x, implementation)


@pytest.mark.parametrize("dtype", ["complex64", "bool", "int8", "float16"])
def test_unpooling_copies_any_dtype(dtype):
    check(CALLS["unpool"], sample(SHAPE, dtype, "special"), None)


@pytest.mark.parametrize("dtype", ["int64", "uint64", "uint32", "int8"])
def test_unpooling_drops_indices_that_would_wrap_around(dtype):
    limits = np.iinfo(dtype)
    far = 2**32 if limits.bits == 64 else limits.max
    indices = np.array([[1], [far], [limits.max], [limits.min or 3]], dtype)
    result = jaxpool.max_unpool1d(np.arange(1.0, 5.0)[:, None], indices, output_size=3)
    assert result.ravel().tolist() == [0, 1, 0]


def test_parameters_never_widen_the_result():
    wide = np.ones((2, 4, 3), np.float32)
    half = jax.ShapeDtypeStruct(wide.shape, jnp.bfloat16)
    results = jax.eval_shape(
        lambda x: (
            jaxpool.avg_pool1d(x, 2, weights=wide),
            jaxpool.global_moments_pool1d(x, weights=wide),
            jaxpool.global_gem_pool1d(x, wide[0, 0]),
            jaxpool.blur_pool1d(x, coefficients=wide[0, 0]),
        ),
        half,
    )
    assert {y.dtype for y in jax.tree.leaves(results)} == {half.dtype}
