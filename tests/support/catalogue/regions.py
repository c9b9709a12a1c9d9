"""Boxes."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import regions_oracle
from comparison import Call, is_inexact

# None of these is a size of the catalogue's large input, and each divides among its devices.
BOXES, BINS = 3, (4, 2)


@dataclass
class Result:
    """What `oracle.Result` offers, from a function of `regions_oracle`."""

    call: Call
    # Takes an input and a cotangent with channels last, and gives values and a gradient.
    pool: Callable
    x: np.ndarray
    # The result's shape, with channels last, and the place of its channels in the other layout.
    shape: tuple
    channels_first_at: int
    taps: int

    def _run(self, x, cotangent=None, **read):
        first = self.call.options.get("layout") == "channels_first"
        in_x, in_y = (1, self.channels_first_at) if first else (-1, -1)
        g = np.zeros(self.shape) if cotangent is None else np.moveaxis(cotangent, in_y, -1)
        read = {name: np.moveaxis(array, in_x, -1) for name, array in read.items()}
        y, dx = self.pool(np.moveaxis(x, in_x, -1), g, **read)
        return np.moveaxis(y, -1, in_y), np.moveaxis(dx, -1, in_x)

    @functools.cached_property
    def values(self):
        return self._run(self.x)[0]

    # No slope of these functions is negative, so sizes come from the sizes of the factors.
    def gradient(self, cotangent, absolute=False):
        return self._run(self.x, np.abs(cotangent) if absolute else np.asarray(cotangent))[1]

    def tangent(self, direction, absolute=False):
        direction = np.abs(direction) if absolute else np.asarray(direction)
        return (self._run(self.x, read=direction) if self.call.selects else self._run(direction))[0]


@dataclass(frozen=True)
class OverRegions(Call):
    @property
    def linear(self):
        return not self.selects

    def served_by_kernels(self, dtype="float32"):
        return is_inexact(dtype) and super().served_by_kernels(dtype)

    def split(self, x, arrays):
        """The oracle's options, and the number of channels."""
        options = self.options | arrays
        first = options.pop("layout", None) == "channels_first"
        return options, x.shape[1 if first else -1]


@dataclass(frozen=True)
class OverBoxes(OverRegions):
    def takes(self, dtype):
        return self.linear or is_inexact(dtype)

    def served_by_kernels(self, dtype="float32"):
        return self.takes(dtype) and super().served_by_kernels(self.result_dtype(dtype))

    def expected(self, x, **arrays):
        options, channels = self.split(x, arrays)
        boxes, outs = options.pop("boxes"), options["output_size"]
        if is_inexact(x.dtype):
            boxes = boxes.astype(np.promote_types(boxes.dtype, x.dtype))
        options["batch_indices"] = np.repeat(np.arange(len(x)), boxes.shape[1])
        oracle = functools.partial(getattr(regions_oracle, self.name), **options)

        def pool(x, g, **read):
            y, dx = oracle(x, boxes.reshape(-1, 4), g=g.reshape(-1, *g.shape[2:]), **read)
            return y.reshape(g.shape), dx

        return Result(self, pool, np.asarray(x), (*boxes.shape[:2], *outs, channels), 2, taps=64)


def calls(shape):
    rng, (batch, height, width, _) = np.random.default_rng(4), shape
    low = rng.uniform(-2, (width, height), (batch, BOXES, 2))
    boxes = np.concatenate([low, low + rng.uniform(0, 9, low.shape)], -1).astype(np.float32)
    over_boxes = {"boxes": boxes, "output_size": BINS}
    return {
        "roi_align": OverBoxes("roi_align", 2, over_boxes | {"aligned": True}),
        "roi_max": OverBoxes("roi_max_pool", 2, over_boxes),
    }
