"""Rules that hold for the whole catalogue, and so for every function that joins it."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from catalogue import (
    LARGE_CALLS,
    LARGE_SHAPE,
    all_calls,
    by_axis,
    channels_first,
    each_name,
    image,
    one_of,
)
from comparison import is_inexact, lightly_optimized, sample, training_step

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


def step_by_all(call, implementation):
    """Gives the result, and its gradients by `x` and by every option that is an array of floats."""
    pool = call.values_function(implementation)

    def step(x, arrays):
        floats = {name: a for name, a in arrays.items() if is_inexact(a.dtype)}
        y, pull_back = jax.vjp(lambda x, floats: pool(x, **arrays | floats), x, floats)
        return y, *pull_back(sample(y.shape, seed=1))

    return step


@pytest.mark.quick
@each_name(AWKWARD_CALLS)
def test_every_gradient_traces_under_lax(name):
    """JAX itself transposes these lowerings, and each version has its own limits."""
    call = AWKWARD_CALLS[name]
    x, arrays = sample(AWKWARD_SHAPE), call.arrays
    mapped = jax.vmap(step_by_all(call, "lax"), (0, None))
    assert jax.eval_shape(mapped, x[None], arrays)[1].shape == (1, *x.shape)


@pytest.mark.slow
@each_name(
    [n for n, c in LARGE_CALLS.items() if any(is_inexact(a.dtype) for a in c.arrays.values())]
)
def test_temporaries_for_the_gradient_by_every_array(name):
    call, x = LARGE_CALLS[name], image()
    lowered = lightly_optimized(step_by_all(call, "xla")).lower(x, call.arrays)
    size = x.nbytes + x.itemsize * lowered.out_info[0].size
    assert lowered.compile().memory_analysis().temp_size_in_bytes / size <= 7


# Sliding windows overlap along the height, and leave cells out along both axes.
GAPS = {"kernel_size": (5, 2), "stride": (2, 3), "padding": ((1, 0), (0, 0))}
GAPS_SHAPE = (2, 9, 7, 3)
GAPS_CALLS = {
    name: call.with_window(**GAPS) if call.slides else call
    for name, call in all_calls(GAPS_SHAPE).items()
    # These have no NaN to give.
    if "quantized" not in call.name
}


def windows_of_cells(call, x):
    """For each position of `x`, the results that the oracle makes NaN if that position is NaN."""
    positions = np.eye(x.shape[1] * x.shape[2], dtype=bool).reshape(-1, 1, *x.shape[1:3], 1)
    held = [np.isnan(call.expected(np.where(at, np.nan, x)).values) for at in positions]
    return np.reshape(held, (*x.shape[1:3], *held[0].shape))


@pytest.mark.slow
@each_name(GAPS_CALLS)
def test_what_is_not_finite_stays_in_its_windows(name):
    call, x = GAPS_CALLS[name], sample(GAPS_SHAPE)
    held = windows_of_cells(call, x)
    # It has the axes of `x`, and then one for the results of the same example and channel.
    held = np.moveaxis(held, (2, -1), (0, 3)).reshape(*x.shape, -1)
    unread, one = ~held.any(-1), np.zeros(x.shape, bool)
    read = np.argwhere(~unread[0, ..., 0])
    one[(0, *read[len(read) // 2], 0)] = True

    steps = [step_by_all(call, how) for how in ("xla", one_of((None, "lax", "reference"), name))]
    run = lightly_optimized(lambda x: [step(x, call.arrays) for step in steps])
    clean = jax.device_get(run(x))
    for value, spoilt in itertools.product((np.nan, np.inf, -np.inf), (unread, unread | one)):
        results = (held & spoilt[..., None]).any((1, 2))
        cells = (held & results[:, None, None]).any(-1)
        for got, wanted in zip(run(np.where(spoilt, np.float32(value), x)), clean, strict=True):
            pairs = {"y": (got[0], wanted[0], np.moveaxis(results, 1, -1).reshape(got[0].shape))}
            pairs["x"] = got[1], wanted[1], cells
            for option, array in wanted[2].items():
                pairs[option] = got[2][option], array, reached(cells, array.shape)
            for label, (actual, expected, free) in pairs.items():
                message = f"{label} with {value}"
                np.testing.assert_allclose(
                    np.asarray(actual)[~free], expected[~free], 1e-5, 1e-6, False, message
                )


def reached(cells, shape):
    """The entries of an array option that belong to one of these cells."""
    if shape[1:3] != cells.shape[1:3] and len(shape) != cells.ndim:
        return np.full(shape, cells.any())
    padded = shape + (1,) * (cells.ndim - len(shape))
    return cells.any(tuple(dim for dim, size in enumerate(padded) if size == 1)).reshape(shape)


@pytest.mark.slow
@each_name(AWKWARD_CALLS, quick=["blur_learned"])
def test_nested_vmap_after_a_convolution(name):
    """A channels-first pool moves its axes there, and must move those of mapped operands alike."""
    call, x = channels_first(AWKWARD_CALLS[name], image(AWKWARD_SHAPE))
    pool, arrays = call.values_function(), call.arrays
    # With two maps over `x`, the example and the channel become batch axes of a plane.
    by_plane = all(array.ndim in (1, 4) for array in arrays.values())

    def twice(function, in_axes=0):
        return jax.vmap(jax.vmap(function, in_axes), in_axes)

    def run(x, arrays):
        x = jax.lax.conv(x, np.eye(3, dtype=np.float32)[..., None, None], (1, 1), "VALID")
        mapped = [twice(lambda x: pool(x, **arrays))(jnp.tile(x, (2, 1, 1, 1, 1, 1)))[1, 0]]
        for option, array in arrays.items():
            stack = jnp.broadcast_to(array, (2, 3, *array.shape))
            mapped.append(twice(lambda a, k=option: pool(x, **arrays | {k: a}))(stack)[1, 2])
        if by_plane:
            planes = {
                option: jnp.broadcast_to(a, x.shape[:2] + a.shape[2 * (a.ndim == 4) :])
                for option, a in arrays.items()
            }
            plane = call.with_options(layout="HW").values_function()
            mapped.append(twice(lambda x, planes: plane(x, **planes))(x, planes))
        return pool(x, **arrays), mapped

    plain, mapped = lightly_optimized(run)(x, arrays)
    for actual in mapped:
        np.testing.assert_allclose(actual, plain, rtol=1e-5, atol=1e-5)
