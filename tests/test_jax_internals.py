"""jaxpool gives right results when JAX takes away what it does not promise."""

import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxpool
from jaxpool._src import jax_internals
from jaxpool._src.backends import trial
from jaxpool._src.backends.native import probe
from jaxpool._src.backends.xla import cpu

pytestmark = pytest.mark.quick

# The same pool follows a convolution and stands alone, so a reused lowering would show.
MODEL = """
import jax, jax.numpy as jnp, numpy as np, jaxpool

def model(x):
    y = jax.lax.conv(x, jnp.eye(4)[..., None, None], (1, 1), "SAME", precision="highest")
    return jnp.stack([jaxpool.max_pool2d(a, 2, layout="NCHW") for a in (y, x)])

def check():
    x = np.random.default_rng(0).permutation(768).reshape(3, 1, 4, 8, 8).astype("f")
    x[0, 0, :, 3, 5] = np.nan
    expected = x.reshape(3, 1, 1, 4, 4, 2, 4, 2).max((5, 7)).repeat(2, 1)
    np.testing.assert_array_equal(jax.jit(jax.vmap(model))(x), expected)
    gradient = jax.grad(lambda x: model(x).sum())(x[1])
    np.testing.assert_array_equal(gradient, 2 * (x[1] == expected[1, 0].repeat(2, 2).repeat(2, 3)))
    return str(jaxpool.explain(model, x[0]))
"""


def python(script):
    environment = os.environ | {"PYTHONPATH": str(Path(jaxpool.__file__).parents[1])}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b""), done.stderr.decode()
    return done.stdout.decode()


def check():
    jax.clear_caches()
    exec(MODEL, names := {})
    return names["check"]()


def test_without_the_flag_against_caching_and_the_old_table_of_batchers():
    removals = """
from jax.interpreters import batching, mlir
register = mlir.register_lowering
mlir.register_lowering = lambda prim, rule, platform=None: register(prim, rule, platform)
del batching.primitive_batchers
"""
    explanation = python(removals + MODEL + "print(check())")
    assert "window_max" in explanation and "convolution" not in explanation


def test_when_the_look_at_a_producer_fails(monkeypatch, native):
    assert "convolution" in check()
    monkeypatch.setattr(jax_internals.Value, "producer", lambda self: self.value.gone)
    assert "convolution" not in check()


def test_when_every_trial_fails(monkeypatch, request):
    def fault(condition):
        return trial.fault_on_cpu(lambda: condition().gone)

    for module, cache in ((cpu, cpu._keeps_nan), (probe, probe._failure)):
        monkeypatch.setattr(module, "fault_on_cpu", fault)
        cache.cache_clear()
        request.addfinalizer(cache.cache_clear)
    request.addfinalizer(jax.clear_caches)
    assert ": native" not in check()
    assert not cpu._keeps_nan((2, 2), True)


def test_an_unknown_axis_context_counts_as_partitioned():
    assert jax_internals._is_partitioned(object())


def test_a_first_call_after_the_main_thread_has_ended(native):
    late = """
import threading
def work():
    threading.main_thread().join()
    print(check())
threading.Thread(target=work).start()
"""
    assert "(window_max): native" in python(MODEL + late)


@pytest.mark.parametrize("kernel", [2, 3, 8])
def test_a_fused_maximum_of_any_size_keeps_nan(kernel):
    taps = np.arange(kernel**2)
    x = np.ones((len(taps), 4 * kernel, 4 * kernel, 32), np.float32)
    x[taps, taps // kernel, taps % kernel] = np.nan

    def model(x):
        layouts = "NHWC", "HWIO", "NHWC"
        y = jax.lax.conv_general_dilated(
            x, x[-1:, -1:, -1:, :].repeat(32, 2), (1, 1), "SAME", None, None, layouts
        )
        return jaxpool.max_pool2d(jax.nn.relu(y), kernel)

    assert np.isnan(jax.jit(model)(x)).sum((1, 2, 3)).tolist() == [32] * len(taps)
