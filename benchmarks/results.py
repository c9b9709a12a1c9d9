"""What a run measured, the ratios that follow from it, and its JSON file."""

import dataclasses
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.peers import PACKAGES


@dataclass
class Result:
    """The measurements of one case. Every dictionary is keyed by contender.

    Attributes:
        times: Median milliseconds.
        costs: Compile time and memory, for what JAX compiled.
        checked_against: The contender whose result the others had to match.
        borrowed: Peers whose times come from another run.
        refusals: Why a named implementation does not serve the case.
        failures: The error, or the wrong result, that kept a contender from being timed.
    """

    group: str
    row: str
    layout: str
    mode: str
    times: dict[str, float] = field(default_factory=dict)
    costs: dict[str, dict[str, float]] = field(default_factory=dict)
    checked_against: str | None = None
    borrowed: list[str] = field(default_factory=list)
    refusals: dict[str, str] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    @property
    def key(self) -> tuple[str, str, str]:
        return self.row, self.layout, self.mode

    @property
    def fastest_peer(self) -> str | None:
        timed = [name for name in PACKAGES if name in self.times]
        return min(timed, key=self.times.__getitem__, default=None)

    def quotient(self, dividend: str | None, divisor: str) -> float | None:
        """Returns one contender's time over another's, if both were timed."""
        if dividend in self.times and divisor in self.times:
            return self.times[dividend] / self.times[divisor]
        return None

    def ratio(self, implementation: str) -> float | None:
        """Returns the fastest peer's time over jaxpool's."""
        return self.quotient(self.fastest_peer, implementation)


@dataclass
class Run:
    """The results of one invocation, with the hardware, versions and settings behind them."""

    machine: dict[str, Any]
    versions: dict[str, str]
    malloc_variables: dict[str, str]
    implementations: list[str]
    peers: list[str]
    absent: list[str]
    rounds: int
    budget: float
    results: list[Result] = field(default_factory=list)
    lender_versions: dict[str, str] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(dataclasses.asdict(self), indent=1) + "\n")

    @classmethod
    def load(cls, path: Path) -> "Run":
        fields = json.loads(path.read_text())
        fields["results"] = [Result(**result) for result in fields["results"]]
        return cls(**fields)

    def comparable(self, other: "Run") -> bool:
        """Returns whether both runs had the same hardware and malloc variables."""
        return (self.machine, self.malloc_variables) == (other.machine, other.malloc_variables)

    def borrow(self, lender: "Run") -> None:
        """Takes the times of absent peers from a comparable run."""
        lent = {result.key: result.times for result in lender.results}
        for result in self.results:
            for name in self.absent:
                if name in lent.get(result.key, {}) and name not in result.times:
                    result.times[name] = lent[result.key][name]
                    result.borrowed.append(name)
                    self.lender_versions = lender.versions

    def by_group(self) -> dict[str, list[Result]]:
        groups: dict[str, list[Result]] = {}
        for result in self.results:
            groups.setdefault(result.group, []).append(result)
        return groups
