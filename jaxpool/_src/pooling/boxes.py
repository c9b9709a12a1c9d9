"""Pooling over boxes, as in object detectors."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxpool._src import arguments as args, operations as ops
from jaxpool._src.arguments import Int, PerAxis, public, regions as checks, type_error
from jaxpool._src.geometry.boxes import (
    Grid,
    Slope,
    bounded,
    pyramid_levels,
    range_table,
    sample_table,
)
from jaxpool._src.geometry.symbolic import in_range, int32
from jaxpool._src.lowering.dispatch import Request
from jaxpool._src.numerics.dtypes import accumulator, is_float, mean_dtype
from jaxpool._src.primitive import apply
from jaxpool._src.replay import recorded
from jaxpool._src.staging import staged


@dataclass(frozen=True)
class _Options:
    """The static arguments of a call.

    Attributes:
        grids: The shapes of each level. There is one level, unless the input is a pyramid.
        sampling: The number of samples and their alignment, or None for maxima.
        scales: The spatial scale of each level, where that is static.
        sides: For each level after the first, the least size of the boxes that it gets by default.
    """

    grids: tuple[Grid, ...]
    sampling: tuple[int, bool] | None
    scales: tuple[float, ...] = ()
    sides: tuple[float, ...] = ()


@functools.partial(staged, replicates=True)
def _roi_pool(
    x: Array,
    later: list[Array],
    boxes: Array,
    images: Array | None,
    levels: Array | None,
    scale: Array | None,
    *,
    options: _Options,
    request: Request,
) -> Array:
    """Pools from `x` and the `later` levels. Without `scale`, each box has that of its level."""
    grids, grid, sampling = options.grids, options.grids[0], options.sampling
    features = [level.astype(mean_dtype(x.dtype)) for level in (x, *later)]
    real = accumulator(features[0].dtype)
    boxes = boxes.astype(real)
    images = jnp.zeros(boxes.shape[:-1], np.int32) if images is None else images
    used = in_range(images, grid.images)
    if scale is None:
        levels = (
            pyramid_levels(lax.stop_gradient(boxes), options.sides) if levels is None else levels
        )
        used &= in_range(levels, len(grids))
        images += levels * int32(grid.images)
        scale = jnp.zeros_like(levels, real)[..., None]
        for level, factor in enumerate(options.scales):
            scale = jnp.where(levels[..., None] == level, factor, scale)
    used = used[..., None]
    boxes, scale = jnp.where(used, boxes, 0), jnp.where(used, scale.astype(real), 0)
    # This is 0 for a finite box and NaN for any other, which then reads no image.
    zeros = lax.stop_gradient(boxes * 0 + scale * 0)
    fault = functools.reduce(jnp.add, jnp.split(zeros, 2 * grid.rank, -1))
    used &= fault == 0
    corners = bounded(jnp.where(used, boxes, 0) * jnp.where(used, scale, 0))
    images = jnp.where(used[..., 0], images, -1)
    operation: ops.ReadsBoxes
    if sampling:
        fields = grid, sampling[0], (Slope.NONE,) * grid.rank
        sizes = tuple(level.sizes for level in grids[1:])
        operation = ops.PyramidSum(*fields, sizes) if later else ops.BoxSum(*fields)
        table = sample_table(grids, images, corners, *sampling)
    else:
        operation = ops.BoxMax(grid, with_winners=False)
        table = range_table(grid, lax.stop_gradient(corners))
    y = apply(request, operation, *features, table, images)
    return y + grid.along(fault.astype(y.dtype), 0)[..., None]


@recorded
@functools.partial(jax.jit, static_argnums=(5, 6, 7), inline=True)
def _with_all_axes(
    features: list[Array],
    boxes: Array,
    images: Array | None,
    levels: Array | None,
    scale: Array | None,
    has_channels: bool,
    options: _Options,
    request: Request,
) -> Array:
    """Gives each level the axes that its grid describes, under `jit` so that this makes no copy."""
    features = [x if has_channels else x[..., None] for x in features]
    if images is None:
        features = [jnp.expand_dims(x, -options.grids[0].rank - 2) for x in features]
    arrays = features[0], features[1:], boxes, images, levels, scale
    y = _roi_pool(*arrays, options=options, request=request)
    return y if has_channels else y[..., 0]


def _over_boxes(
    x: args.Operand,
    boxes: Any,
    output_size: Any,
    batch_indices: Any,
    spatial_scale: Any,
    sampling: tuple[int, bool] | None,
    layout: Any,
    implementation: Any,
) -> Array:
    boxes, form = checks.as_boxes(boxes), args.as_layout(layout)
    images = None if batch_indices is None else args.as_ids("batch_indices", batch_indices)
    options = _Options((checks.box_grid(x, boxes, output_size, images, form),), sampling)
    scale, request = checks.as_scale(spatial_scale), args.as_request(implementation)
    return _with_all_axes([x], boxes, images, None, scale, form.has_channels, options, request)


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
        x: The input, of shape `(*batch, *spatial, C)`, or `(*batch, C, *spatial)` for channels
            first. It may hold integers or bool, as a detector's masks do.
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
        with the dtype of `jnp.mean`. With `batch_indices` there is no batch axis before `K`.

    Examples:
        >>> x = jnp.array([[0.0, 1.0], [2.0, 3.0]])[..., None]
        >>> boxes = jnp.array([[0.5, 0.0, 2.0, 2.0]])
        >>> jaxpool.roi_align(x, boxes, 1, sampling_ratio=1, aligned=True).item()
        1.75
    """
    x, sampling = checks.as_images("x", x), checks.as_sampling(sampling_ratio, aligned)
    return _over_boxes(
        x, boxes, output_size, batch_indices, spatial_scale, sampling, layout, implementation
    )


