"""Pooling over segments: sets of cells that share an id."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxpool._src import arguments as args
from jaxpool._src.arguments import Int, Operand, PerAxis, public, type_error
from jaxpool._src.geometry.reshaping import resize
from jaxpool._src.geometry.window import Plane
from jaxpool._src.lowering.dispatch import Request
from jaxpool._src.numerics.dtypes import is_float
from jaxpool._src.pooling import by_segment
from jaxpool._src.pooling.moments import Moments
from jaxpool._src.staging import staged


@functools.partial(staged, replicates=True)
def _segment_pool(
    x: Array,
    ids: Array,
    weights: Array | None,
    *,
    function: Callable[..., Any],
    options: tuple[tuple[str, float], ...],
    plane: Plane,
    count: int,
    request: Request,
) -> Any:
    """Gives `function` its arrays as `(*batch, cells, *channels)`.

    The results keep the rank of `x`, with the segments along the first pooled axis.
    """
    given = [array for array in (x, ids, weights) if array is not None]
    arrays = [array.reshape(args.with_all_axes(array.shape, x.ndim, plane)) for array in given]
    # Work goes along the last axes, so channels that come first are moved there.
    first = x.ndim + plane.dims[0]
    moves = not plane.channels_last and first > 0 and arrays[1].shape[first - 1] == 1
    if moves:
        arrays, first = [jnp.moveaxis(array, first - 1, -1) for array in arrays], first - 1
    end, cells = first + plane.rank, arrays[0].shape[: first + plane.rank]
    values, ids, *factors = (
        lax.collapse(jnp.broadcast_to(array, cells + array.shape[end:]), first, end)
        for array in arrays
    )
    ids = ids.reshape(ids.shape[: first + 1])
    if 0 in plane.sizes:
        # No cells are the same as one that is left out.
        ids = resize(ids, -1, 0, 1, -1)
        values, *factors = (resize(array, first, 0, 1) for array in (values, *factors))
    results = function(by_segment.Segments(ids, count, request), values, *factors, **dict(options))

    def restored(y: Array) -> Array:
        if function is by_segment.softmax:
            y = (resize(y, first, 0, 0) if 0 in plane.sizes else y).reshape(arrays[0].shape)
        else:
            y = lax.expand_dims(y, range(first + 1, end))
        return jnp.moveaxis(y, -1, first) if moves else y

    return jax.tree.map(restored, results)


def _over_segments(
    function: Callable[..., Any],
    x: Operand,
    segment_ids: Any,
    num_segments: Any,
    weights: Any,
    form: args.Layout,
    implementation: Any,
    **options: float,
) -> Any:
    plane, ids, factors = args.as_segments(x, segment_ids, weights, form)
    count = args.dimension("num_segments", num_segments)
    args.require_int32("the axis of num_segments", count)
    if factors is not None and function is not by_segment.total:
        args.require_shares(factors, ids, count, x.ndim, plane)
    return _segment_pool(
        x,
        ids,
        factors,
        function=function,
        options=tuple(options.items()),
        plane=plane,
        count=count,
        dropped=() if function is by_segment.softmax else plane.dims[1:],
        request=args.as_request(implementation),
    )


@public
def segment_avg_pool(
    x: ArrayLike,
    segment_ids: ArrayLike,
    num_segments: Int,
    *,
    weights: ArrayLike | None = None,
    axis: PerAxis | None = None,
    layout: str | None = None,
    implementation: str | None = None,
) -> Array:
    """The average of the cells that share each id. An empty segment gives 0.

    Args:
        x: The input, of shape `(*batch, *spatial, C)`, or `(*batch, C, *spatial)` for channels
            first. There may be any number of batch axes, and there may be no cells.
        segment_ids: The segment of each cell, in any order. It has the shape of `x` without the
            channel axis, or with `axis` up to the last pooled axis. Its batch axes may have size 1.
            A cell whose id is out of range, such as -1, is left out.
        num_segments: The number of segments in each example, which must be static.
        weights: A non-negative weight for each cell, shaped like `segment_ids`, or with the axes of
            `x`, each of the same size or 1. The result is then `sum(weights * x) / sum(weights)`,
            or 0 where the weights add up to 0.
        axis: The pooled axes, next to each other, in place of a `layout`. All others stay.
        layout: `"channels_last"` (the default), `"channels_first"`, or letters such as `"NLC"`,
            which also give the number of spatial axes.
        implementation: The name of an implementation, such as `"native"` for the CPU kernels or
            `"xla"` for pure JAX. None picks the fastest.

    Returns:
        The shape of `x`, with one axis of `num_segments` in place of the pooled ones.
        It has the dtype of `x`. Integers give the dtype of `jnp.mean`.

    Examples:
        >>> x, ids = jnp.array([[1.0], [5.0], [3.0], [9.0]]), jnp.array([2, 0, 2, -1])
        >>> jaxpool.segment_avg_pool1d(x, ids, 3).ravel().tolist()
        [5.0, 0.0, 2.0]
    """
    x, form = args.as_input("x", x), args.as_layout(layout, axis)
    return _over_segments(
        by_segment.average, x, segment_ids, num_segments, weights, form, implementation
    )


@public
def segment_sum_pool(
    x: ArrayLike,
    segment_ids: ArrayLike,
    num_segments: Int,
    *,
    weights: ArrayLike | None = None,
    axis: PerAxis | None = None,
    layout: str | None = None,
    implementation: str | None = None,
) -> Array:
    """The sum of the cells that share each id, added up in at least 32 bits.

    An empty segment gives 0.

    Args:
        x: The input, of shape `(*batch, *spatial, C)`, or `(*batch, C, *spatial)` for channels
            first. There may be any number of batch axes, and there may be no cells.
        segment_ids: The segment of each cell, in any order. It has the shape of `x` without the
            channel axis, or with `axis` up to the last pooled axis. Its batch axes may have size 1.
            A cell whose id is out of range, such as -1, is left out.
        num_segments: The number of segments in each example, which must be static.
        weights: A factor for each cell, shaped like `segment_ids`, or with the axes of `x`, each of
            the same size or 1.
        axis: The pooled axes, next to each other, in place of a `layout`. All others stay.
        layout: `"channels_last"` (the default), `"channels_first"`, or letters such as `"NLC"`,
            which also give the number of spatial axes.
        implementation: The name of an implementation, such as `"native"` for the CPU kernels or
            `"xla"` for pure JAX. None picks the fastest.

    Returns:
        The shape of `x`, with one axis of `num_segments` in place of the pooled ones.
        It has the dtype of `jnp.sum`, or that of `jnp.mean` if there are weights.

    Examples:
        >>> x, ids = jnp.array([[1.0], [5.0], [3.0], [9.0]]), jnp.array([2, 0, 2, -1])
        >>> jaxpool.segment_sum_pool1d(x, ids, 3).ravel().tolist()
        [5.0, 0.0, 4.0]
    """
    x, form = args.as_input("x", x), args.as_layout(layout, axis)
    return _over_segments(
        by_segment.total, x, segment_ids, num_segments, weights, form, implementation
    )


@public
def segment_max_pool(
    x: ArrayLike,
    segment_ids: ArrayLike,
    num_segments: Int,
    *,
    axis: PerAxis | None = None,
    layout: str | None = None,
    implementation: str | None = None,
) -> Array:
    """The maximum of the cells that share each id. An empty segment gives 0.

    A NaN wins. The gradient goes to the first cell that holds the maximum, or to the last NaN.

    Args:
        x: The input, of shape `(*batch, *spatial, C)`, or `(*batch, C, *spatial)` for channels
            first. There may be any number of batch axes, and there may be no cells.
        segment_ids: The segment of each cell, in any order. It has the shape of `x` without the
            channel axis, or with `axis` up to the last pooled axis. Its batch axes may have size 1.
            A cell whose id is out of range, such as -1, is left out.
        num_segments: The number of segments in each example, which must be static.
        axis: The pooled axes, next to each other, in place of a `layout`. All others stay.
        layout: `"channels_last"` (the default), `"channels_first"`, or letters such as `"NLC"`,
            which also give the number of spatial axes.
        implementation: The name of an implementation, such as `"native"` for the CPU kernels or
            `"xla"` for pure JAX. None picks the fastest.

    Returns:
        The shape of `x`, with one axis of `num_segments` in place of the pooled ones.
        It has the dtype of `x`.

    Examples:
        >>> x, ids = jnp.array([[1.0], [5.0], [3.0], [9.0]]), jnp.array([2, 0, 2, -1])
        >>> jaxpool.segment_max_pool1d(x, ids, 3).ravel().tolist()
        [5.0, 0.0, 3.0]
    """
    x, form = args.as_real(x), args.as_layout(layout, axis)
    return _over_segments(
        by_segment.maximum, x, segment_ids, num_segments, None, form, implementation
    )


@public
def segment_min_pool(
    x: ArrayLike,
    segment_ids: ArrayLike,
    num_segments: Int,
    *,
    axis: PerAxis | None = None,
    layout: str | None = None,
    implementation: str | None = None,
) -> Array:
    """The minimum of the cells that share each id. An empty segment gives 0.

    A NaN wins. The gradient goes to the first cell that holds the minimum, or to the last NaN.

    Args:
        x: The input, of shape `(*batch, *spatial, C)`, or `(*batch, C, *spatial)` for channels
            first. There may be any number of batch axes, and there may be no cells.
        segment_ids: The segment of each cell, in any order. It has the shape of `x` without the
            channel axis, or with `axis` up to the last pooled axis. Its batch axes may have size 1.
            A cell whose id is out of range, such as -1, is left out.
        num_segments: The number of segments in each example, which must be static.
        axis: The pooled axes, next to each other, in place of a `layout`. All others stay.
        layout: `"channels_last"` (the default), `"channels_first"`, or letters such as `"NLC"`,
            which also give the number of spatial axes.
        implementation: The name of an implementation, such as `"native"` for the CPU kernels or
            `"xla"` for pure JAX. None picks the fastest.

    Returns:
        The shape of `x`, with one axis of `num_segments` in place of the pooled ones.
        It has the dtype of `x`.

    Examples:
        >>> x, ids = jnp.array([[1.0], [5.0], [3.0], [9.0]]), jnp.array([2, 0, 2, -1])
        >>> jaxpool.segment_min_pool1d(x, ids, 3).ravel().tolist()
        [5.0, 0.0, 1.0]
    """
    x, form = args.as_real(x), args.as_layout(layout, axis)
    return _over_segments(
        by_segment.minimum, x, segment_ids, num_segments, None, form, implementation
    )


@public
def segment_max_pool_with_indices(
    x: ArrayLike,
    segment_ids: ArrayLike,
    num_segments: Int,
    *,
    axis: PerAxis | None = None,
    layout: str | None = None,
    implementation: str | None = None,
) -> tuple[Array, Array]:
    """The maximum of the cells that share each id, and where it lies.

    Args:
        x: The input, of shape `(*batch, *spatial, C)`, or `(*batch, C, *spatial)` for channels
            first. There may be any number of batch axes, and there may be no cells.
        segment_ids: The segment of each cell, in any order. It has the shape of `x` without the
            channel axis, or with `axis` up to the last pooled axis. Its batch axes may have size 1.
            A cell whose id is out of range, such as -1, is left out.
        num_segments: The number of segments in each example, which must be static.
        axis: The pooled axes, next to each other, in place of a `layout`. All others stay.
        layout: `"channels_last"` (the default), `"channels_first"`, or letters such as `"NLC"`,
            which also give the number of spatial axes.
        implementation: The name of an implementation, such as `"native"` for the CPU kernels or
            `"xla"` for pure JAX. None picks the fastest.

    Returns:
        The values, with one axis of `num_segments` in place of the pooled ones, and int32 indices
        of the same shape. An index is the maximum's row-major position among the pooled axes. The
        first of equal maxima wins, or else the last NaN. An empty segment gives 0 and the index -1.

    Examples:
        >>> x, ids = jnp.array([[1.0], [5.0], [3.0], [9.0]]), jnp.array([2, 0, 2, -1])
        >>> jaxpool.segment_max_pool1d_with_indices(x, ids, 3)[1].ravel().tolist()
        [1, -1, 2]
    """
    x, form = args.as_real(x), args.as_layout(layout, axis)
    return _over_segments(
        by_segment.maximum_with_indices, x, segment_ids, num_segments, None, form, implementation
    )


@public
def segment_moments_pool(
    x: ArrayLike,
    segment_ids: ArrayLike,
    num_segments: Int,
    *,
    correction: float = 0,
    weights: ArrayLike | None = None,
    axis: PerAxis | None = None,
    layout: str | None = None,
    implementation: str | None = None,
) -> Moments:
    """The mean and the variance of the cells that share each id. An empty segment gives 0.

    The variance stays accurate when the values are large and lie close together.

    Args:
        x: The input, of shape `(*batch, *spatial, C)`, or `(*batch, C, *spatial)` for channels
            first. There may be any number of batch axes, and there may be no cells.
        segment_ids: The segment of each cell, in any order. It has the shape of `x` without the
            channel axis, or with `axis` up to the last pooled axis. Its batch axes may have size 1.
            A cell whose id is out of range, such as -1, is left out.
        num_segments: The number of segments in each example, which must be static.
        correction: What is taken from the number of cells before the variance is divided by it: 0
            for the population's variance, and 1 for the sample's. The variance is 0 if that leaves
            nothing.
        weights: A non-negative weight for each cell, shaped like `segment_ids`, or with the axes of
            `x`, each of the same size or 1. They weigh both averages, and need `correction=0`.
        axis: The pooled axes, next to each other, in place of a `layout`. All others stay.
        layout: `"channels_last"` (the default), `"channels_first"`, or letters such as `"NLC"`,
            which also give the number of spatial axes.
        implementation: The name of an implementation, such as `"native"` for the CPU kernels or
            `"xla"` for pure JAX. None picks the fastest.

    Returns:
        The named tuple `(mean, variance)`. Both have one axis of `num_segments` in place of the
        pooled ones, and the dtype of `x`. Integers give the dtype of `jnp.mean`.

    Examples:
        >>> x, ids = jnp.array([[1.0], [5.0], [3.0], [9.0]]), jnp.array([2, 0, 2, -1])
        >>> jaxpool.segment_moments_pool1d(x, ids, 3).variance.ravel().tolist()
        [0.0, 0.0, 1.0]
    """
    x = args.as_real(x, "the variance is defined here for real numbers")
    form, correction = args.as_layout(layout, axis), args.correction(correction, weights)
    given = x, segment_ids, num_segments, weights
    return _over_segments(by_segment.moments, *given, form, implementation, correction=correction)


@public
def segment_softmax(
    x: ArrayLike,
    segment_ids: ArrayLike,
    num_segments: Int,
    *,
    axis: PerAxis | None = None,
    layout: str | None = None,
    implementation: str | None = None,
) -> Array:
    """The softmax among the cells that share each id, so that each segment adds up to 1.

    Nothing overflows. A cell that is left out gives 0 and gets no gradient, and a segment of `-inf`
    gives zeros. NaN or `+inf` makes its segment NaN in that channel.

    Args:
        x: The input, of shape `(*batch, *spatial, C)`, or `(*batch, C, *spatial)` for channels
            first. There may be any number of batch axes, and there may be no cells.
        segment_ids: The segment of each cell, in any order. It has the shape of `x` without the
            channel axis, or with `axis` up to the last pooled axis. Its batch axes may have size 1.
            A cell whose id is out of range, such as -1, is left out.
        num_segments: The number of segments in each example, which must be static.
        axis: The pooled axes, next to each other, in place of a `layout`. All others stay.
        layout: `"channels_last"` (the default), `"channels_first"`, or letters such as `"NLC"`,
            which also give the number of spatial axes.
        implementation: The name of an implementation, such as `"native"` for the CPU kernels or
            `"xla"` for pure JAX. None picks the fastest.

    Returns:
        An array with the shape and dtype of `x`, which must hold floats.

    Examples:
        >>> scores, ids = jnp.log(jnp.array([1.0, 3.0, 7.0])), jnp.array([0, 0, -1])
        >>> jaxpool.segment_softmax(scores, ids, 1, axis=0).round(5).tolist()
        [0.25, 0.75, 0.0]
    """
    x, form = args.as_operand("x", x), args.as_layout(layout, axis)
    if not is_float(x.dtype):
        raise type_error(f"x must hold floats, got {x.dtype}. Pass x.astype(jnp.float32).")
    return _over_segments(
        by_segment.softmax, x, segment_ids, num_segments, None, form, implementation
    )
