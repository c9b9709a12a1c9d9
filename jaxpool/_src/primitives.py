"""The few operations that all pooling reduces to, closed under differentiation.

`window_sum` and `window_spread` are each other's transpose, and so are `take` and `put`. That gives
every order of derivative, in both modes, a back end's own tuned pass.
"""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src.cells import masked
from jaxpool._src.compat import Operation
from jaxpool._src.dispatch import lower
from jaxpool._src.dtypes import sum_dtype
from jaxpool._src.planning import Plan
from jaxpool._src.window import Shape

_Types = list[tuple[Shape, Any]]


def _pooled(x: Any, plan: Plan, **_: Any) -> _Types:
    return [(plan.window.with_spatial(x.shape, plan.window.outs), x.dtype)]


def _unpooled(x: Any, plan: Plan, **_: Any) -> _Types:
    return [(plan.window.with_spatial(x.shape, plan.window.sizes), x.dtype)]


def _summed(x: Any, plan: Plan, **_: Any) -> _Types:
    return [(_pooled(x, plan)[0][0], sum_dtype(x.dtype))]


def _with_winner(x: Any, plan: Plan) -> _Types:
    [(shape, dtype)] = _pooled(x, plan)
    return [(shape, dtype), (shape, plan.window.winner_dtype)]


# (x, [mask], plan=, divisor=): each window's sum over its divisor, which for integers must be 1. A
# mask drops cells from the sum alone, and has the full size along the spatial axes.
window_sum = Operation("window_sum", _summed, lower)
# (g, plan=, divisor=): gives each window's value, over its divisor, to all of its cells.
window_spread = Operation("window_spread", _unpooled, lower)
# (x, [mask], plan=): each window's maximum. `maximum.py` gives it a derivative, through `take`.
window_max = Operation("window_max", _pooled, lower)
# (x, plan=): the maximum, and the tap that holds it (see `Window.winner_dtype`).
window_argmax = Operation("window_argmax", _with_winner, lower)
# (x, winner, plan=): the value at each winner, or 0 where there is none.
take = Operation("take", _pooled, lower)
# (g, winner, plan=): adds each value at its winner. Back ends may rely on the winners of sliding
# windows being those of one array: where two windows pick from the cells they share, they agree.
put = Operation("put", _unpooled, lower)
# (values, indices, plan=): like `put`, but the last of several values for one cell replaces them.
place = Operation("place", _unpooled, lower)
# (x, zero_point, plan=, divisor=): the exact average of quantized integers, on the input's scale.
quantized_mean = Operation("quantized_mean", _pooled, lower)


def _take_for_last(g: Array, indices: Array, plan: Plan) -> Array:
    """The transpose of `place`: only the value that stayed in a cell gets its cotangent."""
    window = plan.window
    plane = window.with_spatial((1,) * indices.ndim, window.outs)
    order = lax.iota(np.int32, math.prod(window.outs)).reshape(plane)
    order = jnp.broadcast_to(order, indices.shape)
    stayed = take(place(order, indices, plan=plan), indices, plan=plan) == order
    return take(g, jnp.where(stayed, indices, -1), plan=plan)


def _spread_to_unmasked(g: Array, mask: Array | None = None, **parameters: Any) -> Array:
    return masked(window_spread(g, **parameters), mask, 0)


window_sum.linear(transpose=_spread_to_unmasked)
window_spread.linear(transpose=window_sum)
take.linear(transpose=put)
put.linear(transpose=take)
place.linear(transpose=_take_for_last)
