"""Checks of the arguments that may be traced."""

import itertools
import re
from collections.abc import Mapping
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpool._src.arguments.caller import type_error, value_error
from jaxpool._src.geometry.window import Plane, Shape
from jaxpool._src.numerics.dtypes import is_float
from jaxpool._src.replay import note_read

# An argument that stays in NumPy if it came that way, so that checking it never traces.
Operand: TypeAlias = Array | np.ndarray

_NO_ORDER = "complex numbers have no order"


def _is_pair_of_results(value: Any) -> bool:
    """Whether `value` is a mean and a variance, or looks like values and their indices."""
    if not (isinstance(value, tuple) and len(value) == 2):
        return False
    if not all(getattr(part, "ndim", 0) and hasattr(part, "dtype") for part in value):
        return False
    first, second = (str(part.dtype).removeprefix("torch.") for part in value)
    moments = getattr(value, "_fields", None) == ("mean", "variance")
    return moments or (first != second and second in ("int32", "int64"))


def _converted(name: str, value: Any) -> Operand:
    kind = type(value).__name__
    if name in ("x", "values") and _is_pair_of_results(value):
        parts = ", ".join(getattr(value, "_fields", ("values", "indices")))
        raise type_error(
            f"{name} is a pair of results, not an array. Unpack it first, as in `{parts} = ...`."
        )
    if isinstance(value, Mapping):
        raise type_error(f"{name} must be an array, got a {kind}. Pass one of its entries.")
    traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))
    try:
        array = jnp.asarray(value) if traced else np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        if isinstance(value, tuple | list):
            raise value_error(f"{name} is not a rectangular array: {error}") from None
        hint = " Wrap the call in keras.layers.Lambda." * ("Keras" in kind)
        raise type_error(f"{name} must be an array, got a {kind}.{hint}") from error
    # JAX reads the bytes of any other order as if they were native.
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def as_operand(name: str, value: Any) -> Operand:
    """An array of numbers, with none of NumPy's 64-bit values cut short yet."""
    if isinstance(value, np.ma.MaskedArray):
        raise type_error(
            f"{name} is a NumPy masked array, whose mask would be lost. Pass {name}.filled(0), and "
            "the elements that take part as mask= where the function has it."
        )
    array = value if isinstance(value, jax.Array) else _converted(name, value)
    dtype = array.dtype
    if not (isinstance(dtype, np.dtype) and (dtype.kind in "biuc" or is_float(dtype))):
        got = f"dtype {dtype}" if hasattr(value, "dtype") else type(value).__name__
        raise type_error(
            f"{name} must be an array of booleans, integers or floats of 16 bits or more, "
            f"got {got}."
        )
    return array


def as_input(name: str, value: Any) -> Operand:
    """The array to pool, refused if JAX would wrap its 64-bit integers around."""
    array = as_operand(name, value)
    narrow = jax.dtypes.canonicalize_dtype(array.dtype)
    if isinstance(array, np.ndarray) and array.dtype.kind in "iu" and narrow != array.dtype:
        limits = np.iinfo(narrow)
        for extreme in (array.min(initial=0), array.max(initial=0)):
            if not limits.min <= extreme <= limits.max:
                raise value_error(
                    f"{name} holds {extreme}, which does not fit {narrow}. Turn on jax_enable_x64, "
                    "or pass floats."
                )
    return array


def as_real(value: Any, reason: str = _NO_ORDER) -> Operand:
    """The array to pool, for a function that takes no complex numbers."""
    return require_real("x", as_input("x", value), reason)


def require_real(name: str, x: Operand, reason: str = _NO_ORDER) -> Operand:
    if x.dtype.kind == "c":
        raise type_error(
            f"{name} has dtype {x.dtype}, but {reason}. Use jnp.abs({name}) or {name}.real."
        )
    return x


def require_broadcast(name: str, value: Operand, shape: Shape, wanted: str) -> None:
    pairs = zip(reversed(value.shape), reversed(shape), strict=False)
    if value.ndim > len(shape) or any(size not in (1, full) for size, full in pairs):
        raise value_error(
            f"{name} has shape {value.shape}, which does not broadcast to {shape}. {wanted}"
        )


