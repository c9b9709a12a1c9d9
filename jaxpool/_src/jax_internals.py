"""All that jaxpool needs of JAX beyond its stable interface, and what differs between versions.

No other module imports `jax.extend`, `jax.interpreters`, `jax._src` or `jaxlib`.
"""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import jax
from jax import Array, ShapeDtypeStruct, lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir, xla

# On the CPU, `reduce_window` on its own vectorises in jax 0.7, and no longer in 0.10.
CPU_REDUCE_WINDOW_IS_FAST = jax.__version_info__ < (0, 8)

# The `inline` option of `jax.jit` that inlines while tracing. In jax 0.12, True waits for lowering.
INLINE_WHILE_TRACING = getattr(getattr(jax, "Inline", None), "JAX_EARLY", True)

_INCONCLUSIVE = "InconclusiveDimensionOperation"
# The error raised by a comparison of symbolic sizes that has no sure answer.
Inconclusive: type[Exception] = getattr(
    jax.errors if hasattr(jax.errors, _INCONCLUSIVE) else jax.core, _INCONCLUSIVE
)


def varying_axes(x: Array) -> frozenset[Hashable]:
    """The `shard_map` axes along which `x` differs between devices."""
    kind = jax.typeof(x)
    return kind.manual_axis_type.varying if hasattr(kind, "manual_axis_type") else kind.vma  # type: ignore[attr-defined,unused-ignore]


def make_varying(x: Array, axes: tuple[Hashable, ...]) -> Array:
    """`x`, typed as differing between devices along these `shard_map` axes too."""
    if hasattr(lax, "pcast"):
        return lax.pcast(x, axes, to="varying")
    return lax.pvary(x, axes)  # type: ignore[attr-defined,unused-ignore]


def register_cpu_handler_now(name: str, handler: object) -> None:
    """Registers an FFI handler without starting the CPU back end, and raises if XLA refuses it.

    `jax.ffi.register_ffi_target` would queue it, and a refusal would then keep JAX from starting.
    """
    from jaxlib import _jax

    _jax.register_custom_call_target(name, handler, "cpu", 1)  # type: ignore[arg-type,unused-ignore]


def require_when_called(condition: Array, message: str) -> None:
    """Makes an exported program check a condition on its symbolic sizes."""
    from jax._src.export.shape_poly import shape_assertion

    shape_assertion(condition, error_message=message)


class Instruction(NamedTuple):
    """A StableHLO instruction. `permutation` is empty unless it is a transpose."""

    name: str
    operands: Sequence["Value"]
    permutation: tuple[int, ...]


class Value(NamedTuple):
    """An array in the program that JAX is building, within the given calls, outermost first."""

    symbols: Any
    value: Any
    calls: tuple[Any, ...] = ()

    def producer(self) -> Instruction | None:
        """The instruction that computes it, unless it is an argument. Calls are looked through."""
        from jax.extend.mlir import ir

        symbols, value, calls = self
        if isinstance(value.owner, ir.Block):
            if not calls:
                return None
            argument = calls[-1].operands[ir.BlockArgument(value).arg_number]
            return Value(symbols, argument, calls[:-1]).producer()
        found = value.owner.operation
        if found.name == "func.call":
            callee = symbols[ir.FlatSymbolRefAttr(found.attributes["callee"]).value]
            body = callee.regions[0].blocks[0].operations
            result = body[len(body) - 1].operands[ir.OpResult(value).result_number]
            return Value(symbols, result, (*calls, found)).producer()
        transposes = found.name == "stablehlo.transpose"
        order = ir.DenseI64ArrayAttr(found.attributes["permutation"]) if transposes else ()
        operands = [Value(symbols, x, calls) for x in found.operands]
        return Instruction(found.name, operands, tuple(order))


class Site(NamedTuple):
    """Where a primitive is being lowered. `operands` is empty if JAX may reuse the lowering."""

    platforms: tuple[str, ...]
    exported: bool
    partitioned: bool
    operands: Callable[[], Sequence[Value]]


def _is_partitioned(context: Any) -> bool:
    """Whether the compiler may split work among devices, which it may in any unknown context."""
    match type(context).__name__:
        case "SPMDAxisContext":
            sizes = context.mesh.shape
            return any(size > 1 for name, size in sizes.items() if name not in context.manual_axes)
        case "ShardingContext":
            return bool(context.num_devices > 1)
        case name:
            return name != "ReplicaAxisContext"


