"""Three rules that hold for the whole catalogue, and so for every function that joins it."""

import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from catalogue import LARGE_CALLS, LARGE_SHAPE, all_calls, by_axis, each_name, one_of
from comparison import lightly_optimized, sample, training_step

AWKWARD_SHAPE = (2, 16, 6, 3)
AWKWARD_CALLS = all_calls(AWKWARD_SHAPE)


@each_name(AWKWARD_CALLS, quick=["lp_square"])
def test_second_derivatives_at_zeros_ties_and_masked_cells(name):
    """They are finite, and are the slopes of the oracle's gradient wherever it has a slope."""
    call, rng = AWKWARD_CALLS[name], np.random.default_rng(0)
    awkward = rng.random(AWKWARD_SHAPE) < 0.3
    x = np.where(awkward, rng.choice([0, 0, 1, -1], AWKWARD_SHAPE), sample(AWKWARD_SHAPE))
    x = np.where(call.options.get("mask", True), x, np.nan).astype(np.float32)
    result = call.expected(oracle.widen(x))
    cotangent = sample(result.values.shape, seed=2)

    @lightly_optimized
    def curvature(x, direction):
        def gradient(x):
            return jax.vjp(call.values_function(), x)[1](cotangent)[0]

        return jax.jvp(gradient, [x], [direction])[1]

    def slope(direction, step):
        moved = call.expected(oracle.widen(x) + step * oracle.widen(direction))
        return (moved.gradient(cotangent) - result.gradient(cotangent)) / step

    # While the zeros and ties stay as they are, every entry has a slope.
    anywhere = sample(x.shape, seed=1)
    beside = np.where(awkward, 0, anywhere)
    np.testing.assert_allclose(curvature(x, beside), slope(beside, 1e-8), rtol=1e-3, atol=1e-3)

    # Once they move, the gradient jumps where a tie breaks, and where a root leaves 0.
    actual, after, before = curvature(x, anywhere), slope(anywhere, 1e-8), slope(anywhere, -1e-8)
    assert np.isfinite(actual).all()
    smooth = np.isclose(after, before, rtol=1e-3, atol=1e-3) & (np.abs(after) < 1e3)
    assert smooth.mean() > 0.85 or 0 < call.options.get("p", 1) < 1
    np.testing.assert_allclose(actual[smooth], after[smooth], rtol=1e-3, atol=1e-3)


def lowered_step(call, implementation, shape, dtype="float32"):
    """The training step of a large call, or its forward pass for integers, for another shape."""
    types = {
        name: jax.ShapeDtypeStruct(by_axis(array, shape, other=int), array.dtype)
        for name, array in call.arrays.items()
    }
    pool = call.values_function(implementation)
    step = training_step(pool) if jnp.issubdtype(dtype, jnp.floating) else pool
    return lightly_optimized(step).lower(jax.ShapeDtypeStruct(shape, dtype), **types)


def assert_temporaries_in_proportion(call, implementation, dtype):
    """The bound is a multiple of the bytes of the input and the result, as they are computed on."""
    lowered = lowered_step(call, implementation, LARGE_SHAPE, dtype)
    y, least = jax.tree.leaves(lowered.out_info)[0], 4 if call.widens else 1
    arrays = jax.ShapeDtypeStruct(LARGE_SHAPE, dtype), y
    size = sum(array.size * max(array.dtype.itemsize, least) for array in arrays)
    trains = jnp.issubdtype(dtype, jnp.floating)
    times = 7 if trains else 5 if call.widens else 2.5
    assert lowered.compile().memory_analysis().temp_size_in_bytes / size <= times


EXTREMES = {
    "padding": {"kernel_size": (3, 3), "stride": 20000, "padding": 20000},
    "tiles": {"kernel_size": (20000, 2), "stride": (20000, 2), "padding": (19990, 0)},
    "dilation": {"kernel_size": (3, 3), "stride": 1, "padding": 9000, "dilation": 9000},
    "stride": {"kernel_size": (100, 12), "stride": (3000, 1), "padding": ((8990, 9000), (5, 6))},
}
SLIDING = [name for name, call in LARGE_CALLS.items() if call.slides]
DTYPES = ("bfloat16", "uint8", "float32")


@pytest.mark.slow
@each_name(LARGE_CALLS)
def test_temporaries_for_narrow_dtypes(name):
    call = LARGE_CALLS[name]
    for dtype in list(filter(call.takes, DTYPES))[:2]:
        assert_temporaries_in_proportion(call, "xla", dtype)


@pytest.mark.slow
@pytest.mark.parametrize(("turn", "extreme"), list(enumerate(EXTREMES)))
@each_name(SLIDING)
def test_temporaries_for_extreme_windows(name, turn, extreme):
    call = LARGE_CALLS[name].with_window(**EXTREMES[extreme])
    dtype = one_of(list(filter(call.takes, DTYPES)), name, turn)
    assert_temporaries_in_proportion(call, "xla", dtype)


@pytest.mark.parametrize("extreme", EXTREMES)
@pytest.mark.parametrize("name", ["max", "avg"])
def test_temporaries_of_the_reference(name, extreme):
    call = LARGE_CALLS[name].with_window(**EXTREMES[extreme])
    assert_temporaries_in_proportion(call, "reference", "bfloat16")


@pytest.mark.slow
@each_name(LARGE_CALLS, quick=["adaptive_avg", "global_max"])
def test_the_program_does_not_grow_with_an_axis(name):
    """A long reduction has a pass for each factor, so a thousandfold length may double it."""
    batch, _, width, channels = LARGE_SHAPE
    short, long = (
        len(lowered_step(LARGE_CALLS[name], "xla", (batch, height, width, channels)).as_text())
        for height in (2**8, 2**18)
    )
    assert long <= 2 * short


@pytest.mark.parametrize("name", ["adaptive_avg", "adaptive_max"])
def test_the_program_does_not_grow_with_the_number_of_bins(name, implementation):
    def characters(height):
        call = LARGE_CALLS[name].with_options(output_size=(height // 3 + 1, 5))
        return len(lowered_step(call, implementation, (1, height, 16, 2)).as_text())

    assert characters(2**24) <= 2 * characters(2**17)
