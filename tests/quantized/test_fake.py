"""Fake quantization gives the values of the integer path, and straight-through gradients."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from comparison import enable_x64, lightly_optimized, sample
from jax import lax
from numpy.testing import assert_allclose, assert_array_equal

import jaxpool

SCALE = np.linspace(0.011, 0.037, 11, dtype=np.float32)
OWN = {"output_scale": SCALE / 3, "output_zero_point": 20}
WINDOW = {"kernel_size": (2, 3), "stride": 1, "padding": 1}


def by_integers(x, dtype, scale, zero_point, **options):
    adaptive = "output_size" in options
    pool = jaxpool.quantized_adaptive_avg_pool if adaptive else jaxpool.quantized_avg_pool
    y = pool(
        jaxpool.quantize(x, scale, zero_point, dtype), scale=scale, zero_point=zero_point, **options
    )
    output = options.get("output_scale", scale), options.get("output_zero_point", zero_point)
    return jaxpool.dequantize(y, *output).astype(x.dtype)


def faked(x, **options):
    if "output_size" in options:
        return jaxpool.fake_quantized_adaptive_avg_pool(x, **options)
    return jaxpool.fake_quantized_avg_pool(x, **options)


@pytest.mark.parametrize(
    ("real", "dtype", "options"),
    [
        pytest.param("float32", "int8", WINDOW | {"output_max": 60}, marks=pytest.mark.quick),
        ("bfloat16", "int16", WINDOW | OWN | {"implementation": "lax"}),
        ("float16", "int32", {"output_size": (5, 1), "output_zero_point": -9}),
        ("float32", "uint8", WINDOW | {"emulate": "torch"}),
        ("float32", "int8", {"output_size": (5, 3), "emulate": "torch"}),
        ("float32", "uint8", WINDOW | OWN | {"emulate": "xnnpack"}),
        ("float32", "int8", WINDOW | {"emulate": "litert", "count_include_pad": False}),
        ("float32", "uint8", WINDOW | OWN | {"emulate": "onnxruntime", "output_min": 9}),
    ],
)
def test_values_are_those_of_the_integer_path_also_under_grad(real, dtype, options):
    x = sample((4, 12, 14, 11), real)
    x[0, 0, :3, 0] = np.nan, np.inf, -np.inf
    options = options | {
        "dtype": dtype,
        "scale": SCALE,
        "zero_point": 7 if dtype != "uint8" else 131,
    }

    @jax.jit
    def run(x):
        y, pull_back = jax.vjp(functools.partial(faked, **options), x)
        return y, pull_back(y)[0], by_integers(x, **options)

    values, gradient, expected = run(x)
    assert_array_equal(values, expected, strict=True)
    assert gradient.dtype == x.dtype
    assert jnp.isfinite(gradient).all()


@pytest.mark.quick
def test_gradients_inside_and_outside_the_range():
    x = np.array([0.3, -0.25, 63.7, 63.8, -1e30, np.inf, np.nan], np.float32)
    function = jax.value_and_grad(lambda x, s: jaxpool.fake_quantize(x, s, 0, "int8"), (0, 1))
    values, (by_x, by_scale) = jax.jit(jax.vmap(function, (0, None)))(x, 0.5)
    assert values.tolist() == [0.5, 0, 63.5, 63.5, -64, 63.5, 0]
    assert by_x.tolist() == [1, 1, 1, 0, 0, 0, 0]
    assert_allclose(by_scale, [0.4, 0.5, -0.4, 127, -128, 127, 0], atol=1e-5)


def plainly(x, scale, zero_point, low=-128, high=127):
    """The straight-through formula, as one would write it by hand."""
    steps = x / scale
    rounded = lax.stop_gradient(jnp.rint(steps))
    bounded = jnp.clip(rounded, low - zero_point, high - zero_point)
    return scale * jnp.where(
        bounded == rounded, steps + lax.stop_gradient(rounded - steps), bounded
    )


@pytest.mark.parametrize("own_scale", [False, True])
def test_first_and_second_derivatives_of_a_pool(own_scale):
    x = np.where(sample((2, 7, 7, 11), "bool"), 0, sample((2, 7, 7, 11), seed=1))
    # The mean of nine integers is no tie, so the float pool and the integer one round alike.
    window = {"kernel_size": (3, 3), "stride": 2}

    def ours(x, scale, output_scale):
        output = {"output_scale": output_scale} if own_scale else {}
        options = window | output | {"output_zero_point": 5, "output_min": -9, "output_max": 30}
        return faked(x, dtype="int8", scale=scale, zero_point=-3, **options)

    def formula(x, scale, output_scale):
        mean = jaxpool.avg_pool(plainly(x, scale, -3), **window)
        return plainly(mean, output_scale if own_scale else scale, 5, -9, 30)

    def derivatives(pool, arguments):
        gradient = jax.grad(lambda arguments: (pool(*arguments) ** 2).sum())
        return jax.jvp(gradient, [arguments], [jax.tree.map(jnp.cos, arguments)])

    run = lightly_optimized(lambda *a: [derivatives(pool, a) for pool in (ours, formula)])
    actual, expected = map(jax.tree.leaves, run(x, SCALE, SCALE * np.float32(0.7071)))
    for a, b in zip(actual, expected, strict=True):
        assert_allclose(a, b, atol=1e-4 * np.abs(b).max())


def test_float64_is_divided_in_float64_and_dequantized_in_float32():
    with enable_x64(True), jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        x = jnp.array([[0.05 + 2**-50], [0.05 + 2**-50]])

        def both(x):
            pooled = faked(x, kernel_size=(2,), dtype="int32", scale=0.1, zero_point=1)
            return jnp.concatenate([jaxpool.fake_quantize(x, 0.1, 1, "int32"), pooled]).ravel()

        values, tangents = lightly_optimized(lambda x: jax.jvp(both, [x], [x / x]))(x)
    assert values.dtype == np.float64
    assert (values.tolist(), tangents.tolist()) == ([float(np.float32(0.1))] * 3, [1.0] * 3)


def test_no_false_alarm_and_no_float_pool_without_a_gradient():
    x = sample((1, 4, 4, 2))
    pool = functools.partial(faked, kernel_size=(2, 2), dtype="int8", zero_point=0)
    with jax.debug_nans(True), jax.debug_infs(True):
        jax.grad(lambda x, scale: pool(x, scale=scale).sum(), (0, 1))(x, 0.01)
    # The reference pools floats, and only floats, with `reduce_window`.
    forward = functools.partial(pool, scale=0.01, implementation="reference")
    for function, pools_floats in ((forward, False), (jax.grad(lambda x: forward(x).sum()), True)):
        assert ("reduce-window(" in jax.jit(function).lower(x).compile().as_text()) == pools_floats


@pytest.mark.parametrize(
    ("error", "options", "says"),
    [
        (TypeError, {"x": np.zeros((4, 4, 2), np.int8)}, "x must hold floats, got int8"),
        (TypeError, {"scale": None}, "scale must be a positive number, got None"),
        (TypeError, {"dtype": "float32"}, "dtype must be uint8"),
        (TypeError, {"emulate": "xnnpack"}, "serves uint8"),
        (ValueError, {"zero_point": 128}, "outside the range of int8"),
        (ValueError, {"scale": -1.0}, "finite and positive"),
    ],
)
def test_bad_arguments(error, options, says):
    given = {"x": np.zeros((4, 4, 2), np.float32), "dtype": "int8", "scale": 1.0, "zero_point": 0}
    with pytest.raises(error, match=f"^fake_quantized_avg_pool2d: .*{says}"):
        jaxpool.fake_quantized_avg_pool2d(kernel_size=2, **given | options)
