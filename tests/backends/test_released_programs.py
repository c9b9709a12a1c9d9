"""Programs that were compiled ahead of time with an earlier release still run on the kernels."""

import re

import jax
import numpy as np
import pytest
import released_programs
from jax.extend.backend import get_backend, get_compile_options
from jaxlib.xla_client import DeviceList

STORED = released_programs.stored()


def test_the_stored_programs_make_every_kind_of_call():
    text = "".join(STORED.values())
    calls = set(re.findall(r'custom_call @(jaxpool\w*)\(.*?\boperation = "(\w+)"', text))
    folds = ["window_sum", "window_spread", "window_max", "window_argmax", "put"]
    filters = ["window_median", "blur", "blur_transpose", "window_moments", "moment_gradient"]
    regions = ["box_sum", "box_spread", "box_max", "put", "segment_sum", "segment_max"]
    operations = {
        "jaxpool": [*folds, "quantized_mean", "place", "place_transpose"],
        "jaxpool_filters": folds + filters,
        "jaxpool_regions": regions,
    }
    assert calls == {(target, name) for target, names in operations.items() for name in names}


@pytest.mark.usefixtures("native")
@pytest.mark.parametrize("name", released_programs.PROGRAMS)
def test_a_released_program_gives_the_results_of_today(name):
    cpu = get_backend("cpu")
    device = cpu.devices()[0]
    arguments = jax.device_put(released_programs.PROGRAMS[name][1:], device)
    program = cpu.compile_and_load(STORED[name], DeviceList((device,)), get_compile_options(1, 1))
    expected = jax.tree.leaves(released_programs.lowered(name).compile()(*arguments))
    for got, wanted in zip(program.execute(arguments), expected, strict=True):
        assert got.dtype == wanted.dtype
        np.testing.assert_allclose(np.float64(got), np.float64(wanted), rtol=1e-6, atol=1e-6)
