"""The pooling functions of `flax.linen` and `flax.nnx`, with their arguments and defaults.

Unlike in the rest of jaxpool, the stride defaults to 1. Flax is not imported.
"""

from collections.abc import Sequence
from typing import Any

from jax import Array
from jax.typing import ArrayLike

import jaxpool
from jaxpool._src import arguments as args
from jaxpool._src.arguments import Padding, type_error
from jaxpool._src.replay import remembered
from jaxpool.compat._errors import errors_of

__all__ = ["avg_pool", "max_pool", "min_pool"]


def _window(window_shape: Any, strides: Any) -> tuple[list[int], list[int] | int]:
    kernel = args.per_axis("window_shape", window_shape, args.positive)
    if not isinstance(kernel, list):
        raise type_error(
            f"window_shape needs an entry for each spatial axis, as in {(kernel, kernel)}; "
            f"got {kernel}."
        )
    if strides is None or (isinstance(strides, Sequence) and not strides):
        return kernel, 1
    return kernel, args.per_axis("strides", strides, args.positive)


@remembered
def max_pool(
    inputs: ArrayLike,
    window_shape: Sequence[int],
    strides: Sequence[int] | None = None,
    padding: Padding = "VALID",
) -> Array:
    """The maximum of each window. Padding never wins, and a NaN beats every number.

    Args:
        inputs: An array of shape `(*batch, *spatial, C)`, with any number of batch axes.
        window_shape: The window's size along each spatial axis, as a tuple.
        strides: The step between windows along each axis. None means 1.
        padding: `"VALID"`, `"SAME"`, `"SAME_LOWER"`, or a `(low, high)` pair for each axis.

    Examples:
        >>> from jaxpool.compat.flax import max_pool
        >>> max_pool(jnp.array([[1.0], [3.0], [2.0]]), (2,))[:, 0].tolist()
        [3.0, 3.0]
    """
    with errors_of("max_pool"):
        window = _window(window_shape, strides)
        return jaxpool.max_pool(inputs, *window, padding)


@remembered
def min_pool(
    inputs: ArrayLike,
    window_shape: Sequence[int],
    strides: Sequence[int] | None = None,
    padding: Padding = "VALID",
) -> Array:
    """The minimum of each window. Padding never wins, and a NaN beats every number.

    Args:
        inputs: An array of shape `(*batch, *spatial, C)`, with any number of batch axes.
        window_shape: The window's size along each spatial axis, as a tuple.
        strides: The step between windows along each axis. None means 1.
        padding: `"VALID"`, `"SAME"`, `"SAME_LOWER"`, or a `(low, high)` pair for each axis.

    Examples:
        >>> from jaxpool.compat.flax import min_pool
        >>> min_pool(jnp.array([[1.0], [3.0], [2.0]]), (2,))[:, 0].tolist()
        [1.0, 2.0]
    """
    with errors_of("min_pool"):
        window = _window(window_shape, strides)
        return jaxpool.min_pool(inputs, *window, padding)


@remembered
def avg_pool(
    inputs: ArrayLike,
    window_shape: Sequence[int],
    strides: Sequence[int] | None = None,
    padding: Padding = "VALID",
    count_include_pad: bool = True,
) -> Array:
    """The average of each window, added up in at least float32.

    Args:
        inputs: An array of shape `(*batch, *spatial, C)`, with any number of batch axes.
        window_shape: The window's size along each spatial axis, as a tuple.
        strides: The step between windows along each axis. None means 1.
        padding: `"VALID"`, `"SAME"`, `"SAME_LOWER"`, or a `(low, high)` pair for each axis.
        count_include_pad: Whether padding counts in the divisor.

    Examples:
        >>> from jaxpool.compat.flax import avg_pool
        >>> avg_pool(jnp.array([[1.0], [3.0], [2.0]]), (2,))[:, 0].tolist()
        [2.0, 2.5]
    """
    with errors_of("avg_pool"):
        window = _window(window_shape, strides)
        return jaxpool.avg_pool(inputs, *window, padding, count_include_pad=count_include_pad)
