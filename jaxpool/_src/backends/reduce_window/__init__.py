"""Lowerings for converters that match patterns, such as LiteRT's by way of jax2tf.

That converter knows a `reduce_window` over four axes with the channels last, if it is a maximum, or
a sum that is at once divided by its number of cells. Any other form is far slower in LiteRT, and
cannot be quantized. Whatever has no such form is left to the back end "lax".
"""

import functools
import math
from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src import operations as ops
from jaxpool._src.backends.protocol import Backend, Feature, Refusal, Rule, Rules
from jaxpool._src.backends.reduce_window import strips
from jaxpool._src.backends.reduce_window.copies import written_out
from jaxpool._src.geometry.symbolic import is_static
from jaxpool._src.geometry.window import Axis, Divisor, Sliding, Window
from jaxpool._src.numerics.dtypes import accumulator, is_float
from jaxpool._src.numerics.monoids import Monoid, Order, sums
from jaxpool._src.operations.base import Types

# A plane of this many cells may always be written out, and be added up at once.
_SMALL_PLANE = 2**14


def _max(operation: ops.WindowMax, x: Array) -> Array:
    if operation.order is Order.MAX:
        return _on_images(_maxima, operation.window, x)
    # LiteRT pools no minimum, and can multiply in int8 but not negate.
    return _on_images(lambda x, axes: _maxima(x * -1, axes) * -1, operation.window, x)


def _sum(operation: ops.WindowSum, x: Array) -> Array:
    return _on_images(functools.partial(_sums, operation.divisor), operation.window, x)


def _on_images(pool: Callable[[Array, Sequence[Axis]], Array], window: Window, x: Array) -> Array:
    """Gives `pool` one batch axis, at least two spatial axes and then one axis of channels."""
    moves = not window.channels_last and x.ndim > window.rank
    x = jnp.moveaxis(x, window.channel_dim, -1) if moves else x
    stop = x.ndim - (1 if moves else window.trailing)
    batch, channels = x.shape[: stop - window.rank], x.shape[stop:]
    axes = [*[Sliding.unchanged(1)] * (2 - window.rank), *map(strips.strided, window.axes)]
    images = x.reshape(math.prod(batch), *(axis.size for axis in axes), math.prod(channels))
    y = pool(images.astype(accumulator(x.dtype)), axes).astype(x.dtype)
    y = y.reshape(*batch, *window.outs, *channels)
    return jnp.moveaxis(y, -1, window.channel_dim) if moves else y


def _maxima(x: Array, axes: Sequence[Axis]) -> Array:
    if not all(map(strips.is_same, axes)):
        rows = [strips.for_maxima(axis) for axis in axes]
        x, axes = written_out(x, rows), [row.windows for row in rows]
    return _reduce_window(_apart(x), axes, Order.MAX.monoid(x.dtype))


def _sums(divisor: Divisor, x: Array, axes: Sequence[Axis]) -> Array:
    """An average, times whatever turns its divisor into the one that is asked for."""
    add = sums(x.dtype)
    if _averages_as_same(axes, divisor):
        ones = np.ones((1, *x.shape[1:-1], 1), x.dtype)
        return _reduce_window(_apart(x), axes, add) / _reduce_window(jnp.asarray(ones), axes, add)

    rows = [strips.for_sums(axis, divisor) for axis in axes]
    x, cells = written_out(x, rows), math.prod(row.windows.kernel for row in rows)
    mean = _averages(x, [row.windows for row in rows])

    divisors = np.array(divisor)
    if isinstance(divisor, str):
        held = [strips.counts(a, divisor) * row.repeats for a, row in zip(axes, rows, strict=True)]
        held = [count[:1] if (count == count[0]).all() else count for count in held]
        divisors = np.maximum(functools.reduce(np.multiply.outer, held), 1)[None, ..., None]
    return mean if (divisors == cells).all() else mean * (cells / divisors).astype(x.dtype)


def _averages(x: Array, axes: Sequence[Sliding]) -> Array:
    """Divides each window's sum by its number of taps."""
    whole, cells = all(axis.whole for axis in axes), math.prod(axis.kernel for axis in axes)
    if whole and not is_static(*x.shape):
        # The converter makes no average pool of a symbolic batch, but it does know a plain sum.
        return x.mean(range(1, x.ndim - 1), keepdims=True)
    if whole and cells > _SMALL_PLANE and cells > axes[-1].size:
        # Some versions of XLA add the terms one after another, so the rows are averaged first.
        *others, last = axes
        x = _averages(x, [*(Sliding.unchanged(axis.size) for axis in others), last])
        axes, cells = [*others, Sliding.unchanged(1)], cells // last.size
    return _reduce_window(_apart(x), axes, sums(x.dtype)) / np.array(cells, x.dtype)


def _averages_as_same(axes: Sequence[Axis], divisor: Divisor) -> bool:
    """Whether there is padding, and LiteRT's own average with `"SAME"` treats it rightly."""
    if not (isinstance(divisor, str) and all(map(strips.is_same, axes))):
        return False
    # XNNPACK, which runs that average, gets a window wrong that overhangs both ends of an axis.
    if any(axis.kernel > axis.size + 1 for axis in axes):
        return False
    real = all((strips.counts(a, divisor) == strips.counts(a, "real")).all() for a in axes)
    return real and any(strips.length(axis) > axis.size for axis in axes)


def _apart(x: Array) -> Array:
    """Keeps a pool apart from any transpose before it, by a product that is dropped later.

    The converter of TensorFlow 2.21 would swap the two, and then put an average's axes in the wrong
    order. It makes no average of a symbolic batch, and would keep that product.
    """
    return x * 1 if is_static(*x.shape) else x


def _reduce_window(x: Array, axes: Sequence[Axis], monoid: Monoid) -> Array:
    one = Sliding.unchanged(1)
    every = [one, *Window(axes, tuple(range(-len(axes), 0))).sliding.values(), one]
    return lax.reduce_window(
        x,
        monoid.identity,
        monoid.combine,
        [axis.kernel for axis in every],
        [axis.stride for axis in every],
        [(axis.low, max(axis.beyond, 0)) for axis in every],
        window_dilation=[axis.dilation for axis in every],
    )


def _objection(operation: ops.WindowMax | ops.WindowSum, operands: Types) -> Refusal | None:
    window = operation.window
    if operation.masked or not is_float(operands[0].dtype):
        return Refusal("converters know only pools of floats without a mask", excused=True)
    if not is_static(*window.sizes, *window.outs) or 0 in (*window.sizes, *window.outs):
        return Refusal("a pooled axis is symbolic or empty", excused=True)
    room = 2 ** (window.rank + 1) * (math.prod(window.sizes) + math.prod(window.outs))
    if math.prod(map(strips.length, window.axes)) > max(room, _SMALL_PLANE):
        return Refusal("a padded copy would be far larger than input and output", excused=True)
    if not all(strips.counts(axis, "real").any() for axis in window.axes):
        return Refusal("no window holds a cell", excused=True)
    return None


RULES: Rules = {
    ops.WindowMax: Rule(_max, (Feature.MODE,), _objection),
    ops.WindowSum: Rule(_sum, (Feature.MODE,), _objection),
}

BACKEND = Backend(
    "reduce_window",
    lambda target: RULES,
    when_passed_over="it is for converters that match patterns, and is used only by name",
    lacks="pattern",
    expands=False,
)
