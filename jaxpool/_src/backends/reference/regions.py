"""The plain definitions for boxes and segments."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src import operations as ops
from jaxpool._src.backends.protocol import Answer, Lowering, Refusal, Target
from jaxpool._src.backends.shared import regions as plain
from jaxpool._src.backends.shared.indexing import Indexing, per_example
from jaxpool._src.numerics.dtypes import accumulator
from jaxpool._src.operations.base import Types


def lower(operation: ops.OverRegions, operands: Types, target: Target) -> Answer:
    match operation:
        case ops.BoxSum() | ops.BoxMax():
            return plain.box_lowering(operation, operands, plain.pool_boxes)
        case ops.BoxSpread():
            return plain.box_lowering(operation, operands, plain.spread_boxes)
        case ops.BoxTake() | ops.BoxPut():
            return plain.box_lowering(operation, operands, partial(plain.at_winners, Indexing()))
        case ops.SegmentSum() | ops.SegmentMax():
            return Lowering(per_example(partial(_segments, operation), operands[1].ndim - 1))
        case ops.SegmentSpread():
            return Lowering(partial(plain.segment_spread, operation))
    return Refusal(f"{type(operation).__name__} has no definition")


def _segments(operation: ops.SegmentSum | ops.SegmentMax, x: Array, ids: Array) -> Sequence[Array]:
    def segment(number: Array) -> Sequence[Array]:
        members = (ids == number)[:, None]
        if isinstance(operation, ops.SegmentMax):
            cells = jnp.where(members, lax.broadcasted_iota(np.int32, x.shape, 0), -1)
            return plain.as_asked(operation, plain.largest(x, cells, axis=0))
        wide = accumulator(x.dtype)
        return [jnp.where(members, x.astype(wide), 0).sum(0, wide)]

    return jax.tree.leaves(lax.map(segment, lax.iota(np.int32, operation.count)))
