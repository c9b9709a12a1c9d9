"""Lp pooling, without overflow or underflow."""

import functools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxpool._src import arguments as args, operations as ops
from jaxpool._src.arguments import Padding, PerAxis, public, value_error
from jaxpool._src.geometry.cells import masked, may_be_empty
from jaxpool._src.geometry.window import Window
from jaxpool._src.lowering.dispatch import Request
from jaxpool._src.numerics.dtypes import accumulator, mean_dtype
from jaxpool._src.numerics.monoids import Order
from jaxpool._src.primitive import apply, apply_masked
from jaxpool._src.staging import staged

# Rounding errors grow with p in the gradient, and with 1 / p in the value.
_LARGEST_P = 1024


def _root(total: Array, p: float) -> Array:
    """`total ** (1 / p)`, to within rounding at any magnitude."""
    # The dtype holds `1 / p` inexactly, and the logarithm of the total magnifies that error.
    held_p, held_inverse = (Fraction(float(total.dtype.type(value))) for value in (p, 1 / p))
    lost = float(1 / held_p - held_inverse) * math.log(2)
    root = total ** (1 / p)
    return root * (1 + lost * jnp.frexp(total)[1].astype(total.dtype)) if lost else root


@functools.partial(jax.custom_jvp, nondiff_argnums=(1, 2))
def _plain_norm(x: Array, p: float, window_sum: Callable[[Array], Array]) -> Array:
    """For `p` up to 1, where no power can leave the floating-point range."""
    return window_sum(jnp.abs(x)) if p == 1 else _root(window_sum(jnp.abs(x) ** p), p)


@_plain_norm.defjvp
def _plain_norm_jvp(
    p: float, window_sum: Callable[[Array], Array], primals: tuple[Array], tangents: tuple[Array]
) -> tuple[Array, Array]:
    """The derivative by a cell is `sign(x) * (|x| / norm) ** (p - 1)`, and 0 at 0."""
    [x], [tangent] = primals, tangents
    norm = _plain_norm(x, p, window_sum)
    # A window whose norm is not finite has NaN slopes. That NaN comes from the norm and not from
    # the cell, so that a cell which lies in no window keeps a gradient of 0.
    zero_or_nan = norm - norm
    tangent, x = jnp.where(x == 0, 0.0, tangent), jnp.where(jnp.isfinite(x), x, 0.0)

    def weight(y: Array) -> Array:
        # Zeros are replaced before the power, to keep NaN out of higher derivatives.
        return jnp.ones_like(y) if p == 1 else jnp.where(y == 0, 1.0, jnp.abs(y)) ** (p - 1)

    return norm, window_sum(jnp.sign(x) * weight(x) * tangent) / (weight(norm) + zero_or_nan)


@staged
def _lp_pool(
    x: Array,
    mask: Array | None,
    *,
    window: Window,
    p: float,
    request: Request,
) -> Array:
    dtype = mean_dtype(x.dtype)
    x = x.astype(dtype if math.isinf(p) else accumulator(dtype))
    if math.isinf(p):
        # `jnp.abs` has slope 1 at zero and -1 at NaN.
        sizes = jnp.where(x == 0, 0.0, jnp.where(x < 0, -x, x))
        if mask is None and not window.has_modes and any(map(may_be_empty, window.axes)):
            # With a mask, a window without a cell gives 0.
            mask = jnp.ones((1,) * x.ndim, bool)
        extreme = ops.WindowMax(window, Order.MAX if p > 0 else Order.MIN)
        return apply_masked(request, extreme, sizes, mask)
    x = masked(x, mask, 0)
    window = window.without_zeros()
    if p > 1:
        return apply(request, ops.WindowNorm(window, p), x).astype(dtype)
    window_sum = functools.partial(apply, request, ops.WindowSum(window))
    return _plain_norm(x, p, window_sum).astype(dtype)


@public
def lp_pool(
    x: ArrayLike,
    p: float,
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
    """The norm `sum(|x| ** p) ** (1 / p)` of each sliding window.

    It overflows only if the norm itself does, and its gradient is 0 at every zero element.

    Args:
        x: The input, of shape `(*batch, *spatial, C)`, or `(*batch, C, *spatial)` for channels
            first. There may be any number of batch axes.
        p: A static number from 1/1024 to 1024, or `math.inf` for the largest `|x|`, or
            `-math.inf` for the smallest.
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
            which also give the number of spatial axes. Without `C`, there is no channel axis.
        implementation: The name of an implementation, such as `"native"` for the CPU kernels or
            `"xla"` for pure JAX. None picks the fastest.

    Returns:
        An array with the layout and dtype of `x`. Integers give the dtype of `jnp.mean`.

    Examples:
        >>> jaxpool.lp_pool(jnp.array([[3.0], [-4.0]]), 2, (2,)).tolist()
        [[5.0]]
    """
    x, p = args.as_real(x, "the norm is defined here for real numbers"), args.real("p", p)
    if not (1 / _LARGEST_P <= p <= _LARGEST_P or math.isinf(p)):
        raise value_error(
            f"p={p:g} must be positive, from 1/{_LARGEST_P} to {_LARGEST_P}, or ±math.inf."
        )
    geometry = args.Geometry(kernel_size, stride, padding, dilation, ceil_mode, padding_mode)
    window = args.sliding_window(x, geometry, args.as_layout(layout, axis))
    mask, request = args.as_mask(mask, x, window), args.as_request(implementation)
    return _lp_pool(x, mask, window=window, p=p, request=request)
