"""Renders a run as Markdown, in full or compact."""

import statistics
from collections.abc import Iterable, Sequence

from benchmarks.results import Result, Run
from benchmarks.rows import GROWTH_GROUPS

# Within this factor of the floor, memory sets the time, so a faster peer is no cause for tuning.
NEAR_FLOOR = 1.25

FULL_LEGEND = """\
Times are medians in ms. *Ratio* is the fastest peer's time over jaxpool's, and *vs reduce_window*
the same for that one peer: above 1, jaxpool is faster. The *floor* is a plain pass, in C on the
CPU, over the bytes that the call must read and write. *Temp* is temporary memory over
the input's size, and *kept* is the bytes per output that the backward pass keeps."""


def full(run: Run) -> str:
    """Returns every measurement, a line for each case and implementation."""
    details = [
        f"### {group}\n\n{_details(results, run.implementations)}"
        for group, results in run.by_group().items()
    ]
    return _join([_method(run), FULL_LEGEND, *details, *_extras(run), _summary(run), _faults(run)])


def compact(run: Run) -> str:
    """Returns the summary and a line for each row."""
    return _join([_method(run), _summary(run), _rows(run), *_extras(run), _faults(run)])


def _join(parts: Iterable[str]) -> str:
    return "\n\n".join(part for part in parts if part) + "\n"


def _number(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f}"


def _table(lines: Sequence[dict[str, str]], title: str = "") -> str:
    """Returns the lines under their keys, leaving out columns in which nothing was measured."""
    if not lines:
        return ""
    keys = dict.fromkeys(key for line in lines for key in line)
    columns = [[key, *(line.get(key, "–") for line in lines)] for key in keys]
    padded = []
    for header, *cells in columns:
        if set(cells) != {"–"}:
            width = max(map(len, [header, *cells]))
            padded.append([text.ljust(width) for text in (header, "-" * width, *cells)])
    table = "\n".join(f"| {' | '.join(line)} |" for line in zip(*padded, strict=True))
    return f"{title}\n\n{table}" if title else table


def _method(run: Run) -> str:
    def listed(entries: dict[str, str], between: str) -> str:
        return ", ".join(f"{name}{between}{value}" for name, value in entries.items())

    malloc = listed(run.malloc_variables, "=") or "not set"
    lines = [
        f"- Machine: {run.machine['device']}, {run.machine['threads']} threads.",
        f"- Versions: {listed(run.versions, ' ')}.",
        f"- Peers: {', '.join(run.peers) or 'none'}.",
        f"- {run.rounds} rounds, {run.budget} s a contender. Malloc variables: {malloc}.",
    ]
    if run.absent:
        lines.append(f"- Absent, because not installed: {', '.join(run.absent)}.")
    if run.lender_versions:
        lines.append(
            f"- † rests on a peer's time in another run: {listed(run.lender_versions, ' ')}."
        )
    unchecked = sum(result.checked_against not in run.peers for result in run.results)
    if unchecked:
        lines.append(f"- {unchecked} of {len(run.results)} cases had no peer to check the result.")
    return "\n".join(lines)


def _mark(*results: Result) -> str:
    return "†" if any(result.fastest_peer in result.borrowed for result in results) else ""


def _details(results: Sequence[Result], implementations: Sequence[str]) -> str:
    lines = []
    for result in results:
        peer = result.fastest_peer
        peer_time = f"{peer} {_number(result.times[peer])}{_mark(result)}" if peer else "–"
        for name in implementations:
            costs = result.costs.get(name, {})
            lines.append(
                {
                    "row": result.row,
                    "layout": result.layout,
                    "mode": result.mode,
                    "jaxpool": name,
                    "ms": _number(result.times.get(name)),
                    "fastest peer": peer_time,
                    "ratio": _number(result.ratio(name)),
                    "vs reduce_window": _number(result.quotient("reduce_window", name)),
                    "floor": _number(result.times.get("floor")),
                    "over floor": _number(result.quotient(name, "floor")),
                    "compile s": _number(costs.get("compile_s")),
                    "temp": _number(costs.get("temp_per_input")),
                    "kept": _number(costs.get("kept_per_output")),
                }
            )
    return _table(lines)


def _summary(run: Run) -> str:
    lines = []
    for group, results in run.by_group().items():
        for mode in dict.fromkeys(result.mode for result in results):
            for name in run.implementations:
                timed = [r for r in results if r.mode == mode and name in r.times]
                if timed and group not in GROWTH_GROUPS:
                    labels = {"group": group, "mode": mode, "jaxpool": name}
                    lines.append(labels | _statistics(timed, name))
    title = (
        "### Summary\n\nThe fastest peer's time over jaxpool's. A case is *behind* if it is slower"
        f" than that peer and over {NEAR_FLOOR} times the floor. Costs are the group's highest."
    )
    return _table(lines, title)


