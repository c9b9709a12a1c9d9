"""Generalised mean (GeM) pooling.

A power is only ever taken of a *ratio*: a value over the largest of its plane. So it cannot
overflow, and the mean of the powers lies between one over the number of cells and 1.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero
from jax.typing import ArrayLike

from jaxpool._src import arguments as args, operations as ops
from jaxpool._src.arguments import Operand, PerAxis, public, type_error, value_error
from jaxpool._src.geometry.cells import divisors, mask_planes, masked
from jaxpool._src.geometry.window import Sliding, Window
from jaxpool._src.lowering.dispatch import Request
from jaxpool._src.numerics.dtypes import accumulator, mean_dtype
from jaxpool._src.pooling.totals import flattened
from jaxpool._src.primitive import apply, apply_masked
from jaxpool._src.staging import staged

# Whole powers up to this are products, which are much faster than exponentials.
_MULTIPLIED = 8
# Rounding errors grow with 1 / p.
_LEAST_P = 2**-10


def _inverse_power_of_two(x: Array) -> Array:
    """A normal power of two that brings a positive `x` near to 1."""
    limits, bits = jnp.finfo(x.dtype), x.view(f"i{x.dtype.itemsize}")
    exponent = jnp.maximum(2 * (limits.maxexp - 1) - (bits >> limits.nmant), 1)
    return (exponent << limits.nmant).view(x.dtype)


class _Powers:
    """The ratios of positive values, their powers, and the mean of the powers `p`.

    `p` is an array, and `whole` is the same number if that is small and whole.
    """

    def __init__(
        self,
        request: Request,
        window: Window,
        whole: int | None,
        x: Array,
        p: Array,
        count: Array,
        largest: Array,
    ) -> None:
        self.whole, self.p, self.count = whole, p, count
        self.sum = functools.partial(apply, request, ops.WindowSum(window))
        self.largest = largest
        self.usable = (self.largest > 0) & jnp.isfinite(self.largest)
        largest = masked(self.largest, self.usable, 1)
        # A power of two scales exactly. Below p = 1, a ratio that underflowed would still matter.
        scale = masked(_inverse_power_of_two(largest), p >= 1, 1)
        self.scaled, self.top = x * scale, largest * scale
        self.live = self.usable & (self.scaled > 0)
        self.mean = masked(self.average(self.power(0)), self.usable, 1)
        self.root = self.mean ** (1 / p)

    def average(self, terms: Array) -> Array:
        return self.sum(terms) / self.count

    def logarithm(self) -> Array:
        """Of the ratio, or 0 for a cell that adds nothing."""
        return jnp.log(jnp.where(self.live, self.scaled, self.top)) - jnp.log(self.top)

    def power(self, less: int) -> Array:
        """The ratio to the power `p - less`."""
        ratio = masked(self.scaled, self.usable, 0) * (1 / self.top)
        if self.whole is not None:
            return ratio ** (self.whole - less)
        # A ratio of 0 has no logarithm. Its powers 0 and 1 still have a value and a slope.
        exponent = self.p - less
        at_zero = jnp.where(exponent == 0, 1.0, masked(ratio, exponent == 1, 0))
        return jnp.where(self.live, jnp.exp(exponent * self.logarithm()), at_zero)

    def result(self) -> Array:
        return self.largest * self.root


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _power_mean(powers: Callable[..., _Powers], *arrays: Array) -> Array:
    return powers(*arrays).result()


def _power_mean_jvp(
    powers: Callable[..., _Powers], primals: tuple[Array, ...], tangents: tuple[Array, ...]
) -> tuple[Array, Array]:
    """Written in ratios too, since the chain rule would pass through the scale and back."""
    of, (by_x, by_p, *_) = powers(*primals), tangents
    slope = jnp.zeros_like(of.root)
    if not isinstance(by_x, SymbolicZero):
        slope = of.average(of.power(1) * by_x) * (of.root / of.mean)
    if not isinstance(by_p, SymbolicZero):
        spread = of.average(of.power(0) * of.logarithm()) / of.mean - jnp.log(of.mean) / of.p
        slope += of.result() * (spread / of.p) * by_p
    return of.result(), slope


_power_mean.defjvp(_power_mean_jvp, symbolic_zeros=True)


@staged
def _gem_pool(
    x: Array,
    p: Array,
    mask: Array | None,
    *,
    window: Window,
    whole: int | None,
    eps: float,
    request: Request,
) -> Array:
    dtype = mean_dtype(x.dtype)
    x, p = x.astype(accumulator(dtype)), lax.expand_dims(p, range(x.ndim - p.ndim))
    result_shape = window.with_spatial(x.shape, window.outs)
    p, flat = p.astype(x.dtype), window
    mask = None if mask is None else mask_planes(mask, window)
    if window.adjacent:
        flat = Window([Sliding.over_all(window.cells)], window.dims[-1:])
        x, p, mask = jax.tree.map(lambda array: flattened(array, window), (x, p, mask))
    if mask is None:
        count = divisors(flat, "real", x.ndim).astype(x.dtype)
    else:
        count = apply(request, ops.WindowSum(flat), mask.astype(x.dtype))

    def raised(y: Array) -> Array:
        # `jnp.maximum` would halve the gradient of a value that equals `eps`.
        return masked(y, ~(y < eps), eps)

    largest = raised(apply_masked(request, ops.WindowMax(flat), lax.stop_gradient(x), mask))
    arrays = masked(raised(x), mask, 0), p, jnp.maximum(count, 1), masked(largest, count > 0, 0)
    y = _power_mean(functools.partial(_Powers, request, flat, whole), *arrays)
    return y.astype(dtype).reshape(result_shape)


def _as_exponent(value: Any, x: Operand, window: Window) -> tuple[Operand, int | None]:
    """`p`, and the same as an integer if it is one small whole number."""
    p = args.widened(args.as_per_channel("p", value, x, window))
    if p.dtype == np.bool_:
        raise type_error(f"p must be a positive number, got {value!r}.")
    numbers = args.concrete(p)
    if numbers is None:
        return p, None
    limits = np.finfo(np.float32)
    if not ((numbers >= _LEAST_P) & (numbers.astype(float) <= limits.max)).all():
        raise value_error(
            f"p={numbers} must be positive and finite, and at least 1/{1 / _LEAST_P:g}. For the "
            "maximum, use global_max_pool."
        )
    is_whole = numbers.size == 1 and numbers.item() in range(1, _MULTIPLIED + 1)
    return p, int(numbers.item()) if is_whole else None


@public
def global_gem_pool(
    x: ArrayLike,
    p: ArrayLike = 3.0,
    *,
    eps: float = 1e-6,
    keepdims: bool = False,
    mask: ArrayLike | None = None,
    axis: PerAxis | None = None,
    layout: str | None = None,
    implementation: str | None = None,
) -> Array:
    """The generalised mean `mean(maximum(x, eps) ** p) ** (1 / p)` over all spatial axes.

    It is the average at `p = 1`, and nears the maximum as `p` grows. No step overflows.

    Args:
        x: The input, of shape `(*batch, *spatial, C)`, or `(*batch, C, *spatial)` for channels
            first. There may be any number of batch axes.
        p: The exponent, from 1/1024 up: a scalar, or one for each channel or example. It may be
            traced, and is differentiable.
        eps: A static number that is not negative. Smaller values are raised to it, and get no
            gradient.
        keepdims: Whether the spatial axes stay, with size 1.
        mask: True where an element takes part. It has as many axes as `x`, each of the same size or
            1. A window with no such element gives 0.
        axis: The pooled axes, in the array's order, in place of a `layout`. All others stay.
        layout: `"channels_last"` (the default), `"channels_first"`, or letters such as `"NCHW"`,
            which also give the number of spatial axes. Without `C`, `x` has no channel axis.
        implementation: The name of an implementation, such as `"native"` for the CPU kernels or
            `"xla"` for pure JAX. None picks the fastest.

    Returns:
        Shape `(*batch, C)`, unless `keepdims` is true, and the dtype of `x`. Integers give the
        dtype of `jnp.mean`.

    Examples:
        >>> round(jaxpool.global_gem_pool(jnp.array([1.0, 7.0]), 2, layout="T").item(), 5)
        5.0
    """
    x = args.as_real(x)
    window, dropped = args.global_window(x, keepdims, args.as_layout(layout, axis))
    eps = args.real("eps", eps)
    if not 0 <= eps < math.inf:
        raise value_error(f"eps={eps:g} must be finite and not negative.")
    p, whole = _as_exponent(p, x, window)
    mask, request = args.as_mask(mask, x, window), args.as_request(implementation)
    return _gem_pool(
        x, p, mask, window=window, whole=whole, eps=eps, dropped=dropped, request=request
    )
