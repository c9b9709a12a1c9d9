"""Padding modes for any back end: its own lowering, on a padded copy."""

from dataclasses import replace
from typing import Any

from jax import Array

from jaxpool._src import operations as ops
from jaxpool._src.backends.protocol import Lower, Target, applying
from jaxpool._src.backends.shared.wide_padding import by_taps
from jaxpool._src.geometry.cells import masked
from jaxpool._src.geometry.padding import growth, is_wide, pad, padded_window, plane_indices
from jaxpool._src.numerics.dtypes import accumulator
from jaxpool._src.operations.base import Arrays


def on_padded_copy(
    lower: Lower, operation: ops.WithMode[Any], target: Target, x: Array, *others: Array
) -> Array | Arrays:
    """Computes `operation` with the lowering that `lower` gives for its inner operation."""
    inner, window, mode = operation.inner, operation.window, operation.mode
    apply, on_copy = applying(lower, target), operation.over(padded_window(window)).inner

    def padded(array: Array, fill: float = 0) -> Array:
        return pad(array, window, mode, fill, sharded=target.partitioned)

    # Indices need no copy, but they make the partitioner collect a sharded axis.
    by_indices = is_wide(window) or (growth(window) > 2 and not target.partitioned)
    if isinstance(inner, ops.AtWinners) and by_indices:
        move = ops.Gather(window) if isinstance(inner, ops.Take) else ops.Scatter(window)
        return apply(move, x, plane_indices(others[0], window, mode))
    if is_wide(window):
        return by_taps(operation, x, *others)
    if not isinstance(inner, ops.AtWinners | ops.WindowSpread | ops.Weighted):
        return apply(on_copy, padded(x), *(padded(mask, 1) for mask in others))

    # A cell and its copies are added up before they are rounded.
    wide, mask = x.astype(accumulator(x.dtype)), None
    if isinstance(inner, ops.Weighted):
        others = padded(others[0]), others[1]
    if not inner.backward:
        return apply(on_copy, padded(wide), *others).astype(x.dtype)
    if isinstance(on_copy, ops.WindowSpread) and others:
        on_copy, mask, others = replace(on_copy, masked=False), others[0], ()
    folded = operation.apply_transpose(padded, apply(on_copy, wide, *others))
    return masked(folded.astype(x.dtype), mask, 0)
