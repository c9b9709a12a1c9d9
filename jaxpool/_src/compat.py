"""Everything that touches JAX's extension interfaces or differs between its versions."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir, xla

from jaxpool._src.window import Shape

ResultTypes = Callable[..., Sequence[tuple[Shape, Any]]]

# On the CPU, `reduce_window` keeps NaN and vectorises in jax 0.7. It does neither in 0.10.
CPU_REDUCE_WINDOW_IS_GOOD = jax.__version_info__ < (0, 8)

_INCONCLUSIVE = "InconclusiveDimensionOperation"
_Inconclusive: type[Exception] = getattr(
    jax.errors if hasattr(jax.errors, _INCONCLUSIVE) else jax.core, _INCONCLUSIVE
)


@dataclass(frozen=True)
class Target:
    """What a program is being compiled for, which is known only when it is lowered.

    An exported program can be for several platforms; `cpu` says whether the CPU is among them.
    """

    cpu: bool
    exported: bool
    partitioned: bool

    @property
    def local_cpu(self) -> bool:
        """Whether the call will run whole on this process's CPU, with this version of XLA."""
        return self.cpu and not self.exported and not self.partitioned


class Operation:
    """A JAX primitive whose operands and results share their leading (batch) axes.

    Args:
        name: The primitive's name, without its `jaxpool_` prefix.
        result_types: Maps the first operand's type and the parameters to each result's shape and
            dtype.
        lower: Called as `lower(name, target, *operands, **parameters)` to compute the results.
    """

    def __init__(self, name: str, result_types: ResultTypes, lower: Callable[..., Any]) -> None:
        self._name, self._result_types, self._lower = name, result_types, lower
        self._primitive = primitive = Primitive(f"jaxpool_{name}")
        primitive.multiple_results = True
        primitive.def_impl(functools.partial(xla.apply_primitive, primitive))
        primitive.def_abstract_eval(self._abstract_eval)
        batching.primitive_batchers[primitive] = self._batch
        # One module can hold the same call both partitioned and inside `shard_map`.
        mlir.register_lowering(primitive, self._lowering, cacheable=False)

    def __call__(self, *operands: Array, **parameters: Any) -> Any:
        results = self._primitive.bind(*_vary_alike(operands), **parameters)
        return results[0] if len(results) == 1 else tuple(results)

    def linear(self, transpose: Callable[..., Array]) -> None:
        """Declares the one result linear in the first operand; the others are integers."""

        def jvp(primals: Sequence[Array], tangents: Sequence[Any], **parameters: Any) -> Any:
            tangent = ad.instantiate_zeros(tangents[0])
            return [self(*primals, **parameters)], [self(tangent, *primals[1:], **parameters)]

        def pull_back(cotangents: Sequence[Any], _: Any, *others: Array, **parameters: Any) -> Any:
            cotangent = ad.instantiate_zeros(cotangents[0])
            return [transpose(cotangent, *others, **parameters), *[None] * len(others)]

        ad.primitive_jvps[self._primitive] = jvp
        ad.primitive_transposes[self._primitive] = pull_back

    def _abstract_eval(self, first: Any, *_: Any, **parameters: Any) -> list[Any]:
        # `update` carries over the mesh and the axes along which the value varies.
        return [
            first.update(shape=shape, dtype=dtype, weak_type=False)
            for shape, dtype in self._result_types(first, **parameters)
        ]

    def _batch(self, operands: Sequence[Array], dims: Sequence[Any], **parameters: Any) -> Any:
        pairs = list(zip(operands, dims, strict=True))
        size = next(x.shape[dim] for x, dim in pairs if dim is not None)
        fronted = [batching.bdim_at_front(x, dim, size) for x, dim in pairs]
        results = self._primitive.bind(*_vary_alike(fronted), **parameters)
        return results, [0] * len(results)

    def _lowering(self, context: Any, *operands: Any, **parameters: Any) -> Any:
        module = context.module_context
        platforms = context.platforms or module.platforms
        exported = module.lowering_parameters.for_export or len(platforms) > 1
        target = Target("cpu" in platforms, exported, _is_partitioned(module))

        def compute(*arrays: Array) -> list[Array]:
            return jax.tree.leaves(self._lower(self._name, target, *arrays, **parameters))

        # Back ends see plain arrays, so that their loops need no casts under `shard_map`.
        plain = tuple(jax.core.ShapedArray(x.shape, x.dtype) for x in context.avals_in)
        return mlir.lower_fun(compute)(context.replace(avals_in=plain), *operands)


def _is_partitioned(module: Any) -> bool:
    """Whether the compiler may split the operation being lowered among devices."""
    context = module.axis_context
    if isinstance(context, mlir.SPMDAxisContext):
        sizes = context.mesh.shape
        return any(size > 1 for name, size in sizes.items() if name not in context.manual_axes)
    return isinstance(context, mlir.ShardingContext) and context.num_devices > 1


def _varying_axes(x: Array) -> frozenset[Any]:
    kind: Any = jax.typeof(x)
    return kind.manual_axis_type.varying if hasattr(kind, "manual_axis_type") else kind.vma


def _vary_alike(operands: Sequence[Array]) -> Sequence[Array]:
    """Casts operands to vary along the same `shard_map` axes, so gradients get their sums."""
    if len(operands) == 1:
        return operands
    axes = frozenset().union(*map(_varying_axes, operands))
    if not axes:
        return operands
    cast = getattr(lax, "pcast", None)
    vary = functools.partial(cast, to="varying") if cast else lax.pvary  # type: ignore[attr-defined,unused-ignore]
    return [vary(x, tuple(axes - _varying_axes(x))) for x in operands]


def is_static(*sizes: Any) -> bool:
    """Whether all of `sizes` are numbers, rather than symbolic dimensions."""
    return all(isinstance(size, int) for size in sizes)


def surely_at_least(size: Any, bound: Any) -> bool:
    """`size >= bound`, or False if symbolic dimensions leave that open."""
    try:
        return bool(size >= bound)
    except _Inconclusive:
        return False


def require_when_called(condition: Array, message: str) -> None:
    """Makes an exported program check a condition on its symbolic sizes."""
    # JAX has no public way to do this.
    from jax._src.export.shape_poly import shape_assertion

    shape_assertion(condition, error_message=message)
