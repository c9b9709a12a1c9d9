"""Which calls each emulated runtime serves."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxpool._src import emulation
from jaxpool._src.array_args import Operand, concrete
from jaxpool._src.caller import type_error, value_error
from jaxpool._src.compat import surely_at_least
from jaxpool._src.emulation import Arithmetic
from jaxpool._src.quantized_args import Quantization
from jaxpool._src.window import Divisor, Sliding, Window


@dataclass(frozen=True)
class Operator:
    """A runtime's quantized average pooling.

    Attributes:
        arithmetic: Computes it.
        dtypes: The names of the dtypes that it takes.
        ranks: The numbers of spatial axes that it takes.
        rescales: Whether its output has a scale and zero point of its own.
        ratios: The half-open range in which `scale / output_scale` must lie, if there is one.
        divisors: Its kinds of divisor: `"real"` and `"padded"` counts, and a `"fixed"` number.
        counts_overhang: Whether it counts ceil mode's overhang along with the padding.
        bins: Whether it has adaptive bins of different sizes.
    """

    arithmetic: Arithmetic
    dtypes: tuple[str, ...]
    ranks: tuple[int, ...]
    divisors: tuple[str, ...]
    rescales: bool = False
    ratios: tuple[float, float] | None = None
    counts_overhang: bool = False
    bins: bool = False


_BYTES = ("uint8", "int8")
SLIDING = {
    "torch": Operator(emulation.torch_sliding, _BYTES, (2, 3), ("real", "padded", "fixed")),
    "xnnpack": Operator(
        emulation.xnnpack,
        ("uint8",),
        (2,),
        ("padded",),
        rescales=True,
        ratios=(2.0**-8, 2.0**8),
        counts_overhang=True,
    ),
    "litert": Operator(emulation.litert, (*_BYTES, "int16"), (2,), ("real",)),
    "onnxruntime": Operator(
        emulation.onnxruntime,
        _BYTES,
        (1, 2, 3),
        ("real", "padded"),
        rescales=True,
        counts_overhang=True,
    ),
}
# The other runtimes express bins of one size as sliding windows.
ADAPTIVE = SLIDING | {
    "torch": Operator(emulation.torch_adaptive, _BYTES, (2,), ("real",), bins=True)
}


def _either(options: tuple[Any, ...]) -> str:
    return " or ".join(map(str, options))


def _geometry_refusal(operator: Operator, window: Window, divisor: Divisor) -> str | None:
    if window.rank not in operator.ranks:
        return (
            f"serves {_either(operator.ranks)} spatial axes, and this call has {window.rank}. "
            "Reshape x and kernel_size or output_size as the runtime's model does"
        )
    axes = [axis for axis in window.axes if isinstance(axis, Sliding)]
    if len(axes) < window.rank and not operator.bins:
        return (
            f"has no bins of different sizes, as output_size={window.outs} makes of "
            f"{window.sizes}. Pass an output_size that divides the input's"
        )
    if any(axis.dilation > 1 for axis in axes):
        return f"has no dilation={tuple(axis.dilation for axis in axes)}. Pass dilation=1"
    if not isinstance(divisor, str):
        fixed = "fixed" in operator.divisors
        return None if fixed else f"has no divisor_override={divisor}. Pass None"

    padded = any(axis.low != 0 or axis.high != 0 for axis in axes)
    if padded and divisor not in operator.divisors:
        wanted = divisor == "real"
        return f"{'always' if wanted else 'never'} counts padding. Pass count_include_pad={wanted}"
    overhangs = not all(surely_at_least(axis.high, axis.beyond) for axis in axes)
    if overhangs and operator.counts_overhang:
        if "real" not in operator.divisors:
            return "has no ceil mode. Pass ceil_mode=False, with more padding at the high end"
        if divisor == "padded":
            return (
                "has no ceil mode with padding counted. Pass count_include_pad=False or "
                "ceil_mode=False"
            )
    return None


def _scale_refusal(operator: Operator, given: Quantization) -> str | None:
    if not operator.rescales:
        for name in ("output_scale", "output_zero_point"):
            if getattr(given, name) is not None:
                return f"keeps the input's scale and zero point. Leave {name} out"
        return None
    if given.scale is None:
        return "rounds in a way that depends on the input's scale. Pass scale"
    scale, output_scale = concrete(given.scale), concrete(given.output_scale)
    if operator.ratios and scale is not None and output_scale is not None:
        low, high = operator.ratios
        ratio = scale.astype(np.float64) / output_scale
        if ((ratio < low) | (ratio >= high)).any():
            return (
                f"needs scale / output_scale in [{low}, {high}), got {ratio}. Bring output_scale "
                "closer to scale"
            )
    return None


def require_served(
    name: str, operator: Operator, x: Operand, window: Window, divisor: Divisor, given: Quantization
) -> None:
    if x.dtype.name not in operator.dtypes:
        raise type_error(
            f'emulate="{name}" serves {_either(operator.dtypes)}, and x has dtype {x.dtype}. '
            "Quantize to that dtype, or leave emulate unset."
        )
    refusal = _geometry_refusal(operator, window, divisor) or _scale_refusal(operator, given)
    if refusal:
        raise value_error(f'emulate="{name}" {refusal}, or leave emulate unset.')
