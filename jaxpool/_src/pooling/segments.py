"""Pooling over segments: sets of cells that share an id."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxpool._src import arguments as args, operations as ops
from jaxpool._src.arguments import Int, Operand, public
from jaxpool._src.geometry.symbolic import int32
from jaxpool._src.geometry.window import Plane, spatial_dims
from jaxpool._src.lowering.dispatch import Request
from jaxpool._src.numerics.dtypes import accumulator, mean_dtype
from jaxpool._src.pooling.totals import weighted_mean
from jaxpool._src.primitive import apply
from jaxpool._src.staging import staged

# Maps `(*batch, cells, C)`, and ids and weights of shape `(*batch, cells)`, to `count` segments.
_Reduction: TypeAlias = Callable[[Request, int, Array, Array, Array | None], Array]


def _total(request: Request, count: int, x: Array, ids: Array, weights: Array | None) -> Array:
    """Each segment's weighted sum, in at least 32 bits."""
    if x.dtype.kind == "c":
        return lax.complex(*(_total(request, count, y, ids, weights) for y in (x.real, x.imag)))
    if weights is not None:
        wide = accumulator(mean_dtype(x.dtype))
        # A NaN in a cell that is left out must not reach the gradient of the other factor.
        kept = ((ids >= 0) & (ids < int32(count)))[..., None]
        x = jnp.multiply(*(jnp.where(kept, a.astype(wide), 0) for a in (x, weights[..., None])))
    return apply(request, ops.SegmentSum(count, x.dtype), x, ids)


def _sum(request: Request, count: int, x: Array, ids: Array, weights: Array | None) -> Array:
    dtype = jax.eval_shape(jnp.sum, x).dtype if weights is None else mean_dtype(x.dtype)
    terms = x if jnp.issubdtype(x.dtype, jnp.inexact) else x.astype(dtype)
    return _total(request, count, terms, ids, weights).astype(dtype)


def _average(request: Request, count: int, x: Array, ids: Array, weights: Array | None) -> Array:
    dtype = mean_dtype(x.dtype)
    total = _total(request, count, x.astype(dtype), ids, weights)
    real = jnp.finfo(total.dtype).dtype
    ones = jnp.ones_like(ids, real) if weights is None else weights.astype(real)
    size = _total(request, count, ones[..., None], ids, None)
    return weighted_mean(total, size).astype(dtype)


def _maximum(request: Request, count: int, x: Array, ids: Array, _: Array | None) -> Array:
    return apply(request, ops.SegmentMax(count, x.dtype, with_winners=False), x, ids)


@functools.partial(staged, replicates=True)
def _segment_pool(
    x: Array,
    ids: Array,
    weights: Array | None,
    *,
    reduction: _Reduction,
    plane: Plane,
    count: int,
    request: Request,
) -> Array:
    """The result keeps the rank of `x`, with the segments along the first spatial axis."""
    channels = plane.channel_dim
    x = jnp.moveaxis(x, channels, -1)
    batch = x.shape[: -plane.rank - 1]

    def flat(array: Array) -> Array:
        full = jnp.broadcast_to(array, (*batch, *array.shape[len(batch) :]))
        return lax.collapse(full, len(batch), len(batch) + plane.rank)

    y = reduction(request, count, *jax.tree.map(flat, (x, ids, weights)))
    return jnp.moveaxis(jnp.expand_dims(y, range(-plane.rank, -1)), -1, channels)


def _over_segments(
    reduction: _Reduction,
    x: Operand,
    segment_ids: Any,
    num_segments: Any,
    weights: Operand | None,
    layout: Any,
    implementation: Any,
) -> Array:
    ids, form = args.as_ids("segment_ids", segment_ids), args.as_layout(layout)
    rank = args.segment_rank(x, form, segment_ids=ids, weights=weights)
    count = args.dimension("num_segments", num_segments)
    args.require_int32("the axis of num_segments", count)
    x, last = (x, form.channels_last) if form.has_channels else (x[..., None], True)
    plane, request = (
        Plane(ids.shape[-rank:], spatial_dims(rank, last)),
        args.as_request(implementation),
    )
    y = _segment_pool(
        x, ids, weights, reduction=reduction, plane=plane, count=count, request=request
    )
    return y.squeeze(plane.dims[1:] + (() if form.has_channels else (-1,)))


def _as_weights(value: Any) -> Operand | None:
    if value is None:
        return None
    weights = args.as_operand("weights", value)
    return args.widened(args.require_real("weights", weights, "only real ones are allowed"))


