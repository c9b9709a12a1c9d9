"""The front of every function: which axes of an array are pooled, by `layout` or by `axis`."""

import math
from typing import Any, NamedTuple

from jaxpool._src.arguments import static
from jaxpool._src.arguments.arrays import Operand
from jaxpool._src.arguments.caller import FixedRank, caller_name, value_error
from jaxpool._src.geometry.window import Plane, Shape, spatial_dims

_LETTERS = {1: "L", 2: "HW", 3: "DHW"}


class Layout(NamedTuple):
    """What `layout`, `axis` and the function's name say, before there is an array.

    An array without channels is read as channels first. Pooling treats a batch axis and a channel
    axis in front of the spatial ones alike, so only the checks of shapes need `has_channels`.
    """

    channels_last: bool
    rank: int | None
    named_rank: int | None = None
    has_channels: bool = True
    axis: list[int] | None = None


_LAYOUTS = {"channels_last": Layout(True, None), "channels_first": Layout(False, None)} | {
    batch + name: layout
    for batch in ("n", "b", "")
    for axes in ("l", "w", "t", "hw", "dhw", "thw")
    for name, layout in (
        (f"{axes}c", Layout(True, len(axes))),
        (f"c{axes}", Layout(False, len(axes))),
        (axes, Layout(False, len(axes), has_channels=False)),
    )
}


def as_layout(value: Any, axis: Any = None) -> Layout:
    if isinstance(value, FixedRank):
        return as_layout(value.layout, axis)._replace(named_rank=value.rank)
    if axis is not None:
        if value is not None:
            raise value_error(
                f"axis={axis!r} cannot go with layout={value!r}, since both say which axes are "
                "pooled. Leave out one of the two."
            )
        axes = static.for_each_axis(static.per_axis("axis", axis, static.integer), 1)
        return Layout(False, None, has_channels=False, axis=axes)
    if not isinstance(value, str):
        static.choice("layout", value, ("channels_last", "channels_first", "NHWC", "NCHW"))
        return _LAYOUTS["channels_last"]
    if value.lower() not in _LAYOUTS:
        raise value_error(
            f'layout={value!r} is unknown. Use "channels_last", "channels_first", or letters such '
            'as "NHWC", "NCHW", "BTC" or "NHW". N or B is the batch. The spatial axes are L, W, T, '
            "HW, DHW or THW. C, for channels or features, comes just before or after them, or is "
            "left out. For any other order, name the pooled axes with axis=."
        )
    return _LAYOUTS[value.lower()]


def agreed_rank(form: Layout, **arguments: object) -> int:
    """The number of spatial axes, from all that may state it."""
    claims = {"the function's name": form.named_rank, "layout": form.rank}
    lists = {"axis": form.axis} | arguments
    claims |= {name: len(value) for name, value in lists.items() if isinstance(value, list)}
    given = {source: rank for source, rank in claims.items() if rank is not None}
    ranks = set(given.values())
    if len(ranks) == 1:
        return ranks.pop()
    if ranks:
        listed = ", ".join(f"{source} gives {rank}" for source, rank in given.items())
        pair = " A (low, high) pair for one axis is written [(low, high)]." * ("padding" in given)
        raise value_error(
            f"the arguments disagree on the rank (the number of spatial axes): {listed}. Per-axis "
            f"arguments leave out the batch and channel axes.{pair}"
        )
    raise value_error(
        f"the rank (the number of spatial axes) is not given. {_rank_hint(arguments)}"
    )


def _rank_hint(arguments: dict[str, object]) -> str:
    name = caller_name()
    if name == "pooled_size":
        return "Pass input_size as a tuple with one entry for each spatial axis."
    stem, indices, _ = name.partition("_with_indices")
    ways = [f"Call {stem}2d{indices} (or the 1d or 3d one)", 'pass a layout such as "NHWC"']
    ways.append("name the pooled axes with axis=")
    for argument, value in list(arguments.items())[:1]:
        ways.append(f"pass one entry for each axis, as in {argument}={(value, value)}")
    return ", or ".join(ways) + "."


