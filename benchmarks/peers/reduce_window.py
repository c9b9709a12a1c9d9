"""Plain `lax.reduce_window`, which is what Flax, Haiku and Equinox run."""

import math

import jax
import numpy as np
from jax import lax

from benchmarks.cases import Case, Contender, Inputs
from benchmarks.programs import compile_contender
from benchmarks.rows import Shape

# With more cells than this, one training step takes seconds and is far from the fastest peer.
MOST_CELLS_IN_TRAINING = 100


def pool(
    case: Case, x: jax.Array, maximum: bool, kernel: Shape, stride: int, padding: int
) -> jax.Array:
    """Returns the maximum or the mean of each window."""
    geometry = (
        case.arrange(1, 1, kernel),
        case.arrange(1, 1, [stride] * len(kernel)),
        case.arrange((0, 0), (0, 0), [(padding, padding)] * len(kernel)),
    )
    if maximum:
        lowest = np.uint8(0) if x.dtype == np.uint8 else -np.inf
        return lax.reduce_window(x, lowest, lax.max, *geometry)
    return lax.reduce_window(x, 0.0, lax.add, *geometry) / math.prod(kernel)


def contenders(case: Case, inputs: Inputs) -> list[Contender]:
    row = case.row
    if row.op not in ("max_pool", "avg_pool", "adaptive_avg_pool") or row.sliding is None:
        return []
    if case.training and math.prod(row.sliding[0]) > MOST_CELLS_IN_TRAINING:
        return []

    def call(x: jax.Array, _: None) -> jax.Array:
        return pool(case, x, row.selects, *row.sliding)

    return [compile_contender("reduce_window", call, inputs)]
