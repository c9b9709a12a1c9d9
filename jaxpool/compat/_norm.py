"""PyTorch's Lp formula, which takes no absolute values, without its overflow and underflow."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jaxpool
from jaxpool._src import arguments as args, operations as ops
from jaxpool._src.arguments import value_error
from jaxpool._src.geometry.cells import counts, masked, uniform_divisor
from jaxpool._src.geometry.window import Window
from jaxpool._src.lowering.dispatch import Request
from jaxpool._src.numerics.dtypes import accumulator, mean_dtype
from jaxpool._src.pooling.totals import weighted_mean
from jaxpool._src.primitive import apply
from jaxpool._src.staging import convertible, staged


def lp_pool(input: Any, norm_type: Any, options: dict[str, Any]) -> Array:
    """`(mean(x ** p) * cells) ** (1 / p)` over the windows that `options` give to jaxpool."""
    x, p = args.as_real(input), args.real("norm_type", norm_type)
    if not (1 / 1024 <= abs(p) <= 1024 or math.isinf(p)):
        raise value_error(f"norm_type={p:g} must be from 1/1024 to 1024 in size, or infinite.")
    geometry = args.Geometry(options["kernel_size"], options["stride"], 0, 1, options["ceil_mode"])
    window = args.sliding_window(x, geometry, args.as_layout(options["layout"]))
    is_cut = uniform_divisor(window, "real") is None
    if math.isinf(p) or (p > 0 and p % 2 == 0 and not is_cut):
        return jaxpool.lp_pool(x, p, **options)
    request = args.as_request(None)
    return _signed_norm(jnp.asarray(x), p=p, window=window, options=options, request=request)


@convertible
def _signed_norm(
    x: Array, *, p: float, window: Window, options: dict[str, Any], request: Request
) -> Array:
    dtype = mean_dtype(x.dtype)
    x = x.astype(accumulator(dtype))

    def root(x: Array) -> Array:
        return _root_of_powers(x, p, options)

    by_chain_rule = p == 1 or (p > 0 and p % 2 != 1)
    y = root(x) if by_chain_rule else _with_slopes(root, p, window)(x)
    if uniform_divisor(window, "real") is None:
        # A window that ceil mode cuts short is scaled up to a whole one.
        y *= (window.cells / counts(window, y.ndim, padded=False).astype(y.dtype)) ** (1 / p)
    return y.astype(dtype)


def _root_of_powers(x: Array, p: float, options: dict[str, Any]) -> Array:
    """Each window's `sum(x ** p) ** (1 / p)`, with a gradient of 0 where that sum is 0."""
    if p < 0:
        return 1 / _root_of_powers(1 / x, -p, options)
    if p == 1:
        total = jaxpool.sum_pool(x, **options)
        return jnp.where(total == 0, 0, total)
    if p % 2 == 0:
        return jaxpool.lp_pool(x, p, **options)
    if p % 2 != 1:
        return jaxpool.lp_pool(jnp.where(x < 0, np.nan, x), p, **options)
    # An odd power keeps the sign, so the negative cells take a share away from the positive ones.
    plus, minus = (jaxpool.lp_pool(jnp.maximum(y, 0), p, **options) for y in (x, -x))
    cancel = (plus == minus) & jnp.isfinite(plus)
    share = jnp.where(cancel, 0, minus) / jnp.where(cancel, 1, plus)
    return jnp.where(cancel, 0, plus * (1 - share ** int(p)) ** (1 / p))


def _with_slopes(
    root: Callable[[Array], Array], p: float, window: Window
) -> Callable[[Array], Array]:
    """Gives `root` the slopes `(x / root) ** (p - 1)`, and 0 where it is 0.

    The chain rule would pass through inverses and their squares, which can be out of range.
    """
    function = jax.custom_jvp(root)

    @function.defjvp
    def _(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
        [x], y = primals, function(*primals)
        cells, scale = (_inverse(x), _inverse(y)) if p < 0 else (x, y)
        slopes = ops.RatioSum(window, abs(p - 1), signed=p % 2 == 0)
        # With the largest number as its scale, no ratio of such a window is infinite.
        operands = *tangents, cells, masked(scale, scale != 0, float(jnp.finfo(y.dtype).max))
        total = _ratio_sum(*operands, operation=slopes, request=args.as_request(None))
        return y, masked(total, scale != 0, 0)

    return function


def _inverse(x: Array) -> Array:
    """`1 / x`, or 0 for 0."""
    return weighted_mean((x != 0).astype(x.dtype), x)


@staged
def _ratio_sum(*operands: Array, operation: ops.RatioSum, request: Request) -> Array:
    return apply(request, operation, *operands)
