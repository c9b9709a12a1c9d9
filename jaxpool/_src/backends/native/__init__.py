"""The back end that calls the compiled CPU kernels."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from jax import Array

from jaxpool._src import operations as ops
from jaxpool._src.backends.native import filters, kernels, probe, regions, segments
from jaxpool._src.backends.native.drawbacks import drawback
from jaxpool._src.backends.protocol import Backend, Drawback, Feature, Refusal, Rule, Rules, Target
from jaxpool._src.operations.base import Arrays, Types

_FLOATS = ("float32", "bfloat16", "float16")
_BYTES = ("uint8", "int8")
_COMPARED = (*_FLOATS, *_BYTES, "bool")
_SUMMED = (*_FLOATS, *_BYTES, "uint16", "int16", "bool")
_ALL = (Feature.MASK | Feature.COUNT | Feature.MODE,)


def rules(target: Target) -> Rules:
    def kernel(
        compute: Callable[..., Array | Arrays],
        dtypes: Sequence[str],
        handles: tuple[Feature, ...] = (),
    ) -> Rule:
        return Rule(compute, handles, partial(_objection, dtypes, target))

    def none(reason: str, excused: bool = True) -> Refusal:
        return Refusal(_unfit(target) or reason, excused)

    at_indices = "there is no kernel for reading or writing at given indices"
    return {
        ops.WindowSum: kernel(kernels.over_windows, _SUMMED, _ALL),
        ops.WindowSpread: kernel(kernels.over_windows, _FLOATS, _ALL),
        ops.WindowMax: kernel(kernels.over_windows, _COMPARED, _ALL),
        ops.WindowArgmax: kernel(kernels.over_windows, _COMPARED, _ALL),
        ops.Put: kernel(kernels.over_windows, _FLOATS, _ALL),
        ops.QuantizedMean: kernel(kernels.quantized_mean, _BYTES),
        ops.Place: kernel(kernels.at_indices, (*_SUMMED, "int32")),
        ops.PlaceTranspose: kernel(kernels.at_indices, (*_SUMMED, "int32")),
        ops.WindowMedian: kernel(filters.median, _SUMMED, _ALL),
        ops.Blur: kernel(filters.blur, _FLOATS, _ALL),
        ops.BlurTranspose: kernel(filters.blur, _FLOATS, _ALL),
        ops.WindowMoments: kernel(filters.moments, ("float32",), _ALL),
        ops.MomentGradient: kernel(filters.moments, ("float32",), _ALL),
        ops.PyramidSum: kernel(regions.pyramid_sum, _FLOATS),
        ops.PyramidSpread: kernel(regions.pyramid_spread, _FLOATS),
        **dict.fromkeys(regions.NAMES, kernel(regions.compute, _FLOATS)),
        **dict.fromkeys(segments.NAMES, kernel(segments.compute, _FLOATS)),
        **dict.fromkeys((ops.Gather, ops.Scatter), none(at_indices, excused=False)),
        # These are allowed under implementation="native", as parts of functions that have a kernel.
        ops.Take: none(at_indices),
        ops.Quotient: none("a division needs no kernel"),
        ops.MomentTangents: none("there is no kernel for forward-mode derivatives"),
        **dict.fromkeys(
            (ops.BoxTake, ops.SegmentTake, ops.SegmentSpread),
            none("a plain gather needs no kernel"),
        ),
        **{
            kind: none(f"there is no kernel for {kind.name}")
            for kind in (ops.WindowNorm, ops.RatioSum, ops.RatioSpread)
        },
    }


def _objection(
    dtypes: Sequence[str], target: Target, operation: Any, operands: Types
) -> Refusal | Drawback | None:
    if reason := _unfit(target):
        return Refusal(reason)
    if (dtype := operands[0].dtype.name) not in dtypes:
        return Refusal(f"the kernel serves {', '.join(dtypes)}, and not {dtype}")
    if isinstance(operation, ops.Windowed):
        if (rank := operation.window.rank) > kernels.RANK:
            return Refusal(f"the kernels serve up to {kernels.RANK} spatial axes, and not {rank}")
        if reason := kernels.obstacle(operation, operands):
            return Refusal(reason, excused=True)
    if reason := probe.obstacle():
        return Refusal(reason)
    return Drawback(reason) if (reason := drawback(operation, operands, target)) else None


def _unfit(target: Target) -> str | None:
    if target.exported:
        return "an exported program must run without jaxpool's kernels"
    if target.platforms != ("cpu",):
        return "the kernels run only on the CPU"
    if target.partitioned:
        return "the compiler cannot partition a kernel among devices (shard_map can)"
    return None


BACKEND = Backend(
    "native", rules, "another implementation is faster", lacks="kernel", expands=False
)
