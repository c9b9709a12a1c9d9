"""Pooling over boxes, as in object detectors."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxpool._src import arguments as args, operations as ops
from jaxpool._src.arguments import Int, PerAxis, public, value_error
from jaxpool._src.geometry.boxes import (
    MOST_SAMPLES,
    Grid,
    Slope,
    bounded,
    range_table,
    sample_table,
)
from jaxpool._src.geometry.symbolic import int32
from jaxpool._src.lowering.dispatch import Request
from jaxpool._src.numerics.dtypes import accumulator
from jaxpool._src.primitive import apply
from jaxpool._src.staging import staged


@functools.partial(staged, replicates=True)
def _roi_pool(
    x: Array,
    boxes: Array,
    images: Array | None,
    scale: Array,
    *,
    grid: Grid,
    sampling: tuple[int, bool] | None,
    request: Request,
) -> Array:
    """Averages samples if `sampling` gives their number and alignment, or else takes maxima."""
    real = accumulator(x.dtype) if sampling else np.float32
    images = jnp.zeros(boxes.shape[:-1], np.int32) if images is None else images
    used = ((images >= 0) & (images < int32(grid.images)))[..., None]
    boxes, scale = jnp.where(used, boxes.astype(real), 0), jnp.where(used, scale.astype(real), 0)
    # This is 0 for a finite box and NaN for any other, which then reads no image.
    fault = lax.stop_gradient(boxes * 0 + scale * 0).sum(-1, keepdims=True)
    used &= fault == 0
    corners = bounded(jnp.where(used, boxes, 0) * jnp.where(used, scale, 0))
    images = jnp.where(used[..., 0], images, -1)
    if sampling:
        operation = ops.BoxSum(grid, sampling[0], (Slope.NONE,) * grid.rank)
        y = apply(request, operation, x, sample_table(grid, corners, *sampling), images)
    else:
        table = range_table(grid, lax.stop_gradient(corners))
        y = apply(request, ops.BoxMax(grid, with_winners=False), x, table, images)
    return y + grid.along(fault.astype(y.dtype), 0)[..., None]


@functools.partial(jax.jit, static_argnums=(4, 5, 6, 7), inline=True)
def _with_all_axes(
    x: Array,
    boxes: Array,
    images: Array | None,
    scale: Array,
    has_channels: bool,
    grid: Grid,
    sampling: tuple[int, bool] | None,
    request: Request,
) -> Array:
    """Gives `x` the axes that `grid` describes, under `jit` so that this makes no copy."""
    x = x if has_channels else x[..., None]
    x = jnp.expand_dims(x, -grid.rank - 2) if images is None else x
    y = _roi_pool(x, boxes, images, scale, grid=grid, sampling=sampling, request=request)
    return y if has_channels else y[..., 0]


def _over_boxes(
    x: Any,
    boxes: Any,
    output_size: Any,
    batch_indices: Any,
    spatial_scale: Any,
    sampling: tuple[int, bool] | None,
    layout: Any,
    implementation: Any,
) -> Array:
    x, boxes, form = args.as_input("x", x), args.as_boxes(boxes), args.as_layout(layout)
    images = None if batch_indices is None else args.as_ids("batch_indices", batch_indices)
    grid = args.box_grid(x, boxes, output_size, images, form)
    scale, request = args.as_scale(spatial_scale), args.as_request(implementation)
    return _with_all_axes(x, boxes, images, scale, form.has_channels, grid, sampling, request)


@public
def roi_align(
    x: ArrayLike,
    boxes: ArrayLike,
    output_size: PerAxis,
    *,
    batch_indices: ArrayLike | None = None,
    spatial_scale: ArrayLike = 1.0,
    sampling_ratio: Int = -1,
    aligned: bool = False,
    layout: str | None = None,
    implementation: str | None = None,
) -> Array:
    """Cuts each box into bins, and averages linearly interpolated samples in each bin.

    In 2-D this is torchvision's `roi_align`. It is differentiable by `x`, by `boxes` and by
    `spatial_scale`. A sample more than one cell outside the image counts as 0.

    Args:
        x: The input, which holds floats, of shape `(*batch, *spatial, C)`, or `(*batch, C,
            *spatial)` for channels first.
        boxes: Shape `(*batch, K, 4)`, for `K` boxes `(x1, y1, x2, y2)` in each example. The last
            spatial axis comes first. A box is `(t1, t2)` in 1-D and `(x1, y1, z1, x2, y2, z2)` in
            3-D. One that is not finite gives NaN.
        output_size: The number of bins: one integer, or one for each spatial axis, in their order.
        batch_indices: The image of each box, of shape `(K,)`. `x` then has exactly one batch axis,
            and `boxes` has none. An index out of range, such as -1, gives zeros.
        spatial_scale: The factor that turns the boxes' coordinates into cells of `x`.
        sampling_ratio: The number of samples along each axis of a bin, up to 1024. With 0 or less,
            it is the bin's length, rounded up.
        aligned: Whether the centre of cell `i` lies at `i + 0.5`, which suits new models. Otherwise
            it lies at `i`, and each box is at least one cell long.
        layout: `"channels_last"` (the default), `"channels_first"`, or letters such as `"NCHW"`.
        implementation: The name of an implementation, such as `"native"` for the CPU kernels or
            `"xla"` for pure JAX. None picks the fastest.

    Returns:
        Shape `(*batch, K, *output_size, C)`, or `(*batch, K, C, *output_size)` for channels first,
        with the dtype of `x`. With `batch_indices` there is no batch axis before `K`.

    Examples:
        >>> x = jnp.array([[0.0, 1.0], [2.0, 3.0]])[..., None]
        >>> boxes = jnp.array([[0.5, 0.0, 2.0, 2.0]])
        >>> jaxpool.roi_align(x, boxes, 1, sampling_ratio=1, aligned=True).item()
        1.75
    """
    ratio = max(args.integer("sampling_ratio", sampling_ratio), 0)
    if ratio > MOST_SAMPLES:
        raise value_error(
            f"sampling_ratio={ratio} is above the limit of {MOST_SAMPLES}. Pass -1 for as many "
            "samples as a bin has cells."
        )
    sampling = ratio, args.flag("aligned", aligned)
    return _over_boxes(
        x, boxes, output_size, batch_indices, spatial_scale, sampling, layout, implementation
    )


@public
def roi_max_pool(
    x: ArrayLike,
    boxes: ArrayLike,
    output_size: PerAxis,
    *,
    batch_indices: ArrayLike | None = None,
    spatial_scale: ArrayLike = 1.0,
    layout: str | None = None,
    implementation: str | None = None,
) -> Array:
    """Rounds each box to whole cells, cuts it into bins, and takes the maximum of each bin.

    In 2-D this is torchvision's `roi_pool`. A box includes the cells of both its corners, and a bin
    with no cell in the image gives 0. A NaN wins. The gradient goes to the first cell that holds
    the maximum, or to the last NaN.

    Args:
        x: The input, which holds floats, of shape `(*batch, *spatial, C)`, or `(*batch, C,
            *spatial)` for channels first.
        boxes: Shape `(*batch, K, 4)`, for `K` boxes `(x1, y1, x2, y2)` in each example. The last
            spatial axis comes first. A box is `(t1, t2)` in 1-D and `(x1, y1, z1, x2, y2, z2)` in
            3-D. One that is not finite gives NaN.
        output_size: The number of bins: one integer, or one for each spatial axis, in their order.
        batch_indices: The image of each box, of shape `(K,)`. `x` then has exactly one batch axis,
            and `boxes` has none. An index out of range, such as -1, gives zeros.
        spatial_scale: The factor that turns the boxes' coordinates into cells of `x`.
        layout: `"channels_last"` (the default), `"channels_first"`, or letters such as `"NCHW"`.
        implementation: The name of an implementation, such as `"native"` for the CPU kernels or
            `"xla"` for pure JAX. None picks the fastest.

    Returns:
        Shape `(*batch, K, *output_size, C)`, or `(*batch, K, C, *output_size)` for channels first,
        with the dtype of `x`. With `batch_indices` there is no batch axis before `K`.

    Examples:
        >>> x = jnp.array([4.0, 1.0, 3.0, 2.0, 7.0, 9.0])[:, None]
        >>> jaxpool.roi_max_pool(x, jnp.array([[1.0, 4.0]]), 2).ravel().tolist()
        [3.0, 7.0]
    """
    return _over_boxes(
        x, boxes, output_size, batch_indices, spatial_scale, None, layout, implementation
    )
