"""Between real values and quantized integers."""

from typing import Any

import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jaxpool._src import arguments as args
from jaxpool._src.arguments import Operand, public
from jaxpool._src.lowering.dispatch import Request
from jaxpool._src.numerics.integers import Wide, round_to_integers
from jaxpool._src.quantized import stepwise
from jaxpool._src.quantized.arguments import (
    aligned,
    as_dtype,
    as_quantized,
    checked_scale,
    checked_zero_point,
    quantizing_dtype,
    required,
)
from jaxpool._src.staging import staged


def _parameter(name: str, value: Any, x: Operand) -> Operand:
    array = args.as_operand(name, required(name, value))
    hint = "One value for each channel has shape (C,) for channels last, and (C, 1, 1) for NCHW."
    args.require_broadcast(name, array, x.shape, hint)
    return array


def checked_parameters(
    x: Operand, scale: Any, zero_point: Any, dtype: np.dtype, real: type[np.floating]
) -> tuple[Operand, Operand]:
    """A scale in `real` and a zero point in `dtype`, both of which broadcast to `x`."""
    return (
        checked_scale("scale", _parameter("scale", scale, x), real),
        checked_zero_point("zero_point", _parameter("zero_point", zero_point, x), dtype),
    )


def to_integers(
    request: Request, x: Array, scale: Array, zero_point: Array, dtype: np.dtype
) -> Array:
    steps = stepwise.divide(request, x.astype(scale.dtype), aligned(scale, x.ndim, dtype))
    return round_to_integers(steps, aligned(zero_point, x.ndim, dtype), dtype)


def to_steps(x: Array, zero_point: Array, real: np.dtype) -> Array:
    """`x - zero_point`, rounded once to the float dtype `real`."""
    zero_point = aligned(zero_point, x.ndim, x.dtype)
    if x.dtype == np.int32 and real == np.float32:
        return Wide.of(x).minus(zero_point).to_float32()
    return x.astype(real) - zero_point.astype(real)


def to_reals(x: Array, scale: Array, zero_point: Array) -> Array:
    scale = aligned(scale, x.ndim, x.dtype).astype(np.float32)
    return to_steps(x, zero_point, scale.dtype) * scale


@staged
def _quantize(
    x: Array, scale: Array, zero_point: Array, *, dtype: np.dtype, request: Request
) -> Array:
    return to_integers(request, x, scale, zero_point, dtype)


@staged
def _dequantize(x: Array, scale: Array, zero_point: Array, *, request: Request) -> Array:
    return to_reals(x, scale, zero_point)


@public
def quantize(x: ArrayLike, scale: ArrayLike, zero_point: ArrayLike, dtype: DTypeLike) -> Array:
    """`x / scale`, rounded with halves to even, plus `zero_point`.

    The result saturates at the ends of the dtype's range, and NaN gives `zero_point`. The division
    is in float32, or in float64 for a float64 `x` with x64 on. Integers have no gradient, so
    train through `fake_quantize`.

    Args:
        x: Real values, of any shape.
        scale: The real size of one step: positive, and a scalar or an array that broadcasts to `x`.
        zero_point: The integer that stands for 0, likewise.
        dtype: `uint8`, `int8`, `int16` or `int32`.

    Examples:
        >>> jaxpool.quantize(jnp.array([-1.0, 0.25, 0.75, 99.0]), 0.5, 128, jnp.uint8).tolist()
        [126, 128, 130, 255]
    """
    x, dtype = args.as_operand("x", x), as_dtype(dtype)
    args.require_real("x", x, "only real numbers can be quantized")
    real = quantizing_dtype(x)
    if isinstance(x, np.ndarray):
        # With x64 off, JAX would wrap int64 around. Too large a float64 saturates, as infinity.
        with np.errstate(over="ignore"):
            x = x.astype(real, copy=False)
    parameters = checked_parameters(x, scale, zero_point, dtype, real)
    return _quantize(x, *parameters, dtype=dtype, request=args.as_request(None))


@public
def dequantize(x: ArrayLike, scale: ArrayLike, zero_point: ArrayLike) -> Array:
    """`scale * (x - zero_point)` in float32. The subtraction never wraps around.

    Args:
        x: Quantized values of any shape: `uint8`, `int8`, `int16` or `int32`.
        scale: The real size of one step: positive, and a scalar or an array that broadcasts to `x`.
        zero_point: The integer that stands for 0, given in the same way.

    Examples:
        >>> jaxpool.dequantize(jnp.array([126, 128, 255], jnp.uint8), 0.5, 128).tolist()
        [-1.0, 0.0, 63.5]
    """
    x = as_quantized(x)
    parameters = checked_parameters(x, scale, zero_point, x.dtype, np.float32)
    return _dequantize(x, *parameters, request=args.as_request(None))
