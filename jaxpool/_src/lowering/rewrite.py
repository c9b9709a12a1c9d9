"""Expresses an operation by simpler ones, where a back end's rule does not take it as it is.

Layouts, padding modes, masks and composite operations are rewritten here, for every back end. Each
rewrite hands its parts to `apply`, which dispatches them anew.
"""

import operator
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxpool._src import operations as ops
from jaxpool._src.backends.plain.wide_padding import IN_PARTS
from jaxpool._src.backends.protocol import Feature, Rule, Target
from jaxpool._src.backends.xla.cpu import Cpu
from jaxpool._src.geometry.cells import masked
from jaxpool._src.geometry.padding import growth, is_wide, pad, padded_window
from jaxpool._src.geometry.sources import plane_indices
from jaxpool._src.geometry.window import spatial_dims
from jaxpool._src.numerics.division import divide, divide_in_lowering
from jaxpool._src.numerics.dtypes import accumulator, is_float
from jaxpool._src.operations.base import Apply, Arrays, Composite, OverPlanes


def better_dims(operation: object, ndim: int, target: Target) -> tuple[int, ...] | None:
    """Where the spatial axes should be moved before a back end is chosen, if anywhere."""
    if not isinstance(operation, OverPlanes):
        return None
    plane = operation.plane
    if not plane.adjacent:
        return spatial_dims(plane.rank, -plane.dims[0] - plane.rank)
    # XLA's CPU compiler runs every convolution with the channels last, and transposes around it.
    # Ours cancel those, so a channels-first model then moves no data for the sake of its pools.
    channels_first = not plane.channels_last and ndim > plane.rank
    if channels_first and target.stored_channels_last and isinstance(operation, ops.Windowed):
        return spatial_dims(plane.rank, 1)
    return None


def moved(apply: Apply, operation: Any, dims: tuple[int, ...], *operands: Array) -> Arrays:
    """Computes an operation over planes with its spatial axes at `dims`."""
    given = operation.plane.dims
    results = apply(operation.at(dims), *(jnp.moveaxis(x, given, dims) for x in operands))
    return [jnp.moveaxis(y, dims, given) for y in jax.tree.leaves(results)]


def compute(
    apply: Apply, target: Target, rule: Rule | None, operation: Any, *operands: Array
) -> Array | Arrays:
    """Takes one feature off an operation, or else runs its rule, or expands it if it has none."""
    features = _features(operation)
    if not features or (rule and any(features in handled for handled in rule.handles)):
        return rule.compute(operation, *operands) if rule else operation.expand(apply, *operands)
    if Feature.COUNT in features:
        return _over_counts(apply, target, operation, *operands)
    # Going backward, a mask is one pass over the result, which needs no padding.
    if Feature.MASK in features and (operation.backward or Feature.MODE not in features):
        return _WITHOUT_MASK[type(operation)](apply, replace(operation, masked=False), *operands)
    return _without_modes(apply, target, operation, *operands)


def _features(operation: object) -> Feature:
    present = {
        Feature.MASK: isinstance(operation, ops.Maskable) and operation.masked,
        Feature.COUNT: isinstance(operation, ops.Divided) and operation.counts_unmasked,
        Feature.MODE: isinstance(operation, ops.Windowed) and operation.window.has_modes,
    }
    return Feature(sum(feature.value for feature, holds in present.items() if holds))


def _over_counts(apply: Apply, target: Target, operation: Any, x: Array, mask: Array) -> Array:
    """The average of the cells that a mask keeps, or its transpose."""
    wide = x.astype(accumulator(x.dtype))
    count = jnp.maximum(operation.total_weight(apply, mask.astype(wide.dtype)), 1)
    # `jet` has no rule for the barrier in `divide`, so it must see that the count is a constant.
    count = jax.lax.stop_gradient(count)
    over, plain = divide if target.inline else divide_in_lowering, replace(operation, divisor=1)
    if operation.backward:
        return apply(plain, over(wide, count), mask).astype(x.dtype)
    return over(apply(plain, wide, mask), count).astype(x.dtype)


def _masked_max(apply: Apply, operation: ops.WindowMax, x: Array, mask: Array) -> Array:
    values = apply(operation, masked(x, mask, operation.order.loser(x.dtype)))
    return masked(values, apply(ops.WindowMax(operation.window), mask), 0)


def _masked_argmax(apply: Apply, operation: ops.WindowArgmax, x: Array, mask: Array) -> Arrays:
    window, loser = operation.window, operation.order.loser(x.dtype)
    values, winner = apply(operation, masked(x, mask, loser))
    # If that value is the extreme, a masked cell may have won. The first unmasked one should.
    present, first = apply(ops.WindowArgmax(window), mask)
    winner = jnp.where(values == loser, first, winner)
    return masked(values, present, 0), masked(winner, present, window.no_winner)


_WITHOUT_MASK: dict[type, Any] = {
    ops.WindowSum: lambda apply, operation, x, mask: apply(operation, masked(x, mask, 0)),
    ops.WindowSpread: lambda apply, operation, g, mask: masked(apply(operation, g), mask, 0),
    ops.WindowMax: _masked_max,
    ops.WindowArgmax: _masked_argmax,
}


def _without_modes(
    apply: Apply, target: Target, operation: Any, x: Array, *others: Array
) -> Array | Arrays:
    """Pools a padded copy, or one part of it after another if it would be large."""
    window = operation.window
    on_copy = replace(operation, window=padded_window(window))

    def padded(array: Array, fill: float = 0) -> Array:
        fused = {"cuda", "rocm"}.issuperset(target.platforms) and not operation.backward
        return pad(array, window, fill, sharded=target.partitioned, fused=fused)

    # Indices need no copy, but they make the partitioner collect a sharded axis.
    by_indices = is_wide(window) or (growth(window) > 2 and not target.partitioned)
    if isinstance(operation, ops.AtWinners) and by_indices:
        move = ops.Scatter(window) if operation.backward else ops.Gather(window)
        return apply(move, x, plane_indices(others[0], window))
    if is_wide(window) and isinstance(operation, Composite):
        return operation.expand(apply, x, *others)
    if is_wide(window):
        return IN_PARTS[type(operation)](apply, operation, x, *others)
    # A cell and its copies are added up before they are rounded, also where JAX transposes a sum.
    wide = x.astype(accumulator(x.dtype)) if is_float(x.dtype) else x
    if target.inline and isinstance(operation, ops.WindowSum) and is_float(x.dtype):
        return apply(on_copy, padded(wide), *(padded(mask, 1) for mask in others)).astype(x.dtype)
    if not (operation.backward or isinstance(operation, ops.Take | ops.Weighted)):
        return apply(on_copy, padded(x), *(padded(mask, 1) for mask in others))
    if isinstance(operation, ops.Weighted):
        others = padded(others[0]), others[1]
    if operation.backward:
        # The CPU compiler would otherwise compute the copy's gradient anew for each of its edges.
        apart = Cpu.traversal.apart if target.is_local_cpu else operator.call
        on_padding = apart(lambda: apply(on_copy, wide, *others))
        return operation.apply_transpose(padded, on_padding).astype(x.dtype)
    return apply(on_copy, padded(wide), *others).astype(x.dtype)
