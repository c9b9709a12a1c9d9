"""Winners and extremes where a lowering takes a shortcut that they must not suffer from."""

import numpy as np
import pytest
from comparison import assert_same, sample

import jaxpool
from jaxpool._src.geometry.sources import plane_indices
from jaxpool._src.geometry.window import Sliding, Window
from jaxpool._src.lowering.dispatch import Request
from jaxpool._src.operations.windows import Put
from jaxpool._src.primitive import apply


@pytest.mark.parametrize("kernel", [3, 11])
def test_put_serves_winners_that_are_not_those_of_a_maximum(kernel, implementation):
    window = Window([Sliding(kernel + 5, 6, kernel)] * 2, (-3, -2))
    winner = np.random.default_rng(0).integers(window.cells, size=(6, 6, 2), dtype=np.uint8)
    g = sample(winner.shape, kind="ties")
    expected = np.zeros(((kernel + 5) ** 2, 2))
    np.add.at(expected, (np.asarray(plane_indices(winner, window)), np.arange(2)), g)
    actual = apply(Request("test", implementation), Put(window), g, winner)
    assert_same(actual.reshape(-1, 2), expected)


@pytest.mark.parametrize("implementation", ["reference", "xla"])
@pytest.mark.parametrize("kernel", [2, 64])
def test_a_minimum_keeps_nan_in_a_large_array(kernel, implementation):
    x = np.ones((4, 64, 64, 8), np.float32)
    x[1, 5, 7, 3] = np.nan
    y = jaxpool.min_pool2d(x, kernel, implementation=implementation)
    assert np.argwhere(np.isnan(y)).tolist() == [[1, 5 // kernel, 7 // kernel, 3]]
