"""Max and min pooling: sliding, adaptive and global."""

from jax import Array
from jax.typing import ArrayLike

from jaxpool._src.arguments import static as args
from jaxpool._src.arguments.arrays import as_mask, as_ordered
from jaxpool._src.arguments.caller import public
from jaxpool._src.arguments.implementation import as_request
from jaxpool._src.arguments.static import OutputSize, Padding, PerAxis
from jaxpool._src.arguments.windows import adaptive_window, global_window, padded_sliding_window
from jaxpool._src.dispatch import Request
from jaxpool._src.geometry.padding import PaddingMode, plane_indices
from jaxpool._src.geometry.window import Window
from jaxpool._src.numerics.monoids import Order
from jaxpool._src.operations.windows import WindowArgmax, WindowMax
from jaxpool._src.primitive import apply_masked
from jaxpool._src.sharding import staged


@staged
def _extreme(
    x: Array,
    mask: Array | None,
    *,
    operation: WindowMax,
    request: Request,
    mode: PaddingMode | None = None,
) -> Array:
    return apply_masked(request, operation, x, mask, mode)


@staged
def _with_indices(
    x: Array,
    mask: Array | None,
    *,
    window: Window,
    request: Request,
    mode: PaddingMode | None = None,
) -> tuple[Array, Array]:
    values, winner = apply_masked(request, WindowArgmax(window), x, mask, mode)
    return values, plane_indices(winner, window, mode)


@public
def max_pool(
    x: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    *,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    padding_mode: str | None = None,
    mask: ArrayLike | None = None,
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
            `"replicate"` or `"circular"`. It then takes part like any cell. With None it is empty.
        mask: True where an element takes part. It has as many axes as `x`, each of the same size or
            1. A window with no such element gives 0.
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
    x = as_ordered(x)
    window, mode = padded_sliding_window(
        x, kernel_size, stride, padding, dilation, ceil_mode, padding_mode, layout
    )
    request = as_request(implementation)
    return _extreme(x, as_mask(mask, x), mode=mode, operation=WindowMax(window), request=request)


@public
def max_pool_with_indices(
    x: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    *,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    padding_mode: str | None = None,
    mask: ArrayLike | None = None,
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
            `"replicate"` or `"circular"`. It then takes part like any cell. With None it is empty.
        mask: True where an element takes part. It has as many axes as `x`, each of the same size or
            1. A window with no such element gives 0.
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
    x = as_ordered(x)
    window, mode = padded_sliding_window(
        x, kernel_size, stride, padding, dilation, ceil_mode, padding_mode, layout
    )
    return _with_indices(
        x, as_mask(mask, x), window=window, mode=mode, request=as_request(implementation)
    )


@public
def min_pool(
    x: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    *,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    padding_mode: str | None = None,
    mask: ArrayLike | None = None,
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
            `"replicate"` or `"circular"`. It then takes part like any cell. With None it is empty.
        mask: True where an element takes part. It has as many axes as `x`, each of the same size or
            1. A window with no such element gives 0.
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
    x = as_ordered(x)
    window, mode = padded_sliding_window(
        x, kernel_size, stride, padding, dilation, ceil_mode, padding_mode, layout
    )
    request = as_request(implementation)
    return _extreme(
        x, as_mask(mask, x), mode=mode, operation=WindowMax(window, Order.MIN), request=request
    )


@public
def adaptive_max_pool(
    x: ArrayLike,
    output_size: OutputSize,
    *,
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
    x = as_ordered(x)
    window = adaptive_window(x, output_size, layout)
    return _extreme(x, None, operation=WindowMax(window), request=as_request(implementation))


@public
def adaptive_max_pool_with_indices(
    x: ArrayLike,
    output_size: OutputSize,
    *,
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
    x = as_ordered(x)
    window = adaptive_window(x, output_size, layout)
    return _with_indices(x, None, window=window, request=as_request(implementation))


@public
def global_max_pool(
    x: ArrayLike,
    *,
    keepdims: bool = False,
    mask: ArrayLike | None = None,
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
    x = as_ordered(x)
    window = global_window(x, layout)
    dropped = () if args.flag("keepdims", keepdims) else window.dims
    request = as_request(implementation)
    y = _extreme(x, as_mask(mask, x), operation=WindowMax(window), request=request)
    return y.squeeze(dropped)