def _with_axes(name: str, shape: Shape, x: Operand, plane: Plane) -> str:
    """How to index an array of `shape` so that it broadcasts to `x`, best along the pooled axes."""

    def fit(dims: tuple[int, ...]) -> tuple[bool, int]:
        fits = all(size in (1, x.shape[dim]) for size, dim in zip(shape, dims, strict=True))
        return fits, len(set(dims) & set(plane.dims))

    dims = max(itertools.combinations(range(-x.ndim, 0), len(shape)), key=fit)
    index = ", ".join(":" if dim in dims else "None" for dim in range(-x.ndim, 0))
    index = re.sub(r"^(:, )+(?=None(, None)*$)", "..., ", index)
    return f"{name}[{re.sub('(, :)+$', '', index)}]"


def require_like(name: str, value: Operand, x: Operand, plane: Plane) -> None:
    """Checks the shape of a mask or of weights."""
    if value.ndim != x.ndim:
        advice = "Take its extra axes out."
        if value.ndim < x.ndim:
            advice = f"Give it axes of size 1, as in {_with_axes(name, value.shape, x, plane)}."
        raise value_error(
            f"{name} has shape {value.shape}, but needs as many axes as x, of shape {x.shape}. "
            + advice
        )
    require_broadcast(name, value, x.shape, "Each of its axes has the size of x's, or 1.")


def as_mask(value: Any, x: Operand, plane: Plane) -> Operand | None:
    if value is None:
        return None
    mask = as_operand("mask", value)
    if mask.dtype.kind not in "biu":
        raise type_error(
            f"mask must be boolean or integer, got {mask.dtype}. Pass mask != 0, or weights= for a "
            "weighted average."
        )
    require_like("mask", mask, x, plane)
    return mask if mask.dtype == np.bool_ else mask.astype(bool)


def as_per_channel(name: str, value: Any, x: Operand, window: Plane) -> Operand:
    """A scalar, or an array that varies only along the batch and channel axes of `x`."""
    array = require_real(name, as_operand(name, value))
    per_channel = "(C,)" if window.channels_last else f"(C{', 1' * window.rank})"
    require_broadcast(
        name,
        array,
        window.with_spatial(x.shape, (1,) * window.rank),
        f"It cannot vary along a spatial axis; one value for each channel has shape {per_channel}.",
    )
    return array


def concrete(value: Operand | None) -> np.ndarray | None:
    """The numbers in `value`, or None if it is absent or traced."""
    note_read(value)
    return None if value is None or isinstance(value, jax.core.Tracer) else np.asarray(value)


def as_bounds(
    output_min: Any, output_max: Any, x: Operand, window: Plane
) -> tuple[Operand | None, Operand | None]:
    """The clamp bounds, refused if they are concrete and NaN or crossed."""
    given = {"output_min": output_min, "output_max": output_max}
    low, high = (
        None if value is None else as_per_channel(name, value, x, window)
        for name, value in given.items()
    )
    lows, highs = concrete(low), concrete(high)
    for name, numbers in zip(given, (lows, highs), strict=True):
        if numbers is not None and np.isnan(numbers).any():
            raise value_error(f"{name}={numbers} holds NaN. Pass None for no bound.")
    if lows is not None and highs is not None and (lows > highs).any():
        raise value_error(f"output_min={lows} is above output_max={highs}. Swap them.")
    return low, high


def as_ids(name: str, value: Any) -> Operand:
    """Integers as int32, where any that does not fit becomes negative and so stays out of range."""
    ids = as_operand(name, value)
    # NumPy takes an empty list for floats.
    ids = ids.astype(np.int32) if ids.size == 0 else ids
    if ids.dtype.kind not in "iu":
        raise type_error(f"{name} must hold integers, got {ids.dtype}. Pass {name}.astype(int).")
    narrow = ids if ids.dtype == np.int32 else ids.astype(np.int32)
    if ids.dtype.itemsize < 8:
        return narrow
    return (np if isinstance(ids, np.ndarray) else jnp).where(ids >> 31 == 0, narrow, np.int32(-1))
