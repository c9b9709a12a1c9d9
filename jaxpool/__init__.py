"""Exact, fast pooling for JAX, as pure functions."""

from jaxpool._src.avg_pooling import adaptive_avg_pool, avg_pool, global_avg_pool, sum_pool
from jaxpool._src.caller import fixed_rank as _fixed_rank
from jaxpool._src.explain import explain
from jaxpool._src.fractional_pooling import fractional_max_pool, fractional_max_pool_with_indices
from jaxpool._src.lp_pooling import lp_pool
from jaxpool._src.max_pooling import (
    adaptive_max_pool,
    adaptive_max_pool_with_indices,
    global_max_pool,
    max_pool,
    max_pool_with_indices,
    min_pool,
)
from jaxpool._src.planning import pooled_size
from jaxpool._src.quantized_pooling import quantized_adaptive_avg_pool, quantized_avg_pool
from jaxpool._src.quantizing import dequantize, quantize
from jaxpool._src.unpooling import max_unpool

__version__ = "0.1.0"

adaptive_avg_pool1d = _fixed_rank(adaptive_avg_pool, 1, "adaptive_avg_pool1d")
adaptive_avg_pool2d = _fixed_rank(adaptive_avg_pool, 2, "adaptive_avg_pool2d")
adaptive_avg_pool3d = _fixed_rank(adaptive_avg_pool, 3, "adaptive_avg_pool3d")

adaptive_max_pool1d = _fixed_rank(adaptive_max_pool, 1, "adaptive_max_pool1d")
adaptive_max_pool2d = _fixed_rank(adaptive_max_pool, 2, "adaptive_max_pool2d")
adaptive_max_pool3d = _fixed_rank(adaptive_max_pool, 3, "adaptive_max_pool3d")

adaptive_max_pool1d_with_indices = _fixed_rank(
    adaptive_max_pool_with_indices, 1, "adaptive_max_pool1d_with_indices"
)
adaptive_max_pool2d_with_indices = _fixed_rank(
    adaptive_max_pool_with_indices, 2, "adaptive_max_pool2d_with_indices"
)
adaptive_max_pool3d_with_indices = _fixed_rank(
    adaptive_max_pool_with_indices, 3, "adaptive_max_pool3d_with_indices"
)

avg_pool1d = _fixed_rank(avg_pool, 1, "avg_pool1d")
avg_pool2d = _fixed_rank(avg_pool, 2, "avg_pool2d")
avg_pool3d = _fixed_rank(avg_pool, 3, "avg_pool3d")

fractional_max_pool1d = _fixed_rank(fractional_max_pool, 1, "fractional_max_pool1d")
fractional_max_pool2d = _fixed_rank(fractional_max_pool, 2, "fractional_max_pool2d")
fractional_max_pool3d = _fixed_rank(fractional_max_pool, 3, "fractional_max_pool3d")

fractional_max_pool1d_with_indices = _fixed_rank(
    fractional_max_pool_with_indices, 1, "fractional_max_pool1d_with_indices"
)
fractional_max_pool2d_with_indices = _fixed_rank(
    fractional_max_pool_with_indices, 2, "fractional_max_pool2d_with_indices"
)
fractional_max_pool3d_with_indices = _fixed_rank(
    fractional_max_pool_with_indices, 3, "fractional_max_pool3d_with_indices"
)

global_avg_pool1d = _fixed_rank(global_avg_pool, 1, "global_avg_pool1d")
global_avg_pool2d = _fixed_rank(global_avg_pool, 2, "global_avg_pool2d")
global_avg_pool3d = _fixed_rank(global_avg_pool, 3, "global_avg_pool3d")

global_max_pool1d = _fixed_rank(global_max_pool, 1, "global_max_pool1d")
global_max_pool2d = _fixed_rank(global_max_pool, 2, "global_max_pool2d")
global_max_pool3d = _fixed_rank(global_max_pool, 3, "global_max_pool3d")

lp_pool1d = _fixed_rank(lp_pool, 1, "lp_pool1d")
lp_pool2d = _fixed_rank(lp_pool, 2, "lp_pool2d")
lp_pool3d = _fixed_rank(lp_pool, 3, "lp_pool3d")

