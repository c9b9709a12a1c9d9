"""Runs the array part of a public function: compiled once, and under any sharding."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jax import Array
from jax.sharding import NamedSharding, PartitionSpec

from jaxpool._src.compat import is_static
from jaxpool._src.planning import Plan

R = TypeVar("R")


def staged(function: Callable[..., R]) -> Callable[..., R]:
    """Jits `function(x, *arrays, plan, **options)`, with its keyword-only arguments static.

    Explicit mesh axes become automatic inside. JAX has no explicit-sharding rules for padded
    slices, but its partitioner turns them into halo exchanges.
    """
    parameters = inspect.signature(function).parameters.values()
    static = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]

    def run(*arrays: Any, plan: Plan, **options: Any) -> R:
        compute = functools.partial(function, plan=plan, **options)
        meshes = [jax.typeof(array).sharding.mesh for array in jax.tree.leaves(arrays)]
        mesh = next((mesh for mesh in meshes if mesh.explicit_axes), None)
        if mesh is None:
            return compute(*arrays)
        sharding = NamedSharding(mesh, _result_spec(arrays[0], plan, mesh))
        with jax.sharding.use_abstract_mesh(mesh):
            # Under `vmap`, jax 0.7.2 would give the gradient no sharding along the mapped axis.
            own = NamedSharding(mesh, jax.typeof(arrays[0]).sharding.spec)
            arrays = (jax.sharding.reshard(arrays[0], own), *arrays[1:])
            return jax.sharding.auto_axes(compute, axes=mesh.explicit_axes, out_sharding=sharding)(
                *arrays
            )

    run.__name__ = run.__qualname__ = function.__name__.lstrip("_")
    return jax.jit(run, static_argnames=static)


def _result_spec(x: Array, plan: Plan, mesh: Any) -> PartitionSpec:
    """The sharding of `x`, carried over to the result's spatial shape."""
    window = plan.window
    spec = list(jax.typeof(x).sharding.spec)
    unpooling = x.shape != window.with_spatial(x.shape, window.sizes)
    for dim, size in zip(window.dims, window.sizes if unpooling else window.outs, strict=True):
        names = jax.tree.leaves(spec[dim])
        shards = math.prod(mesh.shape[name] for name in names)
        if size == 1:
            spec[dim] = None
        elif is_static(size) and size % shards:
            raise ValueError(
                f"{plan.caller}: axis {x.ndim + dim} of the input {jax.typeof(x)} is sharded "
                f"{shards} ways over the explicit mesh axis {spec[dim]!r}, which does not divide "
                f"the output's size {size}. Choose padding or sizes that make it divide, move the "
                "sharding to another axis with jax.sharding.reshard, or use automatic mesh axes."
            )
    return PartitionSpec(*spec)
