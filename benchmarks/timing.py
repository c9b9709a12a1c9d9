"""Times contenders in alternation, each within a budget."""

import gc
import statistics
import time
from collections.abc import Callable, Sequence

from benchmarks.cases import Contender

# A contender this many times slower than the best gets no further round once its budget is spent.
FAR_BEHIND = 8


def wait_until_idle(patience: float = 0.5) -> None:
    """Waits for worker threads to stop spinning.

    OpenMP and XNNPACK spin after a call in the hope of another. That is part of their speed, so it
    stays on, but it must not take a core from the next contender.
    """
    # The kernel accounts for other threads once a tick, so a shorter nap could miss them.
    nap = 0.01
    for _ in range(round(patience / nap)):
        before = time.process_time()
        time.sleep(nap)
        if time.process_time() - before < nap / 4:
            return


def _burst(run: Callable[[], object], seconds: float) -> list[float]:
    """Returns the durations of calls made back to back, at least one, for so many seconds."""
    durations = []
    end = time.perf_counter() + seconds
    while not durations or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        durations.append(time.perf_counter() - start)
    return durations


def race(contenders: Sequence[Contender], rounds: int, budget: float) -> dict[str, float]:
    """Returns the median time of a call in milliseconds, by name.

    Args:
        contenders: Each has been run before, so that none has anything left to set up.
        rounds: How often the contenders take turns.
        budget: Seconds for each contender, over all rounds.
    """
    samples: list[list[float]] = [[] for _ in contenders]
    entries = list(zip(contenders, samples, strict=True))
    running = entries
    gc.disable()
    try:
        for _ in range(rounds):
            for contender, durations in running:
                wait_until_idle()
                durations += _burst(contender.run, budget / rounds)
            best = min((min(times) for entry, times in entries if entry.read), default=0)
            running = [
                (entry, times)
                for entry, times in running
                if sum(times) < budget or min(times) < FAR_BEHIND * best
            ]
    finally:
        gc.enable()
    medians: dict[str, float] = {}
    for contender, durations in entries:
        median = 1000 * statistics.median(durations)
        medians[contender.name] = min(median, medians.get(contender.name, median))
    return medians
