"""`jax.export`: every platform, symbolic shapes, and running without jaxpool."""

import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export
from portable_calls import CALLS, GLOBAL, SLIDING, assert_same, image, training_step

import jaxpool

PLATFORMS = ("cpu", "cuda", "tpu")


def cases(names):
    marks = {name: [pytest.mark.quick] * (name in ("max", "avg-same")) for name in names}
    return pytest.mark.parametrize("name", [pytest.param(n, marks=marks[n]) for n in names])


def exported(function, shape, platforms=PLATFORMS):
    like = jax.ShapeDtypeStruct(export.symbolic_shape(shape), jnp.float32)
    return export.export(jax.jit(function), platforms=platforms)(like)


def custom_calls(program):
    """The custom calls, but for the checks of symbolic sizes that JAX itself adds and resolves."""
    return set(re.findall(r"custom_call @([\w.]+)", program.mlir_module())) - {"shape_assertion"}


@cases(CALLS)
def test_a_symbolic_batch_on_every_platform(name):
    step = training_step(CALLS[name])
    program = exported(step, "b, 64, 16, 4")
    assert not custom_calls(program)
    x = image((3, 64, 16, 4))
    assert_same(program.call(x), jax.jit(step)(x))


@cases(SLIDING | GLOBAL)
def test_symbolic_spatial_sizes(name):
    step = training_step(CALLS[name])
    program = exported(step, "b, h, w, 2")
    assert not custom_calls(program)
    x = image((2, 37, 10, 2))
    assert_same(program.call(x), jax.jit(step)(x))


@pytest.mark.parametrize(("kernel", "stride", "padding"), [(3, 3, 1), (2, 3, 0), (3, 2, "SAME")])
def test_one_export_serves_every_remainder_of_the_stride(kernel, stride, padding):
    def call(x):
        return jaxpool.avg_pool1d(x, kernel, stride, padding, ceil_mode=True)

    program = exported(call, "n, 1")
    for length in (5, 6, 7):
        x = image((length, 1))
        assert_same(program.call(x), call(x))


def test_fractional_pooling_draws_from_a_key_with_a_symbolic_batch():
    def call(x):
        return jaxpool.fractional_max_pool2d(x, 2, 5, key=jax.random.key(1))

    x = image((3, 9, 9, 2))
    assert_same(exported(call, "b, 9, 9, 2").call(x), call(x))


@pytest.mark.parametrize("name", ["adaptive-avg", "fractional"])
def test_bins_on_a_symbolic_size_are_refused(name):
    with pytest.raises(ValueError, match="symbolic spatial size"):
        exported(CALLS[name], "b, h, w, 2")


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize("name", ["max", "avg-same"])
def test_an_accelerator_gets_one_reduce_window(name, platform):
    module = exported(CALLS[name], "4, 64, 16, 4", [platform]).mlir_module()
    assert module.count("stablehlo.reduce_window") == 1


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_everything_lowers_for_an_accelerator_without_export(platform, dtype):
    def everything(x):
        return [training_step(call)(x) for call in CALLS.values()]

    like = jax.ShapeDtypeStruct((4, 64, 16, 4), dtype)
    module = jax.jit(everything).trace(like).lower(lowering_platforms=(platform,)).as_text()
    assert "stablehlo.reduce_window" in module
    assert "custom_call" not in module


@pytest.mark.quick
def test_an_exported_maximum_keeps_nan_in_a_large_array():
    x = image()
    x[2, 10, 10, 1] = np.nan
    got = exported(CALLS["max"], "b, 64, 16, 4").call(x)
    assert np.isnan(got[2, 5, 5, 1])
    assert_same(got, CALLS["max"](x))


def test_the_kernels_refuse_to_be_exported():
    with pytest.raises(NotImplementedError, match=r"max_pool2d.*exported"):
        exported(lambda x: CALLS["max"](x, implementation="native"), "4, 8, 8, 4", ["cpu"])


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
    def call(x):
        return CALLS["avg-same"](CALLS["max"](x))

    x = image()
    (tmp_path / "program").write_bytes(exported(call, "b, 64, 16, 4").serialize(vjp_order=1))
    np.save(tmp_path / "x.npy", x)
    subprocess.run([sys.executable, "-c", WITHOUT_JAXPOOL], cwd=tmp_path, check=True)
    with np.load(tmp_path / "results.npz") as results:
        assert_same(list(results.values()), training_step(call)(x))
