"""The benchmark runs every kind of row beside every peer, and does not time a wrong result."""

import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from torch.nn import functional

import jaxpool
from benchmarks import __main__ as command, machine, models, peers, report, timing
from benchmarks.cases import LAYOUTS, Case, Contender
from benchmarks.groups import GROUPS, groups_for
from benchmarks.measure import Plan, check, measure
from benchmarks.results import Result, Run
from benchmarks.rows import STEM

pytestmark = pytest.mark.lightly_optimized

ROWS = {row.name: (group, row) for group, rows in GROUPS.items() for row in rows}
ALL_PEERS = Plan(["default"], list(peers.PACKAGES), rounds=1, budget=1e-4)
FAMILY = [row.name for row in GROUPS["family"]]


def tiny(name, layout, mode):
    group, row = ROWS[name]
    output = {"max_unpool": 16, "fractional_max_pool": 5}.get(row.op, row.output)
    row = dataclasses.replace(row, shape=(2, 3, *[8] * row.rank), output=output)
    return Case(group, row, layout, mode)


def assert_timed(case, expected_peers):
    result = measure(case, ALL_PEERS)
    assert result.failures == {}
    assert "default" in result.times
    assert [name for name in peers.PACKAGES if name in result.times] == expected_peers
    assert result.checked_against == expected_peers[0]
    return result


@pytest.mark.parametrize(
    ("name", "last", "first"),
    [
        ("resnet-stem", "reduce_window litert", "reduce_window onnxruntime"),
        ("audio", "reduce_window", "reduce_window onnxruntime"),
        ("inception", "reduce_window litert", "reduce_window onnxruntime"),
        ("video-avg", "reduce_window", "reduce_window onnxruntime"),
        ("pspnet", "", ""),
        ("classifier-head", "reduce_window litert", "reduce_window onnxruntime"),
        ("uint8-stem", "reduce_window litert", "reduce_window onnxruntime"),
        ("uint8-inception", "litert", "onnxruntime"),
        ("bfloat16-inception", "reduce_window", "reduce_window"),
        ("float16-stem", "reduce_window", "reduce_window onnxruntime"),
        ("stem-indices", "", "onnxruntime"),
    ],
)
def test_forward_meets_every_peer_of_its_layout(name, last, first):
    assert_timed(tiny(name, "last", "forward"), ["pytorch", *last.split()])
    assert_timed(tiny(name, "first", "forward"), ["pytorch", *first.split()])


@pytest.mark.parametrize(
    ("name", "layout", "expected_peers"),
    [
        ("resnet-stem", "last", ["pytorch", "reduce_window"]),
        ("bfloat16-stem", "first", ["pytorch", "reduce_window"]),
        ("stem-indices", "last", ["pytorch"]),
        ("yolo-spp", "first", ["pytorch"]),
        ("conv-relu-pool", "last", ["reduce_window"]),
        *[(name, ("last", "first")[n % 2], ["pytorch"]) for n, name in enumerate(FAMILY)],
    ],
)
def test_training_step_agrees_with_its_peers(name, layout, expected_peers):
    result = assert_timed(tiny(name, layout, "training"), expected_peers)
    assert ("default unmasked" in result.times) == name.startswith("masked")


def test_jaxpool_is_not_blamed_for_an_inexact_first_call_of_pytorch(monkeypatch):
    exact, errors = functional.lp_pool2d, iter([1e-2])
    monkeypatch.setattr(functional, "lp_pool2d", lambda *args: exact(*args) + next(errors, 0))
    assert_timed(tiny("lp", "last", "forward"), ["pytorch"])


@pytest.mark.parametrize(("number", "row"), list(enumerate(GROUPS["models"])))
def test_each_model_agrees_with_flax_and_has_a_ceiling(number, row):
    row = dataclasses.replace(row, shape=(1, 3, *[64 if row.rank == 1 else 8] * row.rank))
    if row.name == "poolformer-model":
        row = dataclasses.replace(row, shape=(1, 64, 8, 8))
    result = assert_timed(Case("models", row, LAYOUTS[number % 2], "forward"), ["reduce_window"])
    assert "ceiling" in result.times


