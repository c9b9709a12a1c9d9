"""Operations for boxes.

`Grid` gives the shapes of the arrays that boxes read and give. The other operands are a table, of
shape `(*batch, K, rows, columns)`, and the int32 number of each box's image, `(*batch, K)`. A box
whose image is -1 gives 0.
"""

import abc
import functools
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct

from jaxpool._src.geometry.boxes import Grid, Slope
from jaxpool._src.geometry.symbolic import in_range, int32
from jaxpool._src.geometry.window import Shape
from jaxpool._src.numerics.dtypes import accumulator
from jaxpool._src.operations.base import (
    Apply,
    Arrays,
    Composite,
    Derivatives,
    Jvp,
    Known,
    Linear,
    Operation,
    Types,
)


@dataclass(frozen=True)
class OverBoxes:
    """An operation between images and the bins of boxes."""

    grid: Grid

    @property
    def grids(self) -> tuple[Grid, ...]:
        """One grid for each array of images. Only a pyramid has several."""
        return (self.grid,)


class ReadsBoxes(OverBoxes, Operation[Array]):
    """Gives a value for each bin. The operands after the images have one entry for each box."""

    def result_types(self, x: ShapeDtypeStruct, /, *others: ShapeDtypeStruct) -> Types:
        boxes = others[-1].shape[len(self.grid.batch(x.shape))]
        return [ShapeDtypeStruct(self.grid.pooled(x.shape, boxes), x.dtype)]

    def map_over_boxes(self, apply: Apply, features: Arrays, *others: Array) -> list[Array]:
        """Maps over a first axis that only `others` have, without copying the images."""
        at = len(self.grid.batch(features[0].shape))
        size, boxes = others[0].shape[0], others[0].shape[at + 1]

        def joined(array: Array) -> Array:
            array = jnp.moveaxis(array, 0, at)
            return array.reshape(*array.shape[:at], size * boxes, *array.shape[at + 2 :])

        return [
            jnp.moveaxis(y.reshape(*y.shape[:at], size, boxes, *y.shape[at + 1 :]), at, 0)
            for y in jax.tree.leaves(apply(self, *features, *map(joined, others)))
        ]


class WritesBoxes(OverBoxes, Operation[Array]):
    """Takes a value for each bin, and gives whole images."""

    def result_types(self, g: ShapeDtypeStruct, /, *_: ShapeDtypeStruct) -> Types:
        return [ShapeDtypeStruct(grid.unpooled(g.shape), g.dtype) for grid in self.grids]


@dataclass(frozen=True)
class Sampled(OverBoxes, Linear):
    """Weighs cells by a `sample_table`, and has derivatives by that table too.

    It is linear in all the operands before the table, taken together.

    Attributes:
        sampling_ratio: The number of samples along each axis of a bin, or 0 if it varies.
        slopes: For each axis, whether the weights give a value or a derivative.
    """

    sampling_ratio: int
    slopes: tuple[Slope, ...]

    def _scaled(self, apply: Apply, factors: Array, x: Array, *others: Array) -> list[Array]:
        """The results, with the weights of each bin multiplied by its factor."""
        if isinstance(self, WritesBoxes):
            return jax.tree.leaves(apply(self, x.astype(factors.dtype) * factors, *others))
        return [apply(self, x, *others).astype(factors.dtype) * factors]

    def jvp(self, apply: Apply, operands: Arrays, tangents: Derivatives) -> Jvp:
        grid, (*by_values, by_table, _) = self.grid, tangents
        results, terms = jax.tree.leaves(apply(self, *operands)), []
        if any(tangent is not None for tangent in by_values):
            pairs = zip(operands, by_values, strict=False)
            values = [jnp.zeros_like(x) if tangent is None else tangent for x, tangent in pairs]
            terms.append(jax.tree.leaves(apply(self, *values, *operands[-2:])))
        for axis in range(grid.rank):
            # Interpolation is linear along one axis, so its second derivative there is 0.
            if by_table is None or self.slopes[axis] is not Slope.NONE:
                continue
            for slope in (Slope.BY_ORIGIN, Slope.BY_LENGTH):
                moves = grid.along(grid.rows(by_table, axis)[..., slope.value], axis)
                factors = jnp.expand_dims(moves, grid.channel_dim)
                slopes = (*self.slopes[:axis], slope, *self.slopes[axis + 1 :])
                terms.append(replace(self, slopes=slopes)._scaled(apply, factors, *operands))

        def total(i: int, dtype: np.dtype) -> Array | None:
            wide = [term[i].astype(accumulator(dtype)) for term in terms]
            return functools.reduce(jnp.add, wide).astype(dtype) if wide else None

        return results, [total(i, y.dtype) for i, y in enumerate(results)]

    def transpose(self, apply: Apply, cotangents: Arrays, operands: Known) -> Derivatives:
        *values, table, images = operands
        if table is None or images is None:
            raise NotImplementedError(f"{type(self).__name__} is not linear in its table.")
        results = jax.tree.leaves(apply(self.transposed(), *cotangents, table, images))
        return [
            *(g if x is None else None for g, x in zip(results, values, strict=True)),
            None,
            None,
        ]


class BoxSum(Sampled, ReadsBoxes):
    """The average of each bin's samples."""

    name = "box_sum"

    def transposed(self) -> Linear:
        return BoxSpread(self.grid, self.sampling_ratio, self.slopes)


class BoxSpread(Sampled, WritesBoxes):
    """Adds each bin's value, with its weights, to the cells around the bin's samples."""

    name = "box_spread"

    def transposed(self) -> Linear:
        return BoxSum(self.grid, self.sampling_ratio, self.slopes)


@dataclass(frozen=True)
class OverPyramid(Sampled, Composite):
    """Has an array of images for each level, and numbers the images through all the levels.

    Attributes:
        later: The spatial sizes of each level after the first, which `grid` describes.
    """

    later: tuple[Shape, ...]

    @property
    def grids(self) -> tuple[Grid, ...]:
        return (self.grid, *(replace(self.grid, sizes=sizes) for sizes in self.later))

    def levels(self, kind: type[Sampled], images: Array) -> list[tuple[Sampled, Array]]:
        """For each level, its operation and the boxes' images, which are -1 on other levels."""
        count, levels = int32(self.grid.images), []
        for level, grid in enumerate(self.grids):
            own = images - level * count
            operation = kind(grid, self.sampling_ratio, self.slopes)
            levels.append((operation, jnp.where(in_range(own, count), own, -1)))
        return levels


class PyramidSum(OverPyramid, ReadsBoxes):
    """`BoxSum`, with each box read from the level that holds its image."""

    name = "pyramid_sum"

    def transposed(self) -> Linear:
        return PyramidSpread(self.grid, self.sampling_ratio, self.slopes, self.later)

    def expand(self, apply: Apply, /, *operands: Array) -> Array:
        *features, table, images = operands
        pairs = zip(features, self.levels(BoxSum, images), strict=True)
        return functools.reduce(jnp.add, [apply(one, x, table, own) for x, (one, own) in pairs])


class PyramidSpread(OverPyramid, WritesBoxes):
    """`BoxSpread`, with a result for each level."""

    name = "pyramid_spread"

    def transposed(self) -> Linear:
        return PyramidSum(self.grid, self.sampling_ratio, self.slopes, self.later)

    def expand(self, apply: Apply, /, *operands: Array) -> Any:
        g, table, images = operands
        return [apply(one, g, table, own) for one, own in self.levels(BoxSpread, images)]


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
