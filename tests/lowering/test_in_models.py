"""After a convolution, the lowerings change, and the results must not."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from catalogue import CALLS, X, channels_first, each_name
from comparison import Call, assert_same, assert_step, assert_values, sample, training_step
from jax import lax

import jaxpool


def convolved(x, layout):
    """`x` itself, as the result of a convolution and of elementwise work in a nested call."""
    weights = jnp.eye(x.shape[layout.index("C")], dtype=x.dtype)[None, None]
    numbers = layout, "HWIO", layout
    y = lax.conv_general_dilated(x, weights, (1, 1), "SAME", None, None, numbers, 1, 1, "highest")
    return jax.jit(lambda y: y * 2)(y) / 2


def check_in_model(call, x, layout):
    def pool(x):
        return call.values_function()(convolved(x, layout))

    values, step = jax.jit(lambda x: (pool(x), training_step(pool)(x)))(x)
    assert_values(call, x, values, call.expected(x))
    assert_step(call, x, step)


@pytest.mark.lightly_optimized
@each_name([name for name in CALLS if name not in ("unpool", "fractional")], quick=["min"])
def test_channels_first_after_a_convolution(name):
    check_in_model(*channels_first(CALLS[name], X), "NCHW")


@each_name([name for name, call in CALLS.items() if call.slides])
def test_channels_first_is_pooled_channels_last(name):
    call, x = channels_first(CALLS[name], X)
    model = jax.jit(lambda x: call.function()(convolved(x, "NCHW")))
    with jax.default_device(jax.devices("cpu")[0]):
        assert "dims = [0, 2, 3, 1]" in model.lower(x).as_text()


@pytest.mark.quick
@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize(("name", "kernel"), [("max_pool", 2), ("min_pool", 4), ("avg_pool", 3)])
def test_windows_side_by_side(name, kernel, layout):
    order = "channels_last" if layout == "NHWC" else "channels_first"
    call = Call(name, 2, {"kernel_size": (kernel, kernel), "layout": order})
    check_in_model(call, sample((4, 24, 25, 24)), layout)


@pytest.mark.quick
@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize("pool", [jaxpool.max_pool2d, jaxpool.min_pool2d])
def test_nan_passes_a_convolution_a_relu_and_an_extreme(pool, layout):
    x = np.ones((4, 32, 32, 32), np.float32)
    for tap in range(4):
        x[tap, tap // 2, tap % 2] = np.nan
    x = x if layout == "NHWC" else np.moveaxis(x, -1, 1)
    y = jax.jit(lambda x: pool(jax.nn.relu(convolved(x, layout)), 2, layout=layout))(x)
    assert_same(np.isnan(y).sum((1, 2, 3)), [32] * 4)


@pytest.mark.quick
@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_an_average_after_a_convolution_is_left_to_xla_to_fuse(layout):
    def model(x):
        return jaxpool.avg_pool2d(jax.nn.relu(convolved(x, layout)), 2, layout=layout)

    with jax.default_device(jax.devices("cpu")[0]):
        text = jax.jit(model).lower(np.ones((2, 8, 8, 8), np.float32)).as_text()
    assert "window_dimensions = array<i64: 1, 2, 2, 1>" in text
    assert "custom_call" not in text


def test_a_pool_on_its_own_runs_the_kernel(native):
    [choice] = jaxpool.explain(jaxpool.avg_pool2d, X, 2)
    assert choice.implementation == "native"