def _statistics(results: Sequence[Result], name: str) -> dict[str, str]:
    def highest(cost: str) -> str:
        return _number(max((r.costs[name][cost] for r in results if name in r.costs), default=None))

    line = {"cases": str(len(results))}
    rated = [result for result in results if result.fastest_peer]
    if rated:
        ratios = [result.ratio(name) for result in rated]
        plain = [r.quotient("reduce_window", name) for r in rated if "reduce_window" in r.times]
        losing = [result for result in rated if result.ratio(name) < 1]
        behind = [r for r in losing if r.times[name] > NEAR_FLOOR * r.times.get("floor", 0)]
        line |= {
            "geometric mean": _number(statistics.geometric_mean(ratios)) + _mark(*rated),
            "median": _number(statistics.median(ratios)),
            "lowest": _number(min(ratios)),
            "behind": str(len(behind)),
            "lowest vs reduce_window": _number(min(plain, default=None)),
        }
    return line | {"compile s": highest("compile_s"), "temp / input": highest("temp_per_input")}


def _column(result: Result) -> str:
    return f"{result.mode}, {result.layout}"


def _rows(run: Run) -> str:
    lines: dict[str, dict[str, str]] = {}
    for result in run.results:
        if result.group not in ("models", *GROWTH_GROUPS):
            time = _number(result.times.get(run.implementations[0]))
            ratios = " / ".join(_number(result.ratio(name)) for name in run.implementations)
            line = lines.setdefault(result.row, {"row": result.row})
            line[_column(result)] = f"{time} ms: {ratios}{_mark(result)}"
    title = (
        f"### Rows\n\nThe time of {run.implementations[0]}, then the fastest peer's time over that"
        f" of {' / '.join(run.implementations)}, with channels last and first."
    )
    return _table(list(lines.values()), title)


def _extras(run: Run) -> list[str]:
    masks = "### Masks\n\nTime over the unmasked time"
    plain = (
        "### Yardsticks\n\nTime over that of the plain call that a row should cost little more than"
    )
    return [_models(run), _growth(run), _cost(run, "unmasked", masks), _cost(run, "plain", plain)]


def _models(run: Run) -> str:
    timed = [r for r in run.results if r.group == "models" and "ceiling" in r.times]
    names = [*run.implementations, "ceiling"]
    lines: dict[str, dict[str, str]] = {}
    for result in timed:
        line = lines.setdefault(result.row, {"model": result.row.removesuffix("-model")})
        line[_column(result)] = " / ".join(_number(result.ratio(name)) for name in names)
    for column in dict.fromkeys(map(_column, timed)):
        ratios = [[r.ratio(name) for r in timed if _column(r) == column] for name in names]
        means = [statistics.geometric_mean(each) if all(each) else None for each in ratios]
        line = lines.setdefault("", {"model": "geometric mean"})
        line[column] = " / ".join(map(_number, means))
    title = (
        f"### Models\n\nThe time with Flax's pooling over that with {' / '.join(names)}. The"
        " ceiling has a strided slice in place of every pool."
    )
    return _table(list(lines.values()), title)


def _growth(run: Run) -> str:
    smallest: dict[tuple[str, ...], Result] = {}
    lines: dict[str, dict[str, str]] = {}
    for result in run.results:
        if result.group not in GROWTH_GROUPS:
            continue
        series, _ = result.row.rsplit("-", 1)
        base = smallest.setdefault((series, result.layout, result.mode), result)
        if base is not result:
            factors = [
                result.times[name] / base.times[name]
                if name in result.times and name in base.times
                else None
                for name in run.implementations
            ]
            label = f"{base.row} → {result.row.removeprefix(series + '-')}"
            line = lines.setdefault(label, {"from, to": label})
            line[_column(result)] = " / ".join(map(_number, factors))
    title = f"### Growth\n\nThe factor by which time grows, for {' / '.join(run.implementations)}."
    return _table(list(lines.values()), title)


def _cost(run: Run, yardstick: str, title: str) -> str:
    lines: dict[str, dict[str, str]] = {}
    for result in run.results:
        factors = [result.quotient(name, f"{name} {yardstick}") for name in run.implementations]
        if any(factors):
            line = lines.setdefault(result.row, {"row": result.row})
            line[_column(result)] = " / ".join(map(_number, factors))
    return _table(list(lines.values()), f"{title}, for {' / '.join(run.implementations)}.")


def _faults(run: Run) -> str:
    lines = [
        f"- {', '.join(result.key)}: {name} {verb}: {reason.splitlines()[0]}"
        for result in run.results
        for verb, reasons in (("refused", result.refusals), ("FAILED", result.failures))
        for name, reason in reasons.items()
    ]
    return "\n".join(["### Not timed\n", *lines]) if lines else ""
