"""Budgets for typical layers. docs/gpu.md has the counts, which `pytest -s` prints."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field

import pytest

import jaxpool as jp
from tests.gpu.counts import GPUS, THOROUGH, array, count
from tests.gpu.limits import DTYPES, assert_within

IMAGES, FEATURES, BOXES = (32, 56, 56, 128), (2, 100, 152, 256), array((2, 300, 4))


@dataclass(frozen=True)
class Row:
    """A pool of `x` and any `arrays`, with its budgets as pairs of forward and training."""

    pool: Callable
    options: dict
    launches: tuple = ()
    traffic: tuple = ()
    loops: int = 0
    shape: tuple = IMAGES
    arrays: dict = field(default_factory=dict)

    def counts(self, gpu, dtype, training, layout="channels_last"):
        def laid_out(shape):
            first = layout == "channels_first" and len(shape) == 4
            return (shape[0], shape[3], *shape[1:3]) if first else shape

        def pool(x, arrays):
            return self.pool(x, **arrays, **self.options, layout=layout)

        x = array(laid_out(self.shape), dtype)
        arrays = {name: array(laid_out(a.shape), a.dtype) for name, a in self.arrays.items()}
        return count(gpu, pool, x, arrays, training=training)


def window(kernel, stride=1, **options):
    return {"kernel_size": kernel, "stride": stride, "padding": kernel // 2} | options


def over_boxes(pool, launches, traffic, loops, **options):
    options |= {"output_size": 7}
    return Row(pool, options, launches, traffic, loops, FEATURES, {"boxes": BOXES})


ROWS = {
    "max_3_stride_2": Row(jp.max_pool2d, window(3, 2), (1, 3), (1.1, 1.3)),
    "average_3": Row(jp.avg_pool2d, window(3), (1, 2), (1.1, 1.1)),
    "roi_align": over_boxes(jp.roi_align, (5, 10), (2, 5), 0, sampling_ratio=2),
    "moments_3": Row(jp.moments_pool2d, window(3), (3, 8), (1.5, 4)),
    "moments_7": Row(jp.moments_pool2d, window(7), (6, 16), (5, 8)),
    "global_moments": Row(jp.global_moments_pool2d, {}, (5, 8), (2.3, 2.3)),
    "median_7": Row(jp.median_pool2d, window(7), (48, 80), (64, 64)),
    "max_3_reflected": Row(jp.max_pool2d, window(3, padding_mode="reflect"), (3, 8), (2.2, 4)),
    "roi_align_adaptive": over_boxes(jp.roi_align, (60, 120), (16, 24), 2),
    "roi_max_pool": over_boxes(jp.roi_max_pool, (60, 120), (16, 24), 2),
}


def cases():
    """Channels last has both dtypes and directions, and channels first has training.

    The two GPUs take turns, so that each row meets both of them in each dtype.
    """
    for (turn, name), (i, dtype), training, (j, gpu) in itertools.product(
        enumerate(ROWS), enumerate(DTYPES), (False, True), enumerate(GPUS)
    ):
        for layout in ("channels_last", "channels_first"):
            wanted = layout == "channels_last" or (training and i == turn % 2)
            if THOROUGH or (wanted and j == (i + training) % 2):
                yield name, gpu, dtype, training, layout


@pytest.mark.parametrize(("name", "gpu", "dtype", "training", "layout"), list(cases()))
def test_typical_layers(name, gpu, dtype, training, layout):
    row = ROWS[name]
    launches, traffic = row.launches[training], row.traffic[training]
    if layout == "channels_first":
        # A transpose at each end reads and writes every argument and result once more.
        launches, traffic = launches + 2 * (1 + training), traffic + 2
    counts = row.counts(gpu, dtype, training, layout)
    assert_within(counts, launches, traffic, row.loops * (1 + training))


def over_segments(pool):
    ids = {"segment_ids": array(IMAGES[:3], "int32")}
    return Row(pool, {"num_segments": 200}, arrays=ids)


AT_INDICES = {
    "unpool": Row(
        jp.max_unpool2d, {"output_size": 112}, arrays={"indices": array(IMAGES, "int32")}
    ),
    "segment_sum": over_segments(jp.segment_sum_pool2d),
    "segment_avg": over_segments(jp.segment_avg_pool2d),
    "segment_max": over_segments(jp.segment_max_pool2d),
}
# The launches, traffic and temporaries of commit 7485d09, forward and in training.
RELEASED = {
    ("unpool", "float32"): [(5, 5.00, 0.67), (8, 5.00, 0.73)],
    ("unpool", "bfloat16"): [(5, 7.86, 2.29), (8, 8.33, 1.83)],
    ("segment_sum", "float32"): [(10, 1.47, 0.07), (12, 1.25, 0.01)],
    ("segment_sum", "bfloat16"): [(11, 2.17, 0.25), (13, 1.61, 0.08)],
    ("segment_avg", "float32"): [(18, 1.75, 0.10), (20, 1.45, 0.04)],
    ("segment_avg", "bfloat16"): [(18, 2.50, 0.28), (20, 1.84, 0.11)],
    ("segment_max", "float32"): [(5, 1.25, 0.00), (10, 2.74, 0.06)],
    ("segment_max", "bfloat16"): [(5, 1.25, 0.00), (11, 5.66, 0.96)],
}


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(("name", "dtype"), RELEASED)
def test_unpooling_and_segments_are_no_worse_than_released(name, dtype, training):
    launches, traffic, temporaries = RELEASED[name, dtype][training]
    counts = AT_INDICES[name].counts("H100", dtype, training)
    assert_within(counts, launches, traffic, temporaries=temporaries)


@pytest.mark.parametrize(
    ("pool", "mode", "training"),
    [(jp.avg_pool2d, "replicate", True), (jp.max_pool2d, "circular", False)],
)
def test_no_cliff_where_the_padding_reaches_the_size_of_the_input(pool, mode, training):
    """One tap at a time, these windows would take 6,561 turns of a loop."""
    for size in (40, 39):
        row = Row(pool, window(81, padding_mode=mode), shape=(8, size, size, 64))
        assert row.counts("H100", "float32", training).launches <= 200
