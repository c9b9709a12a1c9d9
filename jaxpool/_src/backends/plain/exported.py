"""Window reductions for exported programs, which LiteRT's converter may get by way of jax2tf."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpool._src.backends.plain.reductions import reduce_axes, shrinking_first
from jaxpool._src.geometry.symbolic import is_static
from jaxpool._src.geometry.window import Axis, Sliding, Window
from jaxpool._src.numerics.dtypes import accumulator, is_float
from jaxpool._src.numerics.monoids import Monoid, Order, sums


def reduce_windows(x: Array, window: Window, monoid: Monoid, *, keeps_nan: bool = False) -> Array:
    """Reduces every window of `x`. Pass `keeps_nan` only for a compiler that is known to."""
    if x.dtype.itemsize < 4 and not (x.dtype == bool and window.whole):
        # The converter fails on narrower types, except on booleans that are reduced as a whole.
        wide = _widened(monoid)
        exact = keeps_nan or not is_float(x.dtype)
        y = reduce_windows(x.astype(wide.identity.dtype), window, wide, keeps_nan=exact)
        if not is_float(x.dtype):
            # An empty window gets the identity of the narrow type.
            y = wide.combine(y, jnp.asarray(monoid.identity, y.dtype))
        return y.astype(x.dtype)

    def reduce(y: Array, how: Monoid) -> Array:
        """Gets `x`, and then the booleans that mark its NaN."""
        return _reduce(y, window.by_dim, how) if how is monoid else reduce_windows(y, window, how)

    return reduce(x, monoid) if keeps_nan else monoid.reduce(x, reduce)


def _widened(monoid: Monoid) -> Monoid:
    """The same way to combine, in a type of 32 bits that holds all values of a narrower one."""
    dtype = monoid.identity.dtype
    if not monoid.selects:
        return sums(accumulator(dtype))
    order = Order.MAX if monoid.identity == Order.MAX.loser(dtype) else Order.MIN
    return order.monoid(np.dtype(np.float32))


def _reduce(x: Array, axes: dict[int, Axis], monoid: Monoid) -> Array:
    if not (monoid.selects and _looks_like_same(axes)):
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
