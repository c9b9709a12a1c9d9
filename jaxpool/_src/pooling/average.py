"""Average and sum pooling: sliding, adaptive and global."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxpool._src import arguments as args, operations as ops
from jaxpool._src.arguments import Int, OutputSize, Padding, PerAxis, public, value_error
from jaxpool._src.geometry.cells import divided, mask_planes, masked
from jaxpool._src.geometry.window import Divisor, Window
from jaxpool._src.lowering.dispatch import Request
from jaxpool._src.numerics.dtypes import accumulator, mean_dtype
from jaxpool._src.pooling.totals import (
    integer_totals,
    sums_as_integers,
    weighted_average,
    weighted_mean,
)
from jaxpool._src.primitive import apply, apply_masked
from jaxpool._src.staging import staged


def _divided_sum(
    request: Request,
    x: Array,
    mask: Array | None,
    weights: Array | None,
    window: Window,
    divisor: Divisor,
    dtype: np.dtype,
) -> Array:
    """Each window's sum over its unmasked cells, divided, and then rounded to `dtype`."""
    if dtype.kind == "c":
        parts = (x.real, x.imag)
        return lax.complex(
            *(_divided_sum(request, y, mask, weights, window, divisor, y.dtype) for y in parts)
        )
    window, wide = window.without_zeros(), accumulator(dtype)
    mean = ops.WindowSum(window, divisor)
    if weights is not None:
        arrays = (masked(y.astype(wide), mask, 0) for y in (x, weights))
        return weighted_average(request, mean, *arrays).astype(dtype)
    if not sums_as_integers(x, window):
        return apply_masked(request, mean, x.astype(dtype), mask)
    total = integer_totals(request, x, mask, window, wide)
    if mask is None or not isinstance(divisor, str):
        return divided(total, window, divisor).astype(dtype)
    count = mean.total_weight(partial(apply, request), mask_planes(mask, window))
    return weighted_mean(total, count.astype(wide)).astype(dtype)


@staged
def _avg_pool(
    x: Array,
    mask: Array | None = None,
    weights: Array | None = None,
    low: Array | None = None,
    high: Array | None = None,
    *,
    window: Window,
    divisor: Divisor,
    request: Request,
) -> Array:
    dtype = mean_dtype(x.dtype)
    clamped = low is not None or high is not None
    # A clamp comes before the rounding, so that it cuts the same gradients in any dtype.
    wide = accumulator(dtype) if clamped else dtype
    y = _divided_sum(request, x, mask, weights, window, divisor, wide)
    return (_clamped(y, low, high) if clamped else y).astype(dtype)


def _clamped(y: Array, low: Array | None, high: Array | None) -> Array:
    """Like `jnp.clip`, which would halve the gradient of a result that lies exactly on a bound."""
    # Without a product between them, LiteRT's int8 converter would clamp the pool's input too.
    y = y * -1
    for bound, beyond in ((low, jnp.greater), (high, jnp.less)):
        if bound is not None:
            limit = jnp.broadcast_to(-bound.astype(y.dtype), y.shape)
            y = jnp.where(beyond(y, limit), limit, y)
    return y * -1


@staged
def _sum_pool(x: Array, mask: Array | None, *, window: Window, request: Request) -> Array:
    dtype = jax.eval_shape(jnp.sum, jax.ShapeDtypeStruct((1,), x.dtype)).dtype
    return _divided_sum(request, x, mask, None, window, 1, dtype)


