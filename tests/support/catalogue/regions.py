"""Boxes and segments."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import regions_oracle
from comparison import Call, is_inexact

import jaxpool

# None of these is a size of the catalogue's large input, and each divides among its devices.
BOXES, BINS, SEGMENTS = 3, (4, 2), 12


@dataclass
class Result:
    """What `oracle.Result` offers, from a function that gives values and a gradient."""

    pool: Callable
    x: np.ndarray
    shape: tuple
    taps: int

    @functools.cached_property
    def values(self):
        return self.pool(self.x, np.zeros(self.shape))[0]

    def gradient(self, cotangent, absolute=False):
        return self.pool(self.x, np.abs(cotangent) if absolute else np.asarray(cotangent))[1]

    def tangent(self, direction, absolute=False):
        """Only for sums and averages, whose weights are not negative."""
        return self.pool(np.abs(direction) if absolute else direction, np.zeros(self.shape))[0]


@dataclass(frozen=True)
class OverBoxes(Call):
    def takes(self, dtype):
        return is_inexact(dtype)

    def expected(self, x, **arrays):
        options = self.options | arrays
        boxes, outs = options.pop("boxes"), options["output_size"]
        options["batch_indices"] = np.repeat(np.arange(len(x)), boxes.shape[1])
        oracle = functools.partial(getattr(regions_oracle, self.name), **options)

        def pool(x, g):
            y, dx = oracle(x, boxes.reshape(-1, 4), g=g.reshape(-1, *g.shape[2:]))
            return y.reshape(g.shape), dx

        return Result(pool, np.asarray(x), (*boxes.shape[:2], *outs, x.shape[-1]), taps=64)


@dataclass(frozen=True)
class OverSegments(Call):
    def function(self, implementation=None):
        pool = getattr(jaxpool, f"{self.name}{self.rank}d")
        return lambda x, **arrays: pool(x, **self.options | arrays, implementation=implementation)

    def expected(self, x, **arrays):
        options = self.options | arrays
        shape = (len(x), options.pop("num_segments"), x.shape[-1])
        oracle = functools.partial(getattr(regions_oracle, self.name), **options)
        return Result(lambda x, g: oracle(x, g=g), np.asarray(x), shape, taps=x[0, ..., 0].size)


def calls(shape):
    return {}


def variants(shape):
    rng, (batch, height, width, _) = np.random.default_rng(4), shape
    low = rng.uniform(-2, (width, height), (batch, BOXES, 2))
    boxes = np.concatenate([low, low + rng.uniform(0, 9, low.shape)], -1).astype(np.float32)
    over_boxes = {"boxes": boxes, "output_size": BINS}
    ids = rng.integers(-1, SEGMENTS + 1, shape[:3], np.int32)
    over_segments = {"segment_ids": ids, "num_segments": SEGMENTS}
    weights = {"weights": rng.random(shape[:3], "f")}
    return {
        "roi_align": OverBoxes("roi_align", 2, over_boxes | {"aligned": True}),
        "roi_max": OverBoxes("roi_max_pool", 2, over_boxes),
        "segment_avg": OverSegments("segment_avg_pool", 2, over_segments | weights),
        "segment_max": OverSegments("segment_max_pool", 2, over_segments),
    }