def define_primitive(
    name: str,
    *,
    result_types: Callable[..., Sequence[ShapeDtypeStruct]],
    batch: Callable[..., Sequence[Array]],
    jvp: Callable[..., tuple[Sequence[Array], Sequence[Array | None]]],
    transpose: Callable[..., Sequence[Array | None]],
    lower: Callable[..., Sequence[Array]],
) -> Callable[..., Sequence[Array]]:
    """Makes a primitive with several results, and gives the function that binds it.

    Each rule gets the primitive's parameters as keywords.

    Args:
        name: What a jaxpr calls it.
        result_types: Maps the operands' types to those of the results.
        batch: Maps the operands, and whether each is mapped, to the results. A mapped operand and
            all results have the mapped axis in front.
        jvp: Maps the operands and their tangents to the results and theirs. None stands for zero.
        transpose: Maps the cotangents and the operands, of which the linear ones are None, to the
            cotangents of the operands.
        lower: Maps a `Site` and the operands to the results, with other primitives.
    """
    primitive = Primitive(name)
    primitive.multiple_results = True
    sees_operands = True

    def abstract(*operands: Any, **parameters: Any) -> list[Any]:
        types = result_types([ShapeDtypeStruct(x.shape, x.dtype) for x in operands], **parameters)
        # `update` carries over the mesh and the axes along which the value varies.
        return [operands[0].update(shape=y.shape, dtype=y.dtype, weak_type=False) for y in types]

    def batch_rule(_: object, operands: Any, dims: Any, **parameters: Any) -> tuple[Any, Any]:
        mapped = [dim is not None for dim in dims]
        if not any(mapped):
            results = primitive.bind(*operands, **parameters)
            return results, [None] * len(results)
        pairs = zip(operands, dims, strict=True)
        moved = [x if dim is None else jax.numpy.moveaxis(x, dim, 0) for x, dim in pairs]
        results = batch(moved, mapped, **parameters)
        return results, [0] * len(results)

    def jvp_rule(operands: Any, tangents: Any, **parameters: Any) -> tuple[Any, Any]:
        given = [None if isinstance(t, ad.Zero) else t for t in tangents]
        values, derivatives = jvp(operands, given, **parameters)
        return values, [
            ad.Zero(jax.typeof(y).to_tangent_aval()) if tangent is None else tangent
            for y, tangent in zip(values, derivatives, strict=True)
        ]

    def transpose_rule(cotangents: Any, *operands: Any, **parameters: Any) -> list[Array | None]:
        arrays = [ad.instantiate_zeros(cotangent) for cotangent in cotangents]
        known = [None if ad.is_undefined_primal(x) else x for x in operands]
        return list(transpose(arrays, known, **parameters))

    def lowering_rule(context: Any, *operands: Any, **parameters: Any) -> Any:
        module = context.module_context
        platforms = tuple(context.platforms or module.platforms)
        site = Site(
            platforms,
            module.lowering_parameters.for_export or len(platforms) > 1,
            _is_partitioned(module.axis_context),
            lambda: [Value(module.symbol_table, x) for x in operands if sees_operands],
        )
        # Rules see plain arrays, so that their loops need no casts under `shard_map`.
        plain = tuple(jax.core.ShapedArray(x.shape, x.dtype) for x in context.avals_in)
        rule = mlir.lower_fun(lambda *arrays: lower(site, arrays, **parameters))
        return rule(context.replace(avals_in=plain), *operands)

    primitive.def_impl(functools.partial(xla.apply_primitive, primitive))
    primitive.def_abstract_eval(abstract)
    batching.fancy_primitive_batchers[primitive] = batch_rule
    ad.primitive_jvps[primitive] = jvp_rule
    ad.primitive_transposes[primitive] = transpose_rule
    try:
        # Unless it is told not to, JAX reuses a lowering for operands that have other producers.
        mlir.register_lowering(primitive, lowering_rule, cacheable=False)
    except TypeError:
        sees_operands = False
        mlir.register_lowering(primitive, lowering_rule)
    return primitive.bind
