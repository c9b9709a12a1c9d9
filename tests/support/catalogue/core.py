"""Maxima, averages, norms and unpooling."""

import math
from dataclasses import dataclass, replace

import numpy as np
import oracle
import quantized_oracle
from comparison import Call

WINDOW = {"kernel_size": (3, 2), "stride": (2, 1), "padding": ((1, 1), (0, 1))}


def mask_for(shape):
    return np.random.default_rng(2).random((*shape[:3], 1)) < 0.6


def calls(shape):
    batch, height, width, channels = shape
    rng = np.random.default_rng(3)
    mask = {"mask": mask_for(shape)}
    bins = {"output_size": (3 * height // 4, 3 * width // 8 + (width < 8))}
    draws = bins | {"kernel_size": (2, 2), "samples": rng.random((batch, channels, 2), "f")}
    bounds = {
        "output_min": -rng.random((batch, 1, 1, channels), "f"),
        "output_max": rng.random((batch, 1, 1, 1), "f"),
    }
    # Some of these are duplicates, and some are out of range.
    larger = (height + 4, width + 2)
    indices = rng.integers(-2, math.prod(larger) + 3, shape, np.int32)
    return {
        name: Call(function, 2, options)
        for name, function, options in [
            ("max", "max_pool", WINDOW),
            ("max_indices", "max_pool_with_indices", WINDOW | mask),
            ("min", "min_pool", WINDOW | mask),
            ("avg", "avg_pool", WINDOW | {"count_include_pad": False}),
            ("avg_clamped", "avg_pool", WINDOW | bounds | mask),
            ("sum", "sum_pool", WINDOW | {"dilation": (1, 2), "padding": 1}),
            ("lp", "lp_pool", WINDOW | {"p": 3.5}),
            ("lp_inf", "lp_pool", WINDOW | {"p": math.inf}),
            ("lp_square", "lp_pool", WINDOW | mask | {"p": 2}),
            ("adaptive_avg", "adaptive_avg_pool", bins),
            ("adaptive_max", "adaptive_max_pool_with_indices", bins),
            ("global_avg", "global_avg_pool", mask | {"keepdims": True}),
            ("global_max", "global_max_pool", {"keepdims": True}),
            ("fractional", "fractional_max_pool_with_indices", draws),
            ("unpool", "max_unpool", {"indices": indices, "output_size": larger}),
        ]
    }


@dataclass(frozen=True)
class Quantized(Call):
    """A quantized pool between two casts, so that it takes floats like every other call."""

    def takes(self, dtype):
        return dtype == "float32"

    def function(self, implementation=None):
        pool = super().function(implementation)
        return lambda x: pool(x.astype(np.int8)).astype(x.dtype)

    def expected(self, x):
        values = quantized_oracle.pool(np.asarray(x).astype(np.int8), **self.options)
        planes = oracle.Planes(x.shape, self.rank, "channels_last")
        rows = planes.rows(oracle.widen(values))
        flat = [(np.zeros(1, int), np.zeros(1))] * rows.shape[1]
        return oracle.Result(planes, values.shape[1:3], rows, flat)


def variants(shape):
    same = Call("max_pool", 2, {"stride": 1, "padding": "SAME"})
    halving = {"kernel_size": (3, 3), "stride": 2}
    return {
        "max_long": same.with_options(kernel_size=(13, 3)),
        "max_dilated": same.with_options(kernel_size=(2, 2), stride=2, dilation=3),
        "max_tiles": Call("max_pool", 2, {"kernel_size": (16, 2)}),
        "avg_ceil": Call("avg_pool", 2, halving | {"ceil_mode": True}),
        "lp_root": Call("lp_pool", 2, WINDOW | {"p": 0.5}),
        "lp_least": Call("lp_pool", 2, WINDOW | {"p": -math.inf, "mask": mask_for(shape)}),
        "sum_long": replace(same, name="sum_pool").with_options(kernel_size=(11, 3)),
        "quantized": Quantized("quantized_avg_pool", 2, halving | {"padding": 1, "zero_point": 3}),
        "quantized_global": Quantized(
            "quantized_adaptive_avg_pool", 2, {"output_size": (1, 1), "zero_point": 3}
        ),
    }
