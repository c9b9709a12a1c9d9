"""Lp pooling is the true norm, over each dtype's whole range."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from comparison import Call, check, evaluate, lightly_optimized, sample, training_step
from generators import data, examples, small_sliding
from hypothesis import given, strategies as st

import jaxpool
from jaxpool.compat import torch as torch_like

WINDOW = {"kernel_size": (3,), "stride": 2, "padding": 1}


def all_magnitudes(dtype):
    """Each channel sweeps the normal range: smoothly, at random, by powers of 2, with zeros."""
    limits, rng = jnp.finfo(dtype), np.random.default_rng(0)
    sweep = np.linspace(limits.minexp + 2, limits.maxexp - 3, 1500)
    jitter = rng.uniform(-1, 1, (2, len(sweep)))
    exponents = [sweep + jitter[0], rng.permutation(sweep), sweep.round(), sweep + jitter[1]]
    x = 2 ** np.stack(exponents, -1) * rng.choice([-1, 1], (len(sweep), 4))
    x[:, 3] *= rng.random(len(sweep)) < 0.4
    return x.astype(jnp.dtype(dtype))


@pytest.mark.parametrize(
    ("p", "dtype"),
    [
        pytest.param(2, "float32", marks=pytest.mark.quick),
        *[(p, "float32") for p in (1, 1.01, 1.5, 3, 7.5, 50, 300, 1024, math.inf)],
        *[(p, dtype) for p in (2, 20) for dtype in ("float16", "bfloat16")],
    ],
)
def test_norms_of_every_magnitude(p, dtype):
    call, x = Call("lp_pool", 1, WINDOW | {"p": p}), all_magnitudes(dtype)
    check(call, x, None, cotangents=None)


@pytest.mark.parametrize("p", [0.5, 1, 1.37, 2, 3, 50, 1024])
def test_gradients_of_every_magnitude(p):
    # Neighbours are of like size here: otherwise the exact weights underflow or, below 1, overflow.
    x = all_magnitudes("float32")[:-20, [0, 2, 3]]
    call = Call("lp_pool", 1, WINDOW | {"p": p})
    result = call.expected(x)
    cotangent = sample(result.values.shape)
    _, _, gradient = evaluate(call, x, None, cotangent)
    np.testing.assert_allclose(gradient, result.gradient(cotangent), atol=4e-6 * max(p, 4))
    assert not np.asarray(gradient)[x == 0].any()


@pytest.mark.parametrize("p", [0.5, 1, 2, 3.5, math.inf, -math.inf])
def test_a_nan_or_infinity_stays_in_its_windows(p):
    """The stride leaves some cells in no window, and their gradient is 0 whatever they hold."""
    x = sample((200, 5), kind="special")
    check(Call("lp_pool", 1, {"p": p, "kernel_size": (2,), "stride": 3, "padding": 2}), x, None)


@examples(4)
@given(
    p=st.sampled_from([2, 0.7, 1, 3, math.inf]),
    geometry=st.sampled_from([2, 1, 3]).flatmap(small_sliding),
    recipe=data("ties", "normal"),
)
def test_random_windows(p, geometry, recipe):
    options = geometry.options | {"p": p, "layout": recipe.layout}
    check(Call("lp_pool", len(geometry.sizes), options), recipe.array(geometry.sizes), None)


def test_only_a_norm_out_of_range_overflows():
    x = np.array([[2e38, 3e38], [2e38, 3e38]], np.float32)
    np.testing.assert_allclose(jaxpool.lp_pool1d(x, 2, 2), [[2e38 * 2**0.5, np.inf]], rtol=1e-6)


@pytest.mark.parametrize("p", [1, math.inf])
def test_the_lowest_integer_has_a_positive_norm(p):
    assert jaxpool.lp_pool1d(np.array([[-128], [0]], np.int8), p, 2).item() == 128


@pytest.mark.quick
def test_second_derivatives_at_a_zero(implementation):
    def norm(x):
        return jaxpool.lp_pool1d(x[:, None], 2, 2, implementation=implementation).sum()

    assert jax.jit(jax.hessian(norm))(jnp.array([0.0, 2.0])).tolist() == [[0.5, 0], [0, 0]]


@pytest.mark.parametrize("p", [2, 4])
@pytest.mark.parametrize("kernel", [3, 11])
def test_third_derivatives_at_zeros_are_those_of_the_formula(p, kernel):
    def third(norms):
        def along(function):
            return lambda x: jax.jvp(function, [x], [direction])[1]

        return lightly_optimized(along(along(jax.grad(lambda x: norms(x).sum()))))(x)

    def formula(x):
        return sum(x[i : i + 4] ** p for i in range(kernel)) ** (1 / p)

    x, direction = sample((kernel + 3, 2)), sample((kernel + 3, 2), seed=1)
    x[::3] = 0
    got = third(lambda x: jaxpool.lp_pool1d(x, p, kernel, 1))
    np.testing.assert_allclose(got, third(formula), rtol=1e-4, atol=1e-4)


def test_minus_infinity_gives_the_smallest_size():
    x = np.array([[2.0], [-5.0]], np.float32)
    assert jaxpool.lp_pool1d(x, -math.inf, 2).item() == 2
    assert jaxpool.lp_pool1d(x, -math.inf, 2, 1, 2)[:, 0].tolist() == [0, 2, 2, 5, 0]


def test_squares_of_every_magnitude_in_windows_side_by_side():
    check(
        Call("lp_pool", 1, {"p": 2, "kernel_size": (4,)}),
        all_magnitudes("float32"),
        None,
        cotangents=None,
    )


@pytest.mark.parametrize("p", [-1, -1.5, -2, -3, 3])
def test_the_gradient_of_pytorchs_formula_at_zeros_and_at_any_size(p):
    pair = np.array([2.0, -3.0 if p % 1 == 0 else 3.0]) * (-1 if p == 3 else 1)
    x = np.array([[0, 2, np.nan, *pair * 1e-25, np.nan, *pair * 1e25]], np.float32)
    step = training_step(lambda x: torch_like.lp_pool1d(x, p, 2, 3))
    y, gradient = jax.device_get(lightly_optimized(step)(x))
    norm = (pair**p).sum() ** (1 / p)
    np.testing.assert_allclose(y[0], [2 * (p > 0), norm * 1e-25, norm * 1e25], rtol=1e-5)
    slopes = (pair / norm) ** (p - 1)
    expected = [0, 2 * (p > 0), 0, *slopes * y[0, 1], 0, *slopes * y[0, 2]]
    np.testing.assert_allclose(gradient[0], expected, rtol=1e-5)
