"""The edges of adaptive bins."""

import jax
import numpy as np
import pytest
from comparison import assert_same

from jaxpool._src.geometry.tables import bin_edges
from jaxpool._src.geometry.window import Bins


@pytest.mark.parametrize(
    ("size", "out"), [(2**31 - 1, 7), (2**31 - 2, 65537), (10**7, 3 * 10**6 + 1), (999, 3 * 10**6)]
)
def test_bins_whose_products_overflow_int32(size, out):
    scaled = np.arange(out + 1) * size
    first, stop = jax.jit(lambda: bin_edges(Bins(size, out)))()
    assert_same(first, scaled[:-1] // out)
    assert_same(stop, -(-scaled[1:] // out))
