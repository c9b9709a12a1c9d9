"""Pads, cuts and dilates one axis of an array."""

import numpy as np
from jax import Array, lax


def _pad(x: Array, dim: int, widths: tuple[int, int, int], fill: np.ndarray | float) -> Array:
    config = [(0, 0, 0)] * x.ndim
    config[dim] = widths
    return x if widths == (0, 0, 0) else lax.pad(x, np.asarray(fill, x.dtype), config)


def surround(x: Array, dim: int, low: int, high: int, fill: np.ndarray | float = 0) -> Array:
    """Adds `low` cells before those along `dim`, and `high` after. A negative number cuts."""
    return _pad(x, dim, (low, high, 0), fill)


def resize(x: Array, dim: int, low: int, length: int, fill: np.ndarray | float = 0) -> Array:
    """Shifts axis `dim` by `low` cells, and pads or cuts it to `length`."""
    return surround(x, dim, low, length - low - x.shape[dim], fill)


def dilate(x: Array, dim: int, step: int, fill: np.ndarray | float) -> Array:
    """Moves the cells along `dim` to `step` apart.

    It pads no edges: the partitioner misplaces values, or aborts, if one operation does both.
    """
    return _pad(x, dim, (0, 0, step - 1), fill)
