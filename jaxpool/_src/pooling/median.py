"""Median pooling."""

from collections.abc import Sequence

from jax import Array
from jax.typing import ArrayLike

from jaxpool._src import arguments as args, operations as ops
from jaxpool._src.arguments import Padding, PerAxis, public, value_error
from jaxpool._src.pooling.extreme import select

# The time for one median grows in step with its window, however much the windows overlap.
_MOST_CELLS = 65535


@public
def median_pool(
    x: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    *,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    padding_mode: str | Sequence[str] | None = None,
    mask: ArrayLike | None = None,
    axis: PerAxis | None = None,
    layout: str | None = None,
    implementation: str | None = None,
) -> Array:
    """The median of each sliding window, which may have up to 65,535 cells.

    Of an even number of cells it is the lower of the middle two, so it is always one of the inputs.
    A NaN wins. The whole gradient goes to the first cell that holds the median, or to the last NaN.

    Args:
        x: The input, of shape `(*batch, *spatial, C)`, or `(*batch, C, *spatial)` for channels
            first. There may be any number of batch axes.
        kernel_size: The window's size: one integer, or one for each spatial axis.
        stride: The step between windows, given in the same way. None means `kernel_size`.
        padding: The cells added at both ends of each axis: an integer, an integer or a `(low,
            high)` pair for each axis, `"VALID"`, `"SAME"`, `"SAME_LOWER"` or `"CAUSAL"`.
        dilation: The step between the cells of one window.
        ceil_mode: Whether to keep a last window that hangs over the end of the padded input.
        padding_mode: What the padding holds: `"zeros"`, or copies of the input by `"reflect"`,
            `"symmetric"`, `"replicate"` or `"circular"`; or one of these for each spatial axis. It
            then takes part like any cell. With None it is empty.
        mask: True where an element takes part. It has as many axes as `x`, each of the same size or
            1. A window with no such element gives 0.
        axis: The pooled axes, in the array's order, in place of a `layout`. All others stay.
        layout: `"channels_last"` (the default), `"channels_first"`, or letters such as `"NCHW"`,
            which also give the number of spatial axes. Without `C`, `x` has no channel axis.
        implementation: The name of an implementation, such as `"native"` for the CPU kernels or
            `"xla"` for pure JAX. None picks the fastest.

    Returns:
        An array with the layout and dtype of `x`.

    Examples:
        >>> x = jnp.array([1, 2, 90, 4, 5])
        >>> jaxpool.median_pool(x, 3, 1, "SAME", padding_mode="replicate", layout="T").tolist()
        [1, 2, 4, 5, 5]
    """
    x = args.as_real(x)
    geometry = args.Geometry(kernel_size, stride, padding, dilation, ceil_mode, padding_mode)
    window = args.sliding_window(x, geometry, args.as_layout(layout, axis))
    if window.cells > _MOST_CELLS:
        raise value_error(
            f"kernel_size={window.kernels} has {window.cells} cells, and a median's limit is "
            f"{_MOST_CELLS}. Shrink the input first, or use jnp.median for whole axes."
        )
    operation, request = ops.WindowMedian(window), args.as_request(implementation)
    return select(x, args.as_mask(mask, x, window), operation=operation, request=request)
