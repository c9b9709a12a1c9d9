"""Which calls each emulated runtime serves."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxpool._src import arguments as args
from jaxpool._src.arguments import type_error, value_error
from jaxpool._src.geometry.symbolic import surely_at_least
from jaxpool._src.geometry.window import Divisor, Sliding, Window
from jaxpool._src.quantized import arithmetic
from jaxpool._src.quantized.arguments import Quantization
from jaxpool._src.quantized.arithmetic import Arithmetic


@dataclass(frozen=True)
class Emulation:
    """A runtime's quantized average pooling.

    Attributes:
        name: The value of `emulate` that asks for it.
        arithmetic: Computes it.
        dtypes: The names of the dtypes that it takes.
        ranks: The numbers of spatial axes that it takes.
        rescales: Whether its output has a scale and zero point of its own.
        ratios: The half-open range in which `scale / output_scale` must lie, if there is one.
        divisors: Its kinds of divisor: `"real"` and `"padded"` counts, and a `"fixed"` number.
        counts_overhang: Whether it counts ceil mode's overhang along with the padding.
        bins: Whether it has adaptive bins of different sizes.
    """

    name: str
    arithmetic: Arithmetic
    dtypes: tuple[str, ...]
    ranks: tuple[int, ...]
    divisors: tuple[str, ...]
    rescales: bool = False
    ratios: tuple[float, float] | None = None
    counts_overhang: bool = False
    bins: bool = False

    def require_served(
        self, dtype: np.dtype, window: Window, divisor: Divisor, given: Quantization
    ) -> None:
        if dtype.name not in self.dtypes:
            raise type_error(
                f'emulate="{self.name}" serves {_either(self.dtypes)}, and the quantized x has '
                f"dtype {dtype}. Quantize to that dtype, or leave emulate unset."
            )
        if refusal := _geometry_refusal(self, window, divisor) or _scale_refusal(self, given):
            raise value_error(f'emulate="{self.name}" {refusal}, or leave emulate unset.')


_BYTES, _COUNTS = ("uint8", "int8"), ("real", "padded")
_Rescaling = functools.partial(Emulation, rescales=True, counts_overhang=True)
# These runtimes express bins of one size as sliding windows.
_OTHERS = (
    _Rescaling("xnnpack", arithmetic.xnnpack, ("uint8",), (2,), ("padded",), ratios=(2**-8, 256.0)),
    Emulation("litert", arithmetic.litert, (*_BYTES, "int16"), (2,), ("real",)),
    _Rescaling("onnxruntime", arithmetic.onnxruntime, _BYTES, (1, 2, 3), _COUNTS),
)
TORCH_SLIDING = Emulation("torch", arithmetic.torch_sliding, _BYTES, (2, 3), (*_COUNTS, "fixed"))
TORCH_ADAPTIVE = Emulation("torch", arithmetic.torch_adaptive, _BYTES, (2,), ("real",), bins=True)


def as_emulation(value: Any, axis: Any, torch: Emulation) -> Emulation | None:
    """The runtime that `emulate` names. `torch` is PyTorch's operator for this kind of pooling."""
    if value is not None and axis is not None:
        raise value_error(
            f"axis={axis!r} cannot go with emulate={value!r}, since a runtime's rounding depends "
            "on where the channels are. Pass the layout that its model has."
        )
    by_name = {emulation.name: emulation for emulation in (torch, *_OTHERS)}
    return by_name[name] if (name := args.choice("emulate", value, by_name)) else None


def _either(options: tuple[object, ...]) -> str:
    return " or ".join(map(str, options))


def _geometry_refusal(emulation: Emulation, window: Window, divisor: Divisor) -> str | None:
    if window.rank not in emulation.ranks:
        return (
            f"serves {_either(emulation.ranks)} spatial axes, and this call has {window.rank}. "
            "Reshape x and kernel_size or output_size as the runtime's model does"
        )
    axes = [axis for axis in window.axes if isinstance(axis, Sliding)]
    if len(axes) < window.rank and not emulation.bins:
        return (
            f"has no bins of different sizes, as output_size={window.outs} makes of "
            f"{window.sizes}. Pass an output_size that divides the input's"
        )
    if any(axis.dilation > 1 for axis in axes):
        return f"has no dilation={tuple(axis.dilation for axis in axes)}. Pass dilation=1"
    if not isinstance(divisor, str):
        fixed = "fixed" in emulation.divisors
        return None if fixed else f"has no divisor_override={divisor}. Pass None"

    padded = any(axis.low != 0 or axis.high != 0 for axis in axes)
    if padded and divisor not in emulation.divisors:
        wanted = divisor == "real"
        return f"{'always' if wanted else 'never'} counts padding. Pass count_include_pad={wanted}"
    overhangs = not all(surely_at_least(axis.high, axis.beyond) for axis in axes)
    if overhangs and emulation.counts_overhang:
        if "real" not in emulation.divisors:
            return "has no ceil mode. Pass ceil_mode=False, with more padding at the high end"
        if divisor == "padded":
            return (
                "has no ceil mode with padding counted. Pass count_include_pad=False or "
                "ceil_mode=False"
            )
    return None


def _scale_refusal(emulation: Emulation, given: Quantization) -> str | None:
    if not emulation.rescales:
        outputs = {"output_scale": given.output_scale, "output_zero_point": given.output_zero_point}
        for name, value in outputs.items():
            if value is not None:
                return f"keeps the input's scale and zero point. Leave {name} out"
        return None
    if given.scale is None:
        return "rounds in a way that depends on the input's scale. Pass scale"
    scale, output_scale = args.concrete(given.scale), args.concrete(given.output_scale)
    if emulation.ratios and scale is not None and output_scale is not None:
        low, high = emulation.ratios
        ratio = scale.astype(np.float64) / output_scale
        if ((ratio < low) | (ratio >= high)).any():
            return (
                f"needs scale / output_scale in [{low}, {high}), got {ratio}. Bring output_scale "
                "closer to scale"
            )
    return None
