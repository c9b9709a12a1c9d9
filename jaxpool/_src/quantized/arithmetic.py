"""The ways to round a quantized average: jaxpool's own, and those of other runtimes."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias, cast

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src import operations as ops
from jaxpool._src.backends.plain.reductions import most_cells, nth_cells
from jaxpool._src.geometry.cells import along, counts, divisors
from jaxpool._src.geometry.symbolic import int32, is_static, surely_at_least
from jaxpool._src.geometry.window import Divisor, Sliding, Window
from jaxpool._src.lowering.dispatch import Request
from jaxpool._src.numerics.integers import (
    Wide,
    round_to_integers,
    rounded_quotient,
    saturate,
    wide_quotient,
)
from jaxpool._src.primitive import apply
from jaxpool._src.quantized.stepwise import add, divide, fused_multiply_add, multiply

# At this ratio of scales any non-zero sum saturates, and no product overflows yet.
_SATURATING_RATIO = 2.0**64
# The channels that PyTorch's vector loop takes at once with AVX2.
_TORCH_LANES = 8


@dataclass(frozen=True)
class Average:
    """A quantized average about to be computed. Its arrays all have as many axes as `x`."""

    request: Request
    x: Array
    window: Window
    divisor: Divisor
    zero_point: Array
    output_zero_point: Array
    scale: Array
    output_scale: Array

    def counts(self) -> Array:
        """Each window's number of real cells."""
        return counts(self.window, self.x.ndim, padded=False)

    def divisors(self) -> Array:
        return divisors(self.window, self.divisor, self.x.ndim)

    def sums(self) -> Array:
        """Each window's sum of the integers as they are stored; up to 16 bits."""
        return apply(self.request, ops.WindowSum(self.window), self.x)

    def centred_sums(self) -> Array:
        """Each window's sum of `x - zero_point`."""
        return self.sums() - self.counts() * self.zero_point

    def divide(self, a: Array, b: Array) -> Array:
        return divide(self.request, a, b)

    def reciprocal(self, x: Array) -> Array:
        return self.divide(jnp.ones_like(x), x)

    def rounded_then_shifted(self, steps: Array) -> Array:
        return round_to_integers(steps, self.output_zero_point, self.x.dtype)

    def rounded(self, value: Array) -> Array:
        """The result, for a value that holds the zero point already."""
        return round_to_integers(value, int32(0), self.x.dtype)


Arithmetic: TypeAlias = Callable[[Average], Array]


def _float(x: Array) -> Array:
    return x.astype(np.float32)


def exact(average: Average) -> Array:
    """The exact average on the input's own scale and zero point."""
    operation = ops.QuantizedMean(average.window, average.divisor)
    return apply(average.request, operation, average.x, average.zero_point)


def exact_shifted(average: Average) -> Array:
    mean = rounded_quotient(average.centred_sums(), average.divisors())
    return saturate(mean + average.output_zero_point, average.x.dtype)


def exact_int32(average: Average) -> Array:
    """Sums the two 16-bit halves apart, since neither sum can then overflow."""
    halves = Wide.of(average.x).minus(average.zero_point)
    sums = Wide(*(apply(average.request, ops.WindowSum(average.window), half) for half in halves))
    return wide_quotient(sums, average.divisors()).plus(average.output_zero_point).saturated()


def rescaled(average: Average) -> Array:
    # Dividing last keeps ties exact where the scales differ by a power of two.
    ratio = jnp.minimum(average.divide(average.scale, average.output_scale), _SATURATING_RATIO)
    steps = multiply(average.centred_sums().astype(np.float32), ratio)
    steps = average.divide(steps, average.divisors().astype(np.float32))
    return average.rounded_then_shifted(steps)


def _torch_channels(average: Average) -> int:
    x, window = average.x, average.window
    if window.channels_last:
        return x.shape[-1]
    return x.shape[-window.rank - 1] if x.ndim > window.rank else 1


def _in_torch_vector_loop(average: Average) -> Array:
    """Which channels PyTorch pools in whole vectors, if it stores them last."""
    x, window, channels = average.x, average.window, _torch_channels(average)
    inside = lax.iota(np.int32, channels) < int32(channels - channels % _TORCH_LANES)
    if x.ndim == window.rank:
        return lax.expand_dims(inside[0], range(x.ndim))
    return along(inside, window.channel_dim, x.ndim)