@public
def multiscale_roi_align(
    features: Sequence[ArrayLike],
    boxes: ArrayLike,
    output_size: PerAxis,
    *,
    spatial_scales: Sequence[float] | np.ndarray,
    levels: ArrayLike | None = None,
    canonical_scale: float = 224,
    canonical_level: Int = 4,
    batch_indices: ArrayLike | None = None,
    sampling_ratio: Int = -1,
    aligned: bool = False,
    layout: str | None = None,
    implementation: str | None = None,
) -> Array:
    """Pools each box from one level of a feature pyramid, as `roi_align` would pool it.

    In 2-D this is torchvision's `MultiScaleRoIAlign`. It is differentiable by `features` and by
    `boxes`. The choice of a level has no derivative.

    Args:
        features: A list with an array for each level, of shape `(*batch, *spatial, C)`, or
            `(*batch, C, *spatial)` for channels first. They differ only in their spatial sizes,
            and may hold integers or bool.
        boxes: Shape `(*batch, K, 4)`, for `K` boxes `(x1, y1, x2, y2)` in each example. The last
            spatial axis comes first. A box is `(t1, t2)` in 1-D and `(x1, y1, z1, x2, y2, z2)` in
            3-D. One that is not finite gives NaN.
        output_size: The number of bins: one integer, or one for each spatial axis, in their order.
        spatial_scales: For each level, the static factor that turns the boxes' coordinates into
            its cells. Without `levels`, several must be powers of two that halve from one to the
            next.
        levels: Each box's index into `features`, of shape `boxes.shape[:-1]`. One that is out of
            range gives zeros. By default a box takes the scale `2**-k`, or the nearest that there
            is, for `k = floor(canonical_level + log2(s / canonical_scale) + 1e-6)`. Here `s` is the
            geometric mean of its sides. A box with a side of 0 or less takes the first level.
        canonical_scale: The size of the smallest box that takes the scale `2**-canonical_level`.
        canonical_level: The exponent of the scale that a box of `canonical_scale` takes.
        batch_indices: The image of each box, of shape `(K,)`. The features then have exactly one
            batch axis, and `boxes` has none. An index out of range, such as -1, gives zeros.
        sampling_ratio: The number of samples along each axis of a bin, up to 1024. With 0 or less,
            it is the bin's length, rounded up.
        aligned: Whether the centre of cell `i` lies at `i + 0.5`, which suits new models. Otherwise
            it lies at `i`, and each box is at least one cell long.
        layout: `"channels_last"` (the default), `"channels_first"`, or letters such as `"NCHW"`.
        implementation: The name of an implementation, such as `"native"` for the CPU kernels or
            `"xla"` for pure JAX. None picks the fastest.

    Returns:
        Shape `(*batch, K, *output_size, C)`, or `(*batch, K, C, *output_size)` for channels first,
        with the dtype of `jnp.mean`. With `batch_indices` there is no batch axis before `K`.

    Examples:
        >>> maps = [jnp.full((64, 64, 1), 8.0), jnp.full((32, 32, 1), 16.0)]
        >>> boxes = jnp.array([[0, 0, 100, 100], [0, 0, 300, 300]])
        >>> y = jaxpool.multiscale_roi_align(maps, boxes, 1, spatial_scales=[1 / 8, 1 / 16])
        >>> y.ravel().round(3).tolist()
        [8.0, 16.0]
    """
    arrays, boxes, form = (
        checks.as_features(features),
        checks.as_boxes(boxes),
        args.as_layout(layout),
    )
    images = None if batch_indices is None else args.as_ids("batch_indices", batch_indices)
    chosen = None if levels is None else checks.as_levels(levels, boxes)
    scales = checks.as_scales(spatial_scales, len(arrays))
    options = _Options(
        checks.pyramid_grids(arrays, boxes, output_size, images, form),
        checks.as_sampling(sampling_ratio, aligned),
        scales,
        checks.least_sides(scales, canonical_scale, canonical_level, chosen is not None),
    )
    request = args.as_request(implementation)
    return _with_all_axes(arrays, boxes, images, chosen, None, form.has_channels, options, request)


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
    x = args.as_input("x", x)
    if not is_float(x.dtype):
        raise type_error(f"x must hold floats, got {x.dtype}. Pass x.astype(jnp.float32).")
    return _over_boxes(
        x, boxes, output_size, batch_indices, spatial_scale, None, layout, implementation
    )
