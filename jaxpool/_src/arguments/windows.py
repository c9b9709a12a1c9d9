"""From a call's geometry arguments to a validated `Window`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias, cast, get_args

import jax

from jaxpool._src.arguments import static
from jaxpool._src.arguments.arrays import Operand
from jaxpool._src.arguments.caller import value_error
from jaxpool._src.arguments.layout import Layout, as_filled_plane, describe, require_countable
from jaxpool._src.geometry.symbolic import is_static, surely_at_least
from jaxpool._src.geometry.window import Axis, PaddingMode, Plane, Sliding, Window, adaptive_axis

_NAMED_PADDINGS = ("VALID", "SAME", "SAME_LOWER", "CAUSAL")
# What NumPy and SciPy call the padding modes.
_OTHER_NAMES = {
    **dict.fromkeys(("edge", "nearest"), "replicate"),
    **{"wrap": "circular", "constant": "zeros", "mirror": "reflect"},
}
# The padding of one axis: a name such as "SAME", or the cells `(low, high)`.
_Padding: TypeAlias = str | tuple[int, int]


class Geometry(NamedTuple):
    """The arguments that place sliding windows, as the user gave them."""

    kernel_size: Any
    stride: Any
    padding: Any = 0
    dilation: Any = 1
    ceil_mode: Any = False
    padding_mode: Any = None


def _checked_window(axes: Sequence[Axis], plane: Plane) -> Window:
    window = Window(axes, plane.dims)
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


def centred(kernel: int) -> tuple[int, int]:
    """The padding that centres a window on its cell. A `Geometry` may hold this very function."""
    return (kernel - 1) // 2, kernel // 2


def _as_mode(name: str, value: Any) -> PaddingMode:
    if value is None:
        raise value_error(
            "an entry of padding_mode is None. Give every axis a mode, or pass padding_mode=None "
            "for empty padding on all of them."
        )
    if isinstance(value, str) and (ours := _OTHER_NAMES.get(value.lower())):
        raise value_error(f'padding_mode={value!r} is unknown. It is called "{ours}" here.')
    return cast(PaddingMode, static.choice(name, value, get_args(PaddingMode)))


def placed_windows(
    plane_for: Callable[..., Plane], hint: Callable[[int], str], given: Geometry
) -> Window:
    """`plane_for` takes the per-axis arguments, and `hint` ends an error about a plane's rank."""
    kernel_size, stride, padding, dilation, ceil_mode, mode = given
    kernel = static.per_axis("kernel_size", kernel_size, static.positive)
    parsed: dict[str, Any] = {
        "kernel_size": kernel,
        "stride": None if stride is None else static.per_axis("stride", stride, static.positive),
        "padding": padding if padding is centred else _as_padding(padding),
        "dilation": static.per_axis("dilation", dilation, static.positive),
    }
    mode = None if mode is None else static.per_axis("padding_mode", mode, _as_mode)
    plane = plane_for(**parsed, padding_mode=mode)
    rank = plane.rank
    modes: list[PaddingMode | None] = static.for_each_axis(mode, rank)
    if parsed["padding"] == "CAUSAL" and rank != 1:
        raise value_error(
            f'padding="CAUSAL" is for one spatial axis, and there are {rank}. Give each axis a '
            "(low, high) pair, with (dilation * (kernel_size - 1), 0) for time."
        )
    if parsed["padding"] == "CAUSAL" and modes[0] in ("reflect", "circular", "symmetric"):
        raise value_error(
            f'padding="CAUSAL" cannot go with padding_mode="{modes[0]}", which would read the '
            'future. Use "replicate" or "zeros".'
        )
    if padding is centred:
        parsed["padding"] = list(map(centred, static.for_each_axis(kernel, rank)))
    parsed["stride"] = parsed["stride"] or kernel
    ceil = static.flag("ceil_mode", ceil_mode)
    columns = [static.for_each_axis(value, rank) for value in parsed.values()]
    axes = [
        _sliding_axis(n, k, s, p, d, ceil)
        for n, k, s, p, d in zip(plane.sizes, *columns, strict=True)
    ]
    axes = [
        axis if (axis.low, axis.high) == (0, 0) else replace(axis, mode=own)
        for axis, own in zip(axes, modes, strict=True)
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
    return _checked_window(axes, plane)


def sliding_window(x: Operand, given: Geometry, form: Layout) -> Window:
    return placed_windows(
        lambda **per_axis: as_filled_plane(x, form, **per_axis),
        lambda rank: describe(x, rank, form),
        given,
    )


def adaptive_window(x: Operand, output_size: Any, form: Layout) -> Window:
    def entry(name: str, value: Any) -> int | None:
        return None if value is None else static.positive(name, value)

    wanted = static.per_axis("output_size", output_size, entry)
    plane = as_filled_plane(x, form, output_size=wanted)
    pairs = zip(plane.sizes, static.for_each_axis(wanted, plane.rank), strict=True)
    return _checked_window([adaptive_axis(size, out or size) for size, out in pairs], plane)


def global_window(x: Operand, keepdims: Any, form: Layout) -> tuple[Window, tuple[int, ...]]:
    """The one window over all spatial axes, and the axes to drop from its result."""
    plane = as_filled_plane(x, form)
    window = _checked_window([Sliding.over_all(size) for size in plane.sizes], plane)
    return window, () if static.flag("keepdims", keepdims) else window.dims


def require_static_sizes(sizes: Sequence[int], purpose: str) -> None:
    if not is_static(*sizes):
        raise value_error(
            f"{purpose} cannot be laid out on the symbolic spatial size in {tuple(sizes)}. Export "
            "with fixed spatial sizes; the batch may stay symbolic."
        )
