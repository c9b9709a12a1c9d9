"""The default arithmetic of quantized pooling, against Python integers and fractions."""

import functools
from fractions import Fraction

import generators
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import quantized_oracle as exact
from comparison import LAYOUTS, sample, shape_of
from hypothesis import given, strategies as st
from numpy.testing import assert_array_equal
from quantized_oracle import DTYPES

import jaxpool

RANKS = st.sampled_from([2, 1, 2, 3])
DIVISORS = st.sampled_from(
    [
        {"count_include_pad": True},
        {"count_include_pad": False},
        {"divisor_override": -6},
        {"divisor_override": 1},
    ]
)


def check(x, implementation=None, **options):
    adaptive = "output_size" in options
    pool = jaxpool.quantized_adaptive_avg_pool if adaptive else jaxpool.quantized_avg_pool
    actual = pool(x, **options, implementation=implementation)
    assert_array_equal(actual, exact.pool(x, **options), strict=True)


def check_drawn(geometry, recipe, dtype, implementation, **options):
    x = recipe._replace(elements=0).array(geometry.sizes, dtype)
    # One zero point for each example and channel.
    shape = shape_of((1,) * len(geometry.sizes), recipe.layout, recipe.batch, recipe.channels)
    zero_point = sample(shape, dtype, recipe.kind, seed=recipe.seed + 1)
    options |= geometry.options | {"layout": recipe.layout, "zero_point": zero_point}
    check(x, implementation, **options)


def dtypes_for(implementation):
    return st.sampled_from(DTYPES[:2] if implementation == "native" else DTYPES)


@pytest.mark.lightly_optimized
def test_random_sliding_windows(implementation):
    geometries = RANKS.flatmap(generators.small_sliding) | generators.sliding(
        generators.long_axis(9, 40, 20), generators.small_axis(4)
    )

    @generators.examples(16)
    @given(geometries, generators.data("normal", "ties"), dtypes_for(implementation), DIVISORS)
    def run(geometry, recipe, dtype, divisor):
        check_drawn(geometry, recipe, dtype, implementation, **divisor)

    run()


@pytest.mark.lightly_optimized
def test_random_bins(implementation):
    geometries = RANKS.flatmap(generators.adaptive)

    @generators.examples(6)
    @given(geometries, generators.data("normal", "ties"), dtypes_for(implementation))
    def run(geometry, recipe, dtype):
        check_drawn(geometry, recipe, dtype, implementation)

    run()


def test_four_spatial_axes():
    check(sample((3, 4, 3, 4, 2), "int8"), kernel_size=(2, 2, 1, 3), padding=1, zero_point=-9)


@pytest.mark.quick
def test_padding_is_the_zero_point_and_not_the_integer_0(implementation):
    x = np.array([[138], [138]], np.uint8)
    y = jaxpool.quantized_avg_pool1d(x, 2, 2, 1, zero_point=128, implementation=implementation)
    assert y[:, 0].tolist() == [133, 133]


@pytest.mark.quick
def test_halves_go_to_even_steps_from_the_zero_point(implementation):
    x = np.array([0, 1, 2, 3, -1, 0, -3, -2], np.int8)[:, None]
    pool = functools.partial(jaxpool.quantized_avg_pool1d, implementation=implementation)
    assert pool(x, 2, zero_point=0)[:, 0].tolist() == [0, 2, 0, -2]
    assert pool(x, 2, zero_point=1)[:, 0].tolist() == [1, 3, -1, -3]


def test_int8_sums_do_not_wrap(implementation):
    x = np.full((4, 1), 100, np.int8)
    assert jaxpool.quantized_avg_pool1d(x, 4, zero_point=0, implementation=implementation) == 100


