"""Boxes as gathers and scatters of whole rows of channels.

A *tile* is a few cells along each axis of a bin, which are read together. `fixed` serves a fixed
number of samples. `adaptive` serves bins of any length, in one loop over the list of `work`.
"""

import functools
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jaxpool._src import operations as ops
from jaxpool._src.backends.plain.boxes import at_winners, channels_last
from jaxpool._src.backends.plain.indexing import Indexing
from jaxpool._src.backends.protocol import Rule, Rules, Target
from jaxpool._src.backends.xla.boxes import adaptive, fixed
from jaxpool._src.backends.xla.boxes.tiles import fuses_taps, joined, separated
from jaxpool._src.backends.xla.indexing import FlatIndexing
from jaxpool._src.operations.base import Arrays


def rules(target: Target) -> Rules:
    def rule(compute: Callable[..., Array | Arrays]) -> Rule:
        return Rule(channels_last(functools.partial(compute, target)))

    on_one_cpu = target.platforms == ("cpu",) and not target.partitioned
    moves = functools.partial(at_winners, FlatIndexing() if on_one_cpu else Indexing())
    return {
        **dict.fromkeys((ops.BoxSum, ops.PyramidSum), rule(sums)),
        **dict.fromkeys((ops.BoxSpread, ops.PyramidSpread), rule(_spread)),
        ops.BoxMax: rule(_maxima),
        **dict.fromkeys((ops.BoxTake, ops.BoxPut), Rule(channels_last(moves))),
    }


def sums(target: Target, operation: ops.Sampled, *operands: Array) -> Array:
    *levels, table, images = operands
    form = fixed if operation.sampling_ratio else adaptive

    def stored(x: Array) -> Array:
        """Keeps the channels last in memory. A GPU would otherwise transpose each gathered cell."""
        if operation.grid.channels_last or target.partitioned or not fuses_taps(target):
            return x
        return jnp.reshape(lax.optimization_barrier(x.ravel()), x.shape)

    x = stored(joined(operation.grid, levels))
    return stored(form.sums(target, operation, x, table, images).astype(x.dtype))


def _spread(target: Target, operation: ops.Sampled, *operands: Array) -> Arrays:
    form = fixed if operation.sampling_ratio else adaptive
    return separated(operation.grids, form.spread(target, operation, *operands))


def _maxima(target: Target, operation: ops.BoxMax, x: Array, *others: Array) -> Arrays:
    return adaptive.maxima(target, operation, joined(operation.grid, [x]), *others)
