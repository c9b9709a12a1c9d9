"""Draws the ratio of every row to its fastest peer."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from benchmarks.results import Result, Run
from benchmarks.rows import GROWTH_GROUPS

COLOURS = {"default": "#0072b2", "xla": "#e69f00", "native": "#009e73", "reference": "#cc79a7"}
MARKERS = {"last": "o", "first": "D"}
TITLES = {"forward": "Forward", "training": "Training step"}


def draw(run: Run, path: Path) -> None:
    """Saves a dot plot with a line for each row and a panel for each mode."""
    results = [r for r in run.results if r.fastest_peer and r.group not in GROWTH_GROUPS]
    if not results:
        return
    groups = {result.row: result.group for result in results}
    modes = list(dict.fromkeys(result.mode for result in results))
    figure = Figure(figsize=(10, 2 + 0.25 * len(groups)), layout="constrained")
    panels = figure.subplots(1, len(modes), sharex=True, sharey=True, squeeze=False)[0]
    for panel, mode in zip(panels, modes, strict=True):
        _frame(panel, groups)
        _dots(panel, [r for r in results if r.mode == mode], list(groups), run.implementations)
        panel.set_title(TITLES[mode])
    _name_groups(panels[-1], list(groups.values()))
    borrowed = "; some peers timed in another run" if run.lender_versions else ""
    absent = f"; without {', '.join(run.absent)}" if run.absent and not borrowed else ""
    figure.suptitle(
        "Speed over the fastest peer: right of the line, jaxpool is faster\n"
        f"{run.machine['device']}, {run.machine['threads']} threads, jax {run.versions['jax']}"
        f"{borrowed}{absent}",
        fontsize=11,
    )
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, dpi=110)


def _frame(panel: Axes, groups: dict[str, str]) -> None:
    panel.set_xscale("log")
    panel.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    panel.xaxis.set_major_formatter("{x:g}×")
    panel.xaxis.set_minor_formatter(NullFormatter())
    panel.set_yticks(range(len(groups)), list(groups))
    panel.set_ylim(len(groups) - 0.5, -0.5)
    panel.tick_params(labelsize=9)
    panel.grid(color="0.9")
    panel.set_axisbelow(True)
    panel.axvline(1, color="black", linewidth=1)
    previous = None
    for line, group in enumerate(groups.values()):
        if previous not in (None, group):
            panel.axhline(line - 0.5, color="0.5", linewidth=0.8)
        previous = group


def _name_groups(panel: Axes, groups: list[str]) -> None:
    for group in dict.fromkeys(groups):
        middle = groups.index(group) + (groups.count(group) - 1) / 2
        panel.text(1.02, middle, group, va="center", transform=panel.get_yaxis_transform())


def _dots(panel: Axes, results: list[Result], rows: list[str], implementations: list[str]) -> None:
    for order, name in enumerate(implementations):
        # Implementations often tie, so each gets its own height within the line.
        shift = 0.3 * (order - (len(implementations) - 1) / 2)
        for layout, marker in MARKERS.items():
            shown = [r for r in results if r.layout == layout and name in r.times]
            panel.scatter(
                [result.ratio(name) for result in shown],
                [rows.index(result.row) + shift for result in shown],
                s=24,
                marker=marker,
                edgecolors=COLOURS[name],
                facecolors=COLOURS[name] if layout == "last" else "none",
                label=f"{name}, channels {layout}",
            )
