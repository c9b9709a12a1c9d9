"""One call of every function, for the tests that each of them must pass.

Every module in this folder joins by itself. It has one or both of two functions, which take an
`(N, H, W, C)` shape and give a `comparison.Call` for each of some names. `calls` join every test.
`variants` reach further lowerings, and join only the guards and the tests of sharding and export.
An array option starts with the batch axis, so that it can be mapped with the input.
"""

import importlib
import pkgutil
import zlib
from dataclasses import replace

import numpy as np
import pytest
from comparison import IMPLEMENTATIONS, sample

MODULES = [importlib.import_module(f"{__name__}.{m.name}") for m in pkgutil.iter_modules(__path__)]


def _gathered(shape, *kinds):
    makers = [getattr(m, kind) for kind in kinds for m in MODULES if hasattr(m, kind)]
    pairs = [pair for make in makers for pair in make(shape).items()]
    assert len(dict(pairs)) == len(pairs), "Two calls in the catalogue have the same name."
    return dict(pairs)


def calls(shape):
    return _gathered(shape, "calls")


def all_calls(shape):
    return _gathered(shape, "calls", "variants")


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


def one_of(choices, name, turn=0):
    """A choice that depends on the name alone, so that a new call changes no other call's tests."""
    return choices[(zlib.crc32(name.encode()) + turn) % len(choices)]


def served(names=CALLS, implementations=IMPLEMENTATIONS):
    """Each of the named calls with each implementation that is documented to serve it."""
    return [
        (name, implementation)
        for name in names
        for implementation in implementations
        if implementation != "native" or CALLS[name].served_by_kernels()
    ]


def each_call(names=CALLS, implementations=IMPLEMENTATIONS, quick=(), slow=()):
    """Runs a test of `(call, implementation)` on every served pair.

    `quick` names the calls that get that marker, and `slow` the implementations.
    """
    cases = [
        pytest.param(
            CALLS[name],
            how,
            id=f"{name}-{how}",
            marks=[pytest.mark.quick] * (name in quick) + [pytest.mark.slow] * (how in slow),
        )
        for name, how in served(names, implementations)
    ]
    return pytest.mark.parametrize(("call", "implementation"), cases, indirect=["implementation"])


def each_name(names, quick=()):
    """Runs a test of `name` on each of the names."""
    cases = [pytest.param(name, marks=[pytest.mark.quick] * (name in quick)) for name in names]
    return pytest.mark.parametrize("name", cases)
