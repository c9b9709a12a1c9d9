"""The plain definition of each operation, against which the other back ends are checked."""

from functools import partial

from jaxpool._src import operations as ops
from jaxpool._src.backends.plain import boxes, by_axis, median, ratios, segments
from jaxpool._src.backends.plain.indexing import Indexing
from jaxpool._src.backends.plain.moments import moments
from jaxpool._src.backends.protocol import Backend, Feature, Rule, Rules, Target
from jaxpool._src.numerics.division import rounded_divide

_FILTER = (Feature.MASK | Feature.MODE,)
_INDEXING = Indexing()
# What is right for a sharded program on the CPU is right anywhere.
_SHARDED = Target(("cpu",), partitioned=True)

RULES: Rules = {
    ops.WindowSum: Rule(by_axis.window_sum),
    ops.WindowSpread: Rule(by_axis.window_spread),
    ops.WindowMax: Rule(by_axis.window_max),
    ops.WindowArgmax: Rule(by_axis.window_argmax),
    ops.Take: Rule(_INDEXING.at_winners),
    ops.Put: Rule(_INDEXING.at_winners),
    **_INDEXING.rules(),
    **dict.fromkeys((ops.RatioSum, ops.RatioSpread), Rule(ratios.by_axes)),
    ops.Quotient: Rule(lambda _, a, b: rounded_divide(a, b)),
    ops.WindowMedian: Rule(median.window_median, _FILTER),
    **dict.fromkeys((ops.Blur, ops.BlurTranspose), Rule(ops.Blur.by_slices, _FILTER)),
    **dict.fromkeys(
        (ops.WindowMoments, ops.MomentTangents, ops.MomentGradient),
        Rule(partial(moments, lambda compute: compute(), _SHARDED), _FILTER),
    ),
    **dict.fromkeys((ops.BoxSum, ops.BoxMax), Rule(boxes.channels_last(boxes.pool_boxes))),
    ops.BoxSpread: Rule(boxes.channels_last(boxes.spread_boxes)),
    **dict.fromkeys(
        (ops.BoxTake, ops.BoxPut), Rule(boxes.channels_last(partial(boxes.at_winners, _INDEXING)))
    ),
    ops.SegmentSum: Rule(segments.each_example(segments.total)),
    ops.SegmentMax: Rule(segments.each_example(segments.maximum)),
    ops.SegmentSpread: Rule(segments.each_example(segments.spread)),
}

BACKEND = Backend(
    "reference",
    lambda target: RULES,
    when_passed_over="it is the plain definition, and is used only by name",
    lacks="definition",
)
