"""Checks of quantized arrays, scales, zero points and integer bounds."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src import arguments as args
from jaxpool._src.arguments import Operand, type_error, value_error
from jaxpool._src.geometry.window import Window
from jaxpool._src.numerics.dtypes import is_float
from jaxpool._src.numerics.integers import saturate

DTYPES = tuple(map(np.dtype, (np.uint8, np.int8, np.int16, np.int32)))
DTYPE_NAMES = "uint8, int8, int16 or int32"


class Quantization(NamedTuple):
    """The array arguments of a quantized pooling call; None where one was left out."""

    zero_point: Any
    scale: Any
    output_scale: Any
    output_zero_point: Any
    output_min: Any
    output_max: Any


def as_quantized(value: Any) -> Operand:
    x = args.as_operand("x", value)
    if x.dtype not in DTYPES:
        way_out = "Use jaxpool.quantize." if is_float(x.dtype) else "Convert it with astype."
        raise type_error(f"x must have the dtype {DTYPE_NAMES}, got {x.dtype}. {way_out}")
    return x


def as_floats(value: Any) -> Operand:
    x = args.as_operand("x", value)
    if not is_float(x.dtype):
        raise type_error(
            f"x must hold floats, got {x.dtype}. Fake quantization takes real values; the "
            "functions without fake_ in their names take or give integers."
        )
    return x


def as_dtype(value: Any) -> np.dtype:
    try:
        dtype = None if value is None else jnp.dtype(value)
    except TypeError:
        raise type_error(f"dtype must be {DTYPE_NAMES}, got {value!r}.") from None
    if dtype is None or dtype not in DTYPES:
        raise type_error(f"dtype must be {DTYPE_NAMES}, got {dtype}.")
    return dtype


def required(name: str, value: Any) -> Any:
    """A zero point or a scale that cannot be left out."""
    if value is None:
        wanted = "a positive number" if name == "scale" else "an integer, such as 0"
        raise type_error(f"{name} must be {wanted}, got None.")
    return value


def quantizing_dtype(x: Operand) -> type[np.floating]:
    """The float dtype in which `x` is divided by its scale."""
    return np.float64 if jax.dtypes.canonicalize_dtype(x.dtype) == np.float64 else np.float32


def checked_scale(name: str, scale: Operand, dtype: type[np.floating] = np.float32) -> Operand:
    """A scale in the float dtype that it is used in, where it must be positive and normal."""
    if scale.dtype.kind in "bc":
        raise type_error(f"{name} must be a real number, got dtype {scale.dtype}.")
    numbers, limits = args.concrete(scale), np.finfo(dtype)
    if numbers is not None:
        exact = numbers.astype(np.float64)
        if not ((exact >= limits.smallest_normal) & (exact <= limits.max)).all():
            raise value_error(
                f"{name}={numbers} must be finite and positive in {limits.dtype}. Use a value "
                f"from {limits.smallest_normal:.2g} to {limits.max:.2g}."
            )
    return scale.astype(dtype)


def _require_integers(name: str, value: Operand) -> None:
    if value.dtype.kind not in "iu":
        raise type_error(
            f"{name} must be an integer, got dtype {value.dtype}. It is a quantized value, which "
            "jaxpool.quantize gives for a real one."
        )


def _narrowed(value: Operand, dtype: np.dtype) -> Operand:
    """NumPy integers as the nearest in `dtype`, before JAX can cut 64 bits down to 32."""
    if not isinstance(value, np.ndarray):
        return value
    limits = np.iinfo(dtype)
    return np.asarray(np.clip(value.astype(np.float64), limits.min, limits.max), dtype)


def checked_zero_point(name: str, zero_point: Operand, dtype: np.dtype) -> Operand:
    _require_integers(name, zero_point)
    numbers, limits = args.concrete(zero_point), np.iinfo(dtype)
    if numbers is not None and ((numbers < limits.min) | (numbers > limits.max)).any():
        raise value_error(
            f"{name}={numbers} is outside the range of {dtype}. Use a value from {limits.min} to "
            f"{limits.max}."
        )
    return _narrowed(zero_point, dtype)


def _checked_bound(name: str, bound: Operand | None, dtype: np.dtype) -> Operand | None:
    """A bound may be looser than the dtype's range, but must leave some of it."""
    if bound is None:
        return None
    _require_integers(name, bound)
    numbers, limits = args.concrete(bound), np.iinfo(dtype)
    if numbers is not None:
        excluding = numbers > limits.max if name == "output_min" else numbers < limits.min
        if excluding.any():
            raise value_error(
                f"{name}={numbers} leaves no value in the range of {dtype}. Use a value from "
                f"{limits.min} to {limits.max}."
            )
    return _narrowed(bound, dtype)


def checked_quantization(
    given: Quantization, x: Operand, dtype: np.dtype, window: Window
) -> Quantization:
    """The arguments for pooling integers of `dtype`, in the shape of `x`."""

    def scale(name: str, value: Any) -> Operand | None:
        if value is None:
            return None
        return checked_scale(name, args.as_per_channel(name, value, x, window))

    def zero_point(name: str, value: Any) -> Operand:
        return checked_zero_point(name, args.as_per_channel(name, value, x, window), dtype)

    if given.output_scale is not None and dtype == np.int32:
        raise value_error(
            "output_scale is not supported for int32, since float32 cannot hold its values. Leave "
            "output_scale out, or use dequantize, avg_pool and quantize."
        )
    if given.output_scale is not None and given.scale is None:
        raise value_error("output_scale needs the input's scale as well. Pass scale.")
    low, high = args.as_bounds(given.output_min, given.output_max, x, window)
    shifted = given.output_zero_point is not None
    return Quantization(
        zero_point("zero_point", required("zero_point", given.zero_point)),
        scale("scale", given.scale),
        scale("output_scale", given.output_scale),
        zero_point("output_zero_point", given.output_zero_point) if shifted else None,
        _checked_bound("output_min", low, dtype),
        _checked_bound("output_max", high, dtype),
    )


def aligned(parameter: Array, ndim: int, dtype: np.dtype) -> Array:
    """A parameter with `ndim` axes. Integers become int32 within the range of `dtype`.

    Traced values cannot be checked, so they saturate rather than wrap around.
    """
    if jnp.issubdtype(parameter.dtype, jnp.integer):
        parameter = saturate(parameter, dtype).astype(np.int32)
    return lax.expand_dims(parameter, range(ndim - parameter.ndim))


def clamped(y: Array, given: Quantization) -> Array:
    """The integers `y`, within the output's bounds."""
    for bound, keep in ((given.output_min, jnp.maximum), (given.output_max, jnp.minimum)):
        if bound is not None:
            y = keep(y, aligned(jnp.asarray(bound), y.ndim, y.dtype).astype(y.dtype))
    return y
