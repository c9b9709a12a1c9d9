"""One call of every function, for the tests that each of them must pass.

Each module here has two functions of an `(N, H, W, C)` shape, which give calls by name. `calls`
join every test. `variants` reach further lowerings, and join only the tests of sharding, export and
cost. An array option starts with the batch axis, so that it can be mapped with the input.
"""

from dataclasses import replace

import numpy as np
import pytest
from comparison import IMPLEMENTATIONS, sample

from catalogue import core, fake_quantized, regions, windows

MODULES = (core, windows, regions, fake_quantized)


def calls(shape):
    return {name: call for module in MODULES for name, call in module.calls(shape).items()}


def all_calls(shape):
    variants = {name: call for module in MODULES for name, call in module.variants(shape).items()}
    return calls(shape) | variants


SHAPE = (2, 5, 4, 3)
X = sample(SHAPE)
CALLS = calls(SHAPE)

# The sizes differ from one another, so an axis of an array option is known by its size. The results
# of sliding windows divide evenly among 4 × 2 devices.
LARGE_SHAPE = (8, 64, 16, 6)
LARGE_CALLS = all_calls(LARGE_SHAPE)


def image(shape=LARGE_SHAPE, seed=0):
    """Small integers, so that ties are common and sums are exact in any order."""
    return np.random.default_rng(seed).integers(-9, 10, shape).astype(np.float32)


def by_axis(array, entries, other=lambda size: None):
    """For each axis of an array of a large call, the entry for the matching axis of the input."""
    known = dict(zip(LARGE_SHAPE, entries, strict=True))
    return [known[size] if size in known else other(size) for size in array.shape]


def channels_first(call, x=X):
    """The same call and input in the other layout."""
    moved = {k: np.moveaxis(v, -1, 1) if v.ndim == 4 else v for k, v in call.arrays.items()}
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


def each_name(names, quick=()):
    """Runs a test of `name` on each of the names."""
    cases = [pytest.param(name, marks=[pytest.mark.quick] * (name in quick)) for name in names]
    return pytest.mark.parametrize("name", cases)
