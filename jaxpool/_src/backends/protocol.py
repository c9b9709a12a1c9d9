"""What a back end is asked, and how it answers."""

import enum
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from jax import Array

from jaxpool._src.geometry.cells import side_by_side
from jaxpool._src.geometry.window import Window
from jaxpool._src.operations.base import Arrays, Types


@dataclass(frozen=True)
class Target:
    """What an operation is compiled for, which is known only when its program is lowered.

    The last three attributes are hints: they may change the speed, and never a result.

    Attributes:
        platforms: Such as `("cpu",)` or `("cuda",)`. An exported program can have several.
        exported: Whether the program must run without jaxpool, and with any version of XLA.
        partitioned: Whether the compiler may split the operation among devices.
        inline: Whether the lowering is traced in place of jaxpool's primitive, so that JAX itself
            has to map, differentiate and transpose it.
        after_elementwise: Whether the first operand is the result of elementwise work, which XLA
            can do inside the loop of a lowering in pure JAX without storing it.
        after_convolution: Whether an operand comes from a convolution on this process's CPU, with
            only elementwise work and concatenation in between.
        stored_channels_last: Whether an operand comes in that way from a convolution, or from a
            transpose that moved its channels first. XLA then holds it with channels last.
    """

    platforms: tuple[str, ...]
    exported: bool = False
    partitioned: bool = False
    inline: bool = False
    after_elementwise: bool = False
    after_convolution: bool = False
    stored_channels_last: bool = False

    @property
    def is_local_cpu(self) -> bool:
        """Whether the operation runs on one CPU device, compiled by this process's XLA."""
        return self.platforms == ("cpu",) and not (self.exported or self.partitioned)

    def fuses_with_convolution(self, window: Window) -> bool:
        """Whether `reduce_window` costs less than any separate pass over these windows.

        From jax 0.10, XLA runs it in one graph with the convolution and the activation before it.
        """
        small = window.rank == 2 and window.trailing == 1 and window.cells <= 64
        return self.after_convolution and small and side_by_side(window)


# The target of a lowering that is traced before the device is known.
ANYWHERE = Target(("cpu", "cuda", "rocm", "tpu"), exported=True, inline=True)


@dataclass(frozen=True)
class Refusal:
    """Why a back end cannot compute an operation.

    Attributes:
        reason: A clause that completes "cannot serve this call: ...".
        excused: Whether the next back end may step in although the user named this one.
    """

    reason: str
    excused: bool = False


@dataclass(frozen=True)
class Drawback:
    """Why the default should pass a back end over. It is used only if the user names it."""

    reason: str


class Feature(enum.Flag):
    """What an operation over windows may ask for, and a rewrite can take off a back end's hands."""

    NONE = 0
    MASK = enum.auto()
    # A divisor that counts unmasked cells.
    COUNT = enum.auto()
    # A padding mode.
    MODE = enum.auto()


@dataclass(frozen=True)
class Rule:
    """How a back end computes one type of operation.

    Attributes:
        compute: Maps the operation and its operands to the results.
        handles: The combinations of features that `compute` takes. Any other is rewritten first.
        objection: Maps the operation and its operands' types to a reason against this rule, if any.
    """

    compute: Callable[..., Array | Arrays]
    handles: tuple[Feature, ...] = ()
    objection: Callable[[Any, Types], Refusal | Drawback | None] = lambda *_: None


# An operation is found by its exact type, so a subclass never gets the rule of its parent. A
# refusal in place of a rule gives a better reason than a missing entry does.
Rules: TypeAlias = Mapping[type, Rule | Refusal]


@dataclass(frozen=True)
class Backend:
    """A table of rules. It alone knows what it can do, and where it is slow.

    Attributes:
        name: The value of `implementation` that names it.
        rules: Gives its table for a target.
        when_passed_over: What `explain` says of it when an earlier back end is chosen.
        lacks: What it has none of for an operation that is not in its table.
        expands: Whether it takes a composite operation without a rule, by its parts.
    """

    name: str
    rules: Callable[[Target], Rules]
    when_passed_over: str
    lacks: str
    expands: bool = True
