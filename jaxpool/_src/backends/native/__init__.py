"""The back end that calls the compiled CPU kernels."""

from collections.abc import Callable, Sequence
from functools import partial

from jax import Array

from jaxpool._src.backends.native import filters, kernels, probe, regions
from jaxpool._src.backends.native.drawbacks import drawback
from jaxpool._src.backends.protocol import Answer, Lowering, Refusal, Target
from jaxpool._src.backends.shared.padding import on_padded_copy
from jaxpool._src.operations.base import Arrays, Operation, Types
from jaxpool._src.operations.filters import (
    Blur,
    BlurTranspose,
    Filter,
    MomentGradient,
    MomentTangents,
    WindowMedian,
    WindowMoments,
    WithMode,
)
from jaxpool._src.operations.indexed import Place, PlaceTranspose, Read, Write
from jaxpool._src.operations.means import MaskedMean, MaskedSpread
from jaxpool._src.operations.norms import Weighted, WindowNorm
from jaxpool._src.operations.quantized import QuantizedMean
from jaxpool._src.operations.regions import (
    BoxMax,
    BoxPut,
    BoxSpread,
    BoxSum,
    BoxTake,
    SegmentMax,
    SegmentSpread,
    SegmentSum,
)
from jaxpool._src.operations.windows import (
    Put,
    Take,
    WindowArgmax,
    Windowed,
    WindowMax,
    WindowSpread,
    WindowSum,
)

NAME = "native"
WHEN_PASSED_OVER = "another implementation is faster"

_FLOATS = ("float32", "bfloat16", "float16")
_BYTES = ("uint8", "int8")
_SUMMED = (*_FLOATS, *_BYTES, "uint16", "int16", "bool")
# The operations that have a kernel, and the dtypes that it takes.
_DTYPES: dict[type, Sequence[str]] = {
    **dict.fromkeys((WindowSum, WindowMedian), _SUMMED),
    **dict.fromkeys((WindowMax, WindowArgmax), (*_FLOATS, *_BYTES, "bool")),
    **dict.fromkeys((WindowSpread, Put, MaskedMean, MaskedSpread), _FLOATS),
    **dict.fromkeys((Blur, BlurTranspose, SegmentSum, SegmentMax), _FLOATS),
    **dict.fromkeys((BoxSum, BoxSpread, BoxMax, BoxPut), _FLOATS),
    **dict.fromkeys((WindowMoments, MomentGradient), ("float32",)),
    **dict.fromkeys((Place, PlaceTranspose), (*_SUMMED, "int32")),
    QuantizedMean: _BYTES,
}


def lower(operation: Operation[object], operands: Types, target: Target) -> Answer:
    inner = operation.inner if isinstance(operation, WithMode) else operation
    if refusal := _refusal(inner, operands[0].dtype.name, target):
        return refusal
    if isinstance(operation, Filter) and filters.is_too_wide(operation.window):
        return Refusal("the padding is far wider than the input and the window", excused=True)
    if obstacle := probe.obstacle():
        return Refusal(obstacle)
    compute: Callable[..., Array | Arrays]
    match operation:
        case WithMode() if not filters.has_modes(inner):
            compute = partial(on_padded_copy, lower, operation, target)
        case Filter():
            compute = partial(filters.compute, operation)
        case Windowed():
            compute = partial(kernels.over_windows, operation)
        case Place() | PlaceTranspose():
            compute = partial(kernels.at_indices, operation)
        case _:
            compute = partial(regions.compute, operation)
    return Lowering(compute, drawback(operation, operands, target))


def _refusal(operation: Operation[object], dtype: str, target: Target) -> Refusal | None:
    # Norms and forward-mode derivatives have no kernel. They are still allowed under
    # implementation="native", because they are parts of functions that have one.
    excused = isinstance(operation, Take | WindowNorm | Weighted)
    if reason := _target_refusal(target):
        return Refusal(reason, excused)
    if (dtypes := _DTYPES.get(type(operation))) is None:
        match operation:
            case Take() | Read() | Write():
                reason = "there is no kernel for reading or writing at given indices"
            case MomentTangents():
                reason, excused = "there is no kernel for forward-mode derivatives", True
            case BoxTake() | SegmentSpread():
                reason, excused = "a plain gather needs no kernel", True
        return Refusal(reason or f"there is no kernel for {operation.name}", excused)
    if dtype not in dtypes:
        return Refusal(f"the kernel serves {', '.join(dtypes)}, and not {dtype}")
    if isinstance(operation, Windowed) and (rank := operation.window.rank) > kernels.RANK:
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
