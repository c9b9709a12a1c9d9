"""A small program for every kind of call that release 7485d09 makes to the kernels.

The programs are stored as that release lowered them. To write the file again, run this script with
the oldest supported JAX, and with a built checkout of the release first on PYTHONPATH.
"""

from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import jaxpool as jp

PATH = Path(__file__).parents[1] / "data" / "released_programs.mlir"
_HEADING = "// program: "

_rng = np.random.default_rng(0)
X = _rng.integers(-9, 9, (2, 6, 5, 3)).astype(np.float32)
MASK = _rng.random((2, 6, 5, 1)) < 0.6
INDICES = _rng.integers(0, 64, X.shape, np.int32)
BOXES = np.float32([[0, 0, 3, 4], [1, 2, 4, 5]])
IDS = _rng.integers(0, 4, X.shape[:-1], np.int32)


def _trained(function):
    """The result, and the gradient for a cotangent of ones."""

    def both(x, *others):
        y, pull_back = jax.vjp(lambda x: function(x, *others), x)
        return y, pull_back(jax.tree.map(jnp.ones_like, y))

    return both


def _native(function, **options):
    return partial(function, implementation="native", **options)


def _sliding(function, dtype=np.float32, masked=False, **options):
    def pool(x, mask=None):
        extra = {} if mask is None else {"mask": mask}
        return function(x, 3, 2, 1, **extra, **options, implementation="native")

    trained = _trained(pool) if jnp.issubdtype(dtype, jnp.floating) else pool
    return trained, X.astype(dtype), *[MASK] * masked


def _boxes(function):
    return _trained(_native(function, output_size=2, batch_indices=np.arange(2))), X, BOXES


# Each is a function and its arguments.
PROGRAMS = {
    "sum": _sliding(jp.sum_pool2d, jnp.bfloat16, masked=True),
    "average": _sliding(jp.avg_pool2d, count_include_pad=False),
    "average in ceil mode": _sliding(jp.avg_pool2d, ceil_mode=True),
    "masked average": _sliding(jp.avg_pool2d, masked=True),
    "masked average of cells": _sliding(jp.avg_pool2d, masked=True, count_include_pad=False),
    "average of bytes": _sliding(jp.avg_pool2d, np.int8),
    "quantized average": _sliding(jp.quantized_avg_pool2d, np.uint8, zero_point=3),
    "bins": (_trained(_native(jp.adaptive_avg_pool2d, output_size=4)), X),
    "maximum": _sliding(jp.max_pool2d),
    "masked maximum": _sliding(jp.max_pool2d, masked=True),
    "masked minimum of bytes": _sliding(jp.min_pool2d, np.int8, masked=True),
    "unpooling": (_trained(_native(jp.max_unpool2d, output_size=8)), X, INDICES),
    "reflected average": _sliding(jp.avg_pool2d, padding_mode="reflect"),
    "circular maximum": _sliding(jp.max_pool2d, np.float16, padding_mode="circular"),
    "maximum with zeros": _sliding(jp.max_pool2d, np.int8, padding_mode="zeros"),
    "median": _sliding(jp.median_pool2d, padding_mode="replicate"),
    "masked median": _sliding(jp.median_pool2d, np.uint8, masked=True),
    "blur": _sliding(jp.blur_pool2d),
    "moments": _sliding(jp.moments_pool2d, padding_mode="reflect", correction=1),
    "masked moments": _sliding(jp.moments_pool2d, masked=True),
    "global moments": (_trained(_native(jp.global_moments_pool2d)), X),
    "aligned boxes": _boxes(jp.roi_align),
    "maximum of boxes": _boxes(jp.roi_max_pool),
    "sum of segments": (_native(jp.segment_sum_pool2d, num_segments=4), X, IDS),
    "maximum of segments": (_trained(_native(jp.segment_max_pool2d, num_segments=4)), X, IDS),
}


def lowered(name):
    function, *arguments = PROGRAMS[name]
    return jax.jit(function, keep_unused=True).lower(*arguments)


def stored():
    """The StableHLO of each program, by name."""
    return dict(part.split("\n", 1) for part in PATH.read_text().split(_HEADING)[1:])


if __name__ == "__main__":
    PATH.write_text("".join(f"{_HEADING}{name}\n{lowered(name).as_text()}" for name in PROGRAMS))
