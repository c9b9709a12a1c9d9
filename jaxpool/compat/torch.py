"""The pooling functions of `torch.nn.functional`, on JAX arrays with channels first.

They have PyTorch's arguments and defaults. PyTorch is not imported.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, ParamSpec, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

import jaxpool
from jaxpool._src import arguments as args
from jaxpool._src.arguments import Int, OutputSize, PerAxis, value_error
from jaxpool._src.geometry.symbolic import surely_at_least
from jaxpool._src.replay import remembered
from jaxpool.compat import _norm
from jaxpool.compat._errors import errors_of

_P = ParamSpec("_P")
_R = TypeVar("_R")


def _fixed(function: Callable[Concatenate[int, _P], _R], name: str) -> Callable[_P, _R]:
    """`function` under PyTorch's name for it, which tells the rank and whether to give indices."""
    rank = next(int(letter) for letter in name if letter.isdigit())
    forced = {"return_indices": True} if name.endswith("_with_indices") else {}
    ranked: Callable[..., _R] = functools.partial(function, rank)
    signature = inspect.signature(ranked)

    @functools.wraps(function)
    def call(*positional: Any, **keywords: Any) -> _R:
        try:
            given = signature.bind(*positional, **keywords).arguments
        except TypeError as error:
            raise TypeError(f"{name}: {error}.") from None
        with errors_of(name):
            return ranked(**given | forced)

    call.__name__ = call.__qualname__ = name
    call.__signature__ = signature  # type: ignore[attr-defined]
    if forced:
        call.__doc__ = f"This variant always returns indices too.\n\n{inspect.getdoc(function)}"
    return remembered(call)


def _per_axis(value: Any) -> Any:
    """PyTorch reads a sequence of one entry as that entry for all axes."""
    value = value.tolist() if isinstance(value, np.ndarray) else value
    return value[0] if isinstance(value, Sequence) and len(value) == 1 else value


def _layout(rank: int) -> Any:
    return args.FixedRank("channels_first", rank)


def _window(rank: int, kernel_size: Any, stride: Any, **others: Any) -> dict[str, Any]:
    """jaxpool's keywords for PyTorch's description of a window."""
    stride = None if isinstance(stride, Sequence) and not stride else stride
    given = {"kernel_size": kernel_size, "stride": stride, **others}
    return {name: _per_axis(value) for name, value in given.items()} | {"layout": _layout(rank)}


def _each(name: str, value: Any, rank: int, parse: Callable[[str, Any], _R]) -> list[_R]:
    """One parsed value for each spatial axis."""
    values = args.for_each_axis(args.per_axis(name, _per_axis(value), parse), rank)
    if len(values) != rank:
        raise value_error(f"{name}={value!r} needs one entry, or one for each of {rank} axes.")
    return values


def _spatial_shape(input: ArrayLike, rank: int) -> tuple[int, ...]:
    shape = args.as_operand("input", input).shape
    if len(shape) <= rank:
        raise value_error(f"input has shape {shape}, but needs a channel and {rank} spatial axes.")
    return shape[-rank:]


