"""Max and min pooling: sliding, adaptive and global."""

from collections.abc import Sequence

from jax import Array
from jax.typing import ArrayLike

from jaxpool._src import arguments as args, operations as ops
from jaxpool._src.arguments import OutputSize, Padding, PerAxis, public
from jaxpool._src.geometry.sources import plane_indices
from jaxpool._src.geometry.window import Window
from jaxpool._src.lowering.dispatch import Request
from jaxpool._src.numerics.monoids import Order
from jaxpool._src.operations.base import Operation
from jaxpool._src.primitive import apply_masked
from jaxpool._src.staging import staged


@staged
def select(x: Array, mask: Array | None, *, operation: Operation[Array], request: Request) -> Array:
    """Runs an operation that picks one cell of each window."""
    return apply_masked(request, operation, x, mask)


@staged
def _with_indices(
    x: Array, mask: Array | None, *, window: Window, request: Request
) -> tuple[Array, Array]:
    values, winner = apply_masked(request, ops.WindowArgmax(window), x, mask)
    return values, plane_indices(winner, window)


@public
def max_pool(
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
    """The maximum of each sliding window.

    Padding never wins, unless it has a `padding_mode`. A NaN beats every number. The whole gradient
    goes to the first of equal maxima.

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
        >>> x = jnp.arange(16).reshape(4, 4, 1)
        >>> jaxpool.max_pool(x, (3, 3), stride=2, ceil_mode=True)[..., 0].tolist()
        [[10, 11], [14, 15]]
    """
    x = args.as_real(x)
    geometry = args.Geometry(kernel_size, stride, padding, dilation, ceil_mode, padding_mode)
    window = args.sliding_window(x, geometry, args.as_layout(layout, axis))
    operation, request = ops.WindowMax(window), args.as_request(implementation)
    return select(x, args.as_mask(mask, x, window), operation=operation, request=request)


@public
def max_pool_with_indices(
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
) -> tuple[Array, Array]:
    """The maximum of each sliding window, and where it lies.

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
        The values, and int32 indices of the same shape. An index is the maximum's row-major
        position in its own spatial plane, or -1 if the window holds no element. The first of equal
        maxima wins, or else the last NaN. Padding gives the index of the cell that it copies, or -1
        for a zero.

    Examples:
        >>> x = jnp.array([[1.0], [3.0], [2.0], [0.0]])
        >>> values, indices = jaxpool.max_pool_with_indices(x, (2,))
        >>> values[:, 0].tolist(), indices[:, 0].tolist()
        ([3.0, 2.0], [1, 2])
    """
    x = args.as_real(x)
    geometry = args.Geometry(kernel_size, stride, padding, dilation, ceil_mode, padding_mode)
    window = args.sliding_window(x, geometry, args.as_layout(layout, axis))
    request = args.as_request(implementation)
    return _with_indices(x, args.as_mask(mask, x, window), window=window, request=request)


@public
def min_pool(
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
    """The minimum of each sliding window.

    Padding never wins, unless it has a `padding_mode`. A NaN beats every number. The whole gradient
    goes to the first of equal minima.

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
        >>> jaxpool.min_pool(jnp.array([[1], [3], [2], [0]]), (2,))[:, 0].tolist()
        [1, 0]
    """
    x = args.as_real(x)
    geometry = args.Geometry(kernel_size, stride, padding, dilation, ceil_mode, padding_mode)
    window = args.sliding_window(x, geometry, args.as_layout(layout, axis))
    minimum, request = ops.WindowMax(window, Order.MIN), args.as_request(implementation)
    return select(x, args.as_mask(mask, x, window), operation=minimum, request=request)


@public
def adaptive_max_pool(
    x: ArrayLike,
    output_size: OutputSize,
    *,
    axis: PerAxis | None = None,
    layout: str | None = None,
    implementation: str | None = None,
) -> Array:
    """The maximum of each of a given number of bins.

    Of `o` bins over `n` cells, bin `i` is `[floor(i * n / o), ceil((i + 1) * n / o))`. A NaN beats
    every number. The whole gradient goes to the first of equal maxima.

    Args:
        x: The input, of shape `(*batch, *spatial, C)`, or `(*batch, C, *spatial)` for channels
            first. There may be any number of batch axes.
        output_size: The result's spatial shape: one integer, or an entry for each axis, where None
            keeps that axis as it is. It may be larger than the input.
        axis: The pooled axes, in the array's order, in place of a `layout`. All others stay.
        layout: `"channels_last"` (the default), `"channels_first"`, or letters such as `"NCHW"`,
            which also give the number of spatial axes. Without `C`, `x` has no channel axis.
        implementation: The name of an implementation, such as `"native"` for the CPU kernels or
            `"xla"` for pure JAX. None picks the fastest.

    Returns:
        An array with the layout and dtype of `x`.

    Examples:
        >>> jaxpool.adaptive_max_pool(jnp.arange(1, 6)[:, None], (3,))[:, 0].tolist()
        [2, 4, 5]
    """
    x = args.as_real(x)
    window = args.adaptive_window(x, output_size, args.as_layout(layout, axis))
    return select(x, None, operation=ops.WindowMax(window), request=args.as_request(implementation))


@public
def adaptive_max_pool_with_indices(
    x: ArrayLike,
    output_size: OutputSize,
    *,
    axis: PerAxis | None = None,
    layout: str | None = None,
    implementation: str | None = None,
) -> tuple[Array, Array]:
    """The maximum of each of a given number of bins, and where it lies.

    Of `o` bins over `n` cells, bin `i` is `[floor(i * n / o), ceil((i + 1) * n / o))`.

    Args:
        x: The input, of shape `(*batch, *spatial, C)`, or `(*batch, C, *spatial)` for channels
            first. There may be any number of batch axes.
        output_size: The result's spatial shape: one integer, or an entry for each axis, where None
            keeps that axis as it is. It may be larger than the input.
        axis: The pooled axes, in the array's order, in place of a `layout`. All others stay.
        layout: `"channels_last"` (the default), `"channels_first"`, or letters such as `"NCHW"`,
            which also give the number of spatial axes. Without `C`, `x` has no channel axis.
        implementation: The name of an implementation, such as `"native"` for the CPU kernels or
            `"xla"` for pure JAX. None picks the fastest.

    Returns:
        The values, and int32 indices of the same shape. An index is the maximum's row-major
        position in its own spatial plane, or -1 if the window holds no element. The first of equal
        maxima wins, or else the last NaN.

    Examples:
        >>> _, indices = jaxpool.adaptive_max_pool_with_indices(jnp.arange(1, 6)[:, None], (3,))
        >>> indices[:, 0].tolist()
        [1, 3, 4]
    """
    x = args.as_real(x)
    window = args.adaptive_window(x, output_size, args.as_layout(layout, axis))
    return _with_indices(x, None, window=window, request=args.as_request(implementation))


@public
def global_max_pool(
    x: ArrayLike,
    *,
    keepdims: bool = False,
    mask: ArrayLike | None = None,
    axis: PerAxis | None = None,
    layout: str | None = None,
    implementation: str | None = None,
) -> Array:
    """The maximum over all spatial axes.

    Unlike `jnp.max`, it gives the whole gradient to the first of equal maxima.

    Args:
        x: The input, of shape `(*batch, *spatial, C)`, or `(*batch, C, *spatial)` for channels
            first. There may be any number of batch axes.
        keepdims: Whether the spatial axes stay, with size 1.
        mask: True where an element takes part. It has as many axes as `x`, each of the same size or
            1. A window with no such element gives 0.
        axis: The pooled axes, in the array's order, in place of a `layout`. All others stay.
        layout: `"channels_last"` (the default), `"channels_first"`, or letters such as `"NCHW"`,
            which also give the number of spatial axes. Without `C`, `x` has no channel axis.
        implementation: The name of an implementation, such as `"native"` for the CPU kernels or
            `"xla"` for pure JAX. None picks the fastest.

    Returns:
        Shape `(*batch, C)`, unless `keepdims` is true.

    Examples:
        >>> jaxpool.global_max_pool(jnp.arange(8).reshape(2, 2, 2), layout="HWC").tolist()
        [6, 7]
    """
    x = args.as_real(x)
    window, dropped = args.global_window(x, keepdims, args.as_layout(layout, axis))
    mask, request = args.as_mask(mask, x, window), args.as_request(implementation)
    return select(x, mask, operation=ops.WindowMax(window), dropped=dropped, request=request)
