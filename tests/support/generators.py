"""Hypothesis strategies for window geometry and for input arrays."""

import math
import os
from typing import NamedTuple

import hypothesis
import oracle
from comparison import LAYOUTS, sample, shape_of
from hypothesis import strategies as st

DEPTH = int(os.environ.get("JAXPOOL_TEST_DEPTH", "1"))


def examples(count):
    """Seeded settings. Every example compiles a program, so only deeper runs shrink a failure."""
    phases = [hypothesis.Phase.explicit, hypothesis.Phase.generate]
    return hypothesis.settings(
        max_examples=count * DEPTH,
        derandomize=True,
        database=None,
        deadline=None,
        phases=phases + [hypothesis.Phase.shrink] * (DEPTH > 1),
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
    )


class Axis(NamedTuple):
    size: int
    kernel: int
    stride: int
    dilation: int
    low: int
    high: int


class Geometry(NamedTuple):
    """A spatial shape, and the options of a call that suit it."""

    sizes: tuple
    options: dict


def between(low, high):
    """Even odds for each integer. The middle one comes first, since Hypothesis starts there."""
    middle = (low + high) // 2
    return st.sampled_from([*range(middle, high + 1), *range(low, middle)])


@st.composite
def _axis(draw, kernels, strides, dilations, spare):
    """Windows with any padding, on an axis where at least one of them fits."""
    kernel, stride, dilation = draw(kernels), draw(strides), draw(dilations)
    span = dilation * (kernel - 1) + 1
    usual = st.sampled_from([(span // 2, span // 2), (0, 0)])
    low, high = draw(usual | st.tuples(between(0, span + 1), between(0, span + 1)))
    size = max(1, span - draw(st.sampled_from([0, low + high]))) + draw(spare)
    return Axis(size, kernel, stride, dilation, low, high)


def small_axis(spare=9):
    strides, dilations = st.sampled_from([2, 1, 1, 2, 3, 5]), st.sampled_from([1, 1, 1, 2, 3])
    return _axis(st.sampled_from([3, 2, 1, 2, 3, 4, 5]), strides, dilations, between(0, spare))


def long_axis(least, most, spare):
    strides = st.just(1) | st.sampled_from([2, 3, 8, least, most + 1])
    return _axis(between(least, most), strides, st.sampled_from([1, 1, 1, 2]), between(0, spare))


@st.composite
def sparse_axis(draw):
    """Windows that lie mostly in the padding."""
    kernel, stride = draw(between(2, 60)), draw(between(15, 40))
    dilation, size = draw(st.sampled_from([1, 1, 2, 7])), draw(between(2, 30))
    low = dilation * kernel + draw(between(0, 40))
    return Axis(size, kernel, stride, dilation, low, draw(between(0, low)))


def whole_axis(most=40):
    return between(2, most).map(lambda size: Axis(size, size, 1, 1, 0, 0))


@st.composite
def oversized_axis(draw):
    """A window larger than the input, which only its padding lets fit."""
    size, excess = draw(between(1, 6)), draw(between(1, 14))
    low = draw(between(0, excess + 3))
    high = max(0, excess - low) + draw(between(0, 4))
    return Axis(size, size + excess, draw(between(1, 3)), 1, low, high)


@st.composite
def sliding(draw, *axes):
    """Sliding windows from one strategy for each axis, in any order."""
    sizes, kernels, strides, dilations, lows, highs = zip(
        *draw(st.permutations([draw(axis) for axis in axes])), strict=True
    )
    pairs = tuple(zip(lows, highs, strict=True))
    options = {
        "kernel_size": kernels,
        "stride": strides,
        "padding": draw(st.sampled_from([pairs, pairs, pairs, pairs, "SAME", "SAME_LOWER"])),
        "dilation": dilations,
        "ceil_mode": draw(st.booleans()),
    }
    assert 0 not in oracle.pooled_size(sizes, **options)
    return Geometry(sizes, options)


def small_sliding(rank):
    return sliding(*[small_axis(spare=(20, 9, 4, 2)[rank - 1])] * rank)


def padding_modes(rank):
    """A mode for each axis, or one for all."""
    one = st.sampled_from(["reflect", "symmetric", "circular", "replicate", "zeros"])
    return st.tuples(*[one] * rank) | one


@st.composite
def adaptive(draw, rank):
    most = (90, 24, 9, 5)[rank - 1]
    sizes = draw(st.tuples(*[between(1, most)] * rank))
    outs = [st.sampled_from([*range(2, min(size, 8) + 1), 1, None, size + 2]) for size in sizes]
    return Geometry(sizes, {"output_size": draw(st.tuples(*outs))})


class Data(NamedTuple):
    """A recipe for an input, which prints more briefly than the array would."""

    layout: str
    batch: tuple
    channels: int
    kind: str
    seed: int
    # XLA's reductions change at 4,096 elements, so this is the least size to reach by batching.
    elements: int

    def array(self, sizes, dtype="float32"):
        missing = self.elements / (math.prod((*self.batch, *sizes)) * self.channels)
        batch = (math.ceil(missing), *self.batch) if missing > 1 else self.batch
        shape = shape_of(sizes, self.layout, batch, self.channels)
        return sample(shape, dtype, self.kind, self.seed)


def data(*kinds, layouts=LAYOUTS, channels=(3, 1, 2, 8, 19)):
    return st.builds(
        Data,
        layout=st.sampled_from(layouts),
        batch=st.sampled_from([(2,), (), (1,), (2, 1)]),
        channels=st.sampled_from(channels),
        kind=st.sampled_from(kinds),
        seed=between(0, 999),
        elements=st.sampled_from([4096, 0]),
    )
