"""`implementation="reduce_window"` inside JAX. tests/litert has what the converter makes of it."""

import re

import jax
import numpy as np
import pytest
from catalogue import CALLS, X, each_name
from comparison import Call, assert_same, assert_step, assert_values, check, sample, training_step
from convertible import random_pools
from jax import export

import jaxpool

pytestmark = pytest.mark.lightly_optimized

WINDOW = {"kernel_size": (3, 2), "stride": (2, 1), "padding": (1, 0)}


def traced(call, x, implementation="reduce_window"):
    return str(jax.make_jaxpr(call.function(implementation))(x))


@pytest.mark.parametrize("seed", [pytest.param(0, marks=pytest.mark.quick), *range(1, 4)])
def test_random_pools_are_one_reduce_window_with_the_right_gradient(seed):
    for call, x in random_pools(seed, 12, ranks=(1, 2, 2, 3), dilations=(1, 1, 1, 2), wide=True):
        program = traced(call, x)
        # An average with "SAME" is divided by a second one, of ones.
        counted = len(re.findall(r"= reduce_window_\w+", program))
        assert counted == 1 or (counted == 2 and "avg" in call.name), call
        assert not re.search(r"= (jaxpool|optimization_barrier|select_n)\b", program), call
        check(call, np.round(x) if call.selects else x, "reduce_window")


@each_name(["max", "avg", "sum", "adaptive_avg", "global_max"])
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_half_precision_is_rounded_once(name, dtype):
    check(CALLS[name], X.astype(dtype), "reduce_window")


@pytest.mark.parametrize(
    ("call", "dtype"),
    [
        *((CALLS[name], "float32") for name in ("max_indices", "min", "avg_clamped", "lp")),
        *((Call(name, 2, WINDOW), "int8") for name in ("max_pool", "sum_pool", "avg_pool")),
        (Call("min_pool", 2, WINDOW), "bool"),
        (Call("median_pool", 2, WINDOW), "float32"),
        (
            Call("max_pool", 2, {"kernel_size": (2, 2), "stride": 10**6, "padding": 10**6}),
            "float32",
        ),
        (Call("max_pool", 2, {"kernel_size": (2, 2), "stride": 9, "padding": 2}), "float32"),
    ],
)
def test_what_has_no_pattern_is_traced_as_with_lax(call, dtype):
    x = X.astype(dtype)
    assert traced(call, x) == traced(call, x, "lax")


def test_explain_says_what_is_left_to_lax():
    def model(x):
        return jaxpool.avg_pool2d(x, 2), jaxpool.max_pool2d(x, 2, mask=x > 0)

    with jaxpool.default_implementation("Reduce_Window"):
        plain, masked = jaxpool.explain(model, X)
    assert (plain.implementation, masked.implementation) == ("reduce_window", "lax")
    assert "without a mask" in masked.passed_over["reduce_window"]


def test_the_average_of_a_large_plane_stays_accurate():
    x = np.full((1, 600, 500, 2), 0.1, np.float32)
    mean = jaxpool.global_avg_pool2d(x, implementation="reduce_window")
    np.testing.assert_allclose(mean, 0.1, rtol=1e-5)


def test_bins_that_are_all_alike_need_no_copy():
    call = Call("adaptive_avg_pool", 2, {"output_size": (3, 2)})
    assert not re.search("gather|concatenate|pad\\[", traced(call, sample((1, 7, 5, 2))))


@pytest.mark.parametrize("name", ["max_pool", "avg_pool"])
def test_symbolic_sizes_vmap_and_sharding(name):
    call, x = Call(name, 2, WINDOW | {"padding": (2, 1), "padding_mode": "reflect"}), X
    pool = call.function("reduce_window")
    step = training_step(pool)
    for shape in ("b, 5, 4, 3", "b, h + 3, 4, 3"):
        like = jax.ShapeDtypeStruct(export.symbolic_shape(shape), x.dtype)
        assert_step(call, x, export.export(jax.jit(step))(like).call(x))
        assert_values(call, x, export.export(jax.jit(pool))(like).call(x), call.expected(x))
    assert_step(call, x, jax.jit(jax.vmap(step))(x))

    lone = Call(name, 2, {"kernel_size": (4, 2), "dilation": (2, 1), "padding": ((3, 0), (0, 0))})
    mesh = jax.make_mesh((4,), ("d",), axis_types=(jax.sharding.AxisType.Auto,))
    x = sample((2, 4, 4, 3))
    sharded = jax.device_put(x, jax.NamedSharding(mesh, jax.P(None, "d")))
    assert_values(lone, x, jax.jit(lone.function("reduce_window"))(sharded), lone.expected(x))


def test_an_empty_batch():
    y = jaxpool.avg_pool2d(X[:0], 3, 2, 1, ceil_mode=True, implementation="reduce_window")
    assert_same(y, np.zeros((0, 3, 3, 3)))