@pytest.mark.parametrize(("kind", "window"), [("max", (3, 2, 1)), ("avg", (2, 2, 0))])
def test_the_models_peer_is_the_program_that_flax_gives(kind, window):
    from flax import linen

    def flax(x):
        kernel, stride, padding = ((n, n) for n in window)
        return {"max": linen.max_pool, "avg": linen.avg_pool}[kind](
            x, kernel, stride, [padding] * 2
        )

    def ours(x):
        return models.flax_pool(Case("models", STEM, "last", "forward"), kind, x, *window)

    x = np.ones((2, 8, 8, 3), np.float32)
    first, second = (jax.jit(lambda x, f=f: f(x)).lower(x).as_text() for f in (flax, ours))
    assert first == second


def test_bytes_kept_for_the_backward_pass():
    result = measure(tiny("vgg", "last", "training"), Plan([], ["reduce_window"], 1, 1e-4))
    # reduce_window keeps its input, which is four float32 cells for each output.
    assert result.costs["reduce_window"]["kept_per_output"] == 16


@pytest.mark.parametrize(
    ("mode", "spoil"),
    [
        ("forward", lambda y: y * (1 + 1e-6)),
        ("forward", lambda y: y.at[0, 0, 0, 0].set(np.nan)),
        ("forward", lambda y: y[:1]),
        # The values are right, and the gradient is lost.
        ("training", jax.lax.stop_gradient),
    ],
)
def test_wrong_result_is_reported_and_not_timed(monkeypatch, mode, spoil):
    max_pool = jaxpool.max_pool
    monkeypatch.setattr(jaxpool, "max_pool", lambda *a, **k: spoil(max_pool(*a, **k)))
    result = measure(tiny("vgg", "last", mode), Plan(["default"], ["pytorch"], 1, 1e-4))
    assert result.failures["default"].startswith("ValueError: result ")
    assert set(result.times) == {"floor", "pytorch"}


def test_indices_are_exact_and_quantized_averages_within_one():
    values, integers = np.ones(4, np.float32), np.arange(4, dtype=np.uint8)
    with pytest.raises(ValueError, match="result 1 is off by 1"):
        check(STEM, [values, integers + 1], [values, integers])
    _, quantized = ROWS["uint8-densenet"]
    check(quantized, [integers], [integers + 1])
    with pytest.raises(ValueError, match="result 0 is off by 2"):
        check(quantized, [integers], [integers + 2])


def test_contenders_alternate_and_one_far_behind_drops_out(monkeypatch):
    clock, calls = [0.0], []
    monkeypatch.setattr(timing.time, "perf_counter", lambda: clock[0])

    def contender(name, seconds):
        def run():
            clock[0] += seconds
            calls.append(seconds)

        return Contender(name, run, read=list)

    entries = [contender("a", 1), contender("b", 3), contender("b", 2), contender("slow", 50)]
    assert timing.race(entries, rounds=2, budget=2) == {"a": 1000, "b": 2000, "slow": 50000}
    assert calls == [1, 3, 2, 50, 1, 3, 2]


def made_up_run(times, **fields):
    """Returns a run with one forward, channels-last result for each row in `times`."""
    costs = {"default": {"compile_s": 0.5, "temp_per_input": 1.0}}
    results = [
        Result(ROWS[row][0], row, "last", "forward", dict(entry), costs, "litert")
        for row, entry in times.items()
    ]
    hardware = {"platform": "cpu", "device": "a processor", "threads": 2}
    run = Run(hardware, {"jax": "1.0"}, {}, ["default"], ["litert"], [], 3, 0.1, results)
    return dataclasses.replace(run, **fields)


def cells(markdown, first):
    lines = [[cell.strip() for cell in line.split("|")[1:-1]] for line in markdown.splitlines()]
    return next(line for line in lines if line and line[0] == first)


