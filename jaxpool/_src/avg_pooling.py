"""Average and sum pooling: sliding, adaptive and global."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxpool._src import primitives
from jaxpool._src import static_args as args
from jaxpool._src.array_args import Operand, as_bounds, as_input, as_mask, require_real
from jaxpool._src.caller import public
from jaxpool._src.cells import counts, divide, mask_planes
from jaxpool._src.dtypes import accumulator, mean_dtype
from jaxpool._src.planning import Plan, adaptive_plan, global_plan, sliding_plan
from jaxpool._src.staging import staged
from jaxpool._src.static_args import Int, OutputSize, Padding, PerAxis
from jaxpool._src.window import Divisor


def as_divisor(count_include_pad: Any, divisor_override: Any) -> Divisor:
    counted: Divisor = "padded" if args.flag("count_include_pad", count_include_pad) else "real"
    return args.divisor_override(divisor_override) or counted


def _as_float(bound: Operand | None) -> Operand | None:
    """Widens a bound from the host, since JAX would wrap a 64-bit integer around."""
    return bound.astype(np.float64) if isinstance(bound, np.ndarray) else bound


def _divided_sum(x: Array, mask: Array | None, plan: Plan, divisor: Divisor) -> Array:
    """Each window's sum over its real, unmasked cells, divided, in the dtype of `x`."""
    if x.dtype.kind == "c":
        return lax.complex(*(_divided_sum(part, mask, plan, divisor) for part in (x.real, x.imag)))
    if mask is None:
        return primitives.window_sum(x, plan=plan, divisor=divisor)
    window, wide = plan.window, accumulator(x.dtype)
    planes = mask_planes(mask, window)
    if not isinstance(divisor, str):
        return primitives.window_sum(x, planes, plan=plan.fused(), divisor=divisor)

    count = primitives.window_sum(planes.astype(wide), plan=plan, divisor=1)
    if divisor == "padded":
        padding = counts(window, x.ndim, padded=True) - counts(window, x.ndim, padded=False)
        count += padding.astype(wide)
    total = primitives.window_sum(x.astype(wide), planes, plan=plan.fused(), divisor=1)
    return divide(total, jnp.maximum(count, 1)).astype(x.dtype)


@staged
def _avg_pool(
    x: Array,
    mask: Array | None = None,
    low: Array | None = None,
    high: Array | None = None,
    *,
    plan: Plan,
    divisor: Divisor,
) -> Array:
    dtype = mean_dtype(x.dtype)
    clamped = low is not None or high is not None
    # A clamp comes before the rounding, so that it cuts the same gradients in any dtype.
    wide = accumulator(dtype) if clamped else dtype
    plan = plan if wide == x.dtype else plan.fused()
    y = _divided_sum(x.astype(wide), mask, plan, divisor)
    # `jnp.clip` would halve the gradient of a result that lies exactly on a bound.
    for bound, beyond in ((low, jnp.less), (high, jnp.greater)):
        if bound is not None:
            limit = jnp.broadcast_to(bound.astype(wide), y.shape)
            y = jnp.where(beyond(y, limit), limit, y)
    return y.astype(dtype)


@staged
def _sum_pool(x: Array, mask: Array | None, *, plan: Plan) -> Array:
    dtype = jax.eval_shape(jnp.sum, jax.ShapeDtypeStruct((1,), x.dtype)).dtype
    return _divided_sum(x.astype(dtype), mask, plan, 1)


