"""What a back end is asked, and how it answers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeAlias, cast

from jax import Array

from jaxpool._src.operations.base import Apply, Arrays, Operation, R, Types, types_of


@dataclass(frozen=True)
class Target:
    """What an operation is compiled for, which is known only when its program is lowered.

    Attributes:
        platforms: Such as `("cpu",)` or `("cuda",)`. An exported program can have several.
        exported: Whether the program must run without jaxpool, and with any version of XLA.
        partitioned: Whether the compiler may split the operation among devices.
        after_elementwise: Whether the first operand is the result of elementwise work, which XLA
            can do inside the loop of a lowering in pure JAX without storing it.
        after_convolution: Whether an operand comes from a convolution on this process's CPU, with
            only elementwise work, concatenation and other pools in between.
    """

    platforms: tuple[str, ...]
    exported: bool = False
    partitioned: bool = False
    after_elementwise: bool = False
    after_convolution: bool = False

    @property
    def is_local_cpu(self) -> bool:
        """Whether the operation runs on one CPU device, compiled by this process's XLA."""
        return self.platforms == ("cpu",) and not (self.exported or self.partitioned)


@dataclass(frozen=True)
class Lowering:
    """A way to compute an operation.

    Attributes:
        compute: Maps the operands to the results.
        drawback: If given, why the default should pass this lowering over. It is then used only if
            the user names its back end.
    """

    compute: Callable[..., Array | Arrays]
    drawback: str | None = None


@dataclass(frozen=True)
class Refusal:
    """Why a back end cannot compute an operation.

    Attributes:
        reason: A clause that completes "cannot serve this call: ...".
        excused: Whether the next back end may step in although the user named this one.
    """

    reason: str
    excused: bool = False


Answer: TypeAlias = Lowering | Refusal
Lower: TypeAlias = Callable[[Operation[object], Types, Target], Answer]


def applying(lower: Lower, target: Target) -> Apply:
    """Lets one lowering use a back end's lowerings of other operations."""

    def apply(operation: Operation[R], /, *operands: Array) -> R:
        lowering = lower(operation, types_of(operands), target)
        assert isinstance(lowering, Lowering)
        return cast(R, lowering.compute(*operands))

    return apply


class Backend(Protocol):
    """A package in this folder. It alone knows what it can do, and where it is slow."""

    # The value of `implementation` that names it.
    NAME: str
    # What `explain` says of it when a back end earlier in the list is chosen.
    WHEN_PASSED_OVER: str

    def lower(self, operation: Operation[object], operands: Types, target: Target) -> Answer: ...
