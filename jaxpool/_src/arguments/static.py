"""Static arguments, as users type them, turned into plain values or clear errors."""

import math
import numbers
import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeAlias, TypeVar, cast

import jax
import numpy as np
from jax import export

from jaxpool._src.arguments.caller import type_error, value_error
from jaxpool._src.geometry.symbolic import is_static
from jaxpool._src.geometry.window import Divisor

# The types of static arguments, which `jaxpool` exports for users' own annotations.
Int: TypeAlias = int | np.integer[Any]
PerAxis: TypeAlias = Int | Sequence[Int] | np.ndarray
OutputSize: TypeAlias = Int | Sequence[Int | None] | np.ndarray
Padding: TypeAlias = str | Int | Sequence[Int | Sequence[Int]] | np.ndarray

T = TypeVar("T")

# Sizes, positions and indices are int32 on every device.
INT32_LIMIT = 2**31


def require_static(name: str, value: Any) -> None:
    if isinstance(value, jax.core.Tracer):
        raise type_error(
            f"{name} is traced ({jax.typeof(value)}), but it must be static. Close over it, or "
            "name it in jax.jit's static_argnames."
        )


def _scalar(name: str, value: Any) -> Any:
    """A static value, with NumPy and JAX scalars turned into Python's."""
    require_static(name, value)
    if isinstance(value, np.generic | np.ndarray | jax.Array) and value.ndim == 0:
        return value.item()
    return value


def integer(name: str, value: Any, *, minimum: int | None = None) -> int:
    number = _scalar(name, value)
    if isinstance(number, bool) or not isinstance(number, numbers.Integral):
        raise type_error(f"{name} takes integers, got {value!r} ({type(value).__name__}).")
    if minimum is not None and int(number) < minimum:
        raise value_error(f"{name} must be at least {minimum}, got {number}.")
    return operator.index(number)


def dimension(name: str, value: Any) -> int:
    """The size of an axis, which may be symbolic."""
    return cast(int, value) if export.is_symbolic_dim(value) else integer(name, value, minimum=1)


def real(name: str, value: Any) -> float:
    number = _scalar(name, value)
    if isinstance(number, bool) or not isinstance(number, numbers.Real):
        raise type_error(f"{name} must be a real number, got {value!r} ({type(value).__name__}).")
    try:
        return float(number)
    except OverflowError:
        raise value_error(f"{name} is too large for a float. Infinity is math.inf.") from None


def flag(name: str, value: Any) -> bool:
    """A boolean; 0 and 1 count, since ONNX stores its flags that way."""
    number = _scalar(name, value)
    if not isinstance(number, int) or number not in (0, 1):
        raise type_error(f"{name} must be True or False, got {value!r}.")
    return bool(number)


def choice(name: str, value: Any, options: Collection[str]) -> str | None:
    """None, or the option that `value` spells in any letter case."""
    if value is None:
        return None
    require_static(name, value)
    listed = ", ".join(f'"{option}"' for option in options)
    if not isinstance(value, str):
        raise type_error(f"{name} must be a string, one of {listed}; got {value!r}.")
    for option in options:
        if option.lower() == value.lower():
            return option
    raise value_error(f"{name}={value!r} is unknown. Use one of {listed}.")


def divisor(count_include_pad: Any, divisor_override: Any) -> Divisor:
    counted: Divisor = "padded" if flag("count_include_pad", count_include_pad) else "real"
    if divisor_override is None:
        return counted
    divisor = integer("divisor_override", divisor_override)
    if not 0 < abs(divisor) < INT32_LIMIT:
        raise value_error(
            f"divisor_override={divisor} must be non-zero and below 2**31 in size. Pass None to "
            "divide by the number of cells."
        )
    return divisor


def correction(value: Any, weights: object = None) -> float:
    """What a variance takes from its number of cells."""
    number = real("correction", value)
    if not 0 <= number < math.inf:
        raise value_error(
            f"correction={value} must be finite and not negative; it is usually 0 or 1."
        )
    if weights is not None and number:
        raise value_error(
            f"weights need correction=0, got {number:g}: a total weight is no count of cells."
        )
    return number


def _entries(name: str, value: Any) -> Sequence[Any] | None:
    """The entries of a sequence or array, or None for a single value."""
    require_static(name, value)
    if isinstance(value, np.ndarray | jax.Array):
        return value.tolist() if value.ndim else None
    return value if isinstance(value, Sequence) and not isinstance(value, str | bytes) else None


def per_axis(name: str, value: Any, parse: Callable[[str, Any], T]) -> T | list[T]:
    """One parsed value for all axes, or a list with one for each."""
    entries = _entries(name, value)
    if entries is None:
        return parse(name, value)
    if not entries:
        raise value_error(f"{name}={value!r} is empty. Give one entry for each spatial axis.")
    return [parse(name, entry) for entry in entries]


def positive(name: str, value: Any) -> int:
    return integer(name, value, minimum=1)


def padding_pair(name: str, value: Any) -> tuple[int, int]:
    """The `(low, high)` padding of one axis."""
    entries = _entries(name, value)
    if entries is not None and len(entries) != 2:
        raise value_error(f"each entry of {name} is an integer or (low, high), got {value!r}.")
    low, high = (integer(name, side, minimum=0) for side in entries or (value, value))
    return low, high


def for_each_axis(value: T | list[T], rank: int) -> list[T]:
    return value if isinstance(value, list) else [value] * rank


def require_int32(what: str, count: int) -> None:
    if is_static(count) and count >= INT32_LIMIT:
        raise value_error(
            f"{what} has {count} cells, and the limit is 2**31 - 1. Pool it in smaller pieces."
        )