@public
def avg_pool(
    x: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    *,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    padding_mode: str | Sequence[str] | None = None,
    count_include_pad: bool = True,
    divisor_override: Int | None = None,
    output_min: ArrayLike | None = None,
    output_max: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    axis: PerAxis | None = None,
    layout: str | None = None,
    implementation: str | None = None,
) -> Array:
    """The average of each sliding window, added up in at least float32.

    Args:
        x: The input, of shape `(*batch, *spatial, C)`, or `(*batch, C, *spatial)` for channels
            first. There may be any number of batch axes.
        kernel_size: The window's size: one integer, or one for each spatial axis.
        stride: The step between windows, given in the same way. None means `kernel_size`.
        padding: The cells added at both ends of each axis: an integer, an integer or a `(low,
            high)` pair for each axis, `"VALID"`, `"SAME"`, `"SAME_LOWER"` or `"CAUSAL"`.
        dilation: The step between the cells of one window.
        ceil_mode: Whether to keep a last window that hangs over the end of the padded input.
        padding_mode: What the padding holds: `"zeros"`, or copies of the input by `"reflect"`,
            `"symmetric"`, `"replicate"` or `"circular"`; or one of these for each spatial axis. It
            then takes part like any cell. With None it is empty.
        count_include_pad: Whether padding counts in the divisor. True is PyTorch's default; ONNX,
            TensorFlow and Keras mean False. Ceil mode's overhang never counts.
        divisor_override: A fixed divisor, in place of the number of cells.
        output_min: A lower bound on the result: a scalar, or one for each channel or example.
        output_max: An upper bound on the result, given in the same way.
        mask: True where an element takes part. It has as many axes as `x`, each of the same size or
            1. A window with no such element gives 0.
        weights: Non-negative numbers, shaped like a mask, for the average `sum(weights * x) /
            sum(weights)`. Padding that counts has weight 1. A total weight of 0 gives 0.
            They are differentiable.
        axis: The pooled axes, in the array's order, in place of a `layout`. All others stay.
        layout: `"channels_last"` (the default), `"channels_first"`, or letters such as `"NCHW"`,
            which also give the number of spatial axes. Without `C`, `x` has no channel axis.
        implementation: The name of an implementation, such as `"native"` for the CPU kernels or
            `"xla"` for pure JAX. None picks the fastest.

    Returns:
        An array with the layout and dtype of `x`. Integers give the dtype of `jnp.mean`.

    Examples:
        >>> x = jnp.arange(1.0, 7.0)[:, None]
        >>> jaxpool.avg_pool(x, (3,), stride=2, padding=1, ceil_mode=True)[:, 0].tolist()
        [1.0, 3.0, 5.0, 3.0]
    """
    x = args.as_input("x", x)
    geometry = args.Geometry(kernel_size, stride, padding, dilation, ceil_mode, padding_mode)
    window = args.sliding_window(x, geometry, args.as_layout(layout, axis))
    low, high = jax.tree.map(args.widened, args.as_bounds(output_min, output_max, x, window))
    if low is not None or high is not None:
        args.require_real("x", x, "output_min and output_max need real numbers")
    divisor = args.divisor(count_include_pad, divisor_override)
    if padding_mode is not None and not args.flag("count_include_pad", count_include_pad):
        raise value_error(
            f"count_include_pad=False cannot go with padding_mode={padding_mode!r}, whose padding "
            "counts like any cell. Leave out one of the two."
        )
    mask = args.as_mask(mask, x, window)
    arrays = mask, args.as_weights(weights, x, window, mask), low, high
    request = args.as_request(implementation)
    return _avg_pool(x, *arrays, window=window, divisor=divisor, request=request)


@public
def sum_pool(
    x: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    *,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    padding_mode: str | Sequence[str] | None = None,
    mask: ArrayLike | None = None,
    axis: PerAxis | None = None,
    layout: str | None = None,
    implementation: str | None = None,
) -> Array:
    """The sum of each sliding window, added up in at least 32 bits.

    Args:
        x: The input, of shape `(*batch, *spatial, C)`, or `(*batch, C, *spatial)` for channels
            first. There may be any number of batch axes.
        kernel_size: The window's size: one integer, or one for each spatial axis.
        stride: The step between windows, given in the same way. None means `kernel_size`.
        padding: The cells added at both ends of each axis: an integer, an integer or a `(low,
            high)` pair for each axis, `"VALID"`, `"SAME"`, `"SAME_LOWER"` or `"CAUSAL"`.
        dilation: The step between the cells of one window.
        ceil_mode: Whether to keep a last window that hangs over the end of the padded input.
        padding_mode: What the padding holds: `"zeros"`, or copies of the input by `"reflect"`,
            `"symmetric"`, `"replicate"` or `"circular"`; or one of these for each spatial axis. It
            then takes part like any cell. With None it is empty.
        mask: True where an element takes part. It has as many axes as `x`, each of the same size or
            1. A window with no such element gives 0.
        axis: The pooled axes, in the array's order, in place of a `layout`. All others stay.
        layout: `"channels_last"` (the default), `"channels_first"`, or letters such as `"NCHW"`,
            which also give the number of spatial axes. Without `C`, `x` has no channel axis.
        implementation: The name of an implementation, such as `"native"` for the CPU kernels or
            `"xla"` for pure JAX. None picks the fastest.

    Returns:
        An array with the layout of `x`, and the dtype of `jnp.sum`.

    Examples:
        >>> jaxpool.sum_pool(jnp.arange(1, 6)[:, None], (2,), stride=1)[:, 0].tolist()
        [3, 5, 7, 9]
    """
    x = args.as_input("x", x)
    geometry = args.Geometry(kernel_size, stride, padding, dilation, ceil_mode, padding_mode)
    window = args.sliding_window(x, geometry, args.as_layout(layout, axis))
    request = args.as_request(implementation)
    return _sum_pool(x, args.as_mask(mask, x, window), window=window, request=request)


