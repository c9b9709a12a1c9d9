"""From a call's geometry arguments to a validated `Window`."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias, cast, get_args

import jax

from jaxpool._src.arguments import static
from jaxpool._src.arguments.arrays import Operand
from jaxpool._src.arguments.caller import value_error
from jaxpool._src.arguments.layout import Layout, agreed_rank, as_layout
from jaxpool._src.geometry.padding import PaddingMode, sliding_by_dim
from jaxpool._src.geometry.symbolic import is_static, surely_at_least
from jaxpool._src.geometry.window import Axis, Shape, Sliding, Window, adaptive_axis, spatial_dims

_NAMED_PADDINGS = ("VALID", "SAME", "SAME_LOWER", "CAUSAL")
# What NumPy calls the padding modes.
_OTHER_NAMES = {"edge": "replicate", "wrap": "circular", "constant": "zeros"}
_LETTERS = {1: "L", 2: "HW", 3: "DHW"}
# The padding of one axis: a name such as "SAME", or the cells `(low, high)`.
_Padding: TypeAlias = str | tuple[int, int]


class Geometry(NamedTuple):
    """The arguments that place sliding windows, as the user gave them."""

    kernel_size: Any
    stride: Any
    padding: Any = 0
    dilation: Any = 1
    ceil_mode: Any = False


def describe(x: Operand, rank: int, form: Layout) -> str:
    """How a shape was read, since a wrong layout is the usual cause of a bad size."""

    def spelled(last: bool) -> str:
        if rank not in _LETTERS:
            return "channels_last" if last else "channels_first"
        return f"N{_LETTERS[rank]}C" if last else f"NC{_LETTERS[rank]}"

    read = spelled(form.channels_last) if form.has_channels else f"N{_LETTERS[rank]}"
    other = "first" if form.channels_last else "last"
    return (
        f"x has shape {x.shape}, read as {read}; if it is channels {other}, "
        f'pass layout="{spelled(not form.channels_last)}".'
    )


def spatial_shape(x: Operand, rank: int, form: Layout, name: str = "x") -> Shape:
    if x.ndim < rank + form.has_channels:
        raise value_error(f"{name} has shape {x.shape}, but {_too_few_axes(x, rank, form, name)}")
    sizes = tuple(x.shape[dim] for dim in spatial_dims(rank, form.channels_last))
    if 0 in sizes:
        raise value_error(
            f"{name} has an empty spatial axis, so there is nothing to pool. "
            + describe(x, rank, form)
        )
    return sizes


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


def _checked_window(axes: Sequence[Axis], form: Layout) -> Window:
    window = Window(axes, form.channels_last)
    require_countable(window.sizes, window.outs)
    static.require_int32(f"a window of kernel_size={window.kernels}", window.cells)
    return window


def _as_padding(value: Any) -> _Padding | list[tuple[int, int]]:
    """One padding for all axes, or a pair for each."""
    if not isinstance(value, str):
        return static.per_axis("padding", value, static.padding_pair)
    name = static.choice("padding", value, _NAMED_PADDINGS)
    return (0, 0) if name in (None, "VALID") else name


def _sliding_axis(
    size: int, kernel: int, stride: int, padding: _Padding, dilation: int, ceil_mode: bool
) -> Sliding:
    """One axis's windows; `out` is 0 if none fits."""
    span = dilation * (kernel - 1) + 1
    if padding == "CAUSAL":
        padding, ceil_mode = (span - 1, 0), False
    if isinstance(padding, str):
        out = (size + stride - 1) // stride
        total = jax.core.max_dim(0, (out - 1) * stride + span - size)
        low = total // 2 if padding == "SAME" else total - total // 2
        high = total - low
    else:
        low, high = padding
        room = size + low + high - span
        out = room // stride + 1
        if ceil_mode:
            # The extra window must start in the input or its low padding.
            starts = (size + low + stride - 1) // stride
            rounded_up = (room + stride - 1) // stride + 1
            out = jax.core.max_dim(out, jax.core.min_dim(rounded_up, starts))
        out = jax.core.max_dim(out, 0)
    # Values that have no effect are dropped, so that back ends see fewer cases.
    stride = 1 if out == 1 else stride
    dilation = 1 if kernel == 1 else dilation
    return Sliding(size, out, kernel, stride, dilation, low, high)


