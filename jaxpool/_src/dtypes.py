"""The dtypes that sums use, and the values that lose every comparison."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def accumulator(dtype: Any) -> np.dtype:
    """The dtype in which values are added up: one of at least 32 bits."""
    if jnp.dtype(dtype).itemsize >= 4:
        return jnp.dtype(dtype)
    return np.dtype(np.float32 if jnp.issubdtype(dtype, jnp.floating) else np.int32)


def sum_dtype(dtype: Any) -> np.dtype:
    """The dtype of a window sum: floats are rounded back, while integers stay wide."""
    return jnp.dtype(dtype) if jnp.issubdtype(dtype, jnp.floating) else accumulator(dtype)


def mean_dtype(dtype: Any) -> np.dtype:
    """The dtype that `jnp.mean` gives."""
    return jax.eval_shape(jnp.mean, jax.ShapeDtypeStruct((1,), dtype)).dtype


def lowest(dtype: Any) -> np.ndarray:
    """The identity of max. It is a NumPy value, which `lax` recognises as one."""
    if jnp.issubdtype(dtype, jnp.floating):
        return np.array(-np.inf, dtype)
    return np.array(False if dtype == np.bool_ else np.iinfo(dtype).min, dtype)
