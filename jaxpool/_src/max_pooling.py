"""Max and min pooling: sliding, adaptive and global."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxpool._src.array_args import Operand, as_input, as_mask, is_float, require_real
from jaxpool._src.caller import public
from jaxpool._src.cells import masked, plane_indices
from jaxpool._src.maximum import any_unmasked, maximum, maximum_and_winner
from jaxpool._src.planning import Plan, adaptive_plan, global_plan, sliding_plan
from jaxpool._src.staging import staged
from jaxpool._src.static_args import OutputSize, Padding, PerAxis, flag


def as_ordered(value: Any) -> Operand:
    """The input of a selection, which must not be complex."""
    x = as_input("x", value)
    require_real("x", x)
    return x


@staged
def _max_pool(x: Array, mask: Array | None, *, plan: Plan) -> Array:
    return maximum(x, mask, plan)


@staged
def _max_pool_with_indices(x: Array, mask: Array | None, *, plan: Plan) -> tuple[Array, Array]:
    values, winner = maximum_and_winner(x, mask, plan)
    return values, plane_indices(winner, plan.window)


@staged
def _min_pool(x: Array, mask: Array | None, *, plan: Plan) -> Array:
    # Unlike negation, inverting the bits reverses the order of integers without overflow.
    mirror = jnp.negative if is_float(x.dtype) else jnp.invert
    values = mirror(maximum(mirror(x), mask, plan.fused()))
    return values if mask is None else masked(values, any_unmasked(mask, plan), 0)


@public
def max_pool(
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
    """The maximum of each sliding window.

    Padding never wins, and a NaN always does. The whole gradient goes to the first of equal maxima.

    Args:
        x: Shape `(*batch, *spatial, C)`, or `(*batch, C, *spatial)` for channels first.
        kernel_size: The window's size: one integer, or one for each spatial axis.
        stride: The step between windows. None means `kernel_size`.
        padding: An integer, an integer or a `(low, high)` pair for each axis, `"VALID"`, `"SAME"`
            or `"SAME_LOWER"`.
        dilation: The step between the cells of one window.
        ceil_mode: Whether to keep a last window that hangs over the end.
        mask: Non-zero where an element takes part. It has as many axes as `x`, each of the same
            size or 1. A window with no such element gives 0.
        layout: `"channels_last"` (the default), `"channels_first"`, or letters such as `"NCHW"`.
        implementation: `"native"`, `"xla"` or `"reference"`. None picks the fastest.

    Returns:
        An array with the layout and dtype of `x`, and the spatial shape given by `pooled_size`.

    Examples:
        >>> x = jnp.arange(16).reshape(4, 4, 1)
        >>> jaxpool.max_pool(x, (3, 3), stride=2, ceil_mode=True)[..., 0].tolist()
        [[10, 11], [14, 15]]
    """
    x = as_ordered(x)
    plan = sliding_plan(
        x, kernel_size, stride, padding, dilation, ceil_mode, layout, implementation
    )
    return _max_pool(x, as_mask(mask, x), plan=plan)


@public
def max_pool_with_indices(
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
) -> tuple[Array, Array]:
    """The maximum of each sliding window, and where it lies. Arguments are as in `max_pool`.

    Returns:
        The values, and int32 indices of the same shape. An index is the winner's row-major position
        in its own spatial plane, or -1 if nothing competes. The first of equal maxima wins, or else
        the last NaN.

    Examples:
        >>> x = jnp.array([[1.0], [3.0], [2.0], [0.0]])
        >>> values, indices = jaxpool.max_pool_with_indices(x, (2,))
        >>> values[:, 0].tolist(), indices[:, 0].tolist()
        ([3.0, 2.0], [1, 2])
    """
    x = as_ordered(x)
    plan = sliding_plan(
        x, kernel_size, stride, padding, dilation, ceil_mode, layout, implementation
    )
    return _max_pool_with_indices(x, as_mask(mask, x), plan=plan)


@public
def min_pool(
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
    """The minimum of each sliding window. Arguments and rules mirror those of `max_pool`.

    Examples:
        >>> jaxpool.min_pool(jnp.array([[1], [3], [2], [0]]), (2,))[:, 0].tolist()
        [1, 0]
    """
    x = as_ordered(x)
    plan = sliding_plan(
        x, kernel_size, stride, padding, dilation, ceil_mode, layout, implementation
    )
    return _min_pool(x, as_mask(mask, x), plan=plan)


@public
def adaptive_max_pool(
    x: ArrayLike,
    output_size: OutputSize,
    *,
    layout: str | None = None,
    implementation: str | None = None,
) -> Array:
    """The maximum of each adaptive bin. Bins and arguments are as in `adaptive_avg_pool`.

    Examples:
        >>> jaxpool.adaptive_max_pool(jnp.arange(1, 6)[:, None], (3,))[:, 0].tolist()
        [2, 4, 5]
    """
    x = as_ordered(x)
    return _max_pool(x, None, plan=adaptive_plan(x, output_size, layout, implementation))


@public
def adaptive_max_pool_with_indices(
    x: ArrayLike,
    output_size: OutputSize,
    *,
    layout: str | None = None,
    implementation: str | None = None,
) -> tuple[Array, Array]:
    """The values of `adaptive_max_pool`, with indices as in `max_pool_with_indices`.

    Examples:
        >>> _, indices = jaxpool.adaptive_max_pool_with_indices(jnp.arange(1, 6)[:, None], (3,))
        >>> indices[:, 0].tolist()
        [1, 3, 4]
    """
    x = as_ordered(x)
    plan = adaptive_plan(x, output_size, layout, implementation)
    return _max_pool_with_indices(x, None, plan=plan)


@public
def global_max_pool(
    x: ArrayLike,
    *,
    keepdims: bool = False,
    mask: ArrayLike | None = None,
    layout: str | None = None,
    implementation: str | None = None,
) -> Array:
    """The maximum over all spatial axes. Arguments and shapes are as in `global_avg_pool`.

    Unlike `jnp.max`, it gives the whole gradient to the first of equal maxima.

    Examples:
        >>> jaxpool.global_max_pool(jnp.arange(8).reshape(2, 2, 2), layout="HWC").tolist()
        [6, 7]
    """
    x = as_ordered(x)
    plan = global_plan(x, layout, implementation)
    dropped = () if flag("keepdims", keepdims) else plan.window.dims
    return _max_pool(x, as_mask(mask, x), plan=plan).squeeze(dropped)
