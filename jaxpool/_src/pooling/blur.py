"""Blur pooling: a low-pass filter along each spatial axis, and then a stride."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxpool._src import arguments as args, operations as ops
from jaxpool._src.arguments import Operand, Padding, PerAxis, public, value_error
from jaxpool._src.geometry.cells import along
from jaxpool._src.geometry.window import Window
from jaxpool._src.lowering.dispatch import Request
from jaxpool._src.numerics.dtypes import accumulator, mean_dtype
from jaxpool._src.primitive import apply
from jaxpool._src.staging import staged

# Making the binomial filter takes time by the square of its length.
_LONGEST = 4096


def _binomial(length: int) -> list[float]:
    row = [1]
    for i in range(1, length):
        row.append(row[-1] * (length - i) // i)
    return [entry / (1 << length - 1) for entry in row]


@staged
def _blur_pool(x: Array, coefficients: Array | None, *, blur: ops.Blur, request: Request) -> Array:
    if x.dtype.kind == "c":
        parts = (_blur_pool(y, coefficients, blur=blur, request=request) for y in (x.real, x.imag))
        return lax.complex(*parts)
    window, dtype = blur.window, mean_dtype(x.dtype)
    if coefficients is None:
        filters = [np.array(_binomial(length)) for length in window.kernels]
        joined = jnp.asarray(np.concatenate(filters), accumulator(dtype))
    else:
        joined = jnp.tile(coefficients.astype(accumulator(dtype)), window.rank)
    return apply(request, blur, x.astype(dtype), along(joined, window.dims[0], x.ndim))


def _as_coefficients(value: Any, window: Window) -> Operand:
    coefficients = args.as_operand("coefficients", value)
    args.require_real("coefficients", coefficients, "the filter must be real")
    if {(length,) for length in window.kernels} != {coefficients.shape}:
        raise value_error(
            f"coefficients has shape {coefficients.shape}, but kernel_size is {window.kernels}. "
            "It is one vector of kernel_size numbers, which filters every spatial axis in turn."
        )
    return args.widened(coefficients)


@public
def blur_pool(
    x: ArrayLike,
    kernel_size: PerAxis = 3,
    stride: PerAxis | None = 2,
    padding: Padding | None = None,
    *,
    coefficients: ArrayLike | None = None,
    padding_mode: str | Sequence[str] = "reflect",
    axis: PerAxis | None = None,
    layout: str | None = None,
    implementation: str | None = None,
) -> Array:
    """Antialiased downsampling: a filter along each spatial axis, added up in at least float32.

    Args:
        x: The input, of shape `(*batch, *spatial, C)`, or `(*batch, C, *spatial)` for channels
            first. There may be any number of batch axes.
        kernel_size: The filter's length, at most 4096: one integer, or one for each spatial axis.
        stride: The step between windows, given in the same way. None means `kernel_size`.
        padding: The cells added at both ends of each axis: an integer, an integer or a `(low,
            high)` pair for each axis, `"VALID"`, `"SAME"`, `"SAME_LOWER"` or `"CAUSAL"`. None means
            `((kernel_size - 1) // 2, kernel_size // 2)`.
        coefficients: A vector of `kernel_size` numbers, which weigh a window's cells in order. They
            are used as given, and are differentiable. None means the binomial filter that sums to
            1, such as `[1, 2, 1] / 4`.
        padding_mode: What the padding holds: `"zeros"`, or copies of the input by `"reflect"`,
            `"symmetric"`, `"replicate"` or `"circular"`; or one of these for each spatial axis.
        axis: The pooled axes, in the array's order, in place of a `layout`. All others stay.
        layout: `"channels_last"` (the default), `"channels_first"`, or letters such as `"NCHW"`,
            which also give the number of spatial axes. Without `C`, `x` has no channel axis.
        implementation: The name of an implementation, such as `"native"` for the CPU kernels or
            `"xla"` for pure JAX. None picks the fastest.

    Returns:
        An array with the layout and dtype of `x`. Integers give the dtype of `jnp.mean`.

    Examples:
        >>> jaxpool.blur_pool(jnp.array([0.0, 4.0, 8.0, 0.0]), layout="T").tolist()
        [2.0, 5.0]
    """
    x = args.as_input("x", x)
    padding_rule = args.centred if padding is None else padding
    geometry = args.Geometry(kernel_size, stride, padding_rule, padding_mode=padding_mode)
    window = args.sliding_window(x, geometry, args.as_layout(layout, axis))
    if max(window.kernels) > _LONGEST:
        raise value_error(f"kernel_size={window.kernels} is above the limit of {_LONGEST}.")
    if padding_mode is None:
        raise value_error(
            'padding_mode=None would leave the filter without cells at the border. Use "reflect", '
            '"symmetric", "replicate", "circular" or "zeros".'
        )
    given = None if coefficients is None else _as_coefficients(coefficients, window)
    blur, request = ops.Blur(window), args.as_request(implementation)
    return _blur_pool(x, given, blur=blur, request=request)
