"""Chooses the back end for an operation, and keeps the reasons against the others."""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp

from jaxpool._src.backends import lax, native, reference, xla
from jaxpool._src.backends.protocol import Backend, Lowering, Refusal, Target
from jaxpool._src.operations.base import Operation, Types

# The default takes the first that offers a lowering without a drawback.
BACKENDS: tuple[Backend, ...] = (native, xla, reference)
IMPLEMENTATIONS = (*(backend.NAME for backend in BACKENDS), lax.NAME)


@dataclass(frozen=True)
class Request:
    """The public function that an operation is part of, and the implementation named there."""

    function: str
    implementation: str | None
    # A request is part of the key under which a function's trace is kept. jax2onnx swaps the
    # functions of `jax.numpy` while it converts, and a trace made with those cannot be run.
    numpy: object = field(default_factory=lambda: jnp.where, repr=False)

    @property
    def inline(self) -> bool:
        """Whether lowerings are traced in place of jaxpool's primitive."""
        return self.implementation == lax.NAME

    def refused(self, reason: str) -> NotImplementedError:
        return NotImplementedError(
            f'{self.function}: implementation="{self.implementation}" cannot serve this call: '
            f'{reason}. Leave implementation unset, or pass "xla".'
        )


@dataclass(frozen=True)
class Choice:
    """The implementation that serves one operation of a call.

    Attributes:
        function: The public function that was called, such as `"max_pool2d"`.
        operation: The operation, such as `"window_max"`, or `"put"` for its gradient.
        implementation: `"native"`, `"xla"`, `"reference"` or `"lax"`.
        passed_over: The reason for not using each of the other implementations.
    """

    function: str
    operation: str
    implementation: str
    passed_over: dict[str, str]

    def __str__(self) -> str:
        reasons = "".join(f"\n  not {name}: {why}" for name, why in self.passed_over.items())
        return f"{self.function} ({self.operation}): {self.implementation}{reasons}"


@dataclass(eq=False)
class Record:
    """Where `explain` collects the choices made while it traces and lowers a function."""

    choices: list[Choice] = field(default_factory=list)


# Part of the key of JAX's caches, so that a new record also gets the choices made while tracing.
recording = jax.make_user_context(None)


def choose(
    request: Request, operation: Operation[object], operands: Types, target: Target
) -> Lowering:
    """Asks the back ends in turn, and raises if the one that the user named cannot serve."""
    named = request.implementation
    chosen: tuple[str, Lowering] | None = None
    reasons = {}
    for backend in (*BACKENDS, lax) if request.inline else BACKENDS:
        if named not in (None, backend.NAME):
            reasons[backend.NAME] = f'implementation="{named}" was asked for'
        elif chosen:
            reasons[backend.NAME] = backend.WHEN_PASSED_OVER
        else:
            match backend.lower(operation, operands, target):
                case Refusal(reason, excused=False) if named:
                    raise request.refused(reason)
                case Refusal(reason):
                    reasons[backend.NAME], named = reason, None
                case Lowering(drawback=str(drawback)) if not named:
                    reasons[backend.NAME] = drawback
                case Lowering() as lowering:
                    chosen = backend.NAME, lowering
    if not chosen:
        raise NotImplementedError(f"No back end lowers {type(operation).__name__}: {reasons}")
    if (record := recording.value) is not None:
        record.choices.append(Choice(request.function, operation.name, chosen[0], reasons))
    return chosen[1]
