"""Runs the array part of a public function: compiled once, and under any sharding."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import jax
from jax import Array, ShapeDtypeStruct
from jax.sharding import NamedSharding, PartitionSpec

from jaxpool._src.geometry.symbolic import is_static
from jaxpool._src.geometry.window import Shape
from jaxpool._src.jax_internals import INLINE_WHILE_TRACING
from jaxpool._src.lowering.dispatch import Request
from jaxpool._src.operations.base import R
from jaxpool._src.replay import recorded

# While a model is converted, this gets each call as `(request, compute, *arrays)`, and stands in
# for `compute(request, *arrays)`. It belongs to one thread, and is part of the key of JAX's caches.
converter = jax.make_user_context(None)


def convertible(function: Callable[..., R]) -> Callable[..., R]:
    """Lets a `converter` take the calls of `function(*arrays, request, **options)`."""

    @functools.wraps(function)
    def call(*arrays: object, request: Request, **options: object) -> R:
        def compute(request: Request, *arrays: object) -> R:
            return function(*arrays, request=request, **options)

        if converter.value is None:
            return compute(request, *arrays)
        return converter.value(request, compute, *arrays)

    return call


def staged(function: Callable[..., R], replicates: bool = False) -> Callable[..., R]:
    """Jits `function(x, *arrays, request, **options)`, with its keyword-only arguments static.

    Explicit mesh axes become automatic inside. JAX has no explicit-sharding rules for padded
    slices, but its partitioner turns them into exchanges between neighbouring devices.
    Where the shards do not divide an axis of the result, the call is refused, unless `replicates`.

    A caller may also pass `dropped`, the axes of size 1 to take out of each result.
    """
    parameters = inspect.signature(function).parameters.values()
    static = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]

    @convertible
    def run(x: Array, *others: object, dropped: tuple[int, ...] = (), **options: Any) -> R:
        return jax.tree.map(lambda y: y.squeeze(dropped), sharded(x, *others, **options))

    def sharded(x: Array, *others: object, request: Request, **options: object) -> R:
        compute: Callable[..., R] = functools.partial(function, request=request, **options)
        meshes = [jax.typeof(array).sharding.mesh for array in jax.tree.leaves((x, others))]
        mesh = next((mesh for mesh in meshes if mesh.explicit_axes), None)
        if mesh is None:
            return compute(x, *others)
        types = jax.tree.map(lambda a: ShapeDtypeStruct(a.shape, a.dtype), (x, *others))
        shardings = jax.tree.map(
            lambda y: NamedSharding(mesh, _result_spec(x, y.shape, request.function, replicates)),
            jax.eval_shape(compute, *types),
        )
        with jax.sharding.use_abstract_mesh(mesh):
            # Under `vmap`, jax 0.7.2 would give the gradient no sharding along the mapped axis.
            x = jax.sharding.reshard(x, NamedSharding(mesh, jax.typeof(x).sharding.spec))
            automatic = jax.sharding.auto_axes(
                compute, axes=mesh.explicit_axes, out_sharding=shardings
            )
            if mesh.manual_axes:
                # `shard_map` cannot pass a value with automatic axes to its backward pass. So that
                # pass gets the arguments, and computes the rest again.
                automatic = jax.checkpoint(automatic, prevent_cse=False)
            return automatic(x, *others)

    run.__name__ = run.__qualname__ = function.__name__.lstrip("_")
    # Inlined, an operation can see what computes its operand in the caller's program.
    return recorded(jax.jit(run, static_argnames=[*static, "dropped"], inline=INLINE_WHILE_TRACING))


def _result_spec(x: Array, shape: Shape, function: str, replicates: bool) -> PartitionSpec:
    """The sharding of `x`, carried over to a result of another shape."""
    sharding = jax.typeof(x).sharding
    spec = list(sharding.spec)
    if len(shape) != x.ndim:
        # Only the leading axes that the two have in common are known to correspond.
        common = next(
            (i for i, (a, b) in enumerate(zip(x.shape, shape, strict=False)) if a != b), 0
        )
        return PartitionSpec(*spec[:common])
    for dim, size in enumerate(shape):
        shards = math.prod(sharding.mesh.shape[name] for name in jax.tree.leaves(spec[dim]))
        if (size == 1 and x.shape[dim] != 1) or (replicates and is_static(size) and size % shards):
            spec[dim] = None
        elif is_static(size) and size % shards:
            raise ValueError(
                f"{function}: axis {dim} of the input {jax.typeof(x)} is sharded {shards} ways "
                f"over the explicit mesh axis {spec[dim]!r}, which does not divide the output's "
                f"size {size}. Choose padding or sizes that make it divide, move the sharding to "
                "another axis with jax.sharding.reshard, or use automatic mesh axes."
            )
    return PartitionSpec(*spec)