def as_plane(x: Operand, form: Layout, name: str = "x", **arguments: object) -> Plane:
    """The pooled axes of `x`, which may be empty. A list among `arguments` states their number."""
    rank = agreed_rank(form, **arguments)
    if form.axis is not None:
        dims = _dims(x, form.axis, name)
    elif x.ndim < rank + form.has_channels:
        raise value_error(f"{name} has shape {x.shape}, but {_too_few_axes(x, rank, form, name)}")
    else:
        dims = spatial_dims(rank, form.channels_last)
    return Plane(tuple(x.shape[dim] for dim in dims), dims)


def as_filled_plane(x: Operand, form: Layout, name: str = "x", **arguments: object) -> Plane:
    """The pooled axes of `x`, for a function that needs at least one cell."""
    plane = as_plane(x, form, name, **arguments)
    if 0 in plane.sizes:
        raise value_error(
            f"{name} has an empty spatial axis, so there is nothing to pool. "
            + describe(x, plane.rank, form)
        )
    return plane


def _dims(x: Operand, axes: list[int], name: str) -> tuple[int, ...]:
    shown = axes[0] if len(axes) == 1 else tuple(axes)
    if not all(-x.ndim <= axis < x.ndim for axis in axes):
        raise value_error(f"axis={shown} is out of range for {name}, which has shape {x.shape}.")
    dims = [axis % x.ndim - x.ndim for axis in axes]
    if dims != sorted(set(dims)):
        ordered = tuple(sorted({dim + x.ndim for dim in dims}))
        raise value_error(
            f"axis={shown} must name each axis once, in the array's own order, as axis={ordered} "
            "does. Per-axis arguments follow that order."
        )
    return tuple(dims)


def describe(x: Operand, rank: int, form: Layout) -> str:
    """How a shape was read, since a wrong layout is the usual cause of a bad size."""

    def spelled(last: bool) -> str:
        if rank not in _LETTERS:
            return "channels_last" if last else "channels_first"
        return f"N{_LETTERS[rank]}C" if last else f"NC{_LETTERS[rank]}"

    if form.axis is not None:
        return f"x has shape {x.shape}, pooled along axis={tuple(form.axis)}."
    read = spelled(form.channels_last) if form.has_channels else f"N{_LETTERS[rank]}"
    other = "first" if form.channels_last else "last"
    advice = f'if it is channels {other}, pass layout="{spelled(not form.channels_last)}"'
    if rank == 1 and x.ndim > 2 and "roi_" not in caller_name():
        # A sequence or a list of edges often has heads, as in (B, T, H, D) and (E, H, D).
        by_axis = f"to pool another axis, name it, as in axis={max(x.ndim - 3, 0)}"
        advice = by_axis if x.ndim > 3 else f"{by_axis}; {advice}"
    return f"x has shape {x.shape}, read as {read}; {advice}."


def _too_few_axes(x: Operand, rank: int, form: Layout, name: str) -> str:
    if not form.has_channels:
        return f"its layout has {rank} spatial {'axis' if rank == 1 else 'axes'}."
    advice = [f"needs at least {rank + 1} axes: {rank} spatial and one for channels."]
    # Haiku and TensorFlow give a window an entry for every axis, as in (1, 3, 3, 1).
    for_every_axis = form.rank is form.named_rank is None and x.ndim == rank > 2
    if for_every_axis:
        advice.append(
            "kernel_size, like every per-axis argument, holds the spatial axes only: leave out its "
            "entries for the batch and the channels."
        )
    else:
        where = f"{name}[..., None]" if form.channels_last else f"{name}[None]"
        advice.append(f"Add a channel axis with {where}.")
    if x.ndim == rank and rank in _LETTERS:
        advice.append(f'An array without channels can also be given layout="{_LETTERS[rank]}".')
    return " ".join(advice)


def require_countable(*planes: Shape) -> None:
    for sizes in planes:
        static.require_int32(f"a plane of shape {sizes}", math.prod(sizes))
