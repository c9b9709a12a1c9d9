"""Tries one small call before any program relies on the kernels."""

import functools

import jax.numpy as jnp

from jaxpool._src import operations as ops
from jaxpool._src.backends.native import kernels, library
from jaxpool._src.backends.shared.trial import holds_on_cpu
from jaxpool._src.geometry.window import Sliding, Window


def obstacle() -> str | None:
    """Why the kernels cannot run in this process, or None if they can."""
    loaded = library.load()
    return loaded if isinstance(loaded, str) else _failure(loaded)


@functools.cache
def _failure(loaded: library.Library) -> str | None:
    largest = functools.partial(
        kernels.over_windows, ops.WindowMax(Window([Sliding.over_all(2)], False))
    )
    try:
        if holds_on_cpu(lambda: largest(jnp.arange(2, dtype="float32"))[0] == 1):
            return None
        return f"the kernels gave a wrong result. {library.REINSTALL}"
    except Exception as error:  # What a later jaxlib will raise cannot be known.
        return f"XLA refused the kernels ({error}). {library.REINSTALL}"
