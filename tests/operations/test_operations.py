"""Every operation on every implementation, eager and jitted, from host and device arrays."""

from dataclasses import replace

import chex
import jax
import numpy as np
import pytest
from absl.testing import parameterized
from catalogue import CALLS, SHAPE, X, each_call, served
from comparison import assert_same, assert_values, evaluate, lightly_optimized, require

import jaxpool


class OperationsTest(chex.TestCase):
    @chex.all_variants(with_pmap=False)
    @parameterized.named_parameters((f"{name}_{how}", name, how) for name, how in served())
    def test_result(self, name, implementation):
        require(implementation)
        call = CALLS[name]
        pool, expected = call.function(implementation), call.expected(X)
        result = self.variant(lambda x, arrays: pool(x, **arrays))(X, call.arrays)
        if call.has_indices:
            result, indices = result
            chex.assert_type(indices, np.int32)
            assert_same(indices, expected.indices)
        assert_values(call, X, result, expected)


@each_call(quick=["max", "avg", "unpool"])
def test_empty_batch_and_channels(call, implementation):
    def emptied(array, name, axis):
        axis = 1 if name == "samples" and axis == 3 else axis
        return np.take(array, np.arange(0), axis)

    out = call.expected(X).values.shape
    for axis in (0, 3):
        arrays = {name: emptied(array, name, axis) for name, array in call.arrays.items()}
        empty = replace(call, options=call.options | arrays)
        x, cotangent = emptied(X, "x", axis), emptied(np.ones(out, X.dtype), "y", axis)
        values, indices, gradient = evaluate(empty, x, implementation, cotangent, lightly_optimized)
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
