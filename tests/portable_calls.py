"""One call of each operation on `(N, H, W, C)`, for the tests of sharding and export."""

import jax
import jax.numpy as jnp
import numpy as np

import jaxpool

SHAPE = (4, 64, 16, 4)


def image(shape=SHAPE, seed=0):
    """Small integers, so that ties are common and sums are exact in any order."""
    return np.random.default_rng(seed).integers(-9, 10, shape).astype(np.float32)


def _quantized(pool):
    return lambda x, **options: pool(x.astype(jnp.int8), **options).astype(x.dtype)


def _unpool(x, **options):
    values, indices = jaxpool.max_pool2d_with_indices(x, 3, 2, 1, **options)
    return jaxpool.max_unpool2d(values, indices, output_size=x.shape[-3:-1], **options)


def _with_indices(x, **options):
    values, indices = jaxpool.max_pool2d_with_indices(x, 3, 2, 1, **options)
    return values + indices.astype(x.dtype)


# Their outputs divide evenly among the devices.
SLIDING = {
    "max": lambda x, **o: jaxpool.max_pool2d(x, 3, 2, 1, **o),
    "max-long": lambda x, **o: jaxpool.max_pool2d(x, (13, 3), 1, "SAME", **o),
    "max-dilated": lambda x, **o: jaxpool.max_pool2d(x, 2, 2, "SAME", dilation=3, **o),
    "max-tiles": lambda x, **o: jaxpool.max_pool2d(x, (16, 2), **o),
    "indices": _with_indices,
    "min-masked": lambda x, **o: jaxpool.min_pool2d(x, 3, 2, 1, mask=x > 3, **o),
    "avg": lambda x, **o: jaxpool.avg_pool2d(x, 3, 2, ceil_mode=True, output_max=2.5, **o),
    "avg-same": lambda x, **o: jaxpool.avg_pool2d(x, 3, 2, "SAME", count_include_pad=False, **o),
    "avg-masked": lambda x, **o: jaxpool.avg_pool2d(x, 3, 1, 1, mask=x > 3, **o),
    "sum-long": lambda x, **o: jaxpool.sum_pool2d(x, (11, 3), 1, "SAME", **o),
    "lp": lambda x, **o: jaxpool.lp_pool2d(x, 2, 3, 2, 1, **o),
    "quantized": _quantized(
        lambda q, **o: jaxpool.quantized_avg_pool2d(q, 3, 2, 1, zero_point=3, **o)
    ),
}
GLOBAL = {
    "global-avg": lambda x, **o: jaxpool.global_avg_pool2d(x, mask=x > 3, **o),
    "global-max": jaxpool.global_max_pool2d,
    "quantized-global": _quantized(
        lambda q, **o: jaxpool.quantized_adaptive_avg_pool2d(q, 1, zero_point=3, **o)
    ),
}
IRREGULAR = {
    "adaptive-avg": lambda x, **o: jaxpool.adaptive_avg_pool2d(x, (12, 6), **o),
    "adaptive-max": lambda x, **o: jaxpool.adaptive_max_pool2d(x, (12, 6), **o),
    "fractional": lambda x, **o: jaxpool.fractional_max_pool2d(x, 2, (40, 10), samples=0.3, **o),
    "unpool": _unpool,
}
CALLS = SLIDING | GLOBAL | IRREGULAR


def training_step(call):
    """Gives the result, and the gradient for a cotangent that differs between outputs."""

    def step(x):
        y, backward = jax.vjp(call, x)
        return y, backward(y)[0]

    return step


def assert_same(got, wanted):
    for one, other in zip(jax.tree.leaves(got), jax.tree.leaves(wanted), strict=True):
        assert (one.shape, one.dtype) == (other.shape, other.dtype)
        np.testing.assert_allclose(one, other, rtol=1e-5, atol=1e-5)
