"""Reads what an operation is compiled for, with hints about what computes its operands."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from jaxpool._src.backends.protocol import Target
from jaxpool._src.jax_internals import Instruction, Site, Value

# The search for a convolution gives up after this many values.
_SEARCHED = 100
_ELEMENTWISE = {
    f"stablehlo.{name}"
    for name in (
        *("add", "subtract", "multiply", "divide", "negate", "abs", "maximum", "minimum", "clamp"),
        *("select", "convert", "power", "sqrt", "rsqrt", "exponential", "log", "logistic", "tanh"),
    )
}


def target_of(site: Site) -> Target:
    target = Target(site.platforms, site.exported, site.partitioned)
    # A hint changes only the speed, so there is none if a later JAX builds programs differently.
    with contextlib.suppress(Exception):
        if target.is_local_cpu and (operands := site.operands()):
            first, sources = operands[0].producer(), list(_sources(operands))
            convolved = any(source.name == "stablehlo.convolution" for source in sources)
            return replace(
                target,
                after_elementwise=first is not None and first.name in _ELEMENTWISE,
                after_convolution=convolved,
                stored_channels_last=convolved or any(map(_moves_channels_first, sources)),
            )
    return target


def _sources(operands: Sequence[Value]) -> Iterator[Instruction]:
    """What computes `operands`, as far back as elementwise work and concatenation reach."""
    waiting = list(operands)
    for value in itertools.islice(waiting, _SEARCHED):
        if instruction := value.producer():
            yield instruction
            if instruction.name in _ELEMENTWISE or instruction.name == "stablehlo.concatenate":
                waiting += [x for x in instruction.operands if x not in waiting]


def _moves_channels_first(instruction: Instruction) -> bool:
    """Such a transpose is the user's own, or ends an earlier pool that ran with channels last."""
    order = instruction.permutation
    return len(order) > 2 and order == (0, len(order) - 1, *range(1, len(order) - 1))
