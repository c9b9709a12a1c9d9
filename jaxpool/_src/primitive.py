"""The one JAX primitive, which carries an operation through JAX's transformations.

The operation supplies its result types and its derivatives. The back end is chosen only when the
program is lowered, because the platform is not known before.
"""

import functools
from collections.abc import Sequence
from typing import TypeAlias, cast

import jax
import jax.numpy as jnp
from jax import Array

from jaxpool._src import operations as ops
from jaxpool._src.geometry.cells import mask_planes
from jaxpool._src.jax_internals import Site, define_primitive, make_varying, varying_axes
from jaxpool._src.lowering import dispatch, inline
from jaxpool._src.lowering.dispatch import Request
from jaxpool._src.lowering.hints import target_of
from jaxpool._src.operations.base import Arrays, Derivatives, Jvp, Known, Operation, R, Types

_Operation: TypeAlias = Operation[object]


def apply(request: Request, operation: Operation[R], /, *operands: Array) -> R:
    """Applies `operation` to arrays, under whichever transformations are active."""
    operands = _vary_alike(operands)
    if request.inline:
        jvp = functools.partial(_jvp, request=request, operation=operation)
        results = inline.compute(request, operation, operands, jvp)
    else:
        results = _bind(*operands, request=request, operation=operation)
    return cast(R, results[0] if len(results) == 1 else tuple(results))


def apply_masked(request: Request, operation: Operation[R], x: Array, mask: Array | None) -> R:
    """Applies an operation over windows with a mask, which broadcasts to `x` or is None."""
    if mask is None:
        return apply(request, operation, x)
    assert isinstance(operation, ops.Maskable)
    return apply(request, operation.with_mask(), x, mask_planes(mask, operation.window))


def _vary_alike(operands: Arrays) -> tuple[Array, ...]:
    """Casts operands to vary along the same `shard_map` axes, so gradients get their sums."""
    axes = frozenset().union(*map(varying_axes, operands))
    return tuple(make_varying(x, tuple(axes - varying_axes(x))) if axes else x for x in operands)


def _result_types(operands: Types, *, request: Request, operation: _Operation) -> Types:
    return operation.result_types(*operands)


def _batch(
    operands: Arrays, mapped: Sequence[bool], *, request: Request, operation: _Operation
) -> Arrays:
    size = operands[mapped.index(True)].shape[0]

    def with_axis(i: int) -> Array:
        x, shared = operands[i], operation.broadcasts(i, len(operands))
        return x if mapped[i] else jnp.broadcast_to(x, (1 if shared else size, *x.shape))

    if isinstance(operation, ops.ReadsBoxes) and not any(
        mapped[: (levels := len(operation.grids))]
    ):
        boxes = map(with_axis, range(levels, len(operands)))
        return operation.map_over_boxes(
            functools.partial(apply, request), operands[:levels], *boxes
        )
    return jax.tree.leaves(apply(request, operation, *map(with_axis, range(len(operands)))))


def _jvp(
    operands: Arrays, tangents: Derivatives, *, request: Request, operation: _Operation
) -> Jvp:
    given = [None if t is None or t.dtype == jax.dtypes.float0 else t for t in tangents]
    if all(tangent is None for tangent in given):
        results = jax.tree.leaves(apply(request, operation, *operands))
        return results, [None] * len(results)
    return operation.jvp(functools.partial(apply, request), operands, given)


def _transpose(
    cotangents: Arrays, operands: Known, *, request: Request, operation: _Operation
) -> Derivatives:
    return operation.transpose(functools.partial(apply, request), cotangents, operands)


def _lower(site: Site, operands: Arrays, *, request: Request, operation: _Operation) -> Arrays:
    return jax.tree.leaves(dispatch.lowered(request, target_of(site))(operation, *operands))


_bind = define_primitive(
    "jaxpool",
    result_types=_result_types,
    batch=_batch,
    jvp=_jvp,
    transpose=_transpose,
    lower=_lower,
)
