"""Which back end serves an operation, and why the others do not."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from jax import Array

from jaxpool._src.backends import integer_mean, native, reference
from jaxpool._src.backends.xla import Xla
from jaxpool._src.cells import masked
from jaxpool._src.compat import Target
from jaxpool._src.dtypes import lowest
from jaxpool._src.planning import Plan
from jaxpool._src.static_args import IMPLEMENTATIONS
from jaxpool._src.window import Anywhere

# Where a saved pass over the input outweighs a faster kernel, as measured with masks, min and Lp.
_FUSING = ("window_sum", "window_spread", "window_max")
_FUSED_CELLS = 27
# The operations whose second operand is a mask, and what a masked cell stands for.
_MASKED_AS: dict[str, Callable[[Any], Any]] = {"window_sum": lambda _: 0, "window_max": lowest}


@dataclass(frozen=True)
class Choice:
    """The implementation that serves one pass over the data.

    Attributes:
        function: The public function that was called, such as `"max_pool2d"`.
        operation: The pass, such as `"window_max"`, or `"put"` for its gradient.
        implementation: `"native"`, `"xla"` or `"reference"`.
        passed_over: The reason for not using each of the other implementations.
    """

    function: str
    operation: str
    implementation: str
    passed_over: dict[str, str]

    def __str__(self) -> str:
        reasons = "".join(f"\n  not {name}: {why}" for name, why in self.passed_over.items())
        return f"{self.function} ({self.operation}): {self.implementation}{reasons}"


# Where `explain` collects the choices made while it lowers a function.
recorded: ContextVar[list[Choice] | None] = ContextVar("jaxpool_recorded", default=None)


def _native_refusal(operation: str, dtype: Any, plan: Plan, target: Target) -> str | None:
    if target.exported:
        return "an exported program must run without jaxpool's kernels"
    if not target.cpu:
        return "the kernels run only on the CPU"
    if target.partitioned:
        return "the compiler cannot partition a kernel among devices (shard_map can)"
    if operation in ("take", "place") or isinstance(plan.window.axes[0], Anywhere):
        return "there is no kernel for reading or writing at given indices"
    return native.refusal(operation, dtype, plan.window)


def choose(operation: str, dtype: Any, plan: Plan, target: Target) -> Choice:
    """Picks an implementation, or raises if the one that was named cannot serve."""
    named = plan.implementation
    if named == "native" and operation == "take" and not isinstance(plan.window.axes[0], Anywhere):
        # Forward-mode derivatives of max have no kernel, but must compose with those that do.
        named = None
    if named is not None:
        refusal = named == "native" and _native_refusal(operation, dtype, plan, target)
        if refusal:
            raise NotImplementedError(
                f'{plan.caller}: implementation="native" cannot serve this call: {refusal}. '
                'Leave implementation unset, or pass "xla".'
            )
        reason = f'implementation="{named}" was asked for'
        others = {name: reason for name in IMPLEMENTATIONS if name != named}
        return Choice(plan.caller, operation, named, others)

    plain = {"reference": "it is the plain definition, and is used only by name"}
    why_not = _native_refusal(operation, dtype, plan, target)
    if not why_not and plan.fusible and operation in _FUSING and plan.window.cells <= _FUSED_CELLS:
        why_not = "XLA fuses the elementwise work before this pass into it"
    why_not = why_not or native.slower(operation, dtype, plan.window)
    if why_not:
        return Choice(plan.caller, operation, "xla", {"native": why_not} | plain)
    return Choice(plan.caller, operation, "native", {"xla": "the kernel is faster"} | plain)


def lower(operation: str, target: Target, *arrays: Array, plan: Plan, **options: Any) -> Any:
    """Computes a primitive with the back end chosen for it."""
    choice = choose(operation, arrays[0].dtype, plan, target)
    if (choices := recorded.get()) is not None:
        choices.append(choice)
    backends = {"native": native, "xla": Xla(target), "reference": reference}
    backend: Any = backends[choice.implementation]
    if operation == "quantized_mean" and backend is not native:
        backend, options = integer_mean, options | {"window_sum": backend.window_sum}
    elif operation in _MASKED_AS and len(arrays) == 2:
        x, mask = arrays
        if choice.implementation == "xla":
            arrays, options = (x,), options | {"mask": mask}
        else:
            arrays = (masked(x, mask, _MASKED_AS[operation](x.dtype)),)
    return getattr(backend, operation)(*arrays, plan.window, **options)
