"""Operations that read or write at given indices.

Their second operand holds int32 indices. Each is a row-major position in its own spatial plane,
and one outside the plane reads 0 or writes nothing.
"""

from dataclasses import dataclass, replace
from typing import Self

from jax import ShapeDtypeStruct

from jaxpool._src.geometry.window import Plane
from jaxpool._src.operations.base import Linear, OverPlanes, Types


@dataclass(frozen=True)
class AtIndices(OverPlanes, Linear):
    """The indices count the cells of the plane `cells`."""

    cells: Plane

    @property
    def plane(self) -> Plane:
        return self.cells

    def at(self, dims: tuple[int, ...]) -> Self:
        return replace(self, cells=self.cells.at(dims))


class Read(AtIndices):
    """Gives one value for each index."""

    name = "take"

    def result_types(self, x: ShapeDtypeStruct, /, *indices: ShapeDtypeStruct) -> Types:
        return [ShapeDtypeStruct(indices[0].shape, x.dtype)]


class Write(AtIndices):
    """Takes one value for each index, and gives whole planes that are 0 elsewhere."""

    def result_types(self, g: ShapeDtypeStruct, /, *_: ShapeDtypeStruct) -> Types:
        return [ShapeDtypeStruct(self.plane.with_spatial(g.shape, self.plane.sizes), g.dtype)]


class Gather(Read):
    """The value at each index."""

    def transposed(self) -> Linear:
        return Scatter(self.plane)


class Scatter(Write):
    """Adds each value at its index."""

    name = "put"

    def transposed(self) -> Linear:
        return Gather(self.plane)


class Place(Write):
    """Writes each value at its index. Of several with one index, the last stays."""

    name = "place"

    def transposed(self) -> Linear:
        return PlaceTranspose(self.plane)


class PlaceTranspose(Read):
    """The value at each index, or 0 if the same index comes again later."""

    def transposed(self) -> Linear:
        return Place(self.plane)
