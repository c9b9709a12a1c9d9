"""Checks of boxes."""

import math
from typing import Any

from jaxpool._src.arguments import static
from jaxpool._src.arguments.arrays import Operand, as_operand, concrete
from jaxpool._src.arguments.caller import type_error, value_error
from jaxpool._src.arguments.layout import Layout, as_filled_plane, describe, require_countable
from jaxpool._src.arguments.weights import widened
from jaxpool._src.geometry.boxes import Grid
from jaxpool._src.geometry.symbolic import is_static
from jaxpool._src.geometry.window import Shape, spatial_dims
from jaxpool._src.numerics.dtypes import is_float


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
    if not is_float(x.dtype):
        raise type_error(f"x must hold floats, got {x.dtype}. Pass x.astype(jnp.float32).")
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
