"""JAX's transformations and their compositions, for every operation.

Their rules are written once, above the back ends, so the default implementation stands for all.
With "lax", JAX transforms the lowering itself, so the derivatives are tried with that too.
"""

import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from catalogue import CALLS, SHAPE, X, channels_first, each_call
from comparison import (
    assert_gradient,
    assert_outputs,
    assert_same,
    assert_tangent,
    assert_values,
    lightly_optimized,
    sample,
)
from jax import lax

import jaxpool

pytestmark = pytest.mark.lightly_optimized

DIRECTION = sample(SHAPE, seed=5)
DEFAULT = [None]
# The second derivatives of these use operations that the first derivatives do not.
CURVED = [name for name, call in CALLS.items() if not (call.linear or call.selects)]


def cotangent_for(result):
    return sample(result.values.shape, seed=6)


@each_call(CALLS, DEFAULT, quick=["max_indices", "avg_clamped", "unpool", "roi_align"])
def test_nested_vmap_over_inner_axes_and_its_gradient(call, implementation):
    call, x = channels_first(call)
    pool = call.function(implementation)
    # The batch axis sits among the spatial ones, and an outer map over `x` alone takes the last.
    stack = np.stack([x, x[..., ::-1]])
    results = [call.expected(one) for one in stack]
    cotangent = cotangent_for(results[0])

    def mapped(stack, arrays):
        inner = jax.vmap(lambda x, arrays: pool(x, **arrays), in_axes=(2, 0))
        return jax.vmap(inner, in_axes=(-1, None))(stack.transpose(2, 3, 1, 4, 0), arrays)

    @lightly_optimized
    def run(stack, arrays):
        def loss(stack):
            outputs = mapped(stack, arrays)
            return (jax.tree.leaves(outputs)[0] * cotangent[None]).sum(), outputs

        return jax.grad(loss, has_aux=True)(stack)

    gradients, outputs = jax.device_get(run(stack, call.arrays))
    for i, result in enumerate(results):
        assert_outputs(call, stack[i], jax.tree.map(lambda a, i=i: a[i], outputs), result)
        assert_gradient(call, gradients[i], cotangent, result)


@each_call([name for name in CALLS if CALLS[name].arrays], DEFAULT, quick=["min"])
def test_vmap_of_gradient_with_a_shared_input(call, implementation):
    """Only the array options, such as a mask or boxes, are mapped."""
    pool, x = call.values_function(implementation), X[0]
    result = call.expected(np.stack([x, x]))
    cotangent = cotangent_for(result)

    def one(x, arrays, cotangent):
        values, pull_back = jax.vjp(lambda x: pool(x, **arrays), x)
        return values, pull_back(cotangent)[0]

    values, gradients = lightly_optimized(jax.vmap(one, (None, 0, 0)))(x, call.arrays, cotangent)
    assert_values(call, np.stack([x, x]), values, result)
    assert_gradient(call, gradients, cotangent, result)


def check_derivatives(call, implementation):
    pool, result = call.values_function(implementation), call.expected(X)

    # Squaring makes the second derivative of even a linear pool pass through it twice.
    def loss(x):
        return (pool(x) ** 2).sum() / 2

    @lightly_optimized
    def run(x, v):
        forward_over_reverse = jax.jvp(jax.grad(loss), [x], [v])[1]
        reverse_over_forward = jax.grad(lambda x: jax.jvp(loss, [x], [v])[1])(x)
        return jax.jvp(pool, [x], [v])[1], (forward_over_reverse, reverse_over_forward)

    def exact_gradient(step):
        moved = call.expected(oracle.widen(X) + step * oracle.widen(DIRECTION))
        return moved.gradient(moved.values)

    tangent, second = run(X, DIRECTION)
    assert_tangent(call, tangent, DIRECTION, result)
    expected = (exact_gradient(1e-7) - exact_gradient(-1e-7)) / 2e-7
    for product in second:
        np.testing.assert_allclose(product, expected, rtol=2e-5, atol=2e-5)


