"""Checks of the weights of an average."""

from typing import Any

import jax
import numpy as np

from jaxpool._src.arguments.arrays import Operand, as_operand, concrete, require_like, require_real
from jaxpool._src.arguments.caller import value_error
from jaxpool._src.geometry.window import Plane

_REAL = "an average needs real ones"


def checked_weights(weights: Operand) -> Operand:
    """Real weights, refused if they are concrete and one is negative or NaN."""
    require_real("weights", weights, _REAL)
    numbers = concrete(weights)
    if numbers is not None and not (numbers >= 0).all():
        raise value_error(
            f"weights must not be negative or NaN, but hold {numbers[~(numbers >= 0)][0]}. For "
            "attention scores, pass jax.nn.softmax of them."
        )
    if numbers is not None and numbers.dtype == np.float64:
        largest = numbers.max(initial=0)
        limits = np.finfo(jax.dtypes.canonicalize_dtype(np.float64))
        if largest and not float(limits.smallest_normal) <= largest <= float(limits.max):
            raise value_error(
                f"the largest of the weights is {largest:g}, which does not fit {limits.dtype}. "
                "Divide them by it."
            )
    return weights


def as_weights(value: Any, x: Operand, plane: Plane, mask: Operand | None) -> Operand | None:
    """Weights that are shaped like a mask for `x`. Those that `mask` leaves out may be anything."""
    if value is None:
        return None
    weights = as_operand("weights", value)
    require_like("weights", weights, x, plane)
    require_real("weights", weights, _REAL)
    numbers = concrete(weights)
    if numbers is None:
        return weights
    if mask is None:
        checked_weights(numbers)
    elif (kept := concrete(mask)) is not None:
        shared = tuple(dim for dim, size in enumerate(numbers.shape) if size == 1)
        checked_weights(np.where(kept.any(shared, keepdims=True), numbers, numbers.dtype.type(0)))
    return widened(weights)


def widened(value: Operand) -> Operand:
    """Turns 64-bit integers from the host into floats, since JAX would wrap them around."""
    is_long = isinstance(value, np.ndarray) and value.dtype in (np.int64, np.uint64)
    return value.astype(np.float64) if is_long else value
