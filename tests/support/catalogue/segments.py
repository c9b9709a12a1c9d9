"""Segments."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from comparison import Call, is_inexact

import jaxpool
from catalogue.filters import Moments

# It is no size of the catalogue's large input, and it divides among its devices.
SEGMENTS = 12


@dataclass(frozen=True)
class OverSegments(Call):
    def served_by_kernels(self, dtype="float32"):
        return is_inexact(dtype) and super().served_by_kernels(dtype)

    def function(self, implementation=None):
        stem, indices, _ = self.name.partition("_with_indices")
        pool = getattr(jaxpool, f"{stem}{self.rank}d{indices}")
        return lambda x, **arrays: pool(x, **self.options | arrays, implementation=implementation)


@dataclass(frozen=True)
class SegmentMoments(Moments, OverSegments):
    pass


@dataclass(frozen=True)
class Softmax(OverSegments):
    selects = False

    def takes(self, dtype):
        return is_inexact(dtype)

    def term_sizes(self, x, result):
        return result.values

    def result_dtype(self, dtype):
        return jnp.dtype(dtype)


def _options(shape):
    rng = np.random.default_rng(4)
    ids = rng.integers(-1, SEGMENTS + 1, shape[:3], np.int32)
    return {"segment_ids": ids, "num_segments": SEGMENTS}, rng


def calls(shape):
    options, rng = _options(shape)
    weights = {"weights": rng.random(shape[:3], "f")}
    return {
        "segment_avg": OverSegments("segment_avg_pool", 2, options | weights),
        "segment_max": OverSegments("segment_max_pool_with_indices", 2, options),
        "segment_moments": SegmentMoments("segment_moments_pool", 2, options | {"correction": 1}),
        "segment_softmax": Softmax("segment_softmax", 2, options),
    }


def variants(shape):
    options, rng = _options(shape)
    weights = {"weights": rng.random(shape, "f")}
    return {
        "segment_min": OverSegments("segment_min_pool", 2, options),
        "segment_sum": OverSegments("segment_sum_pool", 2, options | weights),
    }
