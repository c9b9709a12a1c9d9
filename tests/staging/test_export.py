"""`jax.export`: every platform, symbolic shapes, and running without jaxpool."""

import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from catalogue import LARGE_CALLS as CALLS, all_calls, by_axis, each_name, image
from comparison import (
    Call,
    assert_same,
    assert_step,
    assert_values,
    lightly_optimized,
    training_step,
)
from jax import export

import jaxpool

pytestmark = pytest.mark.slow

PLATFORMS = ("cpu", "cuda", "tpu")
QUICK = ("max", "avg", "adaptive_avg")
MAXIMUM = CALLS["max"].function()


def exported(function, shape, platforms=PLATFORMS):
    like = jax.ShapeDtypeStruct(export.symbolic_shape(shape), jnp.float32)
    return export.export(jax.jit(function), platforms=platforms)(like)


def custom_calls(program):
    """The custom calls, but for the checks of symbolic sizes that JAX itself adds and resolves."""
    return set(re.findall(r"custom_call @([\w.]+)", program.mlir_module())) - {"shape_assertion"}


def check_exported_step(name, symbols, shape):
    """Exports a training step for inputs of shape `symbols`, and runs it on one of `shape`."""
    call, sizes = CALLS[name], export.symbolic_shape(symbols)
    types = {
        option: jax.ShapeDtypeStruct(by_axis(array, sizes, other=int), array.dtype)
        for option, array in call.arrays.items()
    }
    step = jax.jit(training_step(call.values_function()))
    program = export.export(step, platforms=PLATFORMS)(jax.ShapeDtypeStruct(sizes, "f"), **types)
    assert not custom_calls(program)
    x, arrays = image(shape), all_calls(shape)[name].arrays
    assert_step(call.with_options(**arrays), x, lightly_optimized(program.call)(x, **arrays))


@each_name(CALLS, QUICK)
def test_a_symbolic_batch_on_every_platform(name):
    check_exported_step(name, "b, 64, 16, 6", (3, 64, 16, 6))


@each_name([name for name in CALLS if name != "fractional"], QUICK)
def test_symbolic_spatial_sizes(name):
    check_exported_step(name, "b, h, w, 2", (2, 37, 10, 2))


@pytest.mark.parametrize("name", ["adaptive_avg_pool", "adaptive_max_pool"])
@pytest.mark.lightly_optimized
def test_one_export_serves_adaptive_bins_of_every_length(name):
    call = Call(name, 1, {"output_size": (2,)})
    program = exported(training_step(call.function()), "n, 1")
    for x in ([1, 2, 3, 4, 8], [7], [3, 1, 4, 1]):
        x = np.array(x, np.float32)[:, None]
        assert_step(call, x, program.call(x))


@pytest.mark.parametrize("symbols", ["2, 100, 1", "b, n, 1"])
@pytest.mark.parametrize("masked", [False, True])
def test_the_average_of_equal_numbers_is_exact(symbols, masked):
    program = exported(lambda x: jaxpool.avg_pool1d(x, 41, mask=x > 0 if masked else None), symbols)
    assert (np.asarray(program.call(np.ones((2, 100, 1), np.float32))) == 1).all()


@pytest.mark.parametrize("symbols", ["2500000, 1", "n, 1"])
def test_long_sums_stay_accurate(symbols):
    def means(x):
        return [
            jaxpool.avg_pool1d(x, 2_000_003, 250_000),
            jaxpool.avg_pool1d(x, 2_000_000),
            jaxpool.adaptive_avg_pool1d(x, 3),
            jaxpool.global_avg_pool1d(x),
        ]

    for mean in exported(means, symbols).call(np.full((2_500_000, 1), 0.1, np.float32)):
        np.testing.assert_allclose(mean, 0.1, rtol=1e-5)


@pytest.mark.parametrize(("kernel", "stride", "padding"), [(3, 3, 1), (2, 3, 0), (3, 2, "SAME")])
@pytest.mark.lightly_optimized
def test_one_export_serves_every_remainder_of_the_stride(kernel, stride, padding):
    window = {"kernel_size": (kernel,), "stride": stride, "padding": padding, "ceil_mode": True}
    call = Call("avg_pool", 1, window)
    program = exported(call.function(), "n, 1")
    for length in (5, 6, 7):
        x = image((length, 1))
        assert_values(call, x, program.call(x), call.expected(x))


@pytest.mark.lightly_optimized
def test_fractional_pooling_draws_from_a_key_with_a_symbolic_batch():
    def call(x):
        return jaxpool.fractional_max_pool2d(x, 2, 5, key=jax.random.key(1))

    x = image((3, 9, 9, 2))
    assert_same(exported(call, "b, 9, 9, 2").call(x), call(x))


def test_fractional_windows_on_a_symbolic_size_are_refused():
    with pytest.raises(ValueError, match="symbolic spatial size"):
        exported(CALLS["fractional"].function(), "b, h, w, 6")


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize("name", ["max", "avg"])
def test_an_accelerator_gets_one_reduce_window(name, platform):
    module = exported(CALLS[name].function(), "4, 64, 16, 4", [platform]).mlir_module()
    assert module.count("stablehlo.reduce_window") == 1


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_everything_lowers_for_an_accelerator_without_export(platform, dtype):
    def everything(x):
        return [training_step(call.values_function())(x) for call in CALLS.values()]

    like = jax.ShapeDtypeStruct(image().shape, dtype)
    module = jax.jit(everything).trace(like).lower(lowering_platforms=(platform,)).as_text()
    assert "stablehlo.reduce_window" in module
    assert "custom_call" not in module


@pytest.mark.quick
def test_an_exported_maximum_keeps_nan_in_a_large_array():
    x = image()
    x[2, 10, 10, 1] = np.nan
    got = exported(MAXIMUM, "b, 64, 16, 6").call(x)
    assert np.isnan(got[2, 5, 10, 1])
    assert_same(got, CALLS["max"].expected(x).values)


def test_the_kernels_refuse_to_be_exported():
    with pytest.raises(NotImplementedError, match=r"max_pool.*exported"):
        exported(CALLS["max"].function("native"), "4, 8, 8, 4", ["cpu"])


WITHOUT_JAXPOOL = """
import pathlib, sys
sys.modules["jaxpool"] = None  # Any import of it now fails.
import jax, numpy as np
from jax import export

program = export.deserialize(bytearray(pathlib.Path("program").read_bytes()))
y, backward = jax.vjp(program.call, np.load("x.npy"))
np.savez("results.npz", y, backward(y)[0])
"""


@pytest.mark.quick
def test_a_serialized_function_and_its_gradient_run_without_jaxpool(tmp_path):
    call, x = CALLS["max"], image()
    (tmp_path / "program").write_bytes(exported(MAXIMUM, "b, 64, 16, 6").serialize(vjp_order=1))
    np.save(tmp_path / "x.npy", x)
    subprocess.run([sys.executable, "-c", WITHOUT_JAXPOOL], cwd=tmp_path, check=True)
    with np.load(tmp_path / "results.npz") as results:
        assert_step(call, x, list(results.values()))


@pytest.mark.lightly_optimized
def test_one_export_serves_any_number_of_boxes():
    def pool(boxes):
        return jaxpool.roi_align(image()[0], boxes, 2)

    like = jax.ShapeDtypeStruct(export.symbolic_shape("k, 4"), jnp.float32)
    program, boxes = export.export(jax.jit(pool))(like), CALLS["roi_max"].arrays["boxes"][0]
    np.testing.assert_allclose(lightly_optimized(program.call)(boxes), pool(boxes), atol=1e-6)
