"""Boxes and segments under `vmap`, JAX's global switches, sharding and export."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from catalogue import regions
from comparison import assert_step, lightly_optimized, sample, training_step
from jax import export
from jax.sharding import AxisType, NamedSharding, PartitionSpec as P

import jaxpool

SHAPE = (2, 5, 4, 3)
X, CALLS = sample(SHAPE), regions.variants(SHAPE)
CALLS["roi_align"] = CALLS["roi_align"].with_options(sampling_ratio=2)
each_call = pytest.mark.parametrize("name", CALLS)
enable_x64 = jax.enable_x64 if hasattr(jax, "enable_x64") else jax.experimental.enable_x64


@each_call
def test_vmap_of_a_gradient_over_the_last_axis(name):
    call = CALLS[name]
    step = jax.vmap(lambda x, arrays: training_step(call.function())(x, **arrays), (-1, 0))
    assert_step(call, X, lightly_optimized(step)(np.moveaxis(X, 0, -1), call.arrays))


@each_call
def test_float64_with_strict_promotion(name):
    call, x = CALLS[name], sample(SHAPE, "float64")
    if name == "roi_align":
        call = call.with_options(boxes=call.arrays["boxes"].astype(np.float64) / 1.1)
    with enable_x64(True), jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        assert_step(call, x, lightly_optimized(training_step(call.function()))(x, **call.arrays))


def test_no_false_alarm_for_an_empty_box_or_segment():
    """Without jit, these switches see every intermediate value."""
    x, ids = np.ones((2, 1), np.float32), np.zeros(2, int)
    with jax.disable_jit(), jax.debug_nans(True), jax.debug_infs(True):
        assert jaxpool.roi_align(x, [[1, 1]], 1, aligned=True).item() == 0
        assert jaxpool.segment_avg_pool1d(x, ids, 2, weights=ids).tolist() == [[0], [0]]


def test_a_list_of_boxes_that_does_not_divide_among_the_shards_of_the_batch():
    x, boxes = sample((4, 5, 4, 3)), CALLS["roi_max"].arrays["boxes"].reshape(6, 4)[:5]

    def pool(x):
        return jaxpool.roi_max_pool(x, boxes, 2, batch_indices=np.array([3, 0, -1, 2, 2]))

    mesh = jax.make_mesh((2,), ("a",), (AxisType.Explicit,), devices=jax.devices("cpu")[:2])
    step = lightly_optimized(training_step(pool))
    for a, b in zip(step(jax.device_put(x, NamedSharding(mesh, P("a")))), step(x), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-6)


def test_one_export_serves_any_number_of_boxes():
    def pool(boxes):
        return jaxpool.roi_align(X[0], boxes, 2)

    like = jax.ShapeDtypeStruct(export.symbolic_shape("k, 4"), jnp.float32)
    program, boxes = export.export(jax.jit(pool))(like), CALLS["roi_max"].arrays["boxes"][0] * 3
    np.testing.assert_allclose(lightly_optimized(program.call)(boxes), pool(boxes), atol=1e-6)