max_pool1d = _fixed_rank(max_pool, 1, "max_pool1d")
max_pool2d = _fixed_rank(max_pool, 2, "max_pool2d")
max_pool3d = _fixed_rank(max_pool, 3, "max_pool3d")

max_pool1d_with_indices = _fixed_rank(max_pool_with_indices, 1, "max_pool1d_with_indices")
max_pool2d_with_indices = _fixed_rank(max_pool_with_indices, 2, "max_pool2d_with_indices")
max_pool3d_with_indices = _fixed_rank(max_pool_with_indices, 3, "max_pool3d_with_indices")

max_unpool1d = _fixed_rank(max_unpool, 1, "max_unpool1d")
max_unpool2d = _fixed_rank(max_unpool, 2, "max_unpool2d")
max_unpool3d = _fixed_rank(max_unpool, 3, "max_unpool3d")

min_pool1d = _fixed_rank(min_pool, 1, "min_pool1d")
min_pool2d = _fixed_rank(min_pool, 2, "min_pool2d")
min_pool3d = _fixed_rank(min_pool, 3, "min_pool3d")

quantized_adaptive_avg_pool1d = _fixed_rank(
    quantized_adaptive_avg_pool, 1, "quantized_adaptive_avg_pool1d"
)
quantized_adaptive_avg_pool2d = _fixed_rank(
    quantized_adaptive_avg_pool, 2, "quantized_adaptive_avg_pool2d"
)
quantized_adaptive_avg_pool3d = _fixed_rank(
    quantized_adaptive_avg_pool, 3, "quantized_adaptive_avg_pool3d"
)

quantized_avg_pool1d = _fixed_rank(quantized_avg_pool, 1, "quantized_avg_pool1d")
quantized_avg_pool2d = _fixed_rank(quantized_avg_pool, 2, "quantized_avg_pool2d")
quantized_avg_pool3d = _fixed_rank(quantized_avg_pool, 3, "quantized_avg_pool3d")

sum_pool1d = _fixed_rank(sum_pool, 1, "sum_pool1d")
sum_pool2d = _fixed_rank(sum_pool, 2, "sum_pool2d")
sum_pool3d = _fixed_rank(sum_pool, 3, "sum_pool3d")

__all__ = [
    "adaptive_avg_pool",
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool",
    "adaptive_max_pool1d",
    "adaptive_max_pool1d_with_indices",
    "adaptive_max_pool2d",
    "adaptive_max_pool2d_with_indices",
    "adaptive_max_pool3d",
    "adaptive_max_pool3d_with_indices",
    "adaptive_max_pool_with_indices",
    "avg_pool",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "dequantize",
    "explain",
    "fractional_max_pool",
    "fractional_max_pool1d",
    "fractional_max_pool1d_with_indices",
    "fractional_max_pool2d",
    "fractional_max_pool2d_with_indices",
    "fractional_max_pool3d",
    "fractional_max_pool3d_with_indices",
    "fractional_max_pool_with_indices",
    "global_avg_pool",
    "global_avg_pool1d",
    "global_avg_pool2d",
    "global_avg_pool3d",
    "global_max_pool",
    "global_max_pool1d",
    "global_max_pool2d",
    "global_max_pool3d",
    "lp_pool",
    "lp_pool1d",
    "lp_pool2d",
    "lp_pool3d",
    "max_pool",
    "max_pool1d",
    "max_pool1d_with_indices",
    "max_pool2d",
    "max_pool2d_with_indices",
    "max_pool3d",
    "max_pool3d_with_indices",
    "max_pool_with_indices",
    "max_unpool",
    "max_unpool1d",
    "max_unpool2d",
    "max_unpool3d",
    "min_pool",
    "min_pool1d",
    "min_pool2d",
    "min_pool3d",
    "pooled_size",
    "quantize",
    "quantized_adaptive_avg_pool",
    "quantized_adaptive_avg_pool1d",
    "quantized_adaptive_avg_pool2d",
    "quantized_adaptive_avg_pool3d",
    "quantized_avg_pool",
    "quantized_avg_pool1d",
    "quantized_avg_pool2d",
    "quantized_avg_pool3d",
    "sum_pool",
    "sum_pool1d",
    "sum_pool2d",
    "sum_pool3d",
]
