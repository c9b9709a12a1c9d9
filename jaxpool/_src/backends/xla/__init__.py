"""The tuned lowerings in pure JAX: one set for this process's CPU, and one for anywhere else."""

from functools import partial

from jaxpool._src import operations as ops
from jaxpool._src.backends import reference
from jaxpool._src.backends.plain.moments import moments
from jaxpool._src.backends.plain.segments import each_example
from jaxpool._src.backends.protocol import Backend, Feature, Rule, Rules, Target
from jaxpool._src.backends.xla import boxes, median, segments
from jaxpool._src.backends.xla.cpu import Cpu
from jaxpool._src.backends.xla.lowerings import unless_squares_fit
from jaxpool._src.backends.xla.portable import Portable
from jaxpool._src.geometry.separable import Gradient

_MASK, _FILTER = (Feature.MASK,), (Feature.MASK | Feature.MODE,)


def rules(target: Target) -> Rules:
    tuned = Cpu(target) if target.is_local_cpu else Portable(target)
    apart, sharded = tuned.traversal.apart, target.partitioned
    transposed: Gradient = "by cells" if target.inline else None
    return {
        ops.WindowSum: Rule(tuned.window_sum, _MASK),
        ops.WindowSpread: Rule(tuned.window_spread),
        ops.WindowMax: Rule(tuned.window_max, _MASK),
        ops.WindowArgmax: Rule(tuned.window_argmax),
        ops.Take: Rule(tuned.take),
        ops.Put: Rule(tuned.put),
        **tuned.indexing.rules(),
        ops.WindowNorm: Rule(tuned.euclidean_norm, objection=unless_squares_fit),
        **dict.fromkeys((ops.RatioSum, ops.RatioSpread), Rule(tuned.weighted)),
        ops.Quotient: Rule(tuned.quotient),
        ops.WindowMedian: Rule(partial(median.window_median, apart, sharded), _FILTER),
        **dict.fromkeys(
            (ops.Blur, ops.BlurTranspose),
            Rule(partial(ops.Blur.by_slices, gradient=transposed, sharded=sharded), _FILTER),
        ),
        **dict.fromkeys(
            (ops.WindowMoments, ops.MomentTangents, ops.MomentGradient),
            Rule(partial(moments, apart, target), _FILTER),
        ),
        **boxes.rules(target),
        ops.SegmentSum: Rule(each_example(segments.total)),
        ops.SegmentMax: Rule(each_example(segments.maximum)),
        ops.SegmentSpread: reference.RULES[ops.SegmentSpread],
    }


BACKEND = Backend("xla", rules, when_passed_over="the kernel is faster", lacks="tuned lowering")