def placed_windows(
    sizes_of: Callable[[int], Sequence[int]],
    hint: Callable[[int], str],
    form: Layout,
    given: Geometry,
    **other_ranks: object,
) -> Window:
    """`sizes_of` gives the input's spatial shape for a rank, and `hint` ends an error about it."""
    kernel_size, stride, padding, dilation, ceil_mode = given
    kernel = static.per_axis("kernel_size", kernel_size, static.positive)
    parsed: dict[str, Any] = {
        "kernel_size": kernel,
        "stride": None if stride is None else static.per_axis("stride", stride, static.positive),
        "padding": _as_padding(padding),
        "dilation": static.per_axis("dilation", dilation, static.positive),
    }
    rank = agreed_rank(form, **parsed, **other_ranks)
    if parsed["padding"] == "CAUSAL" and rank != 1:
        raise value_error(
            f'padding="CAUSAL" is for one spatial axis, and there are {rank}. Give each axis a '
            "(low, high) pair, with (dilation * (kernel_size - 1), 0) for time."
        )
    parsed["stride"] = parsed["stride"] or kernel
    ceil = static.flag("ceil_mode", ceil_mode)
    columns = [static.for_each_axis(value, rank) for value in parsed.values()]
    axes = [
        _sliding_axis(n, k, s, p, d, ceil)
        for n, k, s, p, d in zip(sizes_of(rank), *columns, strict=True)
    ]
    padded = tuple(axis.low + axis.size + axis.high for axis in axes)
    if any(axis.out == 0 for axis in axes):
        dilated = f" with dilation={tuple(columns[3])}" * any(d > 1 for d in columns[3])
        raise value_error(
            f"kernel_size={tuple(columns[0])}{dilated} does not fit the padded input {padded}. "
            + hint(rank)
        )
    for axis, length in zip(axes, padded, strict=True):
        overhang = axis.beyond - axis.high
        reach = length + overhang * surely_at_least(overhang, 0)
        static.require_int32("a spatial axis, with its padding,", reach)
    return _checked_window(axes, form)


def sliding_window(x: Operand, given: Geometry, layout: Any) -> Window:
    form = as_layout(layout)
    sizes_of, hint = partial(spatial_shape, x, form=form), partial(describe, x, form=form)
    return placed_windows(sizes_of, hint, form, given)


def as_padding_mode(value: Any, padding: Any) -> PaddingMode | None:
    """The padding mode, for a call whose `padding` has been checked."""
    if isinstance(value, str) and (ours := _OTHER_NAMES.get(value.lower())):
        raise value_error(f'padding_mode={value!r} is unknown. It is called "{ours}" here.')
    mode = cast(PaddingMode | None, static.choice("padding_mode", value, get_args(PaddingMode)))
    if mode in ("reflect", "circular") and _as_padding(padding) == "CAUSAL":
        raise value_error(
            f'padding="CAUSAL" cannot go with padding_mode="{mode}", which would read the future. '
            'Use "replicate" or "zeros".'
        )
    return mode


def window_and_mode(
    x: Operand, given: Geometry, padding_mode: Any, layout: Any
) -> tuple[Window, PaddingMode | None]:
    """Sliding windows and their padding mode, which is None if there is no padding."""
    window, mode = sliding_window(x, given, layout), as_padding_mode(padding_mode, given.padding)
    pads = any((axis.low, axis.high) != (0, 0) for axis in sliding_by_dim(window).values())
    return window, mode if pads else None


def adaptive_window(x: Operand, output_size: Any, layout: Any) -> Window:
    def entry(name: str, value: Any) -> int | None:
        return None if value is None else static.positive(name, value)

    form = as_layout(layout)
    wanted = static.per_axis("output_size", output_size, entry)
    rank = agreed_rank(form, output_size=wanted)
    sizes = spatial_shape(x, rank, form)
    pairs = zip(sizes, static.for_each_axis(wanted, rank), strict=True)
    axes = [adaptive_axis(size, out or size) for size, out in pairs]
    return _checked_window(axes, form)


def global_window(x: Operand, layout: Any, keepdims: Any) -> tuple[Window, tuple[int, ...]]:
    """The one window over all spatial axes, and the axes to drop from its result."""
    form = as_layout(layout)
    sizes = spatial_shape(x, agreed_rank(form), form)
    window = _checked_window([Sliding.over_all(size) for size in sizes], form)
    return window, () if static.flag("keepdims", keepdims) else window.dims


def require_static_sizes(sizes: Sequence[int], purpose: str) -> None:
    if not is_static(*sizes):
        raise value_error(
            f"{purpose} cannot be laid out on the symbolic spatial size in {tuple(sizes)}. Export "
            "with fixed spatial sizes; the batch may stay symbolic."
        )