def test_a_window_of_padding_gives_the_zero_point(implementation):
    x = np.array([[7]], np.uint8)
    options = {"count_include_pad": False, "zero_point": 50, "implementation": implementation}
    assert jaxpool.quantized_avg_pool1d(x, 2, 2, 2, **options)[:, 0].tolist() == [50, 7]


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize("cells", [2, 3, 4, 6, 9, 64, 127, 128, 129, 255, 256, 257, 258])
@pytest.mark.slow
def test_every_sum_of_a_window(dtype, cells):
    """Small windows are divided in 16 bits, so this goes through the sizes where that ends."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    sums = np.arange(255 * cells + 1)[:, None]
    x = ((sums + np.arange(cells)) // cells + low).astype(dtype)[:, :, None]
    for zero_point in (low, high):
        # Double precision tells these quotients from a tie.
        expected = np.rint((sums + (low - zero_point) * cells) / cells) + zero_point
        y = jaxpool.quantized_avg_pool1d(x, cells, zero_point=zero_point, implementation="xla")
        assert_array_equal(y[:, 0], expected)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("implementation", [None, "xla"])
def test_the_largest_window_at_the_extremes(dtype, implementation):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    cells = 2 ** (23 if dtype in DTYPES[:2] else 15) - 1
    x = np.empty((4, 1, cells), dtype)
    x[0], x[1], x[2:] = high, low, high
    # These two means lie as near to a tie as any can, on either side of it.
    x[2, :, : cells // 2] = x[3, :, : cells // 2 + 1] = high - 1
    zero_point = np.array([low, high, low, low], dtype).reshape(4, 1, 1)
    sums = x.sum(axis=(1, 2), dtype=np.int64) - cells * zero_point.ravel().astype(np.int64)
    for divisor in (None, -(2**31 - 1)):
        y = jaxpool.quantized_avg_pool(
            x,
            cells,
            divisor_override=divisor,
            zero_point=zero_point,
            layout="NCL",
            implementation=implementation,
        )
        means = np.array([round(Fraction(int(total), divisor or cells)) for total in sums])
        assert_array_equal(y.ravel(), exact.saturated(means + zero_point.ravel(), dtype))


@pytest.mark.parametrize("dtype", DTYPES)
def test_saturation_comes_after_the_output_zero_point(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    x = np.concatenate([sample((20, 8, 4), dtype, kind) for kind in ("normal", "ties")])
    check(
        x,
        kernel_size=(3,),
        padding=1,
        divisor_override=2,
        zero_point=np.array([low, high, high // 2, 1]),
        output_zero_point=np.array([low + 1, high, low, high]),
        output_min=np.array([low, low + 9, low, 0]),
        output_max=high - 2,
    )


def test_bounds_are_served_with_the_kernels(implementation):
    x = sample((2, 9, 9, 3), "uint8")
    bounds = {"output_min": np.array([100, 0, 130]), "output_max": 150}
    check(x, implementation, kernel_size=(2, 2), zero_point=7, **bounds)


@pytest.mark.parametrize("dtype", DTYPES[:3])
def test_rescaling_is_exact_away_from_ties(dtype):
    x = sample((4, 12, 13, 5), dtype)
    scale = np.array([0.02, 0.3, 1e-30, 1e30, 0.5], np.float32)
    output_scale = np.array([0.013, 0.9, 1e30, 1e-30, 0.1], np.float32)
    x[0, :4] = 9
    options = {"kernel_size": (3, 2), "stride": 1, "padding": 1, "zero_point": 9}
    options |= {"scale": scale, "output_scale": output_scale}
    y = np.asarray(jaxpool.quantized_avg_pool(x, **options, output_zero_point=20))
    steps = exact.steps(x, **options)
    # Four roundings to float32, of at most 2**-24 each.
    ends = [exact.round_half_even(steps * (1 + Fraction(sign, 2**22))) + 20 for sign in (-1, 1)]
    one, other = (exact.saturated(end, dtype) for end in ends)
    assert ((y == one) | (y == other)).all()


@pytest.mark.parametrize("ratio", [1, 0.5, 4])
def test_rescaling_by_a_power_of_two_keeps_ties(ratio):
    scales = {"scale": 0.037, "output_scale": 0.037 * ratio}
    check(sample((2, 9, 40, 3), "uint8"), kernel_size=(2, 7), stride=1, zero_point=99, **scales)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("batch", "channels"), [((0,), 3), ((2,), 0)])
def test_empty_arrays(batch, channels, layout, implementation):
    x = np.zeros(shape_of((4, 4), layout, batch, channels), np.uint8)
    y = jaxpool.quantized_avg_pool2d(
        x, 2, zero_point=1, layout=layout, implementation=implementation
    )
    assert (y.shape, y.dtype) == (shape_of((2, 2), layout, batch, channels), np.uint8)


def test_max_pooling_commutes_with_dequantizing():
    x = sample((2, 7, 7, 3), "int8")
    pool = functools.partial(jaxpool.max_pool2d, kernel_size=3, stride=2, padding=1)
    real = functools.partial(jaxpool.dequantize, scale=0.1, zero_point=-5)
    assert_array_equal(real(pool(x)), pool(real(x)), strict=True)


@pytest.mark.parametrize("padding", [[(0, 2), (1, 0)], "SAME"])
def test_a_channel_slice_of_a_wider_array(padding):
    """What XNNPACK's input and output pixel strides do."""
    x, wide = sample((2, 9, 8, 12), "uint8"), np.full((2, 5, 4, 10), 77, np.uint8)
    options = {"kernel_size": (3, 3), "stride": 2, "padding": padding, "zero_point": 128}

    @jax.jit
    def pool_into(wide, x):
        return wide.at[..., 1:6].set(jaxpool.quantized_avg_pool(x[..., 4:9], **options))

    expected = wide.copy()
    expected[..., 1:6] = exact.pool(x[..., 4:9], **options)
    assert_array_equal(pool_into(wide, x), expected, strict=True)


@pytest.mark.quick
def test_compiling_ahead_of_time():
    """What XNNPACK's create, reshape and setup steps do."""
    x = sample((2, 11, 9, 4), "uint8")
    window = {"kernel_size": (3, 2), "stride": 2, "padding": "SAME"}
    pool = jax.jit(functools.partial(jaxpool.quantized_avg_pool, **window))
    like = jax.ShapeDtypeStruct
    compiled = pool.lower(like(x.shape, x.dtype), zero_point=like((), jnp.int32)).compile()
    height, width = jaxpool.pooled_size((11, 9), **window)
    assert compiled.memory_analysis().output_size_in_bytes == 2 * height * width * 4
    for zero_point in np.array([0, 201], np.int32):
        expected = exact.pool(x, zero_point, **window)
        assert_array_equal(compiled(x, zero_point=zero_point), expected, strict=True)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("window", [(3, 1, 1), (2, 2, 0), (3, 2, 1)], ids=str)
@pytest.mark.parametrize("implementation", [None, "xla"])
def test_no_wide_copy_of_the_input(window, layout, implementation):
    x = jax.ShapeDtypeStruct(shape_of((56, 56), layout, (8,), 64), jnp.uint8)
    options = {"zero_point": 128, "layout": layout, "implementation": implementation}
    pool = jax.jit(lambda x: jaxpool.quantized_avg_pool2d(x, *window, **options))
    # A float32 or int32 copy would take four bytes for each element.
    assert pool.lower(x).compile().memory_analysis().temp_size_in_bytes < 2 * x.size
