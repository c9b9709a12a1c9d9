"""Average pooling of quantized integers: sliding and adaptive."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxpool._src import arguments as args
from jaxpool._src.arguments import Int, OutputSize, Padding, PerAxis, public, value_error
from jaxpool._src.arguments.caller import caller_name
from jaxpool._src.geometry.symbolic import int32, is_static, surely_at_least
from jaxpool._src.geometry.window import Divisor, Window
from jaxpool._src.jax_internals import require_when_called
from jaxpool._src.lowering.dispatch import Request
from jaxpool._src.quantized import arithmetic
from jaxpool._src.quantized.arguments import (
    Quantization,
    aligned,
    as_quantized,
    checked_quantization,
    clamped,
)
from jaxpool._src.quantized.arithmetic import Arithmetic, Average
from jaxpool._src.quantized.emulation import TORCH_ADAPTIVE, TORCH_SLIDING, Emulation, as_emulation
from jaxpool._src.staging import converter, staged


class Averaging(NamedTuple):
    """The static part of a quantized average."""

    window: Window
    divisor: Divisor
    arithmetic: Arithmetic


@staged
def pool_integers(x: Array, given: Quantization, *, how: Averaging, request: Request) -> Array:
    def parameter(*choices: ArrayLike | None) -> Array:
        first = next(choice for choice in choices if choice is not None)
        return aligned(jnp.asarray(first), x.ndim, x.dtype)

    average = Average(
        request,
        x,
        how.window,
        how.divisor,
        zero_point=parameter(given.zero_point),
        output_zero_point=parameter(given.output_zero_point, given.zero_point),
        scale=parameter(given.scale, np.float32(1)),
        output_scale=parameter(given.output_scale, given.scale, np.float32(1)),
    )
    return clamped(how.arithmetic(average), given)


def _require_small_windows(dtype: np.dtype, window: Window) -> None:
    """Refuses windows whose sums could overflow int32."""
    bits = 23 if dtype.itemsize == 1 else 15
    cells = window.cells
    if surely_at_least(2**bits - 1, cells):
        return
    error = value_error(
        f"a window of shape {window.kernels} has {cells} cells, and the limit for {dtype} "
        f"is 2**{bits} - 1. Use a smaller kernel_size or a larger output_size, or dequantize and "
        "use avg_pool."
    )
    if is_static(cells):
        raise error
    if converter.value is not None:
        raise NotImplementedError(
            f"{caller_name()}: this call cannot be converted to ONNX, because nothing there could "
            "check that its sums fit int32. Give its spatial axes fixed sizes."
        )
    require_when_called(int32(cells) < 2**bits, str(error))


def averaging(
    dtype: np.dtype,
    window: Window,
    divisor: Divisor,
    given: Quantization,
    runtime: Emulation | None,
    request: Request,
) -> Averaging:
    """How to average integers of `dtype`. It raises if nothing serves the call."""
    _require_small_windows(dtype, window)
    compute: Arithmetic
    if runtime:
        runtime.require_served(dtype, window, divisor, given)
        compute, feature = runtime.arithmetic, f'emulate="{runtime.name}"'
    elif dtype == np.int32:
        compute, feature = arithmetic.exact_int32, "int32"
    elif given.output_scale is not None:
        compute, feature = arithmetic.rescaled, "output_scale"
    elif given.output_zero_point is not None:
        compute, feature = arithmetic.exact_shifted, "output_zero_point"
    else:
        compute, feature = arithmetic.exact, None
    if feature:
        request.note_plain_jax(feature)
    return Averaging(window, divisor, compute)


@public
def quantized_avg_pool(
    x: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    *,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: Int | None = None,
    zero_point: ArrayLike,
    scale: ArrayLike | None = None,
    output_scale: ArrayLike | None = None,
    output_zero_point: ArrayLike | None = None,
    output_min: ArrayLike | None = None,
    output_max: ArrayLike | None = None,
    emulate: str | None = None,
    axis: PerAxis | None = None,
    layout: str | None = None,
    implementation: str | None = None,
) -> Array:
    """The average of each sliding window of quantized integers.

    An integer `q` stands for `scale * (q - zero_point)`. Without `output_scale` and `emulate` the
    result is exact, and a tie goes to an even number of steps from the zero point. A window has
    fewer than 2**23 cells for 8-bit input, and fewer than 2**15 otherwise. Padding stands for the
    real value 0.

    Args:
        x: `uint8`, `int8`, `int16` or `int32`, of shape `(*batch, *spatial, C)`, or `(*batch, C,
            *spatial)` for channels first.
        kernel_size: The window's size: one integer, or one for each spatial axis.
        stride: The step between windows, given in the same way. None means `kernel_size`.
        padding: The cells added at both ends of each axis: an integer, an integer or a `(low,
            high)` pair for each axis, `"VALID"`, `"SAME"`, `"SAME_LOWER"` or `"CAUSAL"`.
        dilation: The step between the cells of one window.
        ceil_mode: Whether to keep a last window that hangs over the end of the padded input.
        count_include_pad: Whether padding counts in the divisor. True is PyTorch's default; ONNX,
            TensorFlow and Keras mean False. Ceil mode's overhang never counts.
        divisor_override: A fixed divisor, in place of the number of cells.
        zero_point: The integer that stands for 0: a scalar, or one for each channel or example.
        scale: The real size of one step, given in the same way. Only `output_scale` and some
            emulations need it.
        output_scale: The result's scale, if it is not `scale`. It is applied in float32, which can
            move a result by 1 next to a tie. It is refused for `int32`.
        output_zero_point: The result's zero point, if it is not `zero_point`.
        output_min: An integer lower bound on the result.
        output_max: An integer upper bound on the result.
        emulate: `"torch"`, `"xnnpack"`, `"litert"` or `"onnxruntime"`, to round as that runtime
            does, bit for bit. A call that the runtime has no operator for is refused.
        axis: The pooled axes, in the array's order, in place of a `layout`. All others stay.
        layout: `"channels_last"` (the default), `"channels_first"`, or letters such as `"NCHW"`,
            which also give the number of spatial axes. Without `C`, `x` has no channel axis.
        implementation: The name of an implementation, such as `"native"` for the CPU kernels or
            `"xla"` for pure JAX. None picks the fastest.

    Returns:
        An array with the layout and dtype of `x`, saturated to that dtype's range.

    Examples:
        >>> x = jnp.array([[138], [138]], jnp.uint8)
        >>> jaxpool.quantized_avg_pool(x, (2,), padding=1, zero_point=128)[:, 0].tolist()
        [133, 133]
    """
    x = as_quantized(x)
    geometry = args.Geometry(kernel_size, stride, padding, dilation, ceil_mode)
    window = args.sliding_window(x, geometry, args.as_layout(layout, axis))
    divisor = args.divisor(count_include_pad, divisor_override)
    given = Quantization(zero_point, scale, output_scale, output_zero_point, output_min, output_max)
    given = checked_quantization(given, x, x.dtype, window)
    request = args.as_request(implementation)
    how = averaging(
        x.dtype, window, divisor, given, as_emulation(emulate, axis, TORCH_SLIDING), request
    )
    return pool_integers(x, given, how=how, request=request)


@public
def quantized_adaptive_avg_pool(
    x: ArrayLike,
    output_size: OutputSize,
    *,
    zero_point: ArrayLike,
    scale: ArrayLike | None = None,
    output_scale: ArrayLike | None = None,
    output_zero_point: ArrayLike | None = None,
    output_min: ArrayLike | None = None,
    output_max: ArrayLike | None = None,
    emulate: str | None = None,
    axis: PerAxis | None = None,
    layout: str | None = None,
    implementation: str | None = None,
) -> Array:
    """The average of each of a given number of bins of quantized integers.

    Of `o` bins over `n` cells, bin `i` is `[floor(i * n / o), ceil((i + 1) * n / o))`. An
    `output_size` of 1 gives global pooling.

    An integer `q` stands for `scale * (q - zero_point)`. Without `output_scale` and `emulate` the
    result is exact, and a tie goes to an even number of steps from the zero point. A window has
    fewer than 2**23 cells for 8-bit input, and fewer than 2**15 otherwise.

    Args:
        x: `uint8`, `int8`, `int16` or `int32`, of shape `(*batch, *spatial, C)`, or `(*batch, C,
            *spatial)` for channels first.
        output_size: The result's spatial shape: one integer, or an entry for each axis, where None
            keeps that axis as it is. It may be larger than the input.
        zero_point: The integer that stands for 0: a scalar, or one for each channel or example.
        scale: The real size of one step, given in the same way. Only `output_scale` and some
            emulations need it.
        output_scale: The result's scale, if it is not `scale`. It is applied in float32, which can
            move a result by 1 next to a tie. It is refused for `int32`.
        output_zero_point: The result's zero point, if it is not `zero_point`.
        output_min: An integer lower bound on the result.
        output_max: An integer upper bound on the result.
        emulate: `"torch"`, `"xnnpack"`, `"litert"` or `"onnxruntime"`, to round as that runtime
            does, bit for bit. A call that the runtime has no operator for is refused.
        axis: The pooled axes, in the array's order, in place of a `layout`. All others stay.
        layout: `"channels_last"` (the default), `"channels_first"`, or letters such as `"NCHW"`,
            which also give the number of spatial axes. Without `C`, `x` has no channel axis.
        implementation: The name of an implementation, such as `"native"` for the CPU kernels or
            `"xla"` for pure JAX. None picks the fastest.

    Returns:
        An array with the layout and dtype of `x`, saturated to that dtype's range.

    Examples:
        >>> x = jnp.array([[1], [2], [3], [4], [5]], jnp.int8)
        >>> jaxpool.quantized_adaptive_avg_pool(x, (3,), zero_point=0)[:, 0].tolist()
        [2, 3, 4]
    """
    x = as_quantized(x)
    window = args.adaptive_window(x, output_size, args.as_layout(layout, axis))
    given = Quantization(zero_point, scale, output_scale, output_zero_point, output_min, output_max)
    given = checked_quantization(given, x, x.dtype, window)
    request = args.as_request(implementation)
    how = averaging(
        x.dtype, window, "real", given, as_emulation(emulate, axis, TORCH_ADAPTIVE), request
    )
    return pool_integers(x, given, how=how, request=request)
