"""What the functions for segments compute, on values of shape `(*batch, cells, *channels)`."""

import functools
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from jaxpool._src import operations as ops
from jaxpool._src.geometry.cells import masked
from jaxpool._src.geometry.symbolic import in_range
from jaxpool._src.lowering.dispatch import Request
from jaxpool._src.numerics.dtypes import accumulator, mean_dtype
from jaxpool._src.numerics.monoids import Order
from jaxpool._src.operations.base import Arrays
from jaxpool._src.pooling.moments import Moments
from jaxpool._src.pooling.totals import lift_of, weighted_mean
from jaxpool._src.primitive import apply


@functools.partial(
    jax.tree_util.register_dataclass, data_fields=["ids"], meta_fields=["count", "request"]
)
@dataclass(frozen=True)
class Segments:
    """`count` segments, and the id of each cell, of shape `(*batch, cells)`."""

    ids: Array
    count: int
    request: Request

    def sum(self, x: Array) -> Array:
        """Each segment's sum, in at least 32 bits."""
        if x.dtype.kind == "c":
            return lax.complex(self.sum(x.real), self.sum(x.imag))
        return apply(self.request, ops.SegmentSum(self.count, x.dtype), x, self.ids)

    def max(self, x: Array, with_winners: bool = False, order: Order = Order.MAX) -> Array:
        operation = ops.SegmentMax(self.count, x.dtype, with_winners, order)
        return apply(self.request, operation, x, self.ids)

    def spread(self, y: Array, fills: bool = True) -> Array:
        """Gives each cell the value of its segment, or 0 if it is left out and `fills`."""
        return apply(self.request, ops.SegmentSpread(self.count, y.dtype, fills), y, self.ids)

    def kept(self, x: Array) -> Array:
        """`x`, with 0 for the cells that are left out, so that their NaN reaches no gradient."""
        inside = in_range(self.ids, self.count)
        return masked(x, lax.expand_dims(inside, range(inside.ndim, x.ndim)), 0)

    def ones(self, x: Array) -> Array:
        """A weight of 1 for each cell, which all channels of `x` share."""
        shape = (*self.ids.shape, *[1] * (x.ndim - self.ids.ndim))
        return jnp.ones_like(self.ids, _real(x), shape)

    def shares(self, weights: Array) -> Array:
        """Weights that add up to 1 in each segment, so that products with them stay in range."""
        weights = self.kept(weights)
        return weighted_mean(weights, self.spread(self.sum(weights)))


def _real(x: Array) -> jnp.dtype:
    return jnp.finfo(accumulator(mean_dtype(x.dtype))).dtype


def _weighted_sum(segments: Segments, x: Array, weights: Array) -> Array:
    return segments.sum(segments.kept(x.astype(accumulator(mean_dtype(x.dtype)))) * weights)


def total(segments: Segments, x: Array, weights: Array | None = None) -> Array:
    if weights is not None:
        weights = segments.kept(weights.astype(_real(x)))
        return _weighted_sum(segments, x, weights).astype(mean_dtype(x.dtype))
    dtype = jax.eval_shape(jnp.sum, x).dtype
    terms = x if jnp.issubdtype(x.dtype, jnp.inexact) else x.astype(dtype)
    return segments.sum(terms).astype(dtype)


def average(segments: Segments, x: Array, weights: Array | None = None) -> Array:
    dtype = mean_dtype(x.dtype)
    if weights is None:
        sums, sizes = segments.sum(x.astype(dtype)), segments.sum(segments.ones(x))
        return weighted_mean(sums, sizes).astype(dtype)
    weights = segments.kept(weights.astype(_real(x)))
    weight = segments.sum(weights)
    lift = lift_of(weight)
    sums = _weighted_sum(segments, x, weights * segments.spread(lift))
    return weighted_mean(sums, weight * lift).astype(dtype)


def maximum(segments: Segments, x: Array) -> Array:
    return segments.max(x)


def maximum_with_indices(segments: Segments, x: Array) -> Array:
    return segments.max(x, with_winners=True)


def minimum(segments: Segments, x: Array) -> Array:
    return segments.max(x, order=Order.MIN)


@jax.custom_jvp
def _moments(segments: Segments, x: Array, shares: Array | None) -> Arrays:
    """The results of `SegmentMoments`. The mean's derivative goes to its rest."""
    operation, run = (
        ops.SegmentMoments(segments.count, x.dtype),
        functools.partial(apply, segments.request),
    )
    if shares is None:
        return tuple(run(operation, x, segments.ids))
    return operation.weighted(run, x, segments.ids, shares)


def _moments_jvp(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Arrays, Arrays]:
    (segments, x, shares), (_, by_x, by_shares) = primals, tangents
    centre, rest, variance = _moments(*primals)
    deviation = segments.kept(x - segments.spread(centre) - segments.spread(rest))
    shares = segments.shares(segments.ones(x)) if shares is None else shares
    of_mean, of_variance = [], []
    if not isinstance(by_x, SymbolicZero):
        of_mean.append(shares * by_x)
        of_variance.append(2 * shares * deviation * by_x)
    if not isinstance(by_shares, SymbolicZero | None):
        of_mean.append(deviation * by_shares)
        of_variance.append(deviation * deviation * by_shares)
    slopes = [segments.sum(functools.reduce(jnp.add, terms)) for terms in (of_mean, of_variance)]
    return (centre, rest, variance), (jnp.zeros_like(centre), *slopes)


_moments.defjvp(_moments_jvp, symbolic_zeros=True)


def moments(
    segments: Segments, x: Array, weights: Array | None = None, *, correction: float
) -> Moments:
    dtype = mean_dtype(x.dtype)
    shares = None if weights is None else segments.shares(weights.astype(_real(x)))
    centre, rest, variance = _moments(segments, x.astype(_real(x)), shares)
    if correction:
        cells = segments.sum(segments.ones(x))
        free = cells > correction
        variance = masked(variance * (cells / masked(cells - correction, free, 1)), free, 0)
    return Moments((centre + rest).astype(dtype), variance.astype(dtype))


@jax.custom_jvp
def _softmax(segments: Segments, x: Array) -> Array:
    # A segment of -inf keeps its powers of 0, and is not divided.
    largest = jnp.maximum(segments.max(x), jnp.finfo(x.dtype).min)
    powers = jnp.exp(x - segments.spread(largest, fills=False))
    sums = segments.sum(powers)
    return segments.kept(powers / segments.spread(masked(sums, sums != 0, 1), fills=False))


@_softmax.defjvp
def _softmax_jvp(
    primals: tuple[Segments, Array], tangents: tuple[Segments, Array]
) -> tuple[Array, Array]:
    segments, y = primals[0], _softmax(*primals)
    weighted = y * segments.kept(tangents[1])
    return y, segments.kept(weighted - y * segments.spread(segments.sum(weighted)))


def softmax(segments: Segments, x: Array) -> Array:
    return _softmax(segments, x.astype(accumulator(x.dtype))).astype(x.dtype)
