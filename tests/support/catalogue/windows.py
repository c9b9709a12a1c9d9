"""Padding modes, weights, blur, median, moments and GeM."""

import math
from dataclasses import dataclass

import numpy as np
import windows_oracle
from comparison import Call

from catalogue.core import WINDOW, mask_for


@dataclass(frozen=True)
class Filter(Call):
    """A call whose oracle is in `windows_oracle`."""

    @property
    def selects(self):
        return super().selects or self.name == "median_pool"

    @property
    def linear(self):
        return super().linear or self.name == "blur_pool"

    def with_window(self, **geometry):
        if self.name == "blur_pool":
            geometry.pop("dilation", None)
            return self.with_options(**geometry | {"kernel_size": self.options["kernel_size"]})
        return super().with_window(**geometry)

    def expected(self, x, **arrays):
        rank = {"rank": self.rank} if "global" in self.name else {}
        return getattr(windows_oracle, self.name)(np.asarray(x), **(self.options | arrays), **rank)

    def rounding_steps(self, result, derivative=True):
        p = np.max(self.options.get("p", 1))
        return (4 + math.sqrt(result.taps)) * (p if derivative else 1)

    def term_sizes(self, x, result):
        return np.abs(result.values) if "gem" in self.name else super().term_sizes(x, result)


@dataclass(frozen=True)
class Moments(Filter):
    """Gives `mean + variance`, so that one array tests both, and the derivatives of both."""

    def function(self, implementation=None):
        pool = super().function(implementation)
        return lambda x, **arrays: sum(pool(x, **arrays))

    def term_sizes(self, x, result):
        return result.planes.array(result.size_rows, result.outs)


def calls(shape):
    mask = {"mask": mask_for(shape)}
    return {
        "max_reflect": Filter("max_pool_with_indices", 2, WINDOW | {"padding_mode": "reflect"}),
        "blur": Filter("blur_pool", 2, {"kernel_size": (3, 4), "stride": (2, 1)}),
        "median": Filter("median_pool", 2, WINDOW | mask),
        "moments": Moments("moments_pool", 2, WINDOW | {"correction": 1}),
        "gem": Filter("global_gem_pool", 2, mask | {"p": 2.5, "keepdims": True}),
    }


def variants(shape):
    weights = {"weights": np.random.default_rng(4).random((*shape[:3], 1), "f")}
    return {
        "avg_weighted": Filter("avg_pool", 2, WINDOW | weights | {"padding_mode": "replicate"}),
        "global_moments": Moments("global_moments_pool", 2, {"keepdims": True}),
        "moments_weighted": Moments("global_moments_pool", 2, weights | {"keepdims": True}),
    }
