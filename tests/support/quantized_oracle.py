"""What quantized pooling should give, in Python integers and fractions.

The windows come from `oracle`, whose double precision holds these sums exactly.
"""

from fractions import Fraction

import numpy as np
import oracle

DTYPES = ("uint8", "int8", "int16", "int32")


def _integers(array):
    return np.rint(array).astype(np.int64).astype(object)


def sums_and_divisors(x, zero_point, **window):
    """Each window's sum of `x - zero_point`, and its divisor."""
    centred = x.astype(np.int64) - zero_point
    if "output_size" in window:
        means = oracle.adaptive_avg_pool(centred, **window)
        rows = np.array([len(cells) for cells, _ in means.slopes]) + 0 * means.value_rows
        divisors = means.planes.array(rows, means.outs)
        return _integers(means.values * divisors), _integers(divisors)
    ones = np.ones(x.shape)
    summing = window | {"divisor_override": 1}
    sums, counts = (oracle.avg_pool(a, **summing).values for a in (centred, ones))
    shares = oracle.avg_pool(ones, **window).values
    divisors = np.divide(counts, shares, out=np.ones(counts.shape), where=counts > 0)
    return _integers(sums), _integers(divisors)


_fraction = np.frompyfunc(Fraction, 2, 1)
# Python rounds a fraction's halves to even.
round_half_even = np.frompyfunc(round, 1, 1)


def exactly(scale):
    """A scale's float32 value, as fractions."""
    return np.frompyfunc(Fraction, 1, 1)(np.asarray(scale, np.float32).astype(object))


def steps(x, zero_point, scale=None, output_scale=None, **window):
    """The average before rounding, in steps of the output's scale."""
    mean = _fraction(*sums_and_divisors(x, zero_point, **window))
    return mean if output_scale is None else mean * exactly(scale) / exactly(output_scale)


def saturated(integers, dtype, low=None, high=None):
    limits = np.iinfo(dtype)
    within = np.minimum(np.maximum(integers, limits.min), limits.max).astype(np.int64)
    return np.clip(within, low, high).astype(dtype)


def pool(x, zero_point, output_zero_point=None, output_min=None, output_max=None, **options):
    """Takes the arguments of either pooling function, with tuples for the per-axis sizes."""
    shift = zero_point if output_zero_point is None else output_zero_point
    rounded = round_half_even(steps(x, zero_point, **options)) + np.asarray(shift).astype(object)
    return saturated(rounded, x.dtype, output_min, output_max)


def xnnpack(x, zero_point, scale, output_scale, output_zero_point, **window):
    """The formula of XNNPACK's `qu8` average, with NumPy's float32 for each rounding."""
    sums, divisors = (a.astype(np.float32) for a in sums_and_divisors(x, zero_point, **window))
    factor = np.float32(scale) / (np.float32(output_scale) * divisors)
    return saturated(np.rint(sums * factor).astype(np.int64) + output_zero_point, x.dtype)
