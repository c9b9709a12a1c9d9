"""Feature pyramids, whose levels are made of separate cells of the one input."""

from dataclasses import dataclass

import numpy as np
import regions_oracle
from comparison import is_inexact

import jaxpool
from catalogue.regions import BINS, BOXES, OverBoxes, Result

EVEN, ODD, ALL = slice(0, None, 2), slice(1, None, 2), slice(None)
# The rows and columns of the input that each level has.
LEVELS = [(EVEN, ALL), (ODD, EVEN)]


@dataclass(frozen=True)
class OverPyramid(OverBoxes):
    def function(self, implementation=None):
        channels = () if self.options.get("layout") == "channels_first" else (ALL,)

        def pool(x, **arrays):
            features = [x[..., *cells, *channels] for cells in LEVELS]
            options = self.options | arrays | {"implementation": implementation}
            return jaxpool.multiscale_roi_align(features, **options)

        return pool

    def expected(self, x, **arrays):
        options, channels = self.split(x, arrays)
        boxes, outs = options.pop("boxes"), options["output_size"]
        boxes = boxes.astype(np.promote_types("f", x.dtype)) if is_inexact(x.dtype) else boxes
        options["batch_indices"] = np.repeat(np.arange(len(x)), boxes.shape[1])

        def pool(x, g):
            features, flat = [x[:, *cells] for cells in LEVELS], g.reshape(-1, *g.shape[2:])
            y, parts = regions_oracle.multiscale_roi_align(
                features, boxes.reshape(-1, 4), g=flat, **options
            )
            dx = np.zeros(x.shape)
            for cells, part in zip(LEVELS, parts, strict=True):
                dx[:, *cells] = part
            return y.reshape(g.shape), dx

        return Result(self, pool, np.asarray(x), (*boxes.shape[:2], *outs, channels), 2, taps=64)


def _options(shape):
    rng, (batch, height, width, _) = np.random.default_rng(5), shape
    low = rng.uniform(-2, (width, height // 2), (batch, BOXES, 2))
    boxes = np.concatenate([low, low + rng.uniform(0, 9, low.shape)], -1).astype(np.float32)
    return {"boxes": boxes, "output_size": BINS, "spatial_scales": (1, 0.5)}


def calls(shape):
    options = _options(shape) | {"canonical_scale": 32, "sampling_ratio": 2}
    return {"pyramid": OverPyramid("multiscale_roi_align", 2, options)}


def variants(shape):
    levels = np.random.default_rng(6).integers(-1, 2, (shape[0], BOXES), np.int32)
    options = _options(shape) | {"levels": levels, "aligned": True}
    return {"pyramid_adaptive": OverPyramid("multiscale_roi_align", 2, options)}