def _max_pool(
    rank: int,
    input: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The maximum of each sliding window.

    Args:
        input: An array of shape `(N, C, *spatial)` or `(C, *spatial)`.
        kernel_size: The window's size: one integer, or one for each spatial axis.
        stride: The step between windows. None or `[]` means `kernel_size`.
        padding: The cells added at both ends of each axis.
        dilation: The step between the cells of one window.
        ceil_mode: Whether to keep a last window that hangs over the end.
        return_indices: Whether to return each maximum's int32 position in its plane too.

    Examples:
        >>> from jaxpool.compat import torch as F
        >>> x = jnp.array([[1.0, 3.0, 2.0, 0.0]])
        >>> F.max_pool1d(x, 2).tolist()
        [[3.0, 2.0]]
    """
    indices = args.flag("return_indices", return_indices)
    pool = jaxpool.max_pool_with_indices if indices else jaxpool.max_pool
    window = _window(rank, kernel_size, stride, padding=padding, dilation=dilation)
    return pool(input, **window, ceil_mode=ceil_mode)


def _avg_pool(
    rank: int,
    input: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: Int | None = None,
) -> Array:
    """The average of each sliding window, added up in at least float32.

    Args:
        input: An array of shape `(N, C, *spatial)` or `(C, *spatial)`.
        kernel_size: The window's size: one integer, or one for each spatial axis.
        stride: The step between windows. None or `[]` means `kernel_size`.
        padding: The cells added at both ends of each axis.
        ceil_mode: Whether to keep a last window that hangs over the end.
        count_include_pad: Whether padding counts in the divisor.
        divisor_override: A fixed divisor, in place of the number of cells.

    Examples:
        >>> from jaxpool.compat import torch as F
        >>> F.avg_pool2d(jnp.arange(4.0).reshape(1, 2, 2), 2).tolist()
        [[[1.5]]]
    """
    return jaxpool.avg_pool(
        input,
        **_window(rank, kernel_size, stride, padding=padding),
        ceil_mode=ceil_mode,
        count_include_pad=count_include_pad,
        divisor_override=divisor_override,
    )


def _avg_pool1d(
    rank: int,
    input: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Array:
    """The average of each sliding window, added up in at least float32.

    Args:
        input: An array of shape `(N, C, *spatial)` or `(C, *spatial)`.
        kernel_size: The window's size: one integer, or one for each spatial axis.
        stride: The step between windows. None or `[]` means `kernel_size`.
        padding: The cells added at both ends of each axis.
        ceil_mode: Whether to keep a last window that hangs over the end.
        count_include_pad: Whether padding counts in the divisor.

    Examples:
        >>> from jaxpool.compat import torch as F
        >>> x = jnp.array([[1.0, 3.0, 2.0, 0.0]])
        >>> F.avg_pool1d(x, 2).tolist()
        [[2.0, 1.0]]
    """
    return _avg_pool(rank, input, kernel_size, stride, padding, ceil_mode, count_include_pad)


def _lp_pool(
    rank: int,
    input: ArrayLike,
    norm_type: float,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    ceil_mode: bool = False,
) -> Array:
    """`sum(x ** p) ** (1 / p)` of each sliding window.

    It takes no absolute value unless `p` is infinite. The sum of a window that ceil mode cuts short
    is scaled up to a whole window.

    Args:
        input: An array of shape `(N, C, *spatial)` or `(C, *spatial)`.
        norm_type: The power `p`: a static number from 1/1024 to 1024 in size, or infinite.
        kernel_size: The window's size: one integer, or one for each spatial axis.
        stride: The step between windows. None or `[]` means `kernel_size`.
        ceil_mode: Whether to keep a last window that hangs over the end.

    Examples:
        >>> from jaxpool.compat import torch as F
        >>> F.lp_pool1d(jnp.array([[3.0, -4.0]]), 2, 2).tolist()
        [[5.0]]
    """
    return _norm.lp_pool(input, norm_type, _window(rank, kernel_size, stride, ceil_mode=ceil_mode))


def _adaptive_avg_pool(rank: int, input: ArrayLike, output_size: OutputSize) -> Array:
    """The average of each of a given number of bins.

    Args:
        input: An array of shape `(N, C, *spatial)` or `(C, *spatial)`.
        output_size: The result's spatial shape. An entry of None keeps that axis as it is.

    Examples:
        >>> from jaxpool.compat import torch as F
        >>> x = jnp.array([[1.0, 3.0, 2.0, 0.0]])
        >>> F.adaptive_avg_pool1d(x, 3).tolist()
        [[2.0, 2.5, 1.0]]
    """
    return jaxpool.adaptive_avg_pool(input, _per_axis(output_size), layout=_layout(rank))


def _adaptive_max_pool(
    rank: int, input: ArrayLike, output_size: OutputSize, return_indices: bool = False
) -> Any:
    """The maximum of each of a given number of bins.

    Args:
        input: An array of shape `(N, C, *spatial)` or `(C, *spatial)`.
        output_size: The result's spatial shape. An entry of None keeps that axis as it is.
        return_indices: Whether to return each maximum's int32 position in its plane too.

    Examples:
        >>> from jaxpool.compat import torch as F
        >>> x = jnp.array([[1.0, 3.0, 2.0, 0.0]])
        >>> F.adaptive_max_pool1d(x, 3).tolist()
        [[3.0, 3.0, 2.0]]
    """
    indices = args.flag("return_indices", return_indices)
    pool = jaxpool.adaptive_max_pool_with_indices if indices else jaxpool.adaptive_max_pool
    return pool(input, _per_axis(output_size), layout=_layout(rank))


def _fractional_max_pool(
    rank: int,
    input: ArrayLike,
    kernel_size: PerAxis,
    output_size: PerAxis | None = None,
    output_ratio: float | Sequence[float] | None = None,
    return_indices: bool = False,
    _random_samples: ArrayLike | None = None,
    *,
    key: Array | None = None,
) -> Any:
    """The maximum of windows at random strides, drawn for each example and channel.

    Args:
        input: An array of shape `(N, C, *spatial)` or `(C, *spatial)`.
        kernel_size: The window's size: one integer, or one for each spatial axis.
        output_size: The result's spatial shape.
        output_ratio: The result's size as a share of the input's, if `output_size` is None.
        return_indices: Whether to return each maximum's int32 position in its plane too.
        _random_samples: Numbers in `[0, 1)` of shape `(N, C, rank)` that place the windows. Their
            order is `(W, H)` in 2-D and `(D, H, W)` in 3-D.
        key: A PRNG key, which is needed unless `_random_samples` is given.

    Examples:
        >>> from jaxpool.compat import torch as F
        >>> x, key = jnp.ones((3, 8, 8)), jax.random.key(0)
        >>> F.fractional_max_pool2d(x, 2, output_ratio=(0.5, 0.7), key=key).shape
        (3, 4, 5)
    """
    sizes = _spatial_shape(input, rank)
    if output_size is None:
        if output_ratio is None:
            raise value_error("give output_size or output_ratio.")
        ratios = _each("output_ratio", output_ratio, rank, args.real)
        output_size = [int(size * ratio) for size, ratio in zip(sizes, ratios, strict=True)]
    if (key is None) == (_random_samples is None):
        raise value_error(
            "give exactly one of key and _random_samples, such as key=jax.random.key(0). JAX has "
            "no global random state."
        )
    samples = (
        None if _random_samples is None else args.as_operand("_random_samples", _random_samples)
    )
    if samples is not None and samples.ndim:
        samples = samples[..., ::-1] if rank == 2 else samples
        # PyTorch's samples have a batch axis even if the input has none.
        samples = samples[0] if samples.ndim == 3 and jnp.ndim(input) == rank + 1 else samples
    indices = args.flag("return_indices", return_indices)
    pool = jaxpool.fractional_max_pool_with_indices if indices else jaxpool.fractional_max_pool
    kernel, outs = _per_axis(kernel_size), _per_axis(output_size)
    return pool(input, kernel, outs, key=key, samples=samples, layout=_layout(rank))


def _max_unpool(
    rank: int,
    input: ArrayLike,
    indices: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    output_size: PerAxis | None = None,
) -> Array:
    """Writes pooled values back where they came from, with zeros elsewhere.

    Args:
        input: The pooled values, of shape `(N, C, *spatial)` or `(C, *spatial)`.
        indices: Each value's position in its plane of the result, as a max pool gives it.
        kernel_size: The size of the pool's window.
        stride: The pool's stride. None means `kernel_size`.
        padding: The pool's padding.
        output_size: The result's spatial or whole shape. None means the size that the windows
            cover.

    Examples:
        >>> from jaxpool.compat import torch as F
        >>> x = jnp.array([[1.0, 3.0, 2.0, 0.0]])
        >>> F.max_unpool1d(*F.max_pool1d(x, 2, return_indices=True), 2).tolist()
        [[0.0, 3.0, 2.0, 0.0]]
    """
    window = _window(rank, kernel_size, stride)
    kernels = _each("kernel_size", kernel_size, rank, args.positive)
    strides = kernels if window["stride"] is None else _each("stride", stride, rank, args.positive)
    pads = _each("padding", padding, rank, functools.partial(args.integer, minimum=0))
    axes = zip(_spatial_shape(input, rank), kernels, strides, pads, strict=True)
    sizes = usual = [(size - 1) * step + kernel - 2 * pad for size, kernel, step, pad in axes]
    if output_size is not None:
        if isinstance(output_size, Sequence) and len(output_size) in (rank + 1, rank + 2):
            output_size = output_size[-rank:]
        sizes = _each("output_size", output_size, rank, args.dimension)
        for size, centre, step in zip(sizes, usual, strides, strict=True):
            if surely_at_least(size - centre, step) or surely_at_least(centre - size, step):
                raise value_error(
                    f"output_size={tuple(sizes)} must lie within less than a stride of "
                    f"{tuple(usual)}, the size that this window pools to the input's."
                )
    return jaxpool.max_unpool(input, indices, output_size=sizes, layout=_layout(rank))


max_pool1d = _fixed(_max_pool, "max_pool1d")
max_pool2d = _fixed(_max_pool, "max_pool2d")
max_pool3d = _fixed(_max_pool, "max_pool3d")
max_pool1d_with_indices = _fixed(_max_pool, "max_pool1d_with_indices")
max_pool2d_with_indices = _fixed(_max_pool, "max_pool2d_with_indices")
max_pool3d_with_indices = _fixed(_max_pool, "max_pool3d_with_indices")
avg_pool1d = _fixed(_avg_pool1d, "avg_pool1d")
avg_pool2d = _fixed(_avg_pool, "avg_pool2d")
avg_pool3d = _fixed(_avg_pool, "avg_pool3d")
lp_pool1d = _fixed(_lp_pool, "lp_pool1d")
lp_pool2d = _fixed(_lp_pool, "lp_pool2d")
lp_pool3d = _fixed(_lp_pool, "lp_pool3d")
adaptive_avg_pool1d = _fixed(_adaptive_avg_pool, "adaptive_avg_pool1d")
adaptive_avg_pool2d = _fixed(_adaptive_avg_pool, "adaptive_avg_pool2d")
adaptive_avg_pool3d = _fixed(_adaptive_avg_pool, "adaptive_avg_pool3d")
adaptive_max_pool1d = _fixed(_adaptive_max_pool, "adaptive_max_pool1d")
adaptive_max_pool2d = _fixed(_adaptive_max_pool, "adaptive_max_pool2d")
adaptive_max_pool3d = _fixed(_adaptive_max_pool, "adaptive_max_pool3d")
adaptive_max_pool1d_with_indices = _fixed(_adaptive_max_pool, "adaptive_max_pool1d_with_indices")
adaptive_max_pool2d_with_indices = _fixed(_adaptive_max_pool, "adaptive_max_pool2d_with_indices")
adaptive_max_pool3d_with_indices = _fixed(_adaptive_max_pool, "adaptive_max_pool3d_with_indices")
fractional_max_pool2d = _fixed(_fractional_max_pool, "fractional_max_pool2d")
fractional_max_pool3d = _fixed(_fractional_max_pool, "fractional_max_pool3d")
fractional_max_pool2d_with_indices = _fixed(
    _fractional_max_pool, "fractional_max_pool2d_with_indices"
)
fractional_max_pool3d_with_indices = _fixed(
    _fractional_max_pool, "fractional_max_pool3d_with_indices"
)
max_unpool1d = _fixed(_max_unpool, "max_unpool1d")
max_unpool2d = _fixed(_max_unpool, "max_unpool2d")
max_unpool3d = _fixed(_max_unpool, "max_unpool3d")
