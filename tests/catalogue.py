"""One small call of every operation, for the tests that each of them must pass."""

import math
from dataclasses import replace

import numpy as np
import pytest
from comparison import IMPLEMENTATIONS, Call, sample

SHAPE = (2, 5, 4, 3)
X = sample(SHAPE)

_rng = np.random.default_rng(2)
_WINDOW = {"kernel_size": (3, 2), "stride": (2, 1), "padding": ((1, 1), (0, 1))}
_MASK = _rng.random((2, 5, 4, 1)) < 0.6
_BINS = {"output_size": (3, 2)}
_DRAWS = {"kernel_size": (2, 2), "output_size": (3, 2), "samples": _rng.random((2, 3, 2), "f")}
_BOUNDS = {
    "output_min": -_rng.random((2, 1, 1, 3), "f"),
    "output_max": _rng.random((2, 1, 1, 1), "f"),
}
# Some of these are duplicates, and some are out of range.
_TARGETS = {"indices": _rng.integers(-2, 33, SHAPE, np.int32), "output_size": (6, 5)}

# Every array option has the batch axis of `X`, so that it can be mapped with it.
CALLS = {
    name: Call(function, 2, options)
    for name, function, options in [
        ("max", "max_pool", _WINDOW),
        ("max_indices", "max_pool_with_indices", _WINDOW | {"mask": _MASK}),
        ("min", "min_pool", _WINDOW | {"mask": _MASK}),
        ("avg", "avg_pool", _WINDOW | {"count_include_pad": False}),
        ("avg_clamped", "avg_pool", _WINDOW | _BOUNDS | {"mask": _MASK}),
        ("sum", "sum_pool", _WINDOW | {"dilation": (1, 2)}),
        ("lp", "lp_pool", _WINDOW | {"p": 1.5, "mask": _MASK}),
        ("lp_inf", "lp_pool", _WINDOW | {"p": math.inf}),
        ("adaptive_avg", "adaptive_avg_pool", _BINS),
        ("adaptive_max", "adaptive_max_pool_with_indices", _BINS),
        ("global_avg", "global_avg_pool", {"keepdims": True, "mask": _MASK}),
        ("global_max", "global_max_pool", {"keepdims": True}),
        ("fractional", "fractional_max_pool_with_indices", _DRAWS),
        ("unpool", "max_unpool", _TARGETS),
    ]
}


def channels_first(call, x=X):
    """The same call and input in the other layout."""
    moved = {k: np.moveaxis(v, -1, 1) for k, v in call.arrays.items() if k != "samples"}
    options = call.options | moved | {"layout": "channels_first"}
    return replace(call, options=options), np.moveaxis(x, -1, 1)


def served(names=CALLS, dtype="float32"):
    """Each of the named calls with each implementation that is documented to serve it."""
    return [
        (name, implementation)
        for name in names
        for implementation in IMPLEMENTATIONS
        if implementation != "native" or CALLS[name].served_by_kernels(dtype)
    ]


def each_call(names=CALLS, quick=()):
    """Runs a test of `(call, implementation)` on every served pair."""
    cases = [
        pytest.param(
            CALLS[name], how, id=f"{name}-{how}", marks=[pytest.mark.quick] * (name in quick)
        )
        for name, how in served(names)
    ]
    return pytest.mark.parametrize(("call", "implementation"), cases, indirect=["implementation"])