@public
def segment_avg_pool(
    x: ArrayLike,
    segment_ids: ArrayLike,
    num_segments: Int,
    *,
    weights: ArrayLike | None = None,
    layout: str | None = None,
    implementation: str | None = None,
) -> Array:
    """The average of the cells that share each id. An empty segment gives 0.

    Args:
        x: The input, of shape `(*batch, *spatial, C)`, or `(*batch, C, *spatial)` for channels
            first. There may be any number of batch axes.
        segment_ids: The segment of each cell, in any order. It has the shape of `x` without the
            channel axis, and its batch axes may have size 1. A cell whose id is out of range, such
            as -1, is left out.
        num_segments: The number of segments in each example, which must be static.
        weights: A non-negative weight for each cell, shaped like `segment_ids`. The result is then
            `sum(weights * x) / sum(weights)`, or 0 where the weights add up to 0.
        layout: `"channels_last"` (the default), `"channels_first"`, or letters such as `"NLC"`,
            which also give the number of spatial axes.
        implementation: The name of an implementation, such as `"native"` for the CPU kernels or
            `"xla"` for pure JAX. None picks the fastest.

    Returns:
        Shape `(*batch, num_segments, C)`, or `(*batch, C, num_segments)` for channels first.
        It has the dtype of `x`. Integers give the dtype of `jnp.mean`.

    Examples:
        >>> x, ids = jnp.array([[1.0], [5.0], [3.0], [9.0]]), jnp.array([2, 0, 2, -1])
        >>> jaxpool.segment_avg_pool1d(x, ids, 3).ravel().tolist()
        [5.0, 0.0, 2.0]
    """
    x, factors = args.as_input("x", x), _as_weights(weights)
    if factors is not None:
        args.checked_weights(factors)
    return _over_segments(_average, x, segment_ids, num_segments, factors, layout, implementation)


@public
def segment_sum_pool(
    x: ArrayLike,
    segment_ids: ArrayLike,
    num_segments: Int,
    *,
    weights: ArrayLike | None = None,
    layout: str | None = None,
    implementation: str | None = None,
) -> Array:
    """The sum of the cells that share each id, added up in at least 32 bits.

    An empty segment gives 0.

    Args:
        x: The input, of shape `(*batch, *spatial, C)`, or `(*batch, C, *spatial)` for channels
            first. There may be any number of batch axes.
        segment_ids: The segment of each cell, in any order. It has the shape of `x` without the
            channel axis, and its batch axes may have size 1. A cell whose id is out of range, such
            as -1, is left out.
        num_segments: The number of segments in each example, which must be static.
        weights: A factor for each cell, shaped like `segment_ids`.
        layout: `"channels_last"` (the default), `"channels_first"`, or letters such as `"NLC"`,
            which also give the number of spatial axes.
        implementation: The name of an implementation, such as `"native"` for the CPU kernels or
            `"xla"` for pure JAX. None picks the fastest.

    Returns:
        Shape `(*batch, num_segments, C)`, or `(*batch, C, num_segments)` for channels first.
        It has the dtype of `jnp.sum`, or that of `jnp.mean` if there are weights.

    Examples:
        >>> x, ids = jnp.array([[1.0], [5.0], [3.0], [9.0]]), jnp.array([2, 0, 2, -1])
        >>> jaxpool.segment_sum_pool1d(x, ids, 3).ravel().tolist()
        [5.0, 0.0, 4.0]
    """
    x, factors = args.as_input("x", x), _as_weights(weights)
    return _over_segments(_sum, x, segment_ids, num_segments, factors, layout, implementation)


@public
def segment_max_pool(
    x: ArrayLike,
    segment_ids: ArrayLike,
    num_segments: Int,
    *,
    layout: str | None = None,
    implementation: str | None = None,
) -> Array:
    """The maximum of the cells that share each id. An empty segment gives 0.

    A NaN wins. The gradient goes to the first cell that holds the maximum, or to the last NaN.

    Args:
        x: The input, of shape `(*batch, *spatial, C)`, or `(*batch, C, *spatial)` for channels
            first. There may be any number of batch axes.
        segment_ids: The segment of each cell, in any order. It has the shape of `x` without the
            channel axis, and its batch axes may have size 1. A cell whose id is out of range, such
            as -1, is left out.
        num_segments: The number of segments in each example, which must be static.
        layout: `"channels_last"` (the default), `"channels_first"`, or letters such as `"NLC"`,
            which also give the number of spatial axes.
        implementation: The name of an implementation, such as `"native"` for the CPU kernels or
            `"xla"` for pure JAX. None picks the fastest.

    Returns:
        Shape `(*batch, num_segments, C)`, or `(*batch, C, num_segments)` for channels first.
        It has the dtype of `x`.

    Examples:
        >>> x, ids = jnp.array([[1.0], [5.0], [3.0], [9.0]]), jnp.array([2, 0, 2, -1])
        >>> jaxpool.segment_max_pool1d(x, ids, 3).ravel().tolist()
        [5.0, 0.0, 3.0]
    """
    x = args.as_real(x)
    return _over_segments(_maximum, x, segment_ids, num_segments, None, layout, implementation)
