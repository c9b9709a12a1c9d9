"""Budgets that every call of the catalogue meets."""

import itertools

import catalogue
import numpy as np
import pytest

from tests.gpu.counts import GPUS, THOROUGH, array, count
from tests.gpu.limits import DTYPES, assert_within

# XLA fuses almost anything on small arrays, so this has the size of a real layer.
SHAPE = (16, 56, 48, 128)
CALLS = catalogue.all_calls(SHAPE)


def cases():
    """Each call goes both ways in bfloat16, which costs more, and one way in float32.

    Between them, its cases have both GPUs and both layouts.
    """
    for name, call in CALLS.items():
        gpus = [catalogue.one_of(list(GPUS), name, turn) for turn in (0, 1)]
        usual = [
            (gpus[0], "bfloat16", False, False),
            (gpus[1], "bfloat16", True, False),
            (gpus[0], "float32", catalogue.one_of([True, False], name + name[0]), True),
        ]
        every = itertools.product(GPUS, DTYPES, (False, True), (False, True))
        for gpu, dtype, training, first in every if THOROUGH else usual:
            if call.takes(dtype):
                yield name, gpu, dtype, training, first


def budgets(call, training):
    """The launches, the traffic, and the loops whose length depends on data."""
    if call.slides:
        return 20 if training else 12, 8, 0
    if "roi" not in call.name:
        return 32 if training else 24, 12, 0
    loops = 0 if call.options.get("sampling_ratio") else 2
    return (120, 24, 2 * loops) if training else (60, 16, loops)


@pytest.mark.parametrize(("name", "gpu", "dtype", "training", "first"), list(cases()))
def test_every_call(name, gpu, dtype, training, first):
    call, x = CALLS[name], np.broadcast_to(0, SHAPE)
    if first:
        call, x = catalogue.channels_first(call, x)
    pool = call.values_function() if training else call.function()
    counts = count(
        gpu,
        lambda x, arrays: pool(x, **arrays),
        array(x.shape, dtype),
        call.arrays,
        training=training,
    )
    assert_within(counts, *budgets(call, training))
