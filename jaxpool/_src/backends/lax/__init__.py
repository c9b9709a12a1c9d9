"""Lowerings for tools that read a jaxpr, such as jax2onnx and `jax.experimental.jet`.

They are traced in place of jaxpool's primitive, before the device is known. JAX itself transposes
those of linear operations, so they hold no loop whose length is traced. An operation that needs
no form of its own has the portable rule of the `xla` back end.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpool._src import operations as ops
from jaxpool._src.backends import xla
from jaxpool._src.backends.lax.norms import ratio_sum
from jaxpool._src.backends.lax.windows import window_max, window_spread, window_sum
from jaxpool._src.backends.plain import boxes as plain_boxes
from jaxpool._src.backends.plain.indexing import Indexing
from jaxpool._src.backends.protocol import ANYWHERE, Backend, Rule, Rules
from jaxpool._src.backends.xla import boxes
from jaxpool._src.backends.xla.portable import Portable
from jaxpool._src.geometry.cells import masked
from jaxpool._src.geometry.symbolic import in_range
from jaxpool._src.geometry.window import Plane
from jaxpool._src.numerics.dtypes import accumulator, is_float
from jaxpool._src.operations.base import Apply, Arrays, Composite

_PORTABLE = Portable(ANYWHERE)


class _Indexing(Indexing):
    def gather(self, plane: Plane, x: Array, indices: Array) -> Array:
        # JAX transposes a gather into a sum, which must be made in at least float32.
        wide = accumulator(x.dtype) if is_float(x.dtype) else x.dtype
        # ONNX Runtime refuses an index that is out of range.
        inside = in_range(indices, math.prod(plane.sizes))
        values = super().gather(plane, x.astype(wide), masked(indices, inside, 0))
        return masked(values, inside, 0).astype(x.dtype)


def _sum(operation: ops.WindowSum, x: Array) -> Array:
    if is_float(x.dtype):
        return window_sum(operation, x)
    # jax2onnx cannot pad the slices of a narrow input in a symbolic batch.
    return _PORTABLE.window_sum(operation, x.astype(accumulator(x.dtype)))


def _max(operation: ops.WindowMax, x: Array) -> Array:
    fits_floats = is_float(x.dtype) or x.dtype.itemsize < 4
    return (window_max if fits_floats else _PORTABLE.window_max)(operation, x)


def _argmax(operation: ops.WindowArgmax, x: Array) -> tuple[Array, Array]:
    # ONNX has no maximum of booleans.
    values, winner = _PORTABLE.window_argmax(
        operation, x.astype(np.int32) if x.dtype == bool else x
    )
    return values > 0 if x.dtype == bool else values, winner


def _expanded(operation: Composite, *operands: Array) -> Array:
    """JAX never differentiates these parts, so they may have forms that convert better."""
    parts: dict[type, Callable[..., Array]] = {
        ops.WindowMax: _max,
        ops.WindowSum: _PORTABLE.window_sum,
        ops.RatioSum: _PORTABLE.weighted,
    }
    return operation.expand(cast(Apply, lambda part, *xs: parts[type(part)](part, *xs)), *operands)


def _box_sum(operation: ops.BoxSum | ops.PyramidSum, *operands: Array) -> Array | Arrays:
    *levels, table, images = operands
    wide = [x.astype(accumulator(x.dtype)) for x in levels]

    def pool(*levels: Array) -> Array:
        if operation.sampling_ratio:
            return boxes.sums(ANYWHERE, operation, *levels, table, images)
        one = cast(Apply, lambda part, *arrays: plain_boxes.pool_boxes(part, *arrays)[0])
        if isinstance(operation, ops.BoxSum):
            return one(operation, *levels, table, images)
        return operation.expand(one, *levels, table, images)

    # A linear function is its own derivative, and jax 0.7 transposes a loop only in that form.
    return jax.jvp(pool, [jnp.zeros_like(x) for x in wide], wide)[1]


RULES: Rules = {
    **xla.rules(ANYWHERE),
    ops.WindowSum: Rule(_sum),
    ops.WindowSpread: Rule(window_spread),
    ops.WindowMax: Rule(_max),
    ops.WindowArgmax: Rule(_argmax),
    ops.Take: Rule(_Indexing().at_winners),
    **_Indexing().rules(),
    **dict.fromkeys((ops.WindowNorm, ops.QuantizedMean), Rule(_expanded)),
    ops.RatioSum: Rule(ratio_sum),
    **dict.fromkeys((ops.BoxSum, ops.PyramidSum), Rule(plain_boxes.channels_last(_box_sum))),
    ops.BoxTake: Rule(plain_boxes.channels_last(partial(plain_boxes.at_winners, _Indexing()))),
}

BACKEND = Backend(
    "lax",
    lambda target: RULES,
    when_passed_over="it is for tools that read a jaxpr, and is used only by name",
    lacks="lowering",
)
