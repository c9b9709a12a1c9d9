"""With no special setting, maxima and averages convert for LiteRT and are right there."""

import re

import numpy as np
import pytest
from catalogue import LARGE_CALLS, LARGE_SHAPE, SHAPE, X, image
from comparison import Call, assert_same, sample
from convertible import random_pools
from in_litert import Model, assert_right

POOLS = re.compile(r"(adaptive_|global_)?(max|min|avg|sum)_pool")
NAMES = [name for name, call in LARGE_CALLS.items() if POOLS.fullmatch(call.name)]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("implementation", [None, "reduce_window"])
def test_the_catalogue(name, implementation):
    call, x = LARGE_CALLS[name], image(LARGE_SHAPE)
    assert_right(call, x, Model(call.function(implementation), x)(x))


@pytest.mark.parametrize("seed", range(4))
def test_random_geometry(seed):
    for call, x in random_pools(seed, 12, ranks=(1, 2, 2, 3), dilations=(1, 1, 2), wide=True):
        # Several of LiteRT's operators take at most five axes.
        x = x[0] if x.ndim > 5 else x
        assert_right(call, x, Model(call.function(), x)(x))


@pytest.mark.parametrize(
    "call",
    [
        # The converter would pad the second axis too, because the first is padded as by "SAME".
        Call("max_pool", 2, {"kernel_size": (3, 3), "stride": (2, 2), "padding": (1, 0)}),
        Call("avg_pool", 2, {"kernel_size": (3, 3), "padding": 6, "padding_mode": "reflect"}),
        Call("max_pool", 2, {"kernel_size": (3, 3), "padding": 40, "padding_mode": "symmetric"}),
    ],
)
def test_what_the_converter_is_weak_at(call):
    x = sample((2, 5, 6, 3))
    assert_right(call, x, Model(call.function(), x)(x))


@pytest.mark.parametrize(
    "call",
    [
        Call("max_pool", 2, {"kernel_size": (2, 2), "padding": 1}),
        Call("adaptive_max_pool", 2, {"output_size": (3, 3)}),
        Call("global_max_pool", 2, {"keepdims": True}),
    ],
)
def test_a_maximum_keeps_nan_and_takes_narrow_types(call):
    spoiled = X.copy()
    spoiled[0, 2, 1] = np.nan
    for x in (spoiled, sample(SHAPE, "int8"), sample(SHAPE, "uint8"), sample(SHAPE, "bool")):
        assert_same(Model(call.function(), x)(x), call.expected(x).values)
    half = Model(lambda x: call.function()(x.astype(np.float16)).astype(x.dtype), X)
    assert_same(half(spoiled), call.expected(spoiled.astype(np.float16)).values)


@pytest.mark.parametrize(
    "call",
    [
        Call("avg_pool", 2, {"kernel_size": (2, 2), "padding": 1}),
        Call("adaptive_avg_pool", 2, {"output_size": (3, 3)}),
        Call("global_avg_pool", 2, {"keepdims": True}),
    ],
)
def test_the_average_of_bytes(call):
    x = sample(SHAPE, "uint8")
    assert_right(call, x, Model(call.function(), x)(x))
