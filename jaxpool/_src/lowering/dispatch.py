"""Chooses the back end for an operation, and keeps the reasons against the others."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import cast

import jax
import jax.numpy as jnp
from jax import Array

from jaxpool._src.backends import lax, native, reduce_window, reference, xla
from jaxpool._src.backends.protocol import Backend, Drawback, Refusal, Rule, Target
from jaxpool._src.lowering import rewrite
from jaxpool._src.operations.base import Apply, Composite, Operation, R, Types, types_of

# The default takes the first of these that has no objection.
BACKENDS = (native.BACKEND, xla.BACKEND, reference.BACKEND)
# These are used only by name, and are traced in place of jaxpool's primitive. Each name has
# its back end, and then any that serves what the first passes on.
INLINE = {"lax": (lax.BACKEND,), "reduce_window": (reduce_window.BACKEND, lax.BACKEND)}
IMPLEMENTATIONS = (*(backend.name for backend in BACKENDS), *INLINE)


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
        return self.implementation in INLINE

    def refused(self, reason: str) -> NotImplementedError:
        return NotImplementedError(
            f'{self.function}: implementation="{self.implementation}" cannot serve this call: '
            f'{reason}. Leave implementation unset, or pass "xla".'
        )

    def note_plain_jax(self, feature: str) -> None:
        """Says that a feature is written in `jax.numpy`, and raises if the kernels were named."""
        if self.implementation == native.BACKEND.name:
            raise self.refused(f"there is no kernel for {feature}")


@dataclass(frozen=True)
class Choice:
    """The implementation that serves one operation of a call.

    Attributes:
        function: The public function that was called, such as `"max_pool2d"`.
        operation: The operation, such as `"window_max"`, or `"put"` for its gradient.
        implementation: `"native"`, `"xla"`, `"reference"`, `"lax"` or `"reduce_window"`.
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


# What `implementation=None` means. It belongs to one thread, and JAX's caches depend on it.
default = jax.make_user_context(None)
# Part of the key of JAX's caches, so that a new record also gets the choices made while tracing.
recording = jax.make_user_context(None)


def lowered(request: Request, target: Target, as_part: bool = False) -> Apply:
    """Applies operations by their lowerings. `explain` leaves out what is applied `as_part`."""
    whole = Choice(request.function, "", str(request.implementation), {}) if as_part else None
    return _Dispatch(request, target, whole)


@dataclass(frozen=True)
class _Dispatch:
    """Lowers operations, which are parts of a rewritten one if its choice is given as `whole`.

    A part stays with the back end of the whole, unless that refuses it.
    """

    request: Request
    target: Target
    whole: Choice | None

    def __call__(self, operation: Operation[R], /, *operands: Array) -> R:
        results: object
        if dims := rewrite.better_dims(operation, operands[0].ndim, self.target):
            results = rewrite.moved(self, operation, dims, *operands)
        else:
            choice, rule = self._choose(operation, types_of(operands))
            is_news = not self.whole or self.whole.implementation != choice.implementation
            if is_news and (record := recording.value) is not None:
                record.choices.append(choice)
            parts = _Dispatch(self.request, self.target, choice)
            results = rewrite.compute(parts, self.target, rule, operation, *operands)
        leaves = jax.tree.leaves(results)
        return cast(R, leaves[0] if len(leaves) == 1 else tuple(leaves))

    def _choose(self, operation: Operation[object], operands: Types) -> tuple[Choice, Rule | None]:
        """Asks the back ends in turn, and raises if the one that the user named cannot serve."""
        request, whole = self.request, self.whole
        named = whole.implementation if whole else request.implementation
        earlier: Mapping[str, str] = whole.passed_over if whole else {}
        chosen: tuple[str, Rule | None] | None = None
        reasons = {}
        for backend in (*BACKENDS, *INLINE[str(named)]) if request.inline else BACKENDS:
            if named not in (None, backend.name):
                asked = f'implementation="{named}" was asked for'
                reasons[backend.name] = earlier.get(backend.name, asked)
            elif chosen:
                reasons[backend.name] = backend.when_passed_over
            else:
                match self._ask(backend, operation, operands):
                    case _, Refusal(reason, excused=False) if named and not whole:
                        raise request.refused(reason)
                    case _, Refusal(reason):
                        reasons[backend.name], named = reason, None
                    case _, Drawback(reason) if not named:
                        reasons[backend.name] = reason
                    case rule, _:
                        chosen = backend.name, rule
        if not chosen:
            raise NotImplementedError(f"No back end lowers {type(operation).__name__}: {reasons}")
        return Choice(request.function, operation.name, chosen[0], reasons), chosen[1]

    def _ask(
        self, backend: Backend, operation: Operation[object], operands: Types
    ) -> tuple[Rule | None, Refusal | Drawback | None]:
        """A back end's rule and its objection. With neither, the operation is to be expanded."""
        kind = type(operation)
        passes_on = len(INLINE.get(backend.name, ())) > 1
        missing = Refusal(f"there is no {backend.lacks} for {kind.__name__}", passes_on)
        entry = backend.rules(self.target).get(kind, missing)
        objection = entry if isinstance(entry, Refusal) else entry.objection(operation, operands)
        if isinstance(entry, Rule) and not isinstance(objection, Refusal):
            return entry, objection
        # An `expand` that is only inherited would compute the parent.
        expands = backend.expands and isinstance(operation, Composite) and "expand" in vars(kind)
        return None, None if expands else objection
