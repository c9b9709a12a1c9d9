"""Fractional max pooling: a random choice among the windows of a stride-1 max pool."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxpool._src import arguments as args, operations as ops
from jaxpool._src.arguments import Operand, PerAxis, public, type_error, value_error
from jaxpool._src.geometry.cells import along
from jaxpool._src.geometry.sources import plane_indices
from jaxpool._src.geometry.window import Plane, Shape, Sliding, Window
from jaxpool._src.lowering.dispatch import Request
from jaxpool._src.primitive import apply
from jaxpool._src.staging import staged


def _samples_shape(shape: Shape, window: Window) -> Shape:
    return (*window.others(shape), window.rank)


def _window_starts(u: Array, last: int, out: int, dim: int) -> Array:
    """Where the windows along one axis start, in PyTorch's float32 arithmetic."""
    step = np.float32(last) / np.float32(max(out - 1, 1))
    i = along(lax.iota(np.int32, out), dim, u.ndim)
    start = jnp.floor((i.astype(np.float32) + u) * step) - jnp.floor(u * step)
    return jnp.where(i == out - 1, last, jnp.clip(start.astype(np.int32), 0, last))


@staged
def _fractional_max_pool(
    x: Array,
    key: Array | None,
    samples: Array | None,
    *,
    window: Window,
    outs: Shape,
    indices: bool,
    request: Request,
) -> Any:
    """Pools with `window`, which has a stride of 1, and keeps `outs` of the results."""
    shape = _samples_shape(x.shape, window)
    if key is not None:
        samples = jax.random.uniform(key, shape, np.float32)
    assert samples is not None
    samples = jnp.broadcast_to(lax.stop_gradient(samples).astype(np.float32), shape)

    chosen = jnp.zeros(window.with_spatial(x.shape, outs), np.int32)
    for i, (count, out, dim) in enumerate(zip(window.outs, outs, window.dims, strict=True)):
        u = jnp.expand_dims(samples[..., i], window.dims)
        chosen = chosen * count + _window_starts(u, count - 1, out, dim)

    if indices:
        values, winner = apply(request, ops.WindowArgmax(window), x)
        found = [values, plane_indices(winner, window)]
    else:
        found = [apply(request, ops.WindowMax(window), x)]
    gather = ops.Gather(Plane(window.outs, window.dims))
    kept = tuple(apply(request, gather, array, chosen) for array in found)
    return kept if indices else kept[0]


def _as_key(key: Any) -> Array:
    is_array = isinstance(key, jax.Array | np.ndarray)
    if is_array and jnp.issubdtype(key.dtype, jax.dtypes.prng_key):
        is_key = key.shape == ()
    else:
        is_key = is_array and key.dtype == np.uint32 and key.ndim == 1
    if not is_key:
        got = repr(key) if is_array or not callable(key) else f"a {type(key).__name__}"
        hint = " Call it for a key, as in key=rngs()." * callable(key)
        raise type_error(f"key must be one PRNG key, such as jax.random.key(0); got {got}.{hint}")
    return key


def _as_samples(value: Any, x: Operand, window: Window) -> Operand:
    samples = args.require_real("samples", args.as_operand("samples", value))
    args.require_broadcast(
        "samples",
        samples,
        _samples_shape(x.shape, window),
        "That shape is (*batch, C, rank): all axes of x that are not pooled, and then the rank.",
    )
    numbers = args.concrete(samples)
    if numbers is not None and not ((numbers >= 0) & (numbers < 1)).all():
        raise value_error(
            f"samples must lie in [0, 1), but run from {numbers.min()} to {numbers.max()}."
        )
    return samples


def _fractional(
    x: Any,
    kernel_size: Any,
    output_size: Any,
    key: Any,
    samples: Any,
    form: args.Layout,
    implementation: Any,
    indices: bool,
) -> Any:
    x = args.as_real(x)
    kernel = args.per_axis("kernel_size", kernel_size, args.positive)
    wanted = args.per_axis("output_size", output_size, args.positive)
    plane = args.as_filled_plane(x, form, kernel_size=kernel, output_size=wanted)
    rank, sizes = plane.rank, plane.sizes
    kernels, outs = (tuple(args.for_each_axis(value, rank)) for value in (kernel, wanted))
    args.require_static_sizes(sizes, "fractional windows")
    if any(out + k - 1 > size for out, k, size in zip(outs, kernels, sizes, strict=True)):
        raise value_error(
            f"output_size={outs} with kernel_size={kernels} does not fit the input {sizes}: each "
            f"axis needs output_size + kernel_size - 1 cells. " + args.describe(x, rank, form)
        )
    args.require_countable(sizes)
    every = [Sliding(n, n - k + 1, k) for n, k in zip(sizes, kernels, strict=True)]
    window, request = Window(every, plane.dims), args.as_request(implementation)
    if (key is None) == (samples is None):
        raise value_error("give exactly one of key and samples, such as key=jax.random.key(0).")
    draws = (None, _as_samples(samples, x, window)) if key is None else (_as_key(key), None)
    return _fractional_max_pool(
        x, *draws, window=window, outs=outs, indices=indices, request=request
    )