@each_call(CALLS, DEFAULT, quick=["max", "avg", "lp", "fractional"])
def test_first_and_second_derivatives(call, implementation):
    check_derivatives(call, implementation)


@pytest.mark.slow
@each_call(CURVED, ["xla", "reference"], quick=["lp"])
def test_second_derivatives_in_pure_jax(call, implementation):
    check_derivatives(call, implementation)


@pytest.mark.slow
@each_call(CALLS, ["lax"], quick=["max"])
def test_second_derivatives_of_a_lowering_that_is_traced_in_place(call, implementation):
    check_derivatives(call, implementation)


@each_call(CALLS, DEFAULT, quick=["max_indices"])
def test_gradient_of_scan_of_checkpoint(call, implementation):
    pool, result = call.values_function(implementation), call.expected(X)
    cotangent = cotangent_for(result)

    @jax.checkpoint
    def step(total, example):
        x, arrays, weights = example
        return total + (jax.jit(pool)(x, **arrays) * weights).sum(), None

    def loss(x, arrays):
        return lax.scan(step, jnp.zeros((), x.dtype), (x, arrays, cotangent))[0]

    gradient = lightly_optimized(jax.grad(loss))(X, call.arrays)
    assert_gradient(call, gradient, cotangent, result)


@each_call([name for name in CALLS if CALLS[name].linear], [None, "lax"], quick=["avg"])
def test_linear_transpose_twice(call, implementation):
    pool, result = call.function(implementation), call.expected(X)
    cotangent = cotangent_for(result)

    @lightly_optimized
    def run(x, cotangent):
        transpose = jax.linear_transpose(pool, x)
        return transpose(cotangent)[0], jax.linear_transpose(transpose, cotangent)((x,))[0]

    gradient, values = run(X, cotangent)
    assert_gradient(call, gradient, cotangent, result)
    assert_values(call, X, values, result)


@each_call(["max", "avg"], [None, "lax"])
def test_jacobians_map_over_the_derivative_alone(call, implementation):
    pool, x = call.function(implementation), X[0, ..., :1]
    result = call.expected(x)
    columns = [result.tangent(unit.reshape(x.shape)) for unit in np.eye(x.size)]
    expected = np.stack(columns, -1).reshape(result.values.shape + x.shape)
    for jacobian in lightly_optimized(lambda x: (jax.jacfwd(pool)(x), jax.jacrev(pool)(x)))(x):
        np.testing.assert_allclose(jacobian, expected, rtol=1e-6)


def test_bounds_get_the_gradient_that_they_cut():
    x = np.array([[-3.0], [0.0], [1.0], [2.0], [5.0], [7.0]], np.float32)

    def total(x, low, high):
        return jaxpool.avg_pool1d(x, 1, output_min=low, output_max=high).sum()

    by_x, by_low, by_high = jax.jit(jax.grad(total, (0, 1, 2)))(x, 0.0, 2.0)
    assert (by_x.ravel().tolist(), by_low, by_high) == ([0, 1, 1, 1, 0, 0], 1, 2)


def test_vmap_over_keys_draws_for_each():
    def pool(key):
        return CALLS["fractional"].function()(X, key=key, samples=None)[1]

    keys = jax.random.split(jax.random.key(0), 3)
    mapped = lightly_optimized(jax.vmap(pool))(keys)
    assert_same(mapped, [pool(key) for key in keys])
    assert (mapped[0] != mapped[1]).any()


@pytest.mark.parametrize("dtype", ["int32", "bool"])
def test_integer_pooling_inside_a_differentiated_function(dtype):
    def total(x):
        chosen = jaxpool.max_pool1d((x > 1).astype(dtype), 2)
        return (chosen * jaxpool.sum_pool1d(x, 2)).sum()

    gradient = jax.jit(jax.grad(total))(np.arange(4, dtype="f")[:, None])
    assert gradient.ravel().tolist() == [0, 0, 1, 1]
