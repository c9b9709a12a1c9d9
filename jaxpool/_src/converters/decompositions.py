"""JAX's primitives that ONNX has no node for, in terms of those that it has."""

import functools
import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src.converters.nodes import node, take
from jaxpool._src.geometry.symbolic import int32


def to_integers(x: Array, dtype: np.dtype) -> Array:
    """Converts floats as XLA does, which saturates and takes NaN for 0."""
    limits = np.iinfo(dtype)
    x = x.astype(jnp.promote_types(x.dtype, np.float32))
    high = x >= float(limits.max)
    inside = jnp.where(high | (x != x), 0, jnp.maximum(x, float(limits.min)))
    [whole] = node("Cast", [inside], [(x.shape, dtype)])
    return jnp.where(high, np.array(limits.max, dtype), whole)


def integer_sum(x: Array, *, axes: tuple[int, ...], **_: object) -> Array:
    """ONNX Runtime's ReduceSum would add integers as floats, and saturate where JAX wraps."""
    for dim in sorted(axes, reverse=True):
        [running] = node("CumSum", [x, int32(dim)], [(x.shape, x.dtype)])
        x = take(running, int32(-1), dim)
    return x


def _round(x: Array, *, rounding_method: lax.RoundingMethod) -> Array:
    [even] = node("Round", [x], [(x.shape, x.dtype)])
    if rounding_method == lax.RoundingMethod.TO_NEAREST_EVEN:
        return even
    return jnp.where(jnp.abs(x - even) == 0.5, x + jnp.sign(x) / 2, even)


