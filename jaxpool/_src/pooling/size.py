"""The size of a pool's result."""

from jaxpool._src import arguments as args
from jaxpool._src.arguments import Padding, PerAxis, public
from jaxpool._src.geometry.window import Plane, spatial_dims


@public
def pooled_size(
    input_size: PerAxis,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    *,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
) -> tuple[int, ...]:
    """The spatial shape that sliding-window pooling gives, without pooling anything.

    Args:
        input_size: The input's spatial shape, without batch or channel axes.
        kernel_size: The window's size: one integer, or one for each spatial axis.
        stride: The step between windows, given in the same way. None means `kernel_size`.
        padding: The cells added at both ends of each axis: an integer, an integer or a `(low,
            high)` pair for each axis, `"VALID"`, `"SAME"`, `"SAME_LOWER"` or `"CAUSAL"`.
        dilation: The step between the cells of one window.
        ceil_mode: Whether to keep a last window that hangs over the end of the padded input.

    Examples:
        >>> jaxpool.pooled_size((112, 112), 3, stride=2, ceil_mode=True)
        (56, 56)
    """
    sizes = args.per_axis("input_size", input_size, args.dimension)

    def plane_for(**per_axis: object) -> Plane:
        rank = args.agreed_rank(args.as_layout(None), **per_axis, input_size=sizes)
        return Plane(tuple(args.for_each_axis(sizes, rank)), spatial_dims(rank, 0))

    geometry = args.Geometry(kernel_size, stride, padding, dilation, ceil_mode)
    hint = "input_size holds the spatial axes alone."
    return args.placed_windows(plane_for, lambda _: hint, geometry).outs