@public
def avg_pool(
    x: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    *,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: Int | None = None,
    output_min: ArrayLike | None = None,
    output_max: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    layout: str | None = None,
    implementation: str | None = None,
) -> Array:
    """The average of each sliding window, added up in at least float32.

    Args:
        x: Shape `(*batch, *spatial, C)`, or `(*batch, C, *spatial)` for channels first.
        kernel_size: As in `max_pool`, like `stride`, `padding`, `dilation`, `ceil_mode`, `layout`
            and `implementation`.
        count_include_pad: Whether padding counts in the divisor. True is PyTorch's default; ONNX,
            TensorFlow and Keras mean False. Ceil mode's overhang never counts.
        divisor_override: A fixed divisor, in place of the count.
        output_min: A lower bound on the result: a scalar, or one for each channel or example.
        output_max: An upper bound, likewise.
        mask: As in `max_pool`. Masked elements are neither added nor counted.

    Returns:
        An array with the layout of `x`, and its dtype; integers give the dtype of `jnp.mean`.

    Examples:
        >>> x = jnp.arange(1.0, 7.0)[:, None]
        >>> jaxpool.avg_pool(x, (3,), stride=2, padding=1, ceil_mode=True)[:, 0].tolist()
        [1.0, 3.0, 5.0, 3.0]
    """
    x = as_input("x", x)
    plan = sliding_plan(
        x, kernel_size, stride, padding, dilation, ceil_mode, layout, implementation
    )
    low, high = map(_as_float, as_bounds(output_min, output_max, x, plan.window))
    if low is not None or high is not None:
        require_real("x", x, "output_min and output_max need real numbers")
    divisor = as_divisor(count_include_pad, divisor_override)
    return _avg_pool(x, as_mask(mask, x), low, high, plan=plan, divisor=divisor)


@public
def sum_pool(
    x: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    *,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    mask: ArrayLike | None = None,
    layout: str | None = None,
    implementation: str | None = None,
) -> Array:
    """The sum of each sliding window, in the dtype of `jnp.sum`. Arguments are as in `max_pool`.

    Examples:
        >>> jaxpool.sum_pool(jnp.arange(1, 6)[:, None], (2,), stride=1)[:, 0].tolist()
        [3, 5, 7, 9]
    """
    x = as_input("x", x)
    plan = sliding_plan(
        x, kernel_size, stride, padding, dilation, ceil_mode, layout, implementation
    )
    return _sum_pool(x, as_mask(mask, x), plan=plan)


@public
def adaptive_avg_pool(
    x: ArrayLike,
    output_size: OutputSize,
    *,
    layout: str | None = None,
    implementation: str | None = None,
) -> Array:
    """The average of each of a given number of bins.

    Of `o` bins over `n` cells, bin `i` is `[floor(i * n / o), ceil((i + 1) * n / o))`.

    Args:
        x: Shape `(*batch, *spatial, C)`, or `(*batch, C, *spatial)` for channels first.
        output_size: The result's spatial shape: one integer, or an entry for each axis, where None
            keeps that axis as it is. It may be larger than the input.
        layout: As in `max_pool`, like `implementation`.

    Examples:
        >>> jaxpool.adaptive_avg_pool(jnp.arange(1.0, 6.0)[:, None], (3,))[:, 0].tolist()
        [1.5, 3.0, 4.5]
    """
    x = as_input("x", x)
    return _avg_pool(x, plan=adaptive_plan(x, output_size, layout, implementation), divisor="real")


@public
def global_avg_pool(
    x: ArrayLike,
    *,
    keepdims: bool = False,
    mask: ArrayLike | None = None,
    layout: str | None = None,
    implementation: str | None = None,
) -> Array:
    """The average over all spatial axes.

    Args:
        x: Shape `(*batch, *spatial, C)`, or `(*batch, C, *spatial)` for channels first.
        keepdims: Whether the spatial axes stay, with size 1.
        mask: As in `max_pool`, like `implementation`.
        layout: As in `max_pool`. Its letters give the number of spatial axes, unless the function's
            name does, as in `global_avg_pool2d`.

    Returns:
        Shape `(*batch, C)`, unless `keepdims`.

    Examples:
        >>> x = jnp.array([[1.0], [3.0], [jnp.nan]])
        >>> jaxpool.global_avg_pool(x, mask=~jnp.isnan(x), layout="LC").tolist()
        [2.0]
    """
    x = as_input("x", x)
    plan = global_plan(x, layout, implementation)
    dropped = () if args.flag("keepdims", keepdims) else plan.window.dims
    return _avg_pool(x, as_mask(mask, x), plan=plan, divisor="real").squeeze(dropped)
