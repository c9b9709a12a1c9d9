"""Checks of boxes."""

import itertools
import math
from collections.abc import Mapping, Sequence, ValuesView
from typing import Any

import jax

from jaxpool._src.arguments import static
from jaxpool._src.arguments.arrays import (
    Operand,
    as_ids,
    as_input,
    as_operand,
    concrete,
    require_real,
)
from jaxpool._src.arguments.caller import type_error, value_error
from jaxpool._src.arguments.layout import Layout, as_filled_plane, describe, require_countable
from jaxpool._src.arguments.weights import widened
from jaxpool._src.geometry.boxes import MOST_SAMPLES, Grid
from jaxpool._src.geometry.symbolic import is_static
from jaxpool._src.geometry.window import Shape, spatial_dims


def _batch_shape(x: Operand, rank: int, form: Layout) -> Shape:
    return x.shape[: x.ndim - rank - form.has_channels]


def _as_numbers(name: str, value: Any) -> Operand:
    array = as_operand(name, value)
    if array.dtype.kind in "bc":
        raise type_error(f"{name} must hold real numbers, got dtype {array.dtype}.")
    return widened(array)


def as_boxes(value: Any) -> Operand:
    entries = value if isinstance(value, list | tuple) else ()
    if len({entry.shape for entry in entries if isinstance(entry, Operand)}) > 1:
        raise value_error(
            "boxes is a list of arrays of different shapes. Join them with jnp.concatenate, and "
            "pass each box's image as batch_indices."
        )
    boxes = _as_numbers("boxes", value)
    length = boxes.shape[-1] if boxes.ndim else 0
    if boxes.ndim == 2 and length == 5:
        raise value_error(
            f"boxes has shape {boxes.shape}, which looks like torchvision's, with the number of "
            "the image in the first column. Split it: pass boxes[:, 1:] as boxes, and "
            "batch_indices=boxes[:, 0].astype(int)."
        )
    if boxes.ndim < 2 or not is_static(length) or length == 0 or length % 2:
        raise value_error(
            f"boxes has shape {boxes.shape}, but needs the shape (*batch, K, 4), for K boxes "
            "(x1, y1, x2, y2). A box has 2 numbers in 1-D and 6 in 3-D. For one box, pass "
            "box[None]."
        )
    return boxes


def as_scale(value: Any) -> Operand:
    scale = _as_numbers("spatial_scale", value)
    if scale.ndim:
        raise value_error(
            f"spatial_scale must be one number, got shape {scale.shape}. To scale each axis or "
            "each box by its own factor, multiply the boxes."
        )
    if (known := concrete(scale)) is not None and not 0 < float(known) < math.inf:
        raise value_error(
            f"spatial_scale must be positive and finite, got {known}. For a feature map with a "
            "stride of 16, it is 1 / 16."
        )
    return scale


