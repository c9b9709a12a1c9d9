"""Sums and averages of narrow integers, which are added up without a wide copy."""

import numpy as np
import pytest
from comparison import assert_same, enable_x64, lightly_optimized

import jaxpool as jp


@pytest.mark.parametrize("dtype", [np.uint16, np.int16])
@pytest.mark.parametrize("shape", [(32767, 1), (300, 301), (1, 70001), (70001, 1)])
def test_sums_that_would_overflow_int32(dtype, shape):
    value = np.iinfo(dtype).min or np.iinfo(dtype).max

    def means(x):
        hidden = jp.global_avg_pool(x, mask=x != 0, layout="HW")
        padded = jp.avg_pool(x, shape, padding=[(0, 0), (0, 0)], layout="HW")[0, 0]
        return jp.global_avg_pool(x, layout="HW"), hidden, padded

    np.testing.assert_allclose(lightly_optimized(means)(np.full(shape, value, dtype)), value, 3e-7)


def test_sums_keep_their_width_with_x64():
    x = np.full((70000, 1), 65535, np.uint16)
    with enable_x64(True):
        assert_same(jp.sum_pool1d(x, 70000), [[70000 * 65535]])
        assert_same(jp.sum_pool1d(x, 69999), [[69999 * 65535]])
