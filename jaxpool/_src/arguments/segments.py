"""Checks of segment ids, and of the weights of cells in segments."""

from typing import Any

import numpy as np

from jaxpool._src.arguments.arrays import (
    Operand,
    as_ids,
    as_operand,
    concrete,
    require_broadcast,
    require_real,
)
from jaxpool._src.arguments.caller import value_error
from jaxpool._src.arguments.layout import Layout, as_plane, describe, require_countable
from jaxpool._src.arguments.weights import checked_weights, widened
from jaxpool._src.geometry.symbolic import is_static
from jaxpool._src.geometry.window import Plane, Shape


def as_segments(
    x: Operand, segment_ids: Any, weights: Any, form: Layout
) -> tuple[Plane, Operand, Operand | None]:
    """The pooled axes, which may be empty, and the ids and the weights once they fit `x`."""
    plane, ids = as_plane(x, form), as_ids("segment_ids", segment_ids)
    if not plane.adjacent:
        raise value_error(
            f"axis={tuple(form.axis or ())} must name axes that lie next to each other, since one "
            "axis of segments takes their place. Move them together with jnp.moveaxis."
        )
    require_countable(plane.sizes)
    channels_first = form.has_channels and not form.channels_last
    shape = (*x.shape[: plane.dims[0] - channels_first], *plane.sizes)
    _require_each_cell("segment_ids", ids, shape, x, plane, form)
    if weights is None:
        return plane, ids, None
    factors = require_real("weights", as_operand("weights", weights), "only real ones are allowed")
    if factors.ndim == x.ndim:
        require_broadcast("weights", factors, x.shape, "Each axis has the size of x's, or 1.")
    else:
        _require_each_cell("weights", factors, shape, x, plane, form)
    return plane, ids, widened(factors)


def with_all_axes(shape: Shape, ndim: int, plane: Plane) -> Shape:
    """The shape of ids or weights, with a size of 1 for each axis of the input that it lacks."""
    at = len(shape) if plane.channels_last else len(shape) - plane.rank
    return (*shape[:at], *[1] * (ndim - len(shape)), *shape[at:])


def require_shares(weights: Operand, ids: Operand, count: int, ndim: int, plane: Plane) -> None:
    """Checks concrete weights of an average, apart from those of cells that are left out."""
    numbers, known = concrete(weights), concrete(ids)
    if numbers is None:
        return
    numbers = numbers.reshape(with_all_axes(numbers.shape, ndim, plane))
    if known is None or not is_static(count):
        # Any cell may turn out to be left out, and padding often holds NaN.
        kept = numbers == numbers
    else:
        kept = ((known >= 0) & (known < count)).reshape(with_all_axes(known.shape, ndim, plane))
    checked_weights(np.where(kept, numbers, np.zeros((), numbers.dtype)))


def _require_each_cell(
    name: str, array: Operand, shape: Shape, x: Operand, plane: Plane, form: Layout
) -> None:
    if array.ndim == len(shape) and array.shape[-plane.rank :] == plane.sizes:
        return require_broadcast(name, array, shape, "Each batch axis has the size of x's, or 1.")
    wanted = "up to its last pooled axis" if form.axis else "without its channel axis"
    advice, axes = describe(x, plane.rank, form), tuple(range(array.ndim))[-plane.rank :]
    if name == "weights":
        advice = f"It may also have as many axes as x, of shape {x.shape}."
    elif len(axes) == plane.rank and array.shape[axes[0] :] == x.shape[axes[0] : array.ndim]:
        axis = axes[0] if plane.rank == 1 else axes
        advice = f"x has shape {x.shape}; to pool the axes that the ids end with, pass axis={axis}."
    raise value_error(
        f"{name} has shape {array.shape}, but needs the shape of x {wanted}, {shape}. Batch axes "
        f"may have size 1. {advice}"
    )
