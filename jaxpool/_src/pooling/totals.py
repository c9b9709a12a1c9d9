"""The sums that averages are made of, and their quotients."""

import string
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src import operations as ops
from jaxpool._src.geometry.cells import divided, mask_planes, masked
from jaxpool._src.geometry.symbolic import is_static, surely_at_least
from jaxpool._src.geometry.window import Plane, Sliding, Window
from jaxpool._src.lowering.dispatch import Request
from jaxpool._src.numerics.division import divide
from jaxpool._src.operations.coverage import in_windows
from jaxpool._src.primitive import apply, apply_masked

# A matrix product adds its terms one after another, which is accurate only for so many.
_LONGEST_PRODUCT = 4096
# Weights with a smaller total than this are scaled up.
_TINY = 2.0**-20


def _most_cells(dtype: np.dtype) -> int:
    """How many values of a dtype can be added up in int32, whatever they are."""
    return np.iinfo(np.int32).max >> (8 * dtype.itemsize)


def sums_as_integers(x: Array, window: Window) -> bool:
    """Whether `x` can be added up exactly as it is, without a copy in a wide dtype."""
    if x.dtype.kind not in "biu" or x.dtype.itemsize > 2:
        return False
    return is_static(window.cells) and (window.cells <= _most_cells(x.dtype) or window.whole)


def integer_totals(
    request: Request, x: Array, mask: Array | None, window: Window, dtype: np.dtype
) -> Array:
    """Each window's sum over its unmasked cells, in a dtype of at least 32 bits."""
    room = _most_cells(x.dtype)
    if window.cells <= room:
        return apply_masked(request, ops.WindowSum(window), x, mask).astype(dtype)
    # The whole plane would overflow int32, so it is first cut into blocks that cannot.
    blocks = []
    for size in window.sizes:
        length = min(size, room)
        count, room = -(-size // length), room // length
        blocks.append(Sliding(size, count, length, length if count > 1 else 1))
    sums = apply_masked(request, ops.WindowSum(Window(blocks, window.dims)), x, mask)
    rest = Window([Sliding.over_all(axis.out) for axis in blocks], window.dims)
    return apply(request, ops.WindowSum(rest), sums.astype(dtype))


def weighted_average(request: Request, mean: ops.WindowSum, x: Array, weights: Array) -> Array:
    """Each window's sum of `x * weights`, over its total weight or a fixed divisor."""
    window, run = mean.window, partial(apply, request)
    x, weights = in_windows(run, window, x, mask_planes(weights, window))
    if not isinstance(mean.divisor, str):
        return divided(weighted_totals(request, x, weights, window), window, mean.divisor)
    weight = mean.total_weight(run, weights)
    if not _shares_cells(window):
        lift = lift_of(weight)
        weight *= lift
        weights *= lift if window.whole else run(ops.WindowSpread(window), lift)
    return weighted_mean(weighted_totals(request, x, weights, window), weight)


def lift_of(weight: Array) -> Array:
    """A factor for weights with this total, which scales them up if products would underflow."""
    return lax.stop_gradient(1 / masked(weight, (weight > 0) & (weight < _TINY), 1))


def _shares_cells(window: Window) -> bool:
    """Whether a cell may lie in several windows, or several times in one."""
    apart = (a.out == 1 or surely_at_least(a.stride, a.span) for a in window.sliding.values())
    return window.has_modes or not all(apart)


def weighted_totals(request: Request, x: Array, weights: Array, window: Window) -> Array:
    """Each window's sum of `x * weights`."""
    channels = window.channel_dim
    shared = x.ndim >= -channels and weights.shape[channels] == 1 != x.shape[channels]
    short = is_static(window.cells) and window.cells <= _LONGEST_PRODUCT
    if not (window.whole and window.adjacent and shared and short):
        return apply(request, ops.WindowSum(window), x * weights)
    # Weights that all channels share make this a matrix product, which reads `x` only once.
    flat = flattened(x, window), flattened(mask_planes(weights, window), window)
    product = partial(jnp.einsum, precision=lax.Precision.HIGHEST)
    if not window.channels_last:
        return jnp.expand_dims(product("...cl,...kl->...c", *flat), window.dims)
    # Here each channel has only one running sum, so the cells go in blocks if they divide evenly.
    length = next((n for n in range(128, 15, -1) if window.cells % n == 0), window.cells)
    at, blocks = -1 - window.trailing, (window.cells // length, length)
    arrays = (y.reshape(*y.shape[:at], *blocks, *y.shape[at + 1 :]) for y in flat)
    between = string.ascii_uppercase[: window.trailing - 1]
    totals = product(f"...l{between}c,...l{between}k->...{between}c", *arrays)
    return jnp.expand_dims(totals.sum(at), window.dims)


def flattened(x: Array, plane: Plane) -> Array:
    """`x` with its adjacent spatial axes made into one, along which XLA can fill its vectors."""
    return lax.collapse(x, x.ndim + plane.dims[0], x.ndim - plane.trailing)


@jax.custom_jvp
def _quotient(total: Array, weight: Array) -> Array:
    return divide(total, weight)


@_quotient.defjvp
def _quotient_jvp(
    primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    """JAX's own rule squares the divisor, which a small total weight does not survive."""
    mean = _quotient(*primals)
    return mean, (tangents[0] - mean * tangents[1]) / primals[1]


def weighted_mean(total: Array, weight: Array) -> Array:
    """`total / weight`, where a weight of 0 divides by 1."""
    return _quotient(total, masked(weight, weight != 0, 1))