def box_grid(
    x: Operand, boxes: Operand, output_size: Any, images: Operand | None, form: Layout
) -> Grid:
    """Checks that the arguments agree. An array without channels will get one channel, last."""
    outs = static.per_axis("output_size", output_size, static.positive)
    corner = [0] * (boxes.shape[-1] // 2)
    sizes = as_filled_plane(x, form, "x", output_size=outs, **{"the length of a box": corner}).sizes
    rank = len(sizes)
    batch = _batch_shape(x, rank, form)
    if images is None and boxes.shape[:-2] != batch:
        raise value_error(
            f"boxes has shape {boxes.shape}, but needs the batch axes of x, as in "
            f"({', '.join(map(str, (*batch, 'K', 2 * rank)))}). For one list of boxes over a whole "
            f"batch, pass each box's image as batch_indices. {describe(x, rank, form)}"
        )
    if images is not None and (len(batch), boxes.ndim, images.shape) != (1, 2, boxes.shape[:1]):
        raise value_error(
            f"with batch_indices, x needs exactly one batch axis, boxes the shape (K, {2 * rank}) "
            f"and batch_indices the shape (K,). They have the shapes {x.shape}, {boxes.shape} and "
            f"{images.shape}."
        )
    count = 1 if images is None else batch[0]
    last = form.channels_last or not form.has_channels
    grid = Grid(sizes, spatial_dims(rank, last), tuple(static.for_each_axis(outs, rank)), count)
    require_countable(sizes, grid.outs)
    static.require_int32("the batch that batch_indices refers to", count * grid.cells)
    return grid


def as_images(name: str, value: Any) -> Operand:
    """An array to take samples from."""
    return require_real(name, as_input(name, value), "boxes are pooled from real numbers")


def as_sampling(sampling_ratio: Any, aligned: Any) -> tuple[int, bool]:
    """The number of samples, which is 0 where it adapts to the bin, and their alignment."""
    ratio = max(static.integer("sampling_ratio", sampling_ratio), 0)
    if ratio > MOST_SAMPLES:
        raise value_error(
            f"sampling_ratio={ratio} is above the limit of {MOST_SAMPLES}. Pass -1 for as many "
            "samples as a bin has cells."
        )
    return ratio, static.flag("aligned", aligned)


def as_features(value: Any) -> list[Operand]:
    if isinstance(value, Mapping):
        raise type_error(
            f"features must be a list of arrays, got a {type(value).__name__}. Pass "
            "list(features.values()), in the order of spatial_scales."
        )
    if not isinstance(value, Sequence | ValuesView) or isinstance(value, str):
        raise type_error(
            f"features must be a list of arrays, one for each level, got {type(value).__name__}. "
            "For a single array, pass [x] or call roi_align."
        )
    if not value:
        raise value_error("features is empty. Give one array for each level.")
    return [as_images(f"features[{level}]", x) for level, x in enumerate(value)]


def pyramid_grids(
    features: Sequence[Operand],
    boxes: Operand,
    output_size: Any,
    images: Operand | None,
    form: Layout,
) -> tuple[Grid, ...]:
    """The grid of each level, once the levels are known to differ only in their spatial sizes."""
    first, rank = features[0], boxes.shape[-1] // 2
    grids = [box_grid(first, boxes, output_size, images, form)]
    dims = spatial_dims(rank, form.channels_last)

    def common(x: Operand) -> tuple[object, ...]:
        others = [size for dim, size in enumerate(x.shape, -x.ndim) if dim not in dims]
        return x.ndim, others, jax.dtypes.canonicalize_dtype(x.dtype)

    for level, x in enumerate(features[1:], 1):
        if common(x) != common(first):
            same_dtype = common(x)[-1] == common(first)[-1]
            advice = describe(first, rank, form) if same_dtype else "Cast them to one dtype."
            raise value_error(
                f"features may differ only in their spatial sizes, but features[0] is "
                f"{first.dtype}{list(first.shape)} and features[{level}] is "
                f"{x.dtype}{list(x.shape)}. {advice}"
            )
        grids.append(box_grid(x, boxes, output_size, images, form))
    static.require_int32("the pyramid", sum(grid.images * grid.cells for grid in grids))
    return tuple(grids)


def _positive(name: str, value: Any) -> float:
    number = static.real(name, value)
    if not 0 < number < math.inf:
        raise value_error(f"{name} must be positive and finite, got {number}.")
    return number


def as_scales(value: Any, levels: int) -> tuple[float, ...]:
    scales = static.for_each_axis(static.per_axis("spatial_scales", value, _positive), 1)
    if len(scales) != levels:
        raise value_error(
            f"spatial_scales needs one number for each of the {levels} features, got "
            f"{len(scales)}. For a feature map with a stride of 16, it is 1 / 16."
        )
    return tuple(scales)


def as_levels(value: Any, boxes: Operand) -> Operand:
    levels = as_ids("levels", value)
    if levels.shape != boxes.shape[:-1]:
        raise value_error(
            f"levels has shape {levels.shape}, but needs one entry for each box, in the shape "
            f"{boxes.shape[:-1]}."
        )
    return levels


def least_sides(
    scales: Sequence[float], canonical_scale: Any, canonical_level: Any, chosen: bool
) -> tuple[float, ...]:
    """For each level after the first, the least size of its boxes, unless levels are `chosen`."""
    side = _positive("canonical_scale", canonical_scale)
    level = static.real("canonical_level", canonical_level)
    if not abs(level) <= 1000:
        raise value_error(
            f"canonical_level must lie between -1000 and 1000, got {canonical_level}."
        )
    if chosen:
        return ()
    if any(math.frexp(a)[0] != 0.5 or a != 2 * b for a, b in itertools.pairwise(scales)):
        hint = " These look like strides: for a stride of 16, the scale is 1 / 16." * (
            scales[-1] > max(scales[0], 1)
        )
        raise value_error(
            f"spatial_scales={list(scales)} must be powers of two that halve from one to the next, "
            f"such as [1 / 4, 1 / 8, 1 / 16]. For others, pass each box's level as levels.{hint}"
        )
    return tuple(side / scale * 2 ** (-level - 1e-6) for scale in scales[1:])
