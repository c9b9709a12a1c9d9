"""The values of converted calls in ONNX Runtime, over the catalogue and on random windows."""

import zlib
from dataclasses import replace

import catalogue
import generators
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from catalogue.core import Quantized
from catalogue.filters import Moments
from comparison import Call, assert_outputs, enable_x64, sample
from generators import data, examples, long_axis, sliding, small_axis, small_sliding
from hypothesis import given, seed, strategies as st
from in_onnx import compare_with_jax, compare_with_oracle, run, types

import jaxpool
from jaxpool.compat.jax2onnx import to_onnx

SHAPE = (3, 17, 9, 5)
CALLS = catalogue.all_calls(SHAPE)
DTYPES = ("float16", "int8", "uint8", "int16", "int32", "uint32", "bool")


def in_groups(count):
    """A conversion costs more than a call in it, so several calls share a model."""
    return pytest.mark.parametrize("calls", [[*CALLS.values()][i::count] for i in range(count)])


@in_groups(8)
def test_the_catalogue(calls):
    compare_with_oracle(calls, catalogue.image(SHAPE))


@in_groups(8)
def test_channels_first_under_jit_and_vmap(calls):
    """The mapped axis is symbolic, and only the input has it."""
    xs = np.moveaxis(catalogue.image((2, *SHAPE)), -1, 2)
    # The oracle of quantized calls knows only channels last.
    calls = [catalogue.channels_first(c)[0] for c in calls if not isinstance(c, Quantized)]
    pools = jax.jit(jax.vmap(lambda x: [call.function()(x) for call in calls]))
    outputs = iter(run(to_onnx(pools, types([xs])), xs))
    for call in calls:
        actual = (next(outputs), next(outputs)) if call.has_indices else next(outputs)
        for i, x in enumerate(xs):
            assert_outputs(call, x, jax.tree.map(lambda y, i=i: y[i], actual), call.expected(x))


@pytest.mark.parametrize("dtype", DTYPES)
def test_other_dtypes(dtype):
    """Every call that selects gets one of the dtypes, and these few get all."""
    always = ("max", "min", "avg", "global_max", "unpool", "segment_max")
    some = [n for n, call in CALLS.items() if call.selects and catalogue.one_of(DTYPES, n) == dtype]
    calls = [CALLS[name] for name in (*always, *some) if CALLS[name].takes(dtype)]
    compare_with_oracle(calls, sample(SHAPE, dtype, "normal" if dtype == "float16" else "ties"))


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "int8"])
def test_narrow_dtypes_inside_a_model(dtype):
    def pools(x):
        names = ("max", "sum", "median", "lp_square", "blur", "segment_avg", "max_reflect", "gem")
        results = [CALLS[name].values_function()(x.astype(dtype)) for name in names]
        return [y.astype(np.float32) for y in results]

    # A result that lies near a tie may be rounded either way.
    step = 2e-6 if dtype == "int8" else float(jnp.finfo(dtype).eps)
    compare_with_jax(pools, [catalogue.image(SHAPE)], atol=step)


def test_integer_sums_wrap_around():
    arrays = [sample(SHAPE, dtype) for dtype in ("int32", "uint32")]
    compare_with_jax(lambda *xs: [CALLS["sum"].function()(x) for x in xs], arrays)


def test_double_precision():
    names = ("max", "avg", "lp", "gem", "moments", "roi_align", "roi_max", "segment_max")
    with enable_x64(True):
        calls, x = [CALLS[name] for name in names], sample(SHAPE, "float64")

        integers = [CALLS[n] for n in ("max", "sum", "global_max", "median", "segment_max")]

        def pools(x, n):
            return [c.function()(x) for c in calls], [c.function()(n) for c in integers]

        # These differ in their lowest bits, which float64 would lose, and in their 32nd.
        n = 2**58 + sample(SHAPE, "uint32").astype(np.int64)
        compare_with_jax(pools, [x, n], atol=1e-12, enable_double_precision=True)


def test_lax_keeps_nan_and_infinities():
    x = sample(SHAPE, kind="special")
    calls = [call for call in catalogue.calls(SHAPE).values() if call.selects or call.linear]
    compare_with_oracle(calls, x, implementation="lax")


def test_the_lowest_number_can_win():
    """Models mask with it, and ONNX Runtime starts its search for a maximum there."""
    x = np.where(sample(SHAPE) < 1, np.finfo("f").min, sample(SHAPE)).astype("f")
    window = {"kernel_size": (3, 3), "stride": 2, "padding": 1}
    plain = Call("max_pool_with_indices", 2, window)
    compare_with_oracle([plain, CALLS["max_indices"], CALLS["segment_max"]], x)


