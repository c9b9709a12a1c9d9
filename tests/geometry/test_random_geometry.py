"""Values, indices and gradients against the oracle, on seeded random windows."""

import generators
import pytest
from comparison import LAYOUTS, Call, check, lightly_optimized, sample, shape_of
from generators import data, examples, long_axis, sliding, small_axis, small_sliding
from hypothesis import given, strategies as st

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


def recipes(*kinds):
    """One recipe with many channels last and one with any layout, which take different kernels."""
    many_last = data(*kinds).map(lambda r: r._replace(layout="channels_last", channels=35))
    return st.tuples(data(*kinds), many_last)


def count(implementation):
    """The kernels compile in no time, and the reference has one lowering for all windows."""
    return {"native": 8, "xla": 2, "reference": 1}[implementation]


def compare(name, geometry, recipe, implementation, **options):
    call = Call(name, len(geometry.sizes), geometry.options | options | {"layout": recipe.layout})
    cotangents = "special" if recipe.kind == "special" else "normal"
    x = recipe.array(geometry.sizes)
    check(call, x, implementation, cotangents=cotangents, transform=lightly_optimized)


@each_family
def test_max(family, implementation):
    @examples(count(implementation))
    @given(FAMILIES[family], recipes("special", "ties", "normal"))
    def run(geometry, pair):
        for recipe in pair:
            compare("max_pool_with_indices", geometry, recipe, implementation)

    run()


@each_family
def test_average(family, implementation):
    @examples(count(implementation))
    @given(FAMILIES[family], recipes("normal", "special"), DIVISORS)
    def run(geometry, pair, divisor):
        for recipe in pair:
            compare("avg_pool", geometry, recipe, implementation, **divisor)

    run()


@pytest.mark.parametrize("name", ["adaptive_max_pool_with_indices", "adaptive_avg_pool"])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_adaptive(name, rank, implementation):
    @examples(count(implementation))
    @given(generators.adaptive(rank), data("special", "ties", "normal"))
    def run(geometry, recipe):
        compare(name, geometry, recipe, implementation)

    run()


@pytest.mark.parametrize("implementation", ["reference", "xla"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_few_long_bins_that_overlap(layout, implementation):
    call = Call("adaptive_avg_pool", 2, {"output_size": (3, 8), "layout": layout})
    x = sample(shape_of((23, 65), layout))
    check(call, x, implementation, cotangents="special", transform=lightly_optimized)


@pytest.mark.parametrize("implementation", ["reference", "xla"])
@pytest.mark.parametrize("name", ["max_pool_with_indices", "avg_pool"])
@examples(2)
@given(geometry=small_sliding(4), recipe=data("special", "normal"))
def test_four_axes(name, implementation, geometry, recipe):
    compare(name, geometry, recipe, implementation)
