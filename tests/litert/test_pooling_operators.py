"""With `"reduce_window"`, pools become LiteRT's own pooling operators, in int8 too."""

import re

import jax.numpy as jnp
import numpy as np
import pytest
from comparison import Call, sample
from convertible import random_pools
from in_litert import Model, assert_right

import jaxpool


def converted(call, x, **options):
    """The model, which must be one pooling operator among at most 12 built-in ones."""
    model = Model(call.function("reduce_window"), x, **options)
    operators = [name for name in model.operators if name != "QUANTIZE"]
    pools = [name for name in operators if re.search("POOL|STABLEHLO|Flex", name)]
    expected = ["MAX_POOL_2D" if call.selects else "AVERAGE_POOL_2D"]
    # The average of a single cell needs no operator.
    single = not call.selects and call.expected(x).taps == 1
    assert pools == expected or (single and not pools), (call, x.shape, operators)
    # A minimum is a maximum between two negations.
    assert len(operators) <= 12 + 2 * (call.name == "min_pool"), (call, x.shape, operators)
    return model


def check_int8(call, x, steps):
    model = converted(call, x, int8=True)
    assert np.float32 not in model.dtypes, call
    assert_right(call, x, model(x), atol=steps * model.step)


@pytest.mark.parametrize("seed", range(10, 14))
def test_random_geometry(seed):
    for call, x in random_pools(seed, 18, wide=True):
        assert_right(call, x, converted(call, x)(x))


@pytest.mark.parametrize("seed", range(20, 24))
def test_random_geometry_in_int8(seed):
    for call, x in random_pools(seed, 18):
        if call.name != "sum_pool":
            check_int8(call, x, steps=3)


def test_a_short_last_window_stays_accurate_in_int8():
    """It has 1 cell of 49, so a factor after the pool would make half a step into 24."""
    call = Call("avg_pool", 2, {"kernel_size": (7, 7), "ceil_mode": True})
    check_int8(call, sample((2, 15, 8, 8)), steps=1.5)


def test_a_single_window_that_is_mostly_padding_stays_accurate_in_int8():
    window = {"kernel_size": (7, 7), "stride": (2, 2), "padding": 3, "count_include_pad": False}
    check_int8(Call("avg_pool", 2, window), sample((8, 2, 2, 8)), steps=1.5)


@pytest.mark.parametrize("bounds", [(-9, 9), (-0.5, 1)])
def test_bounds_do_not_clip_the_cells_of_an_average_in_int8(bounds):
    options = {"kernel_size": (2, 2), "output_min": bounds[0], "output_max": bounds[1]}
    check_int8(Call("avg_pool", 2, options), sample((1, 12, 12, 8)), steps=2)


def test_a_large_plane_is_averaged_by_rows_and_then_by_columns():
    call, x = Call("global_avg_pool", 2, {"keepdims": True}), sample((1, 150, 140, 2)) + 1
    model = Model(call.function("reduce_window"), x, int8=True)
    assert model.operators == ["AVERAGE_POOL_2D"] * 2
    assert_right(call, x, model(x), atol=2 * model.step)


def test_the_longest_form():
    window = {"kernel_size": (4, 4), "stride": (3, 3), "padding": 1, "ceil_mode": True}
    for name in ("max_pool", "avg_pool"):
        for mode in ("reflect", ("zeros", "circular")):
            call = Call(name, 2, window | {"padding_mode": mode, "layout": "channels_first"})
            check_int8(call, sample((2, 3, 4, 10, 10)), steps=3)


def test_a_window_that_overhangs_both_ends():
    window = {"kernel_size": (7, 3), "stride": (2, 1), "padding": "SAME"}
    call, x = Call("avg_pool", 2, window | {"count_include_pad": False}), sample((2, 5, 5, 3))
    assert_right(call, x, converted(call, x)(x))


@pytest.mark.parametrize("axis", [0, 1, 4, (1, 2), (1, 3), (0, 4)])
def test_any_axis(axis):
    x = sample((4, 5, 6, 4, 3))
    for pool, operator in (
        (jaxpool.max_pool, "MAX_POOL_2D"),
        (jaxpool.avg_pool, "AVERAGE_POOL_2D"),
    ):

        def function(x, implementation="reduce_window", pool=pool):
            return pool(x, 3, 2, 1, axis=axis, implementation=implementation)

        model = Model(function, x)
        assert operator in model.operators and len(model.operators) <= 12
        np.testing.assert_allclose(model(x), function(x, "reference"), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("max_pool", {"padding": "SAME"}),
        ("avg_pool", {"padding": "VALID"}),
        ("avg_pool", {"padding": "SAME", "count_include_pad": False}),
    ],
)
def test_what_litert_has_itself_is_one_operator(name, options):
    call = Call(name, 2, {"kernel_size": (3, 3), "stride": (2, 2)} | options)
    assert len(converted(call, sample((1, 8, 9, 3))).operators) == 1


def test_an_average_after_the_users_own_transpose():
    call, x = Call("avg_pool", 2, {"kernel_size": (3, 2), "stride": (2, 2)}), sample((2, 8, 7, 6))
    model = Model(lambda x: call.function("reduce_window")(jnp.moveaxis(x, 1, -1)), x)
    assert_right(call, np.moveaxis(x, 1, -1), model(x))


@pytest.mark.parametrize("layout", ["channels_last", "channels_first"])
def test_a_symbolic_batch(layout):
    window = {"kernel_size": (3, 3), "stride": (2, 2), "padding": 1, "layout": layout}
    x = sample((3, 8, 6, 4))
    maximum, average = Call("max_pool", 2, window), Call("avg_pool", 2, window)
    whole = Call("global_avg_pool", 2, {"keepdims": True, "layout": layout})
    for call, operator in ((maximum, "MAX_POOL_2D"), (whole, "SUM"), (average, "PAD")):
        model = Model(call.function("reduce_window"), x[:1], any_batch=True)
        assert operator in model.operators
        assert_right(call, x, model(x))
    # The converter knows an average only in a fixed batch, which the interpreter can then resize.
    assert_right(average, x, converted(average, x[:2])(x))
