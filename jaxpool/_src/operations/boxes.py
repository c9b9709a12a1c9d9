"""Operations for boxes.

`Grid` gives the shapes of the arrays that boxes read and give. The other operands are a table, of
shape `(*batch, K, rows, columns)`, and the int32 number of each box's image, `(*batch, K)`. A box
whose image is -1 gives 0.
"""

import abc
import functools
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct

from jaxpool._src.geometry.boxes import Grid, Slope
from jaxpool._src.numerics.dtypes import accumulator
from jaxpool._src.operations.base import Apply, Arrays, Derivatives, Jvp, Linear, Operation, Types


@dataclass(frozen=True)
class OverBoxes:
    """An operation between images and the bins of boxes."""

    grid: Grid


class ReadsBoxes(OverBoxes, Operation[Array]):
    """Gives a value for each bin. Each operand but the first has one entry for each box."""

    def result_types(self, x: ShapeDtypeStruct, /, *others: ShapeDtypeStruct) -> Types:
        boxes = others[0].shape[len(self.grid.batch(x.shape))]
        return [ShapeDtypeStruct(self.grid.pooled(x.shape, boxes), x.dtype)]

    def map_over_boxes(self, apply: Apply, x: Array, *others: Array) -> list[Array]:
        """Maps over a first axis that only `others` have, without a copy of `x` for each entry."""
        at = len(self.grid.batch(x.shape))
        size, boxes = others[0].shape[0], others[0].shape[at + 1]

        def joined(array: Array) -> Array:
            array = jnp.moveaxis(array, 0, at)
            return array.reshape(*array.shape[:at], size * boxes, *array.shape[at + 2 :])

        return [
            jnp.moveaxis(y.reshape(*y.shape[:at], size, boxes, *y.shape[at + 1 :]), at, 0)
            for y in jax.tree.leaves(apply(self, x, *map(joined, others)))
        ]


class WritesBoxes(OverBoxes, Operation[Array]):
    """Takes a value for each bin, and gives whole images."""

    def result_types(self, g: ShapeDtypeStruct, /, *_: ShapeDtypeStruct) -> Types:
        return [ShapeDtypeStruct(self.grid.unpooled(g.shape), g.dtype)]


@dataclass(frozen=True)
class Sampled(OverBoxes, Linear):
    """Weighs cells by a `sample_table`, and has derivatives by that table too.

    Attributes:
        sampling_ratio: The number of samples along each axis of a bin, or 0 if it varies.
        slopes: For each axis, whether the weights give a value or a derivative.
    """

    sampling_ratio: int
    slopes: tuple[Slope, ...]

    @abc.abstractmethod
    def scaled(self, apply: Apply, factors: Array, x: Array, *others: Array) -> Array:
        """The operation, with the weights of each bin multiplied by its factor."""

    def jvp(self, apply: Apply, operands: Arrays, tangents: Derivatives) -> Jvp:
        grid, (by_values, by_table, _) = self.grid, tangents
        y = apply(self, *operands)
        terms = [] if by_values is None else [apply(self, by_values, *operands[1:])]
        for axis in range(grid.rank):
            # Interpolation is linear along one axis, so its second derivative there is 0.
            if by_table is None or self.slopes[axis] is not Slope.NONE:
                continue
            for slope in (Slope.BY_ORIGIN, Slope.BY_LENGTH):
                moves = grid.along(grid.rows(by_table, axis)[..., slope.value], axis)
                factors = jnp.expand_dims(moves, grid.channel_dim)
                slopes = (*self.slopes[:axis], slope, *self.slopes[axis + 1 :])
                terms.append(replace(self, slopes=slopes).scaled(apply, factors, *operands))
        wide = [term.astype(accumulator(y.dtype)) for term in terms]
        return [y], [functools.reduce(jnp.add, wide).astype(y.dtype) if wide else None]


class BoxSum(Sampled, ReadsBoxes):
    """The average of each bin's samples."""

    name = "box_sum"

    def transposed(self) -> Linear:
        return BoxSpread(self.grid, self.sampling_ratio, self.slopes)

    def scaled(self, apply: Apply, factors: Array, x: Array, *others: Array) -> Array:
        return apply(self, x, *others).astype(factors.dtype) * factors


class BoxSpread(Sampled, WritesBoxes):
    """Adds each bin's value, with its weights, to the cells around the bin's samples."""

    name = "box_spread"

    def transposed(self) -> Linear:
        return BoxSum(self.grid, self.sampling_ratio, self.slopes)

    def scaled(self, apply: Apply, factors: Array, x: Array, *others: Array) -> Array:
        return apply(self, x.astype(factors.dtype) * factors, *others)


class BoxTake(ReadsBoxes, Linear):
    """The value at each winner, or 0 where that is -1.

    The second and last operand holds the winners, in the shape of the result. Each is a row-major
    position in `(images, *sizes)`.
    """

    name = "take"

    def transposed(self) -> Linear:
        return BoxPut(self.grid)


class BoxPut(WritesBoxes, Linear):
    """Adds each value to the cell of its winner."""

    name = "put"

    def transposed(self) -> Linear:
        return BoxTake(self.grid)


@dataclass(frozen=True)
class Maximum(Operation[Array]):
    """The largest value of each region, or 0 if it has no cell.

    Attributes:
        with_winners: Whether there is a second result, which says where each maximum is, in the
            form that `BoxTake` reads. The first of equal values wins, or else the last NaN.
    """

    with_winners: bool

    @abc.abstractmethod
    def take(self, apply: Apply, x: Array, winners: Array) -> Array:
        """The values of `x` at the winners."""

    def and_winners(self, y: ShapeDtypeStruct) -> Types:
        return [y, ShapeDtypeStruct(y.shape, np.int32)][: 1 + self.with_winners]

    def jvp(self, apply: Apply, operands: Arrays, tangents: Derivatives) -> Jvp:
        results = jax.tree.leaves(apply(replace(self, with_winners=True), *operands))
        tangent = None if tangents[0] is None else self.take(apply, tangents[0], results[1])
        return results[: 1 + self.with_winners], [tangent, None][: 1 + self.with_winners]


@dataclass(frozen=True)
class BoxMax(Maximum, ReadsBoxes):
    """The maximum of each bin of a `range_table`."""

    name = "box_max"

    def result_types(self, x: ShapeDtypeStruct, /, *others: ShapeDtypeStruct) -> Types:
        return self.and_winners(*super().result_types(x, *others))

    def take(self, apply: Apply, x: Array, winners: Array) -> Array:
        return apply(BoxTake(self.grid), x, winners)