@public
def fractional_max_pool(
    x: ArrayLike,
    kernel_size: PerAxis,
    output_size: PerAxis,
    *,
    key: Array | None = None,
    samples: ArrayLike | None = None,
    axis: PerAxis | None = None,
    layout: str | None = None,
    implementation: str | None = None,
) -> Array:
    """The maximum of windows at random strides, drawn for each example and channel.

    Args:
        x: The input, of shape `(*batch, *spatial, C)`, or `(*batch, C, *spatial)` for channels
            first. There may be any number of batch axes.
        kernel_size: The window's size: one integer, or one for each spatial axis.
        output_size: The result's spatial shape, at most `input - kernel_size + 1` on each axis.
        key: A PRNG key, from which `samples` is drawn uniformly. Give either this or `samples`.
        samples: Numbers in `[0, 1)` that place the windows. They broadcast to `(*batch, C, rank)`:
            the axes that are not pooled, and then one entry for each that is.
        axis: The pooled axes, in the array's order, in place of a `layout`. All others stay.
        layout: `"channels_last"` (the default), `"channels_first"`, or letters such as `"NCHW"`,
            which also give the number of spatial axes. Without `C`, there is no channel axis.
        implementation: The name of an implementation, such as `"native"` for the CPU kernels or
            `"xla"` for pure JAX. None picks the fastest.

    Returns:
        An array with the layout and dtype of `x`.

    Examples:
        >>> x = jnp.arange(7)[:, None]
        >>> jaxpool.fractional_max_pool(x, 2, (4,), samples=0.5)[:, 0].tolist()
        [1, 3, 5, 6]
    """
    form = args.as_layout(layout, axis)
    return _fractional(x, kernel_size, output_size, key, samples, form, implementation, False)


@public
def fractional_max_pool_with_indices(
    x: ArrayLike,
    kernel_size: PerAxis,
    output_size: PerAxis,
    *,
    key: Array | None = None,
    samples: ArrayLike | None = None,
    axis: PerAxis | None = None,
    layout: str | None = None,
    implementation: str | None = None,
) -> tuple[Array, Array]:
    """The maximum of windows at random strides, and where it lies.

    Args:
        x: The input, of shape `(*batch, *spatial, C)`, or `(*batch, C, *spatial)` for channels
            first. There may be any number of batch axes.
        kernel_size: The window's size: one integer, or one for each spatial axis.
        output_size: The result's spatial shape, at most `input - kernel_size + 1` on each axis.
        key: A PRNG key, from which `samples` is drawn uniformly. Give either this or `samples`.
        samples: Numbers in `[0, 1)` that place the windows. They broadcast to `(*batch, C, rank)`:
            the axes that are not pooled, and then one entry for each that is.
        axis: The pooled axes, in the array's order, in place of a `layout`. All others stay.
        layout: `"channels_last"` (the default), `"channels_first"`, or letters such as `"NCHW"`,
            which also give the number of spatial axes. Without `C`, there is no channel axis.
        implementation: The name of an implementation, such as `"native"` for the CPU kernels or
            `"xla"` for pure JAX. None picks the fastest.

    Returns:
        The values, and int32 indices of the same shape. An index is the maximum's row-major
        position in its own spatial plane, or -1 if the window holds no element. The first of equal
        maxima wins, or else the last NaN.

    Examples:
        >>> x = -jnp.arange(7)[:, None]
        >>> jaxpool.fractional_max_pool_with_indices(x, 2, (4,), samples=0.5)[1][:, 0].tolist()
        [0, 2, 4, 5]
    """
    form = args.as_layout(layout, axis)
    return _fractional(x, kernel_size, output_size, key, samples, form, implementation, True)
