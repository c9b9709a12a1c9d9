"""Masks: masked elements reach neither a result nor a gradient."""

import math
from dataclasses import replace

import jax
import numpy as np
import oracle
import pytest
from comparison import Call, assert_same, assert_values, check, sample
from generators import between, data, examples, small_sliding
from hypothesis import given, strategies as st

import jaxpool

OPERATIONS = {
    "max": ("max_pool_with_indices", {}),
    "min": ("min_pool", {}),
    "sum": ("sum_pool", {}),
    "avg": ("avg_pool", {"count_include_pad": False}),
    "avg_padded": ("avg_pool", {"count_include_pad": True}),
    "avg_override": ("avg_pool", {"divisor_override": 7}),
    "lp": ("lp_pool", {"p": 1.5}),
    "lp_inf": ("lp_pool", {"p": math.inf}),
}
FILLERS = [np.nan, np.inf, -np.inf, 3e38]


@pytest.mark.parametrize("operation", OPERATIONS)
@examples(2)
@given(
    geometry=st.sampled_from([2, 1]).flatmap(small_sliding),
    recipe=data("special", "ties"),
    shared_axis=st.sampled_from([None, -1, -2, 0]),
    density=st.sampled_from([0.5, 0.1, 0.9]),
)
def test_random_masks(operation, geometry, recipe, shared_axis, density):
    """The default implementation, which may use one back end for each pass."""
    name, options = OPERATIONS[operation]
    x = recipe.array(geometry.sizes)
    mask = np.random.default_rng(recipe.seed).random(x.shape) < density
    mask = mask if shared_axis is None else mask.take([0], shared_axis)
    options = options | geometry.options | {"mask": mask, "layout": recipe.layout}
    check(Call(name, len(geometry.sizes), options), np.where(mask, x, np.nan), None)


@pytest.mark.lightly_optimized
@pytest.mark.parametrize("operation", ["max", "min", "sum", "avg", "lp"])
def test_filler_at_the_end_is_like_pooling_each_example_alone(operation, implementation):
    name, options = OPERATIONS[operation]
    window = {"kernel_size": (3, 2), "stride": (2, 1), "padding": (1, 1), "ceil_mode": True}
    call = Call(name, 2, options | window)
    pool = jax.jit(call.function(implementation))

    @examples(8)
    @given(st.lists(st.tuples(between(1, 9), between(1, 7)), min_size=4, max_size=4))
    def run(sizes):
        x, mask = sample((4, 9, 7, 2), kind="ties"), np.zeros((4, 9, 7, 1), bool)
        for i, (height, width) in enumerate(sizes):
            mask[i, :height, :width] = True
        filled = np.where(mask, x, np.reshape(FILLERS, (4, 1, 1, 1)).astype(x.dtype))
        values, *indices = jax.device_get(jax.tree.leaves(pool(filled, mask=mask)))
        for i, (height, width) in enumerate(sizes):
            alone = call.expected(x[i, :height, :width])
            valid = (i, *map(slice, jaxpool.pooled_size((height, width), **window)))
            assert_values(call, x[i, :height, :width], values[valid], alone)
            for found in indices:
                assert_same(np.divmod(found[valid], 7), np.divmod(alone.indices, width))

    run()


@pytest.mark.quick
@pytest.mark.parametrize("name", ["global_avg_pool", "global_max_pool"])
def test_global_pooling_of_padded_sequences(name, implementation):
    mask = (np.arange(700) < np.array([[700], [1], [0], [333]]))[:, None]
    x = np.where(mask, sample((4, 3, 700)), np.nan)
    options = {"keepdims": True, "mask": mask, "layout": "channels_first"}
    check(Call(name, 1, options), x, implementation, cotangents="special")


@pytest.mark.parametrize("dtype", ["float32", "int8", "bool"])
def test_an_unmasked_lowest_value_beats_a_masked_cell(dtype, implementation):
    lowest = {"float32": -np.inf, "int8": -128, "bool": False}[dtype]
    mask = np.array([0, 1, 1, 0, 0, 0])[:, None]
    values, indices = jaxpool.max_pool1d_with_indices(
        np.full((6, 1), lowest, dtype), 3, mask=mask, implementation=implementation
    )
    assert (values.ravel().tolist(), indices.ravel().tolist()) == ([lowest, 0], [1, -1])


@pytest.mark.parametrize("dtype", ["uint8", "int32", "bool", "bfloat16"])
def test_masks_on_other_dtypes(dtype):
    x, mask = sample((9, 4), dtype, "ties"), sample((9, 4), "bool", seed=1)
    call = Call("min_pool", 1, {"kernel_size": (2,), "padding": 2, "mask": mask})
    for name in ("min_pool", "avg_pool"):
        check(replace(call, name=name), x, None)


def test_any_non_zero_integer_takes_part():
    x = sample((4, 1))
    mask = np.array([[256], [0], [-1], [2**32]])
    assert_same(jaxpool.sum_pool1d(x, 1, mask=mask), oracle.sum_pool(x, (1,), mask=mask).values)
