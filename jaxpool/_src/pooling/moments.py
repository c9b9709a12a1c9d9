"""The mean and the variance together: sliding and global."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxpool._src import arguments as args, operations as ops
from jaxpool._src.arguments import Padding, PerAxis, public
from jaxpool._src.geometry.cells import mask_planes, masked
from jaxpool._src.geometry.window import Window
from jaxpool._src.lowering.dispatch import Request
from jaxpool._src.numerics.dtypes import accumulator, mean_dtype
from jaxpool._src.pooling.totals import weighted_mean, weighted_totals
from jaxpool._src.primitive import apply, apply_masked
from jaxpool._src.staging import staged

_REAL = "the variance is defined here for real numbers"


class Moments(NamedTuple):
    """The result of `moments_pool` and `global_moments_pool`.

    Attributes:
        mean: The mean of each window.
        variance: The variance of the same cells, which is never negative.
    """

    mean: Array
    variance: Array

    @property
    def std(self) -> Array:
        """The root of the variance, with a gradient of 0 where that is 0."""
        varies = self.variance != 0
        return masked(jnp.sqrt(jnp.where(varies, self.variance, 1)), varies, 0)


Moments.__module__ = "jaxpool"


@staged
def _moments_pool(
    x: Array, mask: Array | None, *, operation: ops.WindowMoments, request: Request
) -> Moments:
    dtype = mean_dtype(x.dtype)
    mean, variance = apply_masked(request, operation, x.astype(accumulator(dtype)), mask)
    return Moments(mean.astype(dtype), variance.astype(dtype))


@staged
def _weighted_moments(
    x: Array, mask: Array | None, weights: Array, *, window: Window, request: Request
) -> Moments:
    """Takes a rough mean, corrects it, and adds up the squares about the result."""
    dtype = mean_dtype(x.dtype)
    x = masked(x.astype(accumulator(dtype)), mask, 0)
    weights = mask_planes(masked(weights.astype(x.dtype), mask, 0), window)
    # Weights that add up to 1 keep all products in range.
    shares = weighted_mean(weights, apply(request, ops.WindowSum(window), weights))
    largest = jnp.finfo(x.dtype).max

    def held(y: Array) -> Array:
        return jnp.nan_to_num(lax.stop_gradient(y))

    rough = held(weighted_totals(request, x, shares, window))
    # Differences of large numbers can overflow, and those of their halves cannot.
    scale = masked(jnp.ones_like(rough), jnp.abs(rough) < 1, 0.5)

    def less(centre: Array) -> Array:
        return masked(x * scale - centre * scale, mask, 0)

    shift = weighted_totals(request, less(rough), shares, window) / scale
    mean = rough + shift
    # Weighing before squaring keeps a large value of little weight from overflowing.
    deviation = less(held(mean))
    squares = apply(request, ops.WindowSum(window), deviation * shares * deviation)
    # What rounding took from the mean. Equal cells lose nothing, so any rest is then an error.
    rest = (rough - held(mean) + shift) * scale
    rest -= masked(lax.stop_gradient(rest), squares == 0, 0)
    variance = (squares - jnp.minimum(rest * rest, largest)) / (scale * scale)
    variance = masked(masked(variance, ~(variance < 0), 0), jnp.isfinite(mean), np.nan)
    return Moments(mean.astype(dtype), variance.astype(dtype))


@public
def moments_pool(
    x: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    *,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    padding_mode: str | Sequence[str] | None = None,
    correction: float = 0,
    mask: ArrayLike | None = None,
    axis: PerAxis | None = None,
    layout: str | None = None,
    implementation: str | None = None,
) -> Moments:
    """The mean and the variance of each sliding window.

    The variance stays accurate when the values are large and lie close together.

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
        correction: What is taken from the number of cells before the variance is divided by it: 0
            for the population's variance, and 1 for the sample's. The variance is 0 if that leaves
            nothing.
        mask: True where an element takes part. It has as many axes as `x`, each of the same size or
            1. A window with no such element gives 0.
        axis: The pooled axes, in the array's order, in place of a `layout`. All others stay.
        layout: `"channels_last"` (the default), `"channels_first"`, or letters such as `"NCHW"`,
            which also give the number of spatial axes. Without `C`, `x` has no channel axis.
        implementation: The name of an implementation, such as `"native"` for the CPU kernels or
            `"xla"` for pure JAX. None picks the fastest.

    Returns:
        The named tuple `(mean, variance)`. Both have the layout and dtype of `x`. Integers give the
        dtype of `jnp.mean`.

    Examples:
        >>> mean, variance = jaxpool.moments_pool(jnp.array([1.0, 3.0, 7.0]), 2, 1, layout="T")
        >>> mean.tolist(), variance.tolist()
        ([2.0, 5.0], [1.0, 4.0])
    """
    x = args.as_real(x, _REAL)
    geometry = args.Geometry(kernel_size, stride, padding, dilation, ceil_mode, padding_mode)
    window = args.sliding_window(x, geometry, args.as_layout(layout, axis))
    operation = ops.WindowMoments(window, correction=args.correction(correction))
    request = args.as_request(implementation)
    return _moments_pool(x, args.as_mask(mask, x, window), operation=operation, request=request)


@public
def global_moments_pool(
    x: ArrayLike,
    *,
    correction: float = 0,
    keepdims: bool = False,
    mask: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    axis: PerAxis | None = None,
    layout: str | None = None,
    implementation: str | None = None,
) -> Moments:
    """The mean and the variance over all spatial axes.

    The variance stays accurate when the values are large and lie close together.

    Args:
        x: The input, of shape `(*batch, *spatial, C)`, or `(*batch, C, *spatial)` for channels
            first. There may be any number of batch axes.
        correction: What is taken from the number of cells before the variance is divided by it: 0
            for the population's variance, and 1 for the sample's. The variance is 0 if that leaves
            nothing.
        keepdims: Whether the spatial axes stay, with size 1.
        mask: True where an element takes part. It has as many axes as `x`, each of the same size or
            1. A window with no such element gives 0.
        weights: Non-negative numbers, shaped like a mask, which weigh both averages. A total weight
            of 0 gives 0. They are differentiable, and need `correction=0`.
        axis: The pooled axes, in the array's order, in place of a `layout`. All others stay.
        layout: `"channels_last"` (the default), `"channels_first"`, or letters such as `"NCHW"`,
            which also give the number of spatial axes. Without `C`, `x` has no channel axis.
        implementation: The name of an implementation, such as `"native"` for the CPU kernels or
            `"xla"` for pure JAX. None picks the fastest.

    Returns:
        The named tuple `(mean, variance)`. Both have shape `(*batch, C)`, unless `keepdims` is
        true, and the dtype of `x`. Integers give the dtype of `jnp.mean`.

    Examples:
        >>> x = jnp.array([10000.0, 10001.0, 10002.0])
        >>> mean, variance = jaxpool.global_moments_pool(x, correction=1, layout="T")
        >>> mean.item(), variance.item()
        (10001.0, 1.0)
    """
    x = args.as_real(x, _REAL)
    window, dropped = args.global_window(x, keepdims, args.as_layout(layout, axis))
    correction, request = args.correction(correction, weights), args.as_request(implementation)
    mask = args.as_mask(mask, x, window)
    weights = args.as_weights(weights, x, window, mask)
    if weights is not None:
        return _weighted_moments(x, mask, weights, window=window, dropped=dropped, request=request)
    operation = ops.WindowMoments(window, correction=correction)
    return _moments_pool(x, mask, operation=operation, dropped=dropped, request=request)
