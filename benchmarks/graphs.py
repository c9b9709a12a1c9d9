"""Rows for the softmax and the moments of a graph's edges, beside their formulas in `jax.ops`."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxpool
from benchmarks.cases import Case, Contender, Inputs, noise
from benchmarks.programs import common_options, compile_contender
from benchmarks.rows import Row

HEADS, NODES = 8, 10_000


def _softmax_formula(x: Any, ids: Any) -> Any:
    powers = jnp.exp(x - jax.ops.segment_max(jax.lax.stop_gradient(x), ids, NODES)[ids])
    return powers / jax.ops.segment_sum(powers, ids, NODES)[ids]


def _moments_formula(x: Any, ids: Any) -> Any:
    count = jnp.maximum(jax.ops.segment_sum(jnp.ones_like(x[:, :1]), ids, NODES), 1)
    mean = jax.ops.segment_sum(x, ids, NODES) / count
    return jax.ops.segment_sum((x - mean[ids]) ** 2, ids, NODES) / count, mean


def _over_edges(case: Case, name: str) -> list[Contender]:
    if name not in ("default", "xla", "native", "formula") or not case.last:
        return []
    (_, channels, edges), softmax = case.row.shape, case.row.op == "segment_softmax"
    cotangent = noise((edges if softmax else NODES, channels), "float32", offset=1000)
    ids = np.random.default_rng(0).integers(NODES, size=edges, dtype=np.int32)
    inputs = Inputs(noise((edges, channels), "float32"), cotangent if case.training else None, ids)
    if name == "formula":
        return [compile_contender(name, _softmax_formula if softmax else _moments_formula, inputs)]

    def call(x: Any, ids: Any) -> Any:
        y = getattr(jaxpool, case.row.op)(x, ids, NODES, **common_options(case, name))
        # The first result is the one that a training step differentiates.
        return y if softmax else (y.variance, y.mean)

    return [compile_contender(name, call, inputs)]


GROUPS: dict[str, list[Row]] = {
    "graphs": [
        Row("segment-softmax", "segment_softmax", (1, HEADS, 200_000), contenders=_over_edges),
        Row("segment-moments", "segment_moments_pool", (1, 64, 200_000), contenders=_over_edges),
    ],
}
