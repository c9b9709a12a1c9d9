"""Window reductions for exported programs, which LiteRT's converter may get by way of jax2tf."""

from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpool._src.backends.plain.reductions import reduce_axes, shrinking_first
from jaxpool._src.geometry.symbolic import is_static
from jaxpool._src.geometry.window import Axis, Sliding, Window
from jaxpool._src.numerics.monoids import Monoid, Order


def reduce_windows(x: Array, window: Window, monoid: Monoid, *, keeps_nan: bool = False) -> Array:
    """Reduces every window of `x`. Pass `keeps_nan` only for a compiler that is known to."""
    reduce = partial(_reduce, window.by_dim)
    return reduce(x, monoid) if keeps_nan else monoid.reduce(x, reduce)


def _reduce(axes: dict[int, Axis], x: Array, monoid: Monoid) -> Array:
    if not monoid.selects:
        return reduce_axes(x, axes, monoid)
    whole = all(isinstance(axis, Sliding) and axis.whole for axis in axes.values())
    if (x.dtype.kind in "iu" and x.dtype.itemsize < 4) or (x.dtype == bool and not whole):
        # The converter fails on these, and float32 holds them all.
        wide = x.astype(np.float32)
        order = Order.MAX if monoid.identity == Order.MAX.loser(x.dtype) else Order.MIN
        y = _reduce(axes, wide, order.monoid(wide.dtype))
        return monoid.combine(y, jnp.asarray(monoid.identity, y.dtype)).astype(x.dtype)
    if not _looks_like_same(axes):
        return reduce_axes(x, axes, monoid)
    for dim, axis in shrinking_first(axes):
        x = reduce_axes(x, {dim: axis}, monoid)
    return x


def _looks_like_same(axes: dict[int, Axis]) -> bool:
    """Whether the converter might wrongly pad all axes as `"SAME"`, because one of them is."""
    sliding = [axis for axis in axes.values() if isinstance(axis, Sliding)]
    static = [axis for axis in sliding if is_static(axis.size) and not axis.whole]
    bare = [axis for axis in static if axis.low <= 0 and axis.beyond <= 0]
    return len(bare) < len(static) and any(axis.out * axis.stride < axis.size for axis in bare)
