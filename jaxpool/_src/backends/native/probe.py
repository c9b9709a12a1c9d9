"""Tries one small call before any program relies on the kernels."""

import functools

import jax.numpy as jnp

from jaxpool._src import operations as ops
from jaxpool._src.backends.native import kernels, library
from jaxpool._src.backends.trial import fault_on_cpu
from jaxpool._src.geometry.window import Sliding, Window


def obstacle() -> str | None:
    """Why the kernels cannot run in this process, or None if they can."""
    loaded = library.load()
    return loaded if isinstance(loaded, str) else _failure(loaded)


@functools.cache
def _failure(loaded: library.Library) -> str | None:
    largest = ops.WindowMax(Window([Sliding.over_all(2)], (-1,)))
    fault = fault_on_cpu(lambda: kernels.over_windows(largest, jnp.arange(2, dtype="f"))[0] == 1)
    return fault and f"XLA refused the kernels ({fault}). {library.REINSTALL}"
