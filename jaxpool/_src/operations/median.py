"""The median of each window."""

from dataclasses import dataclass, replace
from typing import Any

from jax import ShapeDtypeStruct

from jaxpool._src.operations.base import Apply, Arrays, Derivatives, Jvp, Operation, Types
from jaxpool._src.operations.windows import Maskable, Take, WindowArgmax


@dataclass(frozen=True)
class WindowMedian(Maskable, Operation[Any]):
    """Each window's lower median, or 0 if it has no cell. A NaN wins.

    If `with_winners`, a second result holds the first tap with that value, or else the last NaN.
    """

    name = "window_median"
    with_winners: bool = False

    def result_types(self, x: ShapeDtypeStruct, /, *_: ShapeDtypeStruct) -> Types:
        return WindowArgmax(self.window).result_types(x)[: 1 + self.with_winners]

    def jvp(self, apply: Apply, operands: Arrays, tangents: Derivatives) -> Jvp:
        values, winner = apply(replace(self, with_winners=True), *operands)
        assert tangents[0] is not None
        taken = apply(Take(self.window), tangents[0], winner)
        return ([values, winner], [taken, None]) if self.with_winners else ([values], [taken])
