"""`implementation="lax"` and `default_implementation`."""

import re
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from catalogue import CALLS, SHAPE, X, channels_first, each_name
from comparison import (
    Call,
    assert_same,
    assert_step,
    assert_tangent,
    assert_values,
    check,
    lightly_optimized,
    sample,
    training_step,
)
from jax import export
from jax.experimental.jet import jet

import jaxpool


def uses_primitive(function, *args):
    return re.search(r"= (jaxpool|ffi_call)\b", str(jax.make_jaxpr(function)(*args))) is not None


@each_name(CALLS, quick=["max_indices", "avg_clamped"])
def test_values_and_derivatives_need_only_the_primitives_of_jax(name):
    pool, values = CALLS[name].function("lax"), CALLS[name].values_function("lax")

    def everything(x):
        return pool(x), jax.jvp(values, [x], [x]), training_step(values)(x)

    assert not uses_primitive(everything, X)


WIDE = {"kernel_size": (2, 3), "stride": (3, 1), "dilation": (3, 1), "padding": ((5, 2), (0, 4))}
# XLA loses NaN only in arrays of a few thousand elements.
LARGE = (2, 24, 20, 8)
MASK = np.random.default_rng(0).random((2, 24, 20, 1)) < 0.3


@pytest.mark.parametrize(
    ("name", "options", "dtype"),
    [
        ("max_pool", WIDE, "float32"),
        ("min_pool", WIDE | {"mask": MASK}, "float32"),
        ("max_pool", {"kernel_size": (5, 5), "stride": 1}, "bfloat16"),
        ("max_pool", {"kernel_size": (3, 3), "ceil_mode": True}, "int8"),
        ("adaptive_max_pool", {"output_size": (5, 1)}, "float16"),
        ("avg_pool", WIDE, "bfloat16"),
    ],
)
@pytest.mark.slow
def test_nan_infinities_ties_and_empty_windows(name, options, dtype):
    call, x = channels_first(Call(name, 2, options), sample(LARGE, dtype, "special"))
    check(call, x, "lax")


@pytest.mark.quick
def test_the_default_reaches_a_function_that_was_jitted_before():
    @jax.jit
    def model(x):
        traces.append(None)
        return jaxpool.max_pool2d(x, 2)

    traces = []
    expected = model(X)
    with jaxpool.default_implementation("LAX"):
        assert_same(model(X), expected)
        assert len(traces) == 2
        assert not uses_primitive(model, X)
        assert uses_primitive(lambda x: jaxpool.max_pool2d(x, 2, implementation="xla"), X)
        with jaxpool.default_implementation(None):
            assert uses_primitive(model, X)
        with ThreadPoolExecutor(1) as other:
            assert other.submit(uses_primitive, model, X).result()
    assert uses_primitive(model, X)


@pytest.mark.parametrize("name", ["xla", "lax", "reference"])
def test_explain_reports_the_default_every_time(name):
    model = jax.jit(lambda x: jaxpool.avg_pool2d(x, 2))
    with jaxpool.default_implementation(name):
        for _ in range(2):
            assert [choice.implementation for choice in jaxpool.explain(model, X)] == [name]


def test_the_default_ends_with_an_error_too():
    with pytest.raises(ValueError, match="kernel_size"), jaxpool.default_implementation("lax"):
        jaxpool.max_pool2d(X, 0)
    assert uses_primitive(lambda x: jaxpool.max_pool2d(x, 2), X)


@pytest.mark.parametrize(
    ("name", "error", "says"),
    [
        ("Native", ValueError, "do not serve every call"),
        ("onnx", ValueError, 'one of "xla", "reference", "lax"'),
        (True, TypeError, "must be a string"),
    ],
)
def test_a_bad_default_is_refused_at_once(name, error, says):
    with pytest.raises(error, match=f"^default_implementation: .*{says}"):
        jaxpool.default_implementation(name)


@pytest.mark.parametrize(
    "name", ["avg", "avg_clamped", "sum", "adaptive_avg", "global_avg", "max_indices"]
)
def test_jet(name):
    """These pools are piecewise linear, so each term of a series is pooled like a tangent."""
    call, series = CALLS[name], [sample(SHAPE, seed=seed) for seed in (1, 2)]
    result = call.expected(X)

    def expand(x, series):
        return jet(call.values_function("lax"), [x], [series])

    values, terms = lightly_optimized(expand)(X, series)
    assert_values(call, X, values, result)
    for term, direction in zip(terms, series, strict=True):
        assert_tangent(call, term, direction, result)


@pytest.mark.lightly_optimized
def test_export_with_symbolic_sizes_and_shard_map():
    call, x = Call("max_pool", 2, {"kernel_size": (2, 3), "padding": (0, 1)}), sample(SHAPE)
    ceil = Call("avg_pool", 2, {"kernel_size": (2, 3), "ceil_mode": True})
    mesh = jax.make_mesh((2,), ("d",), axis_types=(jax.sharding.AxisType.Auto,))
    like = jax.ShapeDtypeStruct(export.symbolic_shape("b, h + 1, w + 2, 3"), x.dtype)
    for each in (call, ceil):
        step = training_step(each.function("lax"))
        assert_step(each, x, export.export(jax.jit(step))(like).call(x))
        mapped = jax.shard_map(step, mesh=mesh, in_specs=jax.P("d"), out_specs=jax.P("d"))
        assert_step(each, x, lightly_optimized(mapped)(x))


@pytest.mark.slow
@pytest.mark.parametrize(("p", "mode"), [(2, None), (3, "reflect")])
def test_the_hessian_of_a_norm_at_zeros(p, mode):
    """One row of the first window is all zeros, and so is the whole of the last."""
    x = np.array([[0, 0, 1, 0, 0, 0], [0, 2, -3, 0, 0, 0]], np.float32)

    def total(x, implementation):
        options = {"padding_mode": mode, "layout": "HW", "implementation": implementation}
        return jaxpool.lp_pool(x, p, 2, padding=(0, (mode is not None) * 2), **options).sum()

    @lightly_optimized
    def run(x):
        ours = jax.jacrev(jax.grad(total))(x, "lax"), jax.hessian(total)(x, "lax")
        return ours, jax.hessian(total)(x, "reference")

    ours, expected = run(x)
    assert mode or expected[0, 0, 0, 0] == 0.5
    for actual in ours:
        np.testing.assert_allclose(actual, expected, atol=1e-6, equal_nan=False)
