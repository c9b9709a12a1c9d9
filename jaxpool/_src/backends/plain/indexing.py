"""Gathers and scatters within each spatial plane."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src import operations as ops
from jaxpool._src.backends.protocol import Rule, Rules
from jaxpool._src.geometry.sources import plane_indices
from jaxpool._src.geometry.symbolic import int32
from jaxpool._src.geometry.window import Plane
from jaxpool._src.numerics.dtypes import accumulator
from jaxpool._src.operations.base import R


class Indexing:
    """Lowerings for any device and sharding, and for symbolic sizes."""

    def rules(self) -> Rules:
        """The rules for the operations at given indices."""

        def rule(move: Callable[[Plane, Array, Array], Array]) -> Rule:
            return Rule(lambda operation, x, indices: move(operation.plane, x, indices))

        return {
            **dict.fromkeys((ops.Gather, ops.SegmentTake), rule(self.gather)),
            **dict.fromkeys((ops.Scatter, ops.SegmentPut), rule(self.scatter)),
            ops.Place: rule(self.place),
            ops.PlaceTranspose: rule(self.place_transpose),
        }

    def at_winners(self, operation: ops.AtWinners, x: Array, winner: Array) -> Array:
        """Computes `Take` or `Put` by turning the winners into indices."""
        move = self.scatter if operation.backward else self.gather
        return move(operation.window, x, plane_indices(winner, operation.window))

    def gather(self, plane: Plane, x: Array, indices: Array) -> Array:
        def read(cells: Array, indices: Array) -> Array:
            return cells.ravel().at[indices].get(mode="fill", fill_value=x.dtype.type(0).item())

        return _per_plane(read, plane, x, indices)

    def scatter(self, plane: Plane, g: Array, indices: Array) -> Array:
        def add(values: Array, indices: Array) -> Array:
            zeros = jnp.zeros(math.prod(plane.sizes), values.dtype)
            return zeros.at[indices].add(values, mode="drop").reshape(plane.sizes)

        return _per_plane(add, plane, g.astype(accumulator(g.dtype)), indices).astype(g.dtype)

    def place(self, plane: Plane, values: Array, indices: Array) -> Array:
        def write(values: Array, indices: Array) -> Array:
            # A scatter may apply duplicates in any order. So each cell first finds the position of
            # its last writer, counted from 1.
            order = lax.iota(np.int32, values.size).reshape(values.shape) + 1
            nobody = jnp.zeros(math.prod(plane.sizes), np.int32)
            last = nobody.at[indices].max(order, mode="drop").reshape(plane.sizes)
            return jnp.where(last > 0, values.ravel()[last - 1], np.zeros((), values.dtype))

        return _per_plane(write, plane, values, indices)

    def place_transpose(self, plane: Plane, g: Array, indices: Array) -> Array:
        outs = tuple(indices.shape[dim] for dim in plane.dims)
        order = lax.iota(np.int32, math.prod(outs))
        order = order.reshape(plane.with_spatial((1,) * indices.ndim, outs))
        order = jnp.broadcast_to(order, indices.shape)
        stayed = self.gather(plane, self.place(plane, order, indices), indices) == order
        return self.gather(plane, g, jnp.where(stayed, indices, -1))


def _per_plane(
    function: Callable[[Array, Array], Array], plane: Plane, x: Array, indices: Array
) -> Array:
    """Maps `function` over all planes. A negative index would wrap, so it moves past the end."""
    indices = jnp.where(indices < 0, int32(math.prod(plane.sizes)), indices)
    for _ in range(plane.trailing):
        function = jax.vmap(function, in_axes=-1, out_axes=-1)
    return per_example(function, x.ndim + plane.dims[0])(x, indices)


def per_example(function: Callable[..., R], batch_axes: int) -> Callable[..., R]:
    """Maps over the batch axes one by one, which keeps their sharding."""
    for _ in range(batch_axes):
        function = jax.vmap(function)
    return function