def test_padding_stays_apart_from_a_pooling_node():
    """A runtime may merge a Pad into the pooling node after it, which takes no zeros."""
    calls = [
        Call(name, 2, {"kernel_size": (2, 2), "layout": "channels_first"} | options)
        for name in ("max_pool", "max_pool_with_indices", "avg_pool")
        for options in ({"padding": 1, "padding_mode": "zeros"}, {"padding": 2})
    ]
    for call in calls:
        compare_with_oracle([call], -np.abs(sample(SHAPE)), opset=19)


GEOMETRY = {
    **{f"small_{rank}d": small_sliding(rank) for rank in (1, 2, 3, 4)},
    "sparse": sliding(generators.sparse_axis(), generators.sparse_axis() | small_axis(3)),
    "long": sliding(long_axis(9, 70, 60)) | sliding(long_axis(9, 30, 20), small_axis(5)),
    "oversized": sliding(generators.oversized_axis(), generators.oversized_axis() | small_axis()),
    "whole": sliding(generators.whole_axis(), generators.whole_axis() | small_axis()),
}


@pytest.mark.parametrize("family", GEOMETRY)
def test_random_windows(family):
    @seed(zlib.crc32(family.encode()))
    @examples(1 if family == "small_4d" else 5)
    @given(GEOMETRY[family], data("ties", "normal", channels=(3, 1, 8)), st.data())
    def draw(geometry, recipe, choices):
        rank, x = len(geometry.sizes), recipe._replace(elements=0).array(geometry.sizes)
        plain = Call("avg_pool", rank, geometry.options | {"layout": recipe.layout})
        modes = {"padding_mode": choices.draw(generators.padding_modes(rank))}
        mask = {"mask": np.random.default_rng(recipe.seed).random(x.shape) < 0.6}
        calls = [plain.with_options(count_include_pad=counts) for counts in (True, False)]
        calls += [replace(plain, name=name) for name in ("max_pool", "max_pool_with_indices")]
        weights = np.random.default_rng(recipe.seed).random(x.shape, "f")
        others = [
            plain.with_options(weights=weights),
            plain.with_options(divisor_override=-3),
            *(replace(plain, name=name) for name in ("min_pool", "sum_pool", "median_pool")),
            replace(plain, name="lp_pool").with_options(p=3.5),
            Moments("moments_pool", rank, plain.options),
            plain,
            calls[-1],
        ]
        for call in choices.draw(st.permutations(others))[:3]:
            calls.append(
                call.with_options(**choices.draw(st.sampled_from([modes | mask, modes, mask, {}])))
            )
        compare_with_oracle(calls, x, batch="B" if recipe.batch else None)

    draw()


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_random_bins_and_blurs(rank):
    @examples(3)
    @given(generators.adaptive(rank), data("ties", "normal"), generators.padding_modes(rank))
    def draw(geometry, recipe, modes):
        names = ("adaptive_avg_pool", "adaptive_max_pool", "adaptive_max_pool_with_indices")
        calls = [Call(name, rank, geometry.options) for name in names]
        calls.append(
            Call("blur_pool", rank, {"kernel_size": (4, 3, 5)[:rank], "padding_mode": modes})
        )
        x = recipe._replace(elements=0).array(geometry.sizes)
        compare_with_oracle([c.with_options(layout=recipe.layout) for c in calls], x, batch=None)

    draw()


@pytest.mark.parametrize("axis", [(0,), (1,), (1, 3), (0, 2, 4)])
def test_axis(axis):
    def pools(x):
        values, indices = jaxpool.max_pool_with_indices(x, 2, axis=axis)
        sizes = [x.shape[dim] for dim in axis]
        return (
            jaxpool.max_unpool(values, indices, output_size=sizes, axis=axis),
            jaxpool.avg_pool(x, 3, 2, 1, padding_mode="symmetric", axis=axis),
            jaxpool.median_pool(x, 2, 1, axis=axis),
            jaxpool.blur_pool(x, 3, axis=axis),
            jaxpool.moments_pool(x, 2, axis=axis),
            jaxpool.global_max_pool(x, axis=axis),
        )

    compare_with_jax(pools, [sample((4, 5, 3, 6, 3))])


def test_symbolic_spatial_sizes():
    def pools(x):
        return (
            jaxpool.max_pool2d(x, 3, 2, 1),
            jaxpool.max_pool2d_with_indices(x, 2),
            jaxpool.min_pool2d(x, 3, 2, "SAME"),
            jaxpool.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
            jaxpool.avg_pool2d(x, 3, 1, 1, padding_mode="reflect"),
            jaxpool.adaptive_avg_pool2d(x, (3, 2)),
            jaxpool.global_avg_pool2d(x),
            jaxpool.global_moments_pool2d(x),
            jaxpool.blur_pool2d(x, 3),
            jaxpool.median_pool2d(x, 3, 1, 1),
            jaxpool.lp_pool2d(x, 2, 2),
        )

    model = compare_with_jax(pools, [sample((2, 8, 7, 3))], [("B", "H", "W", 3)])
    compare_with_jax(pools, [sample((1, 5, 12, 3))], model=model)


