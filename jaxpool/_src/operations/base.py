"""What every operation has to say about itself."""

import abc
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Generic, Protocol, Self, TypeAlias, TypeVar

from jax import Array, ShapeDtypeStruct

from jaxpool._src.geometry.window import Plane

R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)
Arrays: TypeAlias = Sequence[Array]
Types: TypeAlias = Sequence[ShapeDtypeStruct]
# One entry for each operand or result. None stands for a derivative that is zero.
Derivatives: TypeAlias = Sequence[Array | None]
# The results, and their tangents.
Jvp: TypeAlias = tuple[Arrays, Derivatives]
# The operands of a transpose. None stands for one that gets a cotangent.
Known: TypeAlias = Sequence[Array | None]


def types_of(arrays: Iterable[Any]) -> Types:
    return [ShapeDtypeStruct(x.shape, x.dtype) for x in arrays]


class Apply(Protocol):
    """Applies an operation to arrays, with the implementation that is in use."""

    def __call__(self, operation: "Operation[R]", /, *operands: Array) -> R: ...


class Operation(abc.ABC, Generic[R_co]):
    """A computation that back ends lower, as a frozen dataclass of its static parameters.

    It gives one array or a tuple of them, as its type parameter says. All operands and results
    start with the same batch axes, of which there may be any number: `vmap` adds one in front.
    """

    # What `explain` calls it.
    name: ClassVar[str]

    @abc.abstractmethod
    def result_types(self, x: ShapeDtypeStruct, /, *others: ShapeDtypeStruct) -> Types:
        """The shape and dtype of each result."""

    def broadcasts(self, operand: int, operands: int) -> bool:
        """Whether this one of so many operands may have batch axes of size 1."""
        return False

    def jvp(self, apply: Apply, operands: Arrays, tangents: Derivatives) -> Jvp:
        """The results and their tangents, which must be linear in `tangents`."""
        raise NotImplementedError(f"{type(self).__name__} has no derivative.")

    def transpose(self, apply: Apply, cotangents: Arrays, operands: Known) -> Derivatives:
        """The cotangents of the operands that are given as None, in which it must be linear."""
        raise NotImplementedError(f"{type(self).__name__} is not linear.")


class OverPlanes(abc.ABC):
    """An operation whose operands and results all have the same axes, apart from their sizes."""

    @property
    @abc.abstractmethod
    def plane(self) -> Plane:
        """The spatial axes."""

    @abc.abstractmethod
    def at(self, dims: tuple[int, ...]) -> Self:
        """The same operation, for arrays that have their spatial axes at `dims`."""


class Composite(Operation[Array]):
    """An operation that others can express. A back end needs a rule for it only to be faster."""

    @abc.abstractmethod
    def expand(self, apply: Apply, /, *operands: Array) -> Array:
        """Computes it with other operations, while the program is lowered."""


class Linear(Operation[Array]):
    """An operation that is linear in its first operand, and has no derivative by the others."""

    @abc.abstractmethod
    def transposed(self) -> "Linear":
        """The operation `t` for which `vdot(self(x, *rest), g) == vdot(x, t(g, *rest))`.

        The transpose of `t` is this operation again. Derivatives of any order therefore need no
        further operations.
        """

    def jvp(self, apply: Apply, operands: Arrays, tangents: Derivatives) -> Jvp:
        first, *others = tangents
        if first is None or any(other is not None for other in others):
            raise NotImplementedError(
                f"{type(self).__name__} has a derivative by its first operand only. An operation "
                "with further differentiable operands must define its own jvp."
            )
        return [apply(self, *operands)], [apply(self, first, *operands[1:])]

    def transpose(self, apply: Apply, cotangents: Arrays, operands: Known) -> Derivatives:
        others = [operand for operand in operands[1:] if operand is not None]
        if len(others) < len(operands) - 1:
            raise NotImplementedError(f"{type(self).__name__} is linear in its first operand only.")
        return [apply(self.transposed(), *cotangents, *others), *[None] * len(others)]
