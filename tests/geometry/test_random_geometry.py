"""Values, indices and gradients against the oracle, on seeded random windows."""

import zlib

import generators
import numpy as np
import pytest
from catalogue.filters import Moments
from comparison import LAYOUTS, Call, check, sample, shape_of
from generators import data, examples, long_axis, sliding, small_axis, small_sliding
from hypothesis import given, seed, strategies as st

pytestmark = pytest.mark.lightly_optimized

FAMILIES = {
    **{f"small_{rank}d": small_sliding(rank) for rank in (1, 2, 3)},
    "sparse": sliding(generators.sparse_axis(), generators.sparse_axis() | small_axis(3)),
    "long": sliding(long_axis(9, 70, 60)) | sliding(long_axis(9, 70, 40), small_axis(5)),
    "wide": sliding(long_axis(9, 20, 12), long_axis(9, 20, 12)),
    "hundreds": sliding(long_axis(200, 600, 300)),
    "oversized": sliding(generators.oversized_axis(), generators.oversized_axis() | small_axis()),
    "whole": sliding(generators.whole_axis(), generators.whole_axis() | small_axis()),
}
DIVISORS = st.sampled_from(
    [{"count_include_pad": False}, {"count_include_pad": True}, {"divisor_override": -3}]
)
each_family = pytest.mark.parametrize(
    "family", [pytest.param(f, marks=[pytest.mark.quick] * (f == "long")) for f in FAMILIES]
)


# The kernels compile in no time, and the last two have few lowerings for all windows.
DRAWS = {"native": 8, "xla": 5, "reference": 2, "lax": 1}
each_implementation = pytest.mark.parametrize(
    "implementation",
    ["native", "xla", *(pytest.param(how, marks=pytest.mark.slow) for how in ("reference", "lax"))],
    indirect=True,
)


def recipes(*kinds):
    """Any layout, or many channels last, which take other kernels."""
    return data(*kinds) | data(*kinds, layouts=["channels_last"], channels=[35])


def compare(name, geometry, recipe, implementation, kind=Call, **options):
    call = kind(name, len(geometry.sizes), geometry.options | options | {"layout": recipe.layout})
    cotangents = "special" if recipe.kind == "special" else "normal"
    check(call, recipe.array(geometry.sizes), implementation, cotangents=cotangents)


@each_family
@each_implementation
def test_max(family, implementation):
    @examples(DRAWS[implementation])
    @given(FAMILIES[family], recipes("special", "ties", "normal"))
    def run(geometry, recipe):
        compare("max_pool_with_indices", geometry, recipe, implementation)

    run()


@each_family
@each_implementation
def test_average(family, implementation):
    @examples(DRAWS[implementation])
    @given(FAMILIES[family], recipes("normal", "special"), DIVISORS)
    def run(geometry, recipe, divisor):
        compare("avg_pool", geometry, recipe, implementation, **divisor)

    run()


# Windows of modest area, some of them with padding wider than the input.
MODEST = st.sampled_from([2, 1, 2, 3]).flatmap(small_sliding) | st.one_of(
    sliding(generators.oversized_axis(), small_axis(3)), sliding(long_axis(9, 40, 20))
)
# For each function with a padding mode: the kinds of data, and the choices for other options.
WITH_MODES = {
    "max_pool_with_indices": (("special", "ties"), {}),
    "avg_pool": (("normal", "special"), {}),
    "lp_pool": (("normal", "ties"), {"p": [2, 3.5, 1, np.inf]}),
    "median_pool": (("ties", "special", "normal"), {}),
    "moments_pool": (("normal", "ties"), {"correction": [0, 1], "kind": [Moments]}),
    "blur_pool": (("normal", "special"), {}),
}


@pytest.mark.parametrize("name", WITH_MODES)
@each_implementation
def test_padding_modes_and_filters(name, implementation):
    kinds, others = WITH_MODES[name]

    # Without a seed of its own, every case would meet the same few windows.
    @seed(zlib.crc32(f"{name} {implementation}".encode()))
    @examples(DRAWS[implementation] + 1)
    @given(MODEST, recipes(*kinds), st.data())
    def run(geometry, recipe, choices):
        options = {key: choices.draw(st.sampled_from(values)) for key, values in others.items()}
        modes = generators.padding_modes(len(geometry.sizes))
        optional = name in ("median_pool", "moments_pool")
        options["padding_mode"] = choices.draw(modes | st.none() if optional else modes)
        if name == "blur_pool":
            usual = {key: geometry.options[key] for key in ("kernel_size", "stride", "padding")}
            geometry = geometry._replace(options=usual)
        elif choices.draw(st.sampled_from([False, False, True])):
            shape = recipe.array(geometry.sizes).shape
            options["mask"] = np.random.default_rng(recipe.seed).random(shape) < 0.6
        compare(name, geometry, recipe, implementation, **options)

    run()


@pytest.mark.parametrize("name", ["adaptive_max_pool_with_indices", "adaptive_avg_pool"])
@pytest.mark.parametrize("rank", [1, 2, 3])
@each_implementation
def test_adaptive(name, rank, implementation):
    @examples(DRAWS[implementation])
    @given(generators.adaptive(rank), data("special", "ties", "normal"))
    def run(geometry, recipe):
        compare(name, geometry, recipe, implementation)

    run()


@pytest.mark.parametrize("implementation", ["reference", "xla"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_few_long_bins_that_overlap(layout, implementation):
    call = Call("adaptive_avg_pool", 2, {"output_size": (3, 8), "layout": layout})
    x = sample(shape_of((23, 65), layout))
    check(call, x, implementation, cotangents="special")


@pytest.mark.parametrize("implementation", ["reference", "xla"])
@pytest.mark.parametrize("name", ["max_pool_with_indices", "avg_pool"])
@examples(2)
@given(geometry=small_sliding(4), recipe=data("special", "normal"))
def test_four_axes(name, implementation, geometry, recipe):
    compare(name, geometry, recipe, implementation)
