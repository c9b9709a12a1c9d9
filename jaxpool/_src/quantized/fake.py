"""Fake quantization: the values of the integer path, with gradients that one can train on."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxpool._src import arguments as args, operations as ops
from jaxpool._src.arguments import Int, Operand, OutputSize, Padding, PerAxis, public
from jaxpool._src.geometry.window import Divisor, Window
from jaxpool._src.lowering.dispatch import Request
from jaxpool._src.primitive import apply
from jaxpool._src.quantized import stepwise
from jaxpool._src.quantized.arguments import (
    Quantization,
    aligned,
    as_dtype,
    as_floats,
    checked_quantization,
    checked_scale,
    clamped,
    quantizing_dtype,
    required,
)
from jaxpool._src.quantized.conversion import checked_parameters, to_integers, to_reals, to_steps
from jaxpool._src.quantized.emulation import TORCH_ADAPTIVE, TORCH_SLIDING, Emulation, as_emulation
from jaxpool._src.quantized.pooling import Averaging, averaging, pool_integers
from jaxpool._src.staging import staged


@jax.custom_jvp
def _with_derivatives_of(value: Array, surrogate: Array) -> Array:
    """`value`, which JAX differentiates as if it were `surrogate`."""
    return value


@_with_derivatives_of.defjvp
def _surrogate_jvp(
    primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    return _with_derivatives_of(*primals), tangents[1]


def _straight_through(
    request: Request, x: Array, scale: Array, zero_point: Array, integers: Array
) -> Array:
    """The real values of `integers`, which are `x` quantized and clamped, in the dtype of `scale`.

    Its derivatives take the rounding error, counted in steps, for a constant.
    """
    x, scale = x.astype(scale.dtype), aligned(scale, x.ndim, integers.dtype)
    ratio = stepwise.divide(request, x, scale)
    steps = to_steps(integers, zero_point, scale.dtype)
    passed = (steps == jnp.rint(ratio)) & ~jnp.isnan(x)
    surrogate = jnp.where(passed, x, 0.0) + scale * (steps - jnp.where(passed, ratio, 0.0))
    return _with_derivatives_of(to_reals(integers, scale, zero_point).astype(x.dtype), surrogate)


@staged
def _fake_quantize(
    x: Array, scale: Array, zero_point: Array, *, dtype: np.dtype, request: Request
) -> Array:
    integers = to_integers(request, x, scale, zero_point, dtype)
    return _straight_through(request, x, scale, zero_point, integers).astype(x.dtype)


@staged
def _fake_quantized_avg_pool(
    x: Array,
    scale: Array,
    given: Quantization,
    *,
    dtype: np.dtype,
    how: Averaging,
    request: Request,
) -> Array:
    """`scale` is `given.scale`, in the dtype that `x` is divided in."""
    integers = to_integers(request, x, scale, given.zero_point, dtype)
    pooled = pool_integers(integers, lax.stop_gradient(given), how=how, request=request)
    step = scale if given.output_scale is None else given.output_scale.astype(scale.dtype)
    zero = given.zero_point if given.output_zero_point is None else given.output_zero_point
    value = to_reals(pooled, step, zero).astype(x.dtype)

    # Only derivatives use the float path, so a program without them does not compute it.
    reals = _straight_through(request, x, scale, given.zero_point, integers)
    mean = apply(request, ops.WindowSum(how.window, how.divisor), reals)
    rounded = clamped(to_integers(request, mean, step, zero, dtype), given)
    return _with_derivatives_of(
        value, _straight_through(request, mean, step, zero, rounded).astype(x.dtype)
    )


def _pool(
    x: Operand,
    dtype: Any,
    window: Window,
    divisor: Divisor,
    given: Quantization,
    runtime: Emulation | None,
    request: Request,
) -> Array:
    dtype, scale = as_dtype(dtype), required("scale", given.scale)
    given = checked_quantization(given, x, dtype, window)
    scale = checked_scale("scale", args.as_operand("scale", scale), quantizing_dtype(x))
    how = averaging(dtype, window, divisor, given, runtime, request)
    return _fake_quantized_avg_pool(x, scale, given, dtype=dtype, how=how, request=request)


@public
def fake_quantize(x: ArrayLike, scale: ArrayLike, zero_point: ArrayLike, dtype: DTypeLike) -> Array:
    """`quantize` and then `dequantize`, with straight-through gradients.

    The derivative by `x` is 1, or 0 where the integer was clamped to the range of `dtype`. By
    `scale` it is `round(x / scale) - x / scale`, or `bound - zero_point` where it was clamped. NaN
    gives 0, and no gradient.

    Args:
        x: Floats, of any shape.
        scale: The real size of one step: positive, and a scalar or an array that broadcasts to `x`.
        zero_point: The integer that stands for 0, given in the same way.
        dtype: The integers in between: `uint8`, `int8`, `int16` or `int32`.

    Returns:
        An array with the shape and dtype of `x`.

    Examples:
        >>> x = jnp.array([0.3, 99.0])
        >>> jaxpool.fake_quantize(x, 0.5, 0, jnp.int8).tolist()
        [0.5, 63.5]
        >>> jax.grad(lambda x: jaxpool.fake_quantize(x, 0.5, 0, jnp.int8).sum())(x).tolist()
        [1.0, 0.0]
    """
    x, dtype = as_floats(x), as_dtype(dtype)
    parameters = checked_parameters(x, scale, zero_point, dtype, quantizing_dtype(x))
    return _fake_quantize(x, *parameters, dtype=dtype, request=args.as_request(None))


@public
def fake_quantized_avg_pool(
    x: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    *,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: Int | None = None,
    dtype: DTypeLike,
    zero_point: ArrayLike,
    scale: ArrayLike,
    output_scale: ArrayLike | None = None,
    output_zero_point: ArrayLike | None = None,
    output_min: ArrayLike | None = None,
    output_max: ArrayLike | None = None,
    emulate: str | None = None,
    axis: PerAxis | None = None,
    layout: str | None = None,
    implementation: str | None = None,
) -> Array:
    """The quantized average of each sliding window, on floats and with gradients.

    The result is exactly that of `quantize`, `quantized_avg_pool` and `dequantize`. The gradients,
    by `x` and by both scales, are those of `fake_quantize`, `avg_pool`, and `fake_quantize` with
    the output's scale and bounds.

    Args:
        x: Floats of shape `(*batch, *spatial, C)`, or `(*batch, C, *spatial)` for channels first.
        kernel_size: The window's size: one integer, or one for each spatial axis.
        stride: The step between windows, given in the same way. None means `kernel_size`.
        padding: The cells added at both ends of each axis: an integer, an integer or a `(low,
            high)` pair for each axis, `"VALID"`, `"SAME"`, `"SAME_LOWER"` or `"CAUSAL"`.
        dilation: The step between the cells of one window.
        ceil_mode: Whether to keep a last window that hangs over the end of the padded input.
        count_include_pad: Whether padding counts in the divisor. True is PyTorch's default; ONNX,
            TensorFlow and Keras mean False. Ceil mode's overhang never counts.
        divisor_override: A fixed divisor, in place of the number of cells.
        dtype: The integers that are pooled: `uint8`, `int8`, `int16` or `int32`.
        zero_point: The integer that stands for 0: a scalar, or one for each channel or example.
        scale: The real size of one step, given in the same way.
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
        An array with the layout and dtype of `x`.

    Examples:
        >>> quantization = dict(dtype="int8", zero_point=0, scale=0.5)
        >>> def pool(x):
        ...     return jaxpool.fake_quantized_avg_pool(x, (2,), **quantization)
        >>> x = jnp.array([[0.6], [1.9]])
        >>> pool(x).tolist(), jax.grad(lambda x: pool(x).sum())(x).tolist()
        ([[1.0]], [[0.5], [0.5]])
    """
    x = as_floats(x)
    geometry = args.Geometry(kernel_size, stride, padding, dilation, ceil_mode)
    window = args.sliding_window(x, geometry, args.as_layout(layout, axis))
    divisor = args.divisor(count_include_pad, divisor_override)
    given = Quantization(zero_point, scale, output_scale, output_zero_point, output_min, output_max)
    request = args.as_request(implementation)
    return _pool(
        x, dtype, window, divisor, given, as_emulation(emulate, axis, TORCH_SLIDING), request
    )


@public
def fake_quantized_adaptive_avg_pool(
    x: ArrayLike,
    output_size: OutputSize,
    *,
    dtype: DTypeLike,
    zero_point: ArrayLike,
    scale: ArrayLike,
    output_scale: ArrayLike | None = None,
    output_zero_point: ArrayLike | None = None,
    output_min: ArrayLike | None = None,
    output_max: ArrayLike | None = None,
    emulate: str | None = None,
    axis: PerAxis | None = None,
    layout: str | None = None,
    implementation: str | None = None,
) -> Array:
    """The quantized average of each of a given number of bins, on floats and with gradients.

    The result is exactly that of `quantize`, `quantized_adaptive_avg_pool` and `dequantize`. The
    gradients, by `x` and by both scales, are those of `fake_quantize`, `adaptive_avg_pool`, and
    `fake_quantize` with the output's scale and bounds. An `output_size` of 1 gives global pooling.

    Args:
        x: Floats of shape `(*batch, *spatial, C)`, or `(*batch, C, *spatial)` for channels first.
        output_size: The result's spatial shape: one integer, or an entry for each axis, where None
            keeps that axis as it is. It may be larger than the input.
        dtype: The integers that are pooled: `uint8`, `int8`, `int16` or `int32`.
        zero_point: The integer that stands for 0: a scalar, or one for each channel or example.
        scale: The real size of one step, given in the same way.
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
        An array with the layout and dtype of `x`.

    Examples:
        >>> x = jnp.arange(1.0, 6.0)[:, None]
        >>> quantization = dict(dtype="int8", zero_point=0, scale=1.0)
        >>> jaxpool.fake_quantized_adaptive_avg_pool(x, (3,), **quantization)[:, 0].tolist()
        [2.0, 3.0, 4.0]
    """
    x = as_floats(x)
    window = args.adaptive_window(x, output_size, args.as_layout(layout, axis))
    given = Quantization(zero_point, scale, output_scale, output_zero_point, output_min, output_max)
    request = args.as_request(implementation)
    return _pool(
        x, dtype, window, "real", given, as_emulation(emulate, axis, TORCH_ADAPTIVE), request
    )
