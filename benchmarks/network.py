"""A whole conv-ReLU-pool network, which shows whether pooling still fuses with its neighbours."""

from collections.abc import Callable
from typing import Any

import jax
from jax import lax

import jaxpool
from benchmarks.cases import Case, Contender, Inputs, noise
from benchmarks.peers import reduce_window
from benchmarks.programs import common_options, compile_contender

# Each stage is a 3×3 convolution to so many channels, a ReLU, and this pooling.
STAGES = ((32, "max_pool", (3, 2, 1)), (64, "max_pool", (2, 2, 0)), (64, "avg_pool", (3, 1, 1)))


def network_contenders(case: Case, name: str) -> list[Contender]:
    """Returns the network pooled by `"reduce_window"` or by an implementation of jaxpool."""

    def pool(x: jax.Array, op: str, window: tuple[int, int, int]) -> jax.Array:
        if name == "reduce_window":
            kernel, stride, padding = window
            return reduce_window.pool(case, x, op == "max_pool", (kernel,) * 2, stride, padding)
        return getattr(jaxpool, op)(x, *window, **common_options(case, name))

    return [compile_contender(name, _network(case, pool), _inputs(case))]


def _network(case: Case, pool: Callable[..., jax.Array]) -> Callable[[Any, Any], jax.Array]:
    layout = "NHWC" if case.last else "NCHW"

    def apply(weights: list[jax.Array], x: jax.Array) -> jax.Array:
        for weight, (_, op, window) in zip(weights, STAGES, strict=True):
            x = lax.conv_general_dilated(
                x, weight, (1, 1), "SAME", dimension_numbers=(layout, "HWIO", layout)
            )
            x = pool(jax.nn.relu(x), op, window)
        return x.mean((layout.index("H"), layout.index("W")))

    return apply


def _inputs(case: Case) -> Inputs:
    """The weights take the place of `x`, since training differentiates with respect to them."""
    batch, channels = case.row.shape[:2]
    weights = []
    for width, _, _ in STAGES:
        weights.append(noise((3, 3, channels, width), "float32", offset=width) / channels**0.5)
        channels = width
    cotangent = noise((batch, channels), "float32") if case.training else None
    return Inputs(weights, cotangent, extra=noise(case.input_shape, "float32"))
