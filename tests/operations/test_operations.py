"""Every operation, with those that its derivatives use, on every implementation."""

import chex
import jax
import numpy as np
import pytest
from absl.testing import parameterized
from catalogue import CALLS, SHAPE, X, channels_first, each_call
from comparison import (
    assert_gradient,
    assert_outputs,
    assert_same,
    assert_tangent,
    evaluate,
    lightly_optimized,
    sample,
)

import jaxpool

pytestmark = pytest.mark.lightly_optimized


class OperationsTest(chex.TestCase):
    @chex.all_variants(with_pmap=False)
    @parameterized.named_parameters((name, name) for name in CALLS)
    def test_eager_and_jitted_from_host_and_device(self, name):
        call = CALLS[name]
        outputs = self.variant(lambda x, arrays: call.function()(x, **arrays))(X, call.arrays)
        assert_outputs(call, X, outputs, call.expected(X))


@each_call(quick=["max_indices", "avg_clamped", "lp", "unpool", "segment_avg"], slow=["lax"])
def test_values_and_both_derivatives_with_channels_first_and_two_batch_axes(call, implementation):
    call, x = channels_first(call)
    stack = np.stack([x, x[..., ::-1]])
    results = [call.expected(one) for one in stack]
    direction, cotangent = sample(x.shape, seed=5), sample(results[0].values.shape, seed=6)

    def one(x, arrays, direction, cotangent):
        def values(x):
            return call.values_function(implementation)(x, **arrays)

        outputs = call.function(implementation)(x, **arrays)
        return outputs, jax.jvp(values, [x], [direction])[1], jax.vjp(values, x)[1](cotangent)[0]

    run = lightly_optimized(jax.vmap(one, (0, None, None, None)))
    stacked = jax.device_get(run(stack, call.arrays, direction, cotangent))
    for i, result in enumerate(results):
        outputs, tangent, gradient = jax.tree.map(lambda a, i=i: a[i], stacked)
        assert_outputs(call, stack[i], outputs, result)
        assert_tangent(call, tangent, direction, result)
        assert_gradient(call, gradient, cotangent, result)


@pytest.mark.slow
@each_call(quick=["max", "avg", "unpool"])
def test_empty_batch_and_channels(call, implementation):
    def without_channels(name, array):
        if name == "samples":
            return array[:, :0]
        return array[..., :0] if array.ndim == len(SHAPE) or name == "cotangent" else array

    arrays = call.arrays | {"x": X, "cotangent": np.ones(call.expected(X).values.shape, X.dtype)}
    for emptied in (lambda name, array: array[:0], without_channels):
        empty = {name: emptied(name, array) for name, array in arrays.items()}
        x, cotangent = empty.pop("x"), empty.pop("cotangent")
        values, indices, gradient = evaluate(
            call.with_options(**empty), x, implementation, cotangent
        )
        chex.assert_trees_all_equal_shapes_and_dtypes(values[0], cotangent)
        chex.assert_trees_all_equal_shapes_and_dtypes(gradient, x)
        assert indices is None or indices.shape == cotangent.shape


@pytest.mark.parametrize("name", [name for name in CALLS if not CALLS[name].served_by_kernels()])
def test_kernels_refuse_what_they_do_not_serve(name):
    with pytest.raises(NotImplementedError, match=rf"^{CALLS[name].name}: .*native.*\"xla\""):
        CALLS[name].function("native")(X)


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_global_pooling_drops_the_spatial_axes(layout):
    axes = tuple(map(layout.index, "HW"))
    assert_same(jaxpool.global_max_pool(X, layout=layout), X.max(axes))
    np.testing.assert_allclose(jaxpool.global_avg_pool(X, layout=layout), X.mean(axes), atol=1e-6)


@pytest.mark.parametrize("make_key", [jax.random.key, jax.random.PRNGKey])
def test_a_key_stands_for_uniform_samples(make_key):
    samples = jax.random.uniform(make_key(3), (SHAPE[0], SHAPE[-1], 2), np.float32)
    call = CALLS["fractional"]
    _, indices = call.function()(X, key=make_key(3), samples=None)
    assert_same(indices, call.expected(X, samples=samples).indices)