def torch_sliding(average: Average) -> Array:
    """The vector loop adds the zero point after it rounds, and all other code before."""
    x, window, zero_point = average.x, average.window, average.zero_point
    steps = multiply(_float(average.centred_sums()), average.reciprocal(_float(average.divisors())))
    after = _in_torch_vector_loop(average)
    if window.rank == 2 and not window.channels_last:
        # A batch of single pixels is stored alike in both formats, and counts as channels last.
        after &= (int32(math.prod(window.sizes)) == 1) & (x.ndim > 3)
    steps = add(steps, _float(jnp.where(after, 0, zero_point)))
    return round_to_integers(steps, jnp.where(after, zero_point, 0), x.dtype)


def torch_adaptive(average: Average) -> Array:
    channels = _torch_channels(average)
    if average.window.channels_last:
        return average.rounded(_torch_bins_last(average))
    value = _torch_bins_first(average)
    # A batch with one channel is stored alike in both formats, and counts as channels last.
    if average.x.ndim > 3 and not surely_at_least(channels, 2):
        value = jnp.where(int32(channels) == 1, _torch_bins_last(average), value)
    return average.rounded(value)


def _torch_bins_last(average: Average) -> Array:
    sums, zero_point = _float(average.centred_sums()), _float(average.zero_point)
    factor = average.reciprocal(_float(average.divisors()))
    fused = fused_multiply_add(sums, factor, zero_point)
    return jnp.where(_in_torch_vector_loop(average), fused, add(multiply(sums, factor), zero_point))


def _torch_bins_first(average: Average) -> Array:
    (rows, columns), unit, ndim = average.window.axes, Sliding.over_all(1), average.x.ndim
    heights = counts(Window((rows, unit), average.window.dims), ndim, padded=False)
    widths = counts(Window((unit, columns), average.window.dims), ndim, padded=False)
    return multiply(
        _float(average.sums()), average.divide(average.reciprocal(_float(heights)), _float(widths))
    )


def xnnpack(average: Average) -> Array:
    factor = average.divide(
        average.scale, multiply(average.output_scale, _float(average.divisors()))
    )
    return average.rounded_then_shifted(multiply(_float(average.centred_sums()), factor))


def litert(average: Average) -> Array:
    sums, cells = average.sums(), average.divisors()
    mean = jnp.sign(sums) * ((jnp.abs(sums) + (cells >> 1)) // cells)
    return saturate(jnp.where(average.counts() > 0, mean, average.zero_point), average.x.dtype)


def _sums_in_order(average: Average) -> Array:
    """Each window's sum of real values, added one by one in row-major order."""
    x, window = average.x, average.window

    def add_cell(number: Array, total: Array) -> Array:
        [cells], inside = nth_cells(window, number, x)
        steps = _float(cells.astype(np.int32) - average.zero_point)
        return total + jnp.where(inside, multiply(steps, average.scale), 0.0)

    zeros = jnp.zeros_like(x, np.float32, shape=window.with_spatial(x.shape, window.outs))
    return lax.fori_loop(int32(0), int32(most_cells(window)), add_cell, zeros)


def onnxruntime(average: Average) -> Array:
    window = average.window
    axes = cast(tuple[Sliding, ...], window.axes)
    # The runtime hands a window that is the whole input to its global pooling.
    gaps = [gap for axis in axes for gap in (axis.size - axis.kernel, axis.low, axis.high)]
    if all(gap == 0 for gap in gaps):
        return xnnpack(average)

    mean = average.divide(_sums_in_order(average), _float(average.divisors()))
    y = average.rounded(
        add(average.divide(mean, average.output_scale), _float(average.output_zero_point))
    )
    if any(is_static(gap) and gap != 0 for gap in gaps):
        return y
    # Symbolic sizes leave it open until the program runs.
    whole = jnp.all(jnp.stack([int32(gap) for gap in gaps]) == 0)
    return jnp.where(whole, xnnpack(average), y)
