"""Trains a small graph attention network to find the communities of a graph, with Flax NNX.

Each node attends to its neighbours with several heads. The edges are plain arrays of shape
`(edges, heads, ...)`, and the node that an edge points to is its segment.
"""

import argparse
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import optax
from flax import nnx
from jax import Array

import jaxpool

NODES, COMMUNITIES, FEATURES = 400, 4, 16


class Graph(NamedTuple):
    """Edge `i` goes from `senders[i]` to `receivers[i]`. Only `known` labels are trained on."""

    features: np.ndarray
    senders: np.ndarray
    receivers: np.ndarray
    labels: np.ndarray
    known: np.ndarray


def random_graph(rng: np.random.Generator) -> Graph:
    """Most edges stay within a community, and a node's own features say little about which."""
    labels = rng.integers(COMMUNITIES, size=NODES)
    features = 0.3 * rng.normal(size=(COMMUNITIES, FEATURES))[labels]
    features += rng.normal(size=features.shape)
    linked = np.triu(rng.random((NODES, NODES)) < np.where(labels == labels[:, None], 0.08, 0.004))
    senders, receivers = np.nonzero(linked | linked.T | np.eye(NODES, dtype=bool))
    return Graph(features.astype(np.float32), senders, receivers, labels, rng.random(NODES) < 0.25)


class Attention(nnx.Module):
    """Maps features of shape `(nodes, inputs)` to `(nodes, heads, width)`."""

    def __init__(self, inputs: int, heads: int, width: int, rngs: nnx.Rngs) -> None:
        self.project = nnx.LinearGeneral(inputs, (heads, width), rngs=rngs)
        self.ends = nnx.Param(0.1 * rngs.normal((2, heads, width)))

    def __call__(self, x: Array, graph: Graph) -> Array:
        h, edges = self.project(x), (graph.receivers, len(x))
        as_sender, as_receiver = (h * self.ends[...][:, None]).sum(-1)
        scores = nnx.leaky_relu(as_sender[graph.senders] + as_receiver[graph.receivers], 0.2)
        weights = jaxpool.segment_softmax(scores, *edges, axis=0)
        return jaxpool.segment_sum_pool(
            h[graph.senders], *edges, axis=0, weights=weights[..., None]
        )


class Network(nnx.Module):
    def __init__(self, rngs: nnx.Rngs) -> None:
        self.first = Attention(FEATURES, 4, 8, rngs)
        self.second = Attention(32, 2, COMMUNITIES, rngs)

    def __call__(self, graph: Graph) -> Array:
        hidden = nnx.elu(self.first(graph.features, graph)).reshape(len(graph.features), -1)
        return self.second(hidden, graph).mean(1)


@nnx.jit
def _step(model: Network, optimizer: nnx.Optimizer, graph: Graph) -> tuple[Array, Array]:
    def loss(model: Network) -> tuple[Array, Array]:
        logits = model(graph)
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, graph.labels)
        return losses.mean(where=graph.known), logits

    (value, logits), gradients = nnx.value_and_grad(loss, has_aux=True)(model)
    optimizer.update(model, gradients)
    return value, (logits.argmax(-1) == graph.labels).mean(where=~graph.known)


def train(graph: Graph, steps: int) -> Iterator[tuple[float, float]]:
    """Yields each step's loss, and its accuracy on the nodes whose labels it has not seen."""
    model = Network(nnx.Rngs(0))
    optimizer = nnx.Optimizer(model, optax.adam(5e-3), wrt=nnx.Param)
    for _ in range(steps):
        loss, accuracy = _step(model, optimizer, graph)
        yield float(loss), float(accuracy)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.graph_attention", description=__doc__)
    parser.add_argument("--steps", type=int, default=100)
    steps = parser.parse_args(argv).steps
    if steps < 1:
        parser.error(f"--steps must be at least 1, got {steps}")
    graph = random_graph(np.random.default_rng(0))
    print(f"{NODES} nodes, {len(graph.senders)} edges, {graph.known.sum()} known labels")
    for step, (loss, accuracy) in enumerate(train(graph, steps), start=1):
        if step in (1, steps) or step % 20 == 0:
            print(f"step {step:4}  loss {loss:.3f}  accuracy on the other nodes {accuracy:.0%}")


if __name__ == "__main__":
    main()
