"""JAX's global switches, and the cost of calling eagerly."""

import contextlib
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from catalogue import CALLS, SHAPE, X, each_call
from comparison import check, enable_x64, sample

import jaxpool

pytestmark = [pytest.mark.slow, pytest.mark.lightly_optimized]


@contextlib.contextmanager
def strict(x64):
    promotion = jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise")
    with promotion[0], promotion[1], enable_x64(x64):
        yield


def check_strict_promotion(call, implementation, x64):
    """Back ends run only at lowering, so the program is taken that far."""
    pool = call.function(implementation)
    values = call.values_function(implementation)

    def run(x, bytes_):
        y, pull_back = jax.vjp(values, x)
        on_integers = pool(bytes_) if implementation != "native" and call.takes("uint8") else None
        return y, pull_back(y)[0], pool(x), on_integers

    with strict(x64):
        lowered = jax.jit(run).lower(X.astype(jnp.bfloat16), sample(SHAPE, "uint8"))
        y, gradient, plain, on_integers = lowered.out_info
        assert y.dtype == gradient.dtype == jnp.bfloat16
        assert not call.has_indices or plain[1].dtype == np.int32
        assert on_integers is None or jax.tree.leaves(on_integers)[0].dtype == call.result_dtype(
            "uint8"
        )


@each_call(quick=["max_indices", "avg_clamped"])
def test_strict_promotion_with_x64(call, implementation):
    check_strict_promotion(call, implementation, x64=True)


@each_call(CALLS, ["xla"], quick=["max_indices", "avg_clamped"])
def test_strict_promotion_without_x64(call, implementation):
    check_strict_promotion(call, implementation, x64=False)


@pytest.mark.parametrize("name", CALLS)
def test_float64_keeps_its_precision(name):
    with strict(x64=True):
        check(CALLS[name], sample(SHAPE, "float64"), None)


def test_float64_boxes_keep_their_precision():
    call = CALLS["roi_align"]
    call = call.with_options(boxes=call.arrays["boxes"].astype(np.float64) / 1.1, sampling_ratio=2)
    with strict(x64=True):
        check(call, sample(SHAPE, "float64"), None)


@pytest.mark.parametrize("name", ["max", "min", "sum", "avg", "unpool"])
def test_int64(name):
    with strict(x64=True):
        x = sample(SHAPE, "int64") >> (0 if CALLS[name].selects else 16)
        check(CALLS[name], x, None)


@each_call(["max_indices", "avg"])
def test_x64_changes_nothing_for_float32(call, implementation):
    with strict(x64=True):
        check(call, X, implementation)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.quick] * (name == "max")) for name in CALLS]
)
def test_no_nan_or_infinity_arises_with_jit_disabled(name):
    """Without jit, `jax_debug_nans` and `jax_debug_infs` see every intermediate value."""
    x = X * (np.arange(5) < 3)[:, None, None]  # Some windows hold only zeros.
    with jax.disable_jit(), jax.debug_nans(True), jax.debug_infs(True):
        check(CALLS[name], x, None, transform=lambda function: function)


@each_call(["max", "avg"])
def test_named_implementations_with_jit_disabled(call, implementation):
    with jax.disable_jit(), jax.debug_nans(True):
        check(call, X, implementation, transform=lambda function: function)


@pytest.mark.parametrize("p", [0.5, 1, 3, math.inf, -math.inf])
def test_a_norm_raises_no_false_alarm_for_a_window_of_padding(p):
    with jax.debug_infs(True), jax.debug_nans(True):
        gradient = jax.grad(lambda x: jaxpool.lp_pool1d(x, p, 1, padding=1).sum())(jnp.ones((2, 1)))
    assert gradient.tolist() == [[1], [1]]


def test_debug_nans_still_reports_a_nan_result():
    with jax.debug_nans(True), pytest.raises(FloatingPointError):
        jaxpool.sum_pool1d(np.array([[np.inf], [-np.inf]], np.float32), 2)


@contextlib.contextmanager
def compiler_events():
    events = []

    def listen(event, *_, **__):
        if listening and event.startswith("/jax/core/compile"):
            events.append(event)

    listening = True
    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield events
    finally:
        listening = False


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.quick] * (name == "max")) for name in CALLS]
)
def test_a_second_eager_call_is_not_traced_or_compiled(name):
    call = CALLS[name]
    arrays = {name: array[:1] for name, array in call.arrays.items()}
    with compiler_events() as first:
        call.function()(X[:1], **arrays)
    with compiler_events() as second:
        call.function()(X[1:], **{name: array[1:] for name, array in call.arrays.items()})
    assert first
    assert not second


def test_spellings_of_one_geometry_share_a_program():
    jaxpool.max_pool2d(X, 2)
    with compiler_events() as events:
        jaxpool.max_pool2d(X, [2, 2], np.array([2, 2]), "valid", layout="nhwc")
    assert not events


def test_no_false_alarm_for_an_empty_box_or_segment():
    """Without jit, these switches see every intermediate value."""
    x, ids = np.ones((2, 1), np.float32), np.zeros(2, int)
    with jax.disable_jit(), jax.debug_nans(True), jax.debug_infs(True):
        assert jaxpool.roi_align(x, [[1, 1]], 1, aligned=True).item() == 0
        assert jaxpool.segment_avg_pool1d(x, ids, 2, weights=ids).tolist() == [[0], [0]]