def _integer_pow(x: Array, *, y: int) -> Array:
    if y < 0:
        return 1 / _integer_pow(x, y=-y)
    if y < 2:
        return x if y else jnp.ones_like(x)
    half = _integer_pow(x * x, y=y // 2)
    return half * x if y % 2 else half


def _rem(a: Array, b: Array) -> Array:
    if a.dtype.kind in "iu":
        return a - lax.div(a, b) * b
    return node("Mod", jnp.broadcast_arrays(a, b), [(jnp.add(a, b).shape, a.dtype)], fmod=1)[0]


def _power_of_two(exponent: Array) -> Array:
    powers = (1 << np.arange(8 * exponent.dtype.itemsize)).astype(exponent.dtype)
    return take(jnp.asarray(powers), exponent.astype(np.int32), 0)


def _bitcast(x: Array, *, new_dtype: np.dtype) -> Array:
    """Computes the bits of floats, or the floats of bits. It loses the sign of 0 and of NaN."""
    kinds = {x.dtype.kind: x.dtype, new_dtype.kind: new_dtype}
    if set(kinds) != {"f", "i"} or x.dtype.itemsize != new_dtype.itemsize:
        raise NotImplementedError(f"ONNX has no bit cast from {x.dtype} to {new_dtype}")
    limits, sign = np.finfo(kinds["f"]), np.iinfo(kinds["i"]).min
    one, infinite = 2**limits.nmant, 2 * limits.maxexp - 1
    # For each value of the exponent's bits, the power of two by which the other bits are scaled.
    exponents = np.clip(np.arange(infinite + 1), 1, infinite - 1) + limits.minexp - 1
    scale = functools.partial(take, jnp.asarray(2.0**exponents, kinds["f"]), dim=0)
    if new_dtype.kind == "f":
        field, fraction = jnp.divmod(jnp.where(x < 0, x - sign, x), one)
        size = (fraction.astype(new_dtype) / one + (field > 0)) * scale(field)
        size = jnp.where(field < infinite, size, jnp.where(fraction > 0, np.nan, np.inf))
        return jnp.where(x < 0, -size, size)
    size = jnp.abs(x)
    field = jnp.clip(jnp.log2(size) - limits.minexp + 1.5, 1, infinite - 1).astype(new_dtype)
    field = jnp.maximum(field - (size < scale(field)), 1)
    bits = (field - 1) * one + (size / scale(field) * one).astype(new_dtype)
    bits = jnp.where(jnp.isfinite(x), bits, infinite * one + (x != x))
    return jnp.where(x < 0, bits + sign, bits)


def _dynamic_slice(x: Array, *starts: Array, slice_sizes: tuple[int, ...]) -> Array:
    for dim, (start, size) in enumerate(zip(starts, slice_sizes, strict=True)):
        if size != x.shape[dim]:
            first = jnp.clip(start.astype(np.int32), 0, int32(x.shape[dim] - size))
            x = take(x, first + lax.iota(np.int32, size), dim)
    return x


def _gather(
    x: Array,
    indices: Array,
    *,
    dimension_numbers: lax.GatherDimensionNumbers,
    slice_sizes: tuple[int, ...],
    mode: lax.GatherScatterMode,
    fill_value: Any,
    **_: object,
) -> Array:
    """Numbers the slices, each of which must be one cell thick along the indexed axes."""
    numbers, lead = dimension_numbers, indices.shape[:-1]
    dims = (*numbers.operand_batching_dims, *numbers.start_index_map)
    if not lead and mode != lax.GatherScatterMode.FILL_OR_DROP:
        first = dict(zip(dims, _unstack(indices, axis=0), strict=True))
        starts = [first.get(dim, int32(0)) for dim in range(x.ndim)]
        return _dynamic_slice(x, *starts, slice_sizes=slice_sizes).squeeze(
            numbers.collapsed_slice_dims
        )
    if any(size != (1 if d in dims else x.shape[d]) for d, size in enumerate(slice_sizes)):
        raise NotImplementedError("ONNX has no node for a gather of partial slices")
    columns = [lax.broadcasted_iota(np.int32, lead, d) for d in numbers.start_indices_batching_dims]
    columns += [indices[..., i].astype(np.int32) for i in range(indices.shape[-1])]
    flat, inside = jnp.zeros(lead, np.int32), jnp.ones(lead, bool)
    for dim, column in zip(dims, columns, strict=True):
        nearest = jnp.clip(column, 0, int32(x.shape[dim] - 1))
        flat, inside = flat * int32(x.shape[dim]) + nearest, inside & (nearest == column)
    slices = jnp.moveaxis(x, dims, range(len(dims)))
    rest = slices.shape[len(dims) :]
    y = take(slices.reshape(math.prod(x.shape[d] for d in dims), *rest), flat, 0)
    if mode == lax.GatherScatterMode.FILL_OR_DROP:
        y = jnp.where(inside.reshape(lead + (1,) * len(rest)), y, np.array(fill_value, y.dtype))
    gone = (*numbers.operand_batching_dims, *numbers.collapsed_slice_dims)
    y = y.reshape(*lead, *(size for d, size in enumerate(slice_sizes) if d not in gone))
    return jnp.moveaxis(y, range(len(lead), y.ndim), numbers.offset_dims)


def _unstack(x: Array, *, axis: int) -> list[Array]:
    return [lax.index_in_dim(x, i, axis, keepdims=False) for i in range(x.shape[axis])]


def _split(x: Array, *, sizes: tuple[int, ...], axis: int) -> list[Array]:
    ends = (0, *itertools.accumulate(sizes))
    return [lax.slice_in_dim(x, a, b, axis=axis) for a, b in itertools.pairwise(ends)]


def _tile(x: Array, *, reps: tuple[int, ...]) -> Array:
    for dim, count in enumerate(reps):
        x = lax.concatenate([x] * count, dim)
    return x


DECOMPOSITIONS: Mapping[str, Callable[..., Any]] = {
    "ne": lambda a, b: ~lax.eq(a, b),
    "is_finite": lambda x: jnp.abs(x) < np.inf,
    "clamp": lambda low, x, high: lax.min(lax.max(x, low), high),
    "square": functools.partial(_integer_pow, y=2),
    "integer_pow": _integer_pow,
    "rsqrt": lambda x, **_: 1 / lax.sqrt(x),
    "round": _round,
    "rem": _rem,
    "shift_left": lambda x, bits: x * _power_of_two(bits),
    "shift_right_logical": lambda x, bits: x // _power_of_two(bits),
    "shift_right_arithmetic": lambda x, bits: x // _power_of_two(bits),
    "bitcast_convert_type": _bitcast,
    "dynamic_slice": _dynamic_slice,
    "gather": _gather,
    "stack": lambda *xs, axis: lax.concatenate([lax.expand_dims(x, [axis]) for x in xs], axis),
    "unstack": _unstack,
    "split": _split,
    "tile": _tile,
}