@pytest.mark.parametrize("opset", [21, 23])
def test_any_number_of_odd_boxes(opset):
    def pools(x, boxes, images):
        shared = {"output_size": (3, 7), "batch_indices": images}
        return jaxpool.roi_max_pool(x, boxes, **shared), *(
            jaxpool.roi_align(x, boxes, sampling_ratio=ratio, aligned=aligned, **shared)
            for ratio in (2, -1)
            for aligned in (False, True)
        )

    rng = np.random.default_rng(0)
    # Decimal corners a whole number of bins apart, where rounding decides the number of samples.
    low = rng.integers(-30, 100, (60, 2)) / 10
    critical = np.concatenate([low, low + rng.integers(1, 3, low.shape) * (7, 3)], -1)
    odd = [[5, 5, 2, 9], [5, 5, 5, 5], [9, 9, 1, 1], [1, np.nan, 4, 4], [-1e9, 1, -9, 4]]
    boxes = np.concatenate([critical, rng.integers(-6, 24, (60, 4)), odd]).astype("f")
    images = np.r_[-1, 2, rng.integers(0, 2, len(boxes) - 2)].astype(np.int32)
    x, shapes = sample((2, 13, 17, 3)), [("B", 13, 17, 3), ("K", 4), ("K",)]
    model = compare_with_jax(pools, [x, boxes, images], shapes, atol=2e-5, opset=opset)
    compare_with_jax(pools, [x, boxes[:0], images[:0]], model=model)


@pytest.mark.parametrize(("dtype", "rank"), [("uint8", 2), ("float16", 2), ("float32", 3)])
def test_boxes_of_other_dtypes_and_ranks(dtype, rank):
    x = sample((2, *[6] * rank, 3), dtype)
    boxes = np.float32([[[0.5] * rank + [4.5] * rank, [-1] * rank + [7] * rank]] * 2)
    compare_with_jax(lambda x, boxes: jaxpool.roi_align(x, boxes, 2), [x, boxes])


def test_graphs_of_any_size():
    def pools(scores, values, ids):
        weights = jaxpool.segment_softmax(scores, ids, 4, axis=0)[..., None]
        return (
            jaxpool.segment_sum_pool(values, ids, 4, axis=0, weights=weights),
            jaxpool.segment_moments_pool(values, ids, 4, axis=0),
            jaxpool.segment_max_pool_with_indices(values, ids, 4, axis=0),
        )

    arrays = [sample((9, 2)), sample((9, 2, 3)), np.int32([2, 0, 2, -1, 3, 3, 7, 0, 2])]
    model = compare_with_jax(pools, arrays, [("E", 2), ("E", 2, 3), ("E",)])
    compare_with_jax(pools, [x[:0] for x in arrays], model=model)


def test_weights_of_windows_that_share_no_cell():
    """These spread a factor over each window, and find the cells that no window reads."""
    weights = np.random.default_rng(0).random((*SHAPE[:3], 1), "f") * np.float32(1e-30)
    tiles = Call("avg_pool", 2, {"kernel_size": (2, 2), "weights": weights})
    gaps = tiles.with_options(stride=3, padding=1, padding_mode="circular")
    compare_with_oracle([tiles, gaps], catalogue.image(SHAPE))


def test_moments_under_an_offset():
    def pools(x):
        return jaxpool.moments_pool2d(x, 3).variance, jaxpool.global_moments_pool2d(x).variance

    compare_with_jax(pools, [sample(SHAPE) + np.float32(1e6)], atol=1e-5)


@pytest.mark.parametrize("shape", [(1, 400, 500, 2), (1, "H", "W", 2)])
def test_long_sums_do_not_drift(shape):
    def pools(x):
        rows = x.reshape(1, -1, 2)
        return (
            jaxpool.global_avg_pool2d(x),
            jaxpool.global_avg_pool1d(rows),
            jaxpool.adaptive_avg_pool2d(x, 2),
            jaxpool.avg_pool2d(x, 301, 150, 50, count_include_pad=False) if shape[1] == 400 else (),
            jaxpool.global_avg_pool2d(x.astype(np.uint8)),
            jaxpool.segment_avg_pool1d(rows, jnp.zeros_like(rows[..., 0], np.int32), 1),
        )

    compare_with_jax(pools, [np.full((1, 400, 500, 2), 2.7, "f")], [shape], atol=1e-5)
