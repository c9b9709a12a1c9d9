"""The back end that calls the compiled CPU kernels."""

from collections.abc import Callable, Sequence
from functools import partial

from jax import Array

from jaxpool._src import operations as ops
from jaxpool._src.backends.native import filters, kernels, probe, regions
from jaxpool._src.backends.native.drawbacks import drawback
from jaxpool._src.backends.protocol import Answer, Lowering, Refusal, Target
from jaxpool._src.backends.shared.padding import on_padded_copy
from jaxpool._src.operations.base import Arrays, Operation, Types

NAME = "native"
WHEN_PASSED_OVER = "another implementation is faster"

_FLOATS = ("float32", "bfloat16", "float16")
_BYTES = ("uint8", "int8")
_SUMMED = (*_FLOATS, *_BYTES, "uint16", "int16", "bool")
# The operations that have a kernel, and the dtypes that it takes.
_DTYPES: dict[type, Sequence[str]] = {
    **dict.fromkeys((ops.WindowSum, ops.WindowMedian), _SUMMED),
    **dict.fromkeys((ops.WindowMax, ops.WindowArgmax), (*_FLOATS, *_BYTES, "bool")),
    **dict.fromkeys((ops.WindowSpread, ops.Put, ops.MaskedMean, ops.MaskedSpread), _FLOATS),
    **dict.fromkeys((ops.Blur, ops.BlurTranspose, ops.SegmentSum, ops.SegmentMax), _FLOATS),
    **dict.fromkeys((ops.BoxSum, ops.BoxSpread, ops.BoxMax, ops.BoxPut), _FLOATS),
    **dict.fromkeys((ops.WindowMoments, ops.MomentGradient), ("float32",)),
    **dict.fromkeys((ops.Place, ops.PlaceTranspose), (*_SUMMED, "int32")),
    ops.QuantizedMean: _BYTES,
}


def lower(operation: Operation[object], operands: Types, target: Target) -> Answer:
    inner = operation.inner if isinstance(operation, ops.WithMode) else operation
    if refusal := _refusal(inner, operands[0].dtype.name, target):
        return refusal
    if isinstance(operation, ops.Filter) and filters.is_too_wide(operation.window):
        return Refusal("the padding is far wider than the input and the window", excused=True)
    if obstacle := probe.obstacle():
        return Refusal(obstacle)
    compute: Callable[..., Array | Arrays]
    match operation:
        case ops.WithMode() if not filters.has_modes(inner):
            compute = partial(on_padded_copy, lower, operation, target)
        case ops.Filter():
            compute = partial(filters.compute, operation)
        case ops.Windowed():
            compute = partial(kernels.over_windows, operation)
        case ops.Place() | ops.PlaceTranspose():
            compute = partial(kernels.at_indices, operation)
        case _:
            compute = partial(regions.compute, operation)
    return Lowering(compute, drawback(operation, operands, target))


def _refusal(operation: Operation[object], dtype: str, target: Target) -> Refusal | None:
    # Norms and forward-mode derivatives have no kernel. They are still allowed under
    # implementation="native", because they are parts of functions that have one.
    excused = isinstance(operation, ops.Take | ops.WindowNorm | ops.Weighted)
    if reason := _target_refusal(target):
        return Refusal(reason, excused)
    if (dtypes := _DTYPES.get(type(operation))) is None:
        match operation:
            case ops.Take() | ops.Read() | ops.Write():
                reason = "there is no kernel for reading or writing at given indices"
            case ops.MomentTangents():
                reason, excused = "there is no kernel for forward-mode derivatives", True
            case ops.BoxTake() | ops.SegmentSpread():
                reason, excused = "a plain gather needs no kernel", True
        return Refusal(reason or f"there is no kernel for {operation.name}", excused)
    if dtype not in dtypes:
        return Refusal(f"the kernel serves {', '.join(dtypes)}, and not {dtype}")
    if isinstance(operation, ops.Windowed) and (rank := operation.window.rank) > kernels.RANK:
        return Refusal(f"the kernels serve up to {kernels.RANK} spatial axes, and not {rank}")
    return None


def _target_refusal(target: Target) -> str | None:
    if target.exported:
        return "an exported program must run without jaxpool's kernels"
    if target.platforms != ("cpu",):
        return "the kernels run only on the CPU"
    if target.partitioned:
        return "the compiler cannot partition a kernel among devices (shard_map can)"
    return None