def test_saved_run_renders_its_ratios(tmp_path):
    run = made_up_run(
        {
            "vgg": {"default": 1.0, "litert": 8.0, "reduce_window": 9.0, "floor": 0.5},
            "audio": {"default": 4.0, "litert": 3.0, "reduce_window": 2.0, "floor": 1.0},
            "masked-max": {"default": 3.0, "default unmasked": 2.0},
            "vgg-model": {"default": 2.0, "reduce_window": 8.0, "ceiling": 1.0},
            "unet-model": {"default": 2.0, "reduce_window": 2.0, "ceiling": 1.0},
            "max-batch-1": {"default": 2.0},
            "max-batch-10": {"default": 19.0},
        }
    )
    saved = tmp_path / "saved.json"
    run.save(saved)
    assert command.main(command.parse(["--render", str(saved), "--out", str(tmp_path)])) == 0
    summary = (tmp_path / "summary.md").read_text(encoding="utf-8")
    # Two cases, a geometric mean of √(8 × 0.5), their median, the lowest, and one case behind.
    assert cells(summary, "float")[3:8] == ["2", "2.00", "4.25", "0.50", "1"]
    assert cells(summary, "geometric mean")[1] == "2.00 / 4.00"
    assert cells(summary, "max-batch-1 → 10")[1] == "9.50"
    assert cells(summary.split("### Masks")[1], "masked-max")[1] == "1.50"
    full = (tmp_path / "report.md").read_text(encoding="utf-8")
    assert cells(full, "vgg")[4:10] == ["1.00", "litert 8.00", "8.00", "9.00", "0.50", "2.00"]
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")


def test_only_absent_peers_are_borrowed_and_they_are_marked():
    lender = made_up_run({"vgg": {"default": 7.0, "pytorch": 2.0, "litert": 1.0}})
    run = made_up_run({"vgg": {"default": 1.0, "litert": 3.0}}, absent=["pytorch"])
    run.borrow(lender)
    assert run.results[0].times == {"default": 1.0, "litert": 3.0, "pytorch": 2.0}
    assert "not installed: pytorch" in report.full(run)
    assert "pytorch 2.00†" in report.full(run)
    assert run.comparable(lender)
    assert not run.comparable(made_up_run({}, malloc_variables=machine.MALLOC_VARIABLES))


def test_row_filter():
    def selected(*arguments, platform="cpu"):
        cases = command.select(command.parse(list(arguments)), platform)
        return [(case.row.name, case.layout, case.mode) for case in cases]

    assert len(ROWS) == sum(map(len, GROUPS.values()))
    assert len(selected("float", "uint8")) == 13 * 4 + 3 * 2
    assert selected("yolo-*", "--layout", "first", "--mode", "training") == [
        ("yolo-sppf", "first", "training"),
        ("yolo-spp", "first", "training"),
    ]
    assert len(selected("bfloat16", platform="gpu")) == 13 * 4
    assert groups_for("gpu")["float"][0].shape == (256, 64, 112, 112)
    with pytest.raises(SystemExit, match="No row or group matches 'vg'"):
        selected("vg")


def test_command_sets_malloc_variables_and_imports_no_unwanted_peer(tmp_path):
    environment = {k: v for k, v in os.environ.items() if k not in machine.MALLOC_VARIABLES}
    arguments = "max-window-3 --layout last --mode forward --peers none --implementations xla"
    finished = subprocess.run(
        [sys.executable, "-Ximporttime", "-m", "benchmarks", *arguments.split(), "--out", tmp_path],
        cwd=Path(command.__file__).parents[1],
        env=environment,
        capture_output=True,
        text=True,
        check=True,
    )
    run = Run.load(tmp_path / "results.json")
    assert run.malloc_variables == machine.MALLOC_VARIABLES
    assert set(run.results[0].times) == {"floor", "xla"}
    imported = {line.split("|")[-1].strip() for line in finished.stderr.splitlines()}
    assert "jax" in imported
    assert not imported & {"torch", "onnxruntime", "ai_edge_litert", "matplotlib"}


@pytest.mark.parametrize("row", GROUPS["graphs"], ids=lambda row: row.name)
def test_graphs_agree_with_their_formulas(row):
    assert_timed(tiny(row.name, "last", "training"), ["formula"])


@pytest.mark.parametrize("name", ["axis-max", "eager-avg"])
def test_an_overhead_is_timed_beside_its_yardstick(name):
    group, row = ROWS[name]
    row = dataclasses.replace(row, shape=(1, 8, *[8] * row.rank))
    run = Run({"device": "", "threads": 1}, {}, {}, ["default"], [], [], 1, 1e-4)
    run.results.append(measure(Case(group, row, "last", "forward"), ALL_PEERS))
    assert set(run.results[0].times) == {"default", "default plain"}
    assert "Yardsticks" in report.compact(run)
