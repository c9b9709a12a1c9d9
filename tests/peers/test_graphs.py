"""Segments against PyTorch Geometric's aggregations, and the example that trains on a graph."""

import re

import jax
import numpy as np
import pytest
import torch
from comparison import lightly_optimized, sample
from torch_geometric import nn, utils

import jaxpool
from examples import graph_attention

pytestmark = pytest.mark.lightly_optimized

COUNT = 9
# The first and the last segment are empty.
IDS = np.random.default_rng(0).integers(1, COUNT - 1, 200)


def ours(name, x):
    return getattr(jaxpool, f"segment_{name}")(x, IDS, COUNT, axis=0)


def theirs(aggregation):
    return lambda x: aggregation(x, torch.tensor(IDS), dim_size=COUNT, dim=0)


PAIRS = {
    "sum": (lambda x: ours("sum_pool", x), theirs(nn.SumAggregation())),
    "mean": (lambda x: ours("avg_pool", x), theirs(nn.MeanAggregation())),
    "max": (lambda x: ours("max_pool_with_indices", x)[0], theirs(nn.MaxAggregation())),
    "min": (lambda x: ours("min_pool", x), theirs(nn.MinAggregation())),
    "variance": (lambda x: ours("moments_pool", x).variance, theirs(nn.VarAggregation())),
    "std": (lambda x: ours("moments_pool", x).std, theirs(nn.StdAggregation())),
    "softmax": (
        lambda x: ours("softmax", x),
        lambda x: utils.softmax(x, torch.tensor(IDS), num_nodes=COUNT),
    ),
    "attention": (
        lambda x: jaxpool.segment_sum_pool(x, IDS, COUNT, axis=0, weights=ours("softmax", x)),
        theirs(nn.SoftmaxAggregation()),
    ),
}


@pytest.mark.parametrize("name", PAIRS)
def test_values_and_gradients(name):
    (pool, peer), x = PAIRS[name], sample((len(IDS), 2, 3))
    source = torch.tensor(x, requires_grad=True)
    expected = peer(source)
    g = sample(expected.shape, seed=1)
    expected.backward(torch.tensor(g))

    @lightly_optimized
    def step(x):
        y, pull_back = jax.vjp(pool, x)
        return y, pull_back(g)[0]

    for actual, wanted in zip(step(x), (expected.detach(), source.grad), strict=True):
        np.testing.assert_allclose(actual, wanted, atol=1e-5)


def test_the_network_learns_from_its_neighbours(capsys):
    graph_attention.main([])
    first, *_, last = map(int, re.findall(r"(\d+)%", capsys.readouterr().out))
    assert first < 50 and last > 90
