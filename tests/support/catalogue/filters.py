"""Padding modes, weights, blur, median, moments and GeM."""

from dataclasses import dataclass

import numpy as np
from comparison import Call

from catalogue.core import WINDOW, mask_for


@dataclass(frozen=True)
class Blur(Call):
    def with_window(self, **geometry):
        geometry.pop("dilation", None)
        return self.with_options(**geometry | {"kernel_size": self.options["kernel_size"]})


@dataclass(frozen=True)
class Moments(Call):
    """Gives `mean + variance`, so that one array tests both, and the derivatives of both."""

    def function(self, implementation=None):
        pool = super().function(implementation)
        return lambda x, **arrays: sum(pool(x, **arrays))

    def term_sizes(self, x, result):
        return result.planes.array(result.size_rows, result.outs)


def calls(shape):
    mask = {"mask": mask_for(shape)}
    return {
        "max_reflect": Call("max_pool_with_indices", 2, WINDOW | {"padding_mode": "reflect"}),
        "blur": Blur("blur_pool", 2, {"kernel_size": (3, 4), "stride": (2, 1)}),
        "median": Call("median_pool", 2, WINDOW | mask),
        "moments": Moments("moments_pool", 2, WINDOW | {"correction": 1}),
        "gem": Call("global_gem_pool", 2, mask | {"p": 2.5, "keepdims": True}),
    }


def variants(shape):
    weights = {"weights": np.random.default_rng(4).random((*shape[:3], 1), "f")}
    learned = {"kernel_size": (5, 5), "coefficients": np.array([1, 3, 5, 4, 2], "f") / 16}
    powers = {"p": np.random.default_rng(5).uniform(1, 4, (shape[0], 1, 1, shape[3])).astype("f")}
    return {
        "blur_learned": Blur("blur_pool", 2, learned),
        "gem_learned": Call("global_gem_pool", 2, powers | {"keepdims": True}),
        "avg_weighted": Call("avg_pool", 2, WINDOW | weights | {"padding_mode": "replicate"}),
        "global_moments": Moments("global_moments_pool", 2, {"keepdims": True}),
        "moments_weighted": Moments("global_moments_pool", 2, weights | {"keepdims": True}),
    }
