"""The one JAX primitive, which carries an operation through JAX's transformations.

The operation supplies its result types and its derivatives. The back end is chosen only when the
program is lowered, because the platform is not known before. With `implementation="lax"`, a
lowering is traced in place of the primitive, and keeps the operation's derivatives.
"""

import functools
from collections.abc import Sequence
from typing import TypeAlias, cast

import jax
from jax import Array
from jax.core import ShapedArray
from jax.custom_derivatives import SymbolicZero, zero_from_primal
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir, xla

from jaxpool._src import dispatch, operations as ops
from jaxpool._src.backends.lax import ANYWHERE, is_differentiable
from jaxpool._src.backends.shared.layouts import in_memory_order
from jaxpool._src.dispatch import Request
from jaxpool._src.geometry.cells import mask_planes
from jaxpool._src.jax_versions import make_varying, varying_axes
from jaxpool._src.operations.base import Arrays, Derivatives, Jvp, Operation, R, types_of
from jaxpool._src.target import Value, target_of

_Operation: TypeAlias = Operation[object]
_primitive = Primitive("jaxpool")
_primitive.multiple_results = True


def apply(request: Request, operation: Operation[R], /, *operands: Array) -> R:
    """Applies `operation` to arrays, under whichever transformations are active."""
    bind = _inline if request.inline else _primitive.bind
    results = bind(*_vary_alike(operands), request=request, operation=operation)
    return cast(R, results[0] if len(results) == 1 else tuple(results))


def apply_masked(request: Request, operation: Operation[R], x: Array, mask: Array | None) -> R:
    """Applies an operation over windows with a mask, which broadcasts to `x` or is None."""
    if mask is None:
        return apply(request, operation, x)
    assert isinstance(operation, ops.Maskable | ops.WithMode)
    return apply(request, operation.with_mask(), x, mask_planes(mask, operation.window))


def _vary_alike(operands: Arrays) -> Arrays:
    """Casts operands to vary along the same `shard_map` axes, so gradients get their sums."""
    axes = frozenset().union(*map(varying_axes, operands))
    return [make_varying(x, tuple(axes - varying_axes(x))) if axes else x for x in operands]


def _inline(*operands: Array, request: Request, operation: _Operation) -> Arrays:
    """Computes `operation` with JAX's own primitives, which JAX maps and transposes itself."""

    def compute(*arrays: Array) -> list[Array]:
        lowering = dispatch.choose(request, operation, types_of(arrays), ANYWHERE)
        return jax.tree.leaves(lowering.compute(*arrays))

    def jvp(
        arrays: Arrays, tangents: Sequence[Array | SymbolicZero]
    ) -> tuple[list[Array], list[Array | SymbolicZero]]:
        given = [None if isinstance(t, SymbolicZero) else t for t in tangents]
        values, derivatives = _differentiate(request, operation, arrays, given)
        return list(values), [
            zero_from_primal(y, symbolic_zeros=True) if tangent is None else tangent
            for y, tangent in zip(values, derivatives, strict=True)
        ]

    if is_differentiable(operation):
        return compute(*operands)
    differentiable = jax.custom_jvp(compute)
    differentiable.defjvp(jvp, symbolic_zeros=True)  # type: ignore[arg-type]
    return differentiable(*operands)


def _abstract_eval(
    *operands: ShapedArray, request: Request, operation: _Operation
) -> list[ShapedArray]:
    # `update` carries over the mesh and the axes along which the value varies.
    return [
        operands[0].update(shape=y.shape, dtype=y.dtype, weak_type=False)
        for y in operation.result_types(*types_of(operands))
    ]


def _batch(
    operands: Arrays, dims: Sequence[int | None], *, request: Request, operation: _Operation
) -> tuple[list[Array], list[int]]:
    pairs = list(zip(operands, dims, strict=True))
    size = next(x.shape[dim] for x, dim in pairs if dim is not None)
    others = [batching.bdim_at_front(x, dim, size) for x, dim in pairs[1:]]
    if dims[0] is None and isinstance(operation, ops.ReadsBoxes):
        results = operation.map_over_boxes(functools.partial(apply, request), operands[0], *others)
    else:
        first = batching.bdim_at_front(operands[0], dims[0], size)
        results = jax.tree.leaves(apply(request, operation, first, *others))
    return results, [0] * len(results)


def _differentiate(
    request: Request, operation: _Operation, operands: Arrays, tangents: Derivatives
) -> Jvp:
    given = [None if t is None or t.dtype == jax.dtypes.float0 else t for t in tangents]
    if all(tangent is None for tangent in given):
        results = jax.tree.leaves(apply(request, operation, *operands))
        return results, [None] * len(results)
    return operation.jvp(functools.partial(apply, request), operands, given)


def _jvp(
    operands: Arrays,
    tangents: Sequence[Array | ad.Zero],
    *,
    request: Request,
    operation: _Operation,
) -> tuple[Arrays, list[Array | ad.Zero]]:
    given = [None if isinstance(t, ad.Zero) else t for t in tangents]
    values, derivatives = _differentiate(request, operation, operands, given)
    return values, [
        ad.Zero(jax.typeof(y).to_tangent_aval()) if tangent is None else tangent
        for y, tangent in zip(values, derivatives, strict=True)
    ]


def _transpose(
    cotangents: Sequence[Array | ad.Zero], *operands: Array, request: Request, operation: _Operation
) -> list[Array | None]:
    arrays = [ad.instantiate_zeros(cotangent) for cotangent in cotangents]
    known = [None if ad.is_undefined_primal(x) else x for x in operands]
    return list(operation.transpose(functools.partial(apply, request), arrays, known))


def _lower(
    context: mlir.LoweringRuleContext, *operands: Value, request: Request, operation: _Operation
) -> Sequence[Value]:
    # Back ends see plain arrays, so that their loops need no casts under `shard_map`.
    plain = tuple(
        ShapedArray(x.shape, x.dtype) for x in cast(Sequence[ShapedArray], context.avals_in)
    )
    target = target_of(context, *operands)
    choose = functools.partial(dispatch.choose, request, target=target)
    lowering = in_memory_order(choose, operation, types_of(plain), target)
    rule = mlir.lower_fun(lambda *arrays: jax.tree.leaves(lowering.compute(*arrays)))
    return rule(context.replace(avals_in=plain), *operands)


_primitive.def_impl(functools.partial(xla.apply_primitive, _primitive))
_primitive.def_abstract_eval(_abstract_eval)
batching.primitive_batchers[_primitive] = _batch
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
# A lowering depends on more than its operands' types, so JAX must not reuse it for a like call.
mlir.register_lowering(_primitive, _lower, cacheable=False)