@public
def adaptive_avg_pool(
    x: ArrayLike,
    output_size: OutputSize,
    *,
    axis: PerAxis | None = None,
    layout: str | None = None,
    implementation: str | None = None,
) -> Array:
    """The average of each of a given number of bins.

    Of `o` bins over `n` cells, bin `i` is `[floor(i * n / o), ceil((i + 1) * n / o))`.

    Args:
        x: The input, of shape `(*batch, *spatial, C)`, or `(*batch, C, *spatial)` for channels
            first. There may be any number of batch axes.
        output_size: The result's spatial shape: one integer, or an entry for each axis, where None
            keeps that axis as it is. It may be larger than the input.
        axis: The pooled axes, in the array's order, in place of a `layout`. All others stay.
        layout: `"channels_last"` (the default), `"channels_first"`, or letters such as `"NCHW"`,
            which also give the number of spatial axes. Without `C`, `x` has no channel axis.
        implementation: The name of an implementation, such as `"native"` for the CPU kernels or
            `"xla"` for pure JAX. None picks the fastest.

    Returns:
        An array with the layout and dtype of `x`. Integers give the dtype of `jnp.mean`.

    Examples:
        >>> jaxpool.adaptive_avg_pool(jnp.arange(1.0, 6.0)[:, None], (3,))[:, 0].tolist()
        [1.5, 3.0, 4.5]
    """
    x = args.as_input("x", x)
    window = args.adaptive_window(x, output_size, args.as_layout(layout, axis))
    return _avg_pool(x, window=window, divisor="real", request=args.as_request(implementation))


@public
def global_avg_pool(
    x: ArrayLike,
    *,
    keepdims: bool = False,
    mask: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    axis: PerAxis | None = None,
    layout: str | None = None,
    implementation: str | None = None,
) -> Array:
    """The average over all spatial axes.

    Args:
        x: The input, of shape `(*batch, *spatial, C)`, or `(*batch, C, *spatial)` for channels
            first. There may be any number of batch axes.
        keepdims: Whether the spatial axes stay, with size 1.
        mask: True where an element takes part. It has as many axes as `x`, each of the same size or
            1. A window with no such element gives 0.
        weights: Non-negative numbers, shaped like a mask, for the average `sum(weights * x) /
            sum(weights)`. A total weight of 0 gives 0. They are differentiable.
        axis: The pooled axes, in the array's order, in place of a `layout`. All others stay.
        layout: `"channels_last"` (the default), `"channels_first"`, or letters such as `"NCHW"`,
            which also give the number of spatial axes. Without `C`, `x` has no channel axis.
        implementation: The name of an implementation, such as `"native"` for the CPU kernels or
            `"xla"` for pure JAX. None picks the fastest.

    Returns:
        Shape `(*batch, C)`, unless `keepdims` is true.

    Examples:
        >>> x = jnp.array([[1.0], [3.0], [jnp.nan]])
        >>> jaxpool.global_avg_pool(x, mask=~jnp.isnan(x), layout="LC").tolist()
        [2.0]
    """
    x = args.as_input("x", x)
    window, dropped = args.global_window(x, keepdims, args.as_layout(layout, axis))
    request = args.as_request(implementation)
    mask = args.as_mask(mask, x, window)
    arrays = mask, args.as_weights(weights, x, window, mask)
    return _avg_pool(x, *arrays, window=window, divisor="real", dropped=dropped, request=request)
