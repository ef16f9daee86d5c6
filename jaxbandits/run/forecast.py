"""How long some tasks will take, and what would make a long job shorter."""

import dataclasses
import heapq
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from concurrent.futures import Executor

from jaxbandits.backends.devices import Machine
from jaxbandits.kernel.runtime import Monitor
from jaxbandits.plan.cutting import Task
from jaxbandits.plan.grids import Grid
from jaxbandits.run import pilot

LONG_SECONDS = 120
_WIDE = 16
"""From this order on, factoring V takes most of a round."""


@dataclasses.dataclass(frozen=True)
class Forecast:
    compilations: Mapping[Hashable, float]
    """The seconds that it took to compile each program, by `Task.compilation`."""
    run_seconds: float
    workers: int
    advice: Sequence[str]
    """Empty unless the job is long."""
    untimed: Sequence[str]
    """The labels that run on XLA, whose time is left out."""

    @property
    def compile_seconds(self) -> float:
        """The time that the workers together take to compile."""
        return _shared_out(self.compilations.values(), self.workers)

    def describe(self, seconds: float) -> str:
        workers = f"{self.workers} workers" if self.workers > 1 else "1 worker"
        lines = [f"{_in_words(seconds)} with {workers}"] if self.compilations else []
        if self.untimed:
            labels = ", ".join(self.untimed)
            lines.append(f"unknown for {labels} on XLA, until its first chunk has finished")
        return "\n".join([*lines, *self.advice])


def forecast(
    tasks: Sequence[Task], grids: Sequence[Grid], executor: Executor, machine: Machine
) -> Forecast:
    """Time the first task of each program on the executor, and scale that to the others."""
    monitor = Monitor()
    futures = {
        key: executor.submit(pilot.measure, task.chunk, monitor)
        for key, task in pilot.firsts(tasks).items()
    }
    try:
        measured = {key: future.result() for key, future in futures.items()}
    finally:
        monitor.stop()
        for future in futures.values():
            future.cancel()
    return from_timings(measured, tasks, grids, executor, machine)


def from_timings(
    measured: Mapping[Hashable, pilot.Timing | None],
    tasks: Sequence[Task],
    grids: Sequence[Grid],
    executor: Executor,
    machine: Machine,
) -> Forecast:
    timings = {key: timing for key, timing in measured.items() if timing}
    grid_of = {id(grid.recipe): grid for grid in grids}
    firsts, rounds = pilot.firsts(tasks), Counter[object]()
    for task in tasks:
        rounds[task.compilation] += task.chunk.rounds

    def seconds(task: Task) -> float:
        timing = timings.get(task.compilation, pilot.Timing(0, 0))
        return timing.run_seconds * task.chunk.rounds / firsts[task.compilation].chunk.rounds

    workers = min(getattr(executor, "_max_workers", machine.cores), machine.cores)
    on_cores, on_cards = list[float](), list[float]()
    for task in tasks:
        is_on_card = machine.platform != "cpu" and task.chunk.routes[0].uses_device
        (on_cards if is_on_card else on_cores).append(seconds(task))
    run_seconds = max(
        _shared_out(on_cores, workers), _shared_out(on_cards, min(workers, machine.devices))
    )
    advice = list[str]()
    if run_seconds >= LONG_SECONDS:
        totals = {key: sum(seconds(t) for t in tasks if t.compilation == key) for key in timings}
        key = max(totals, key=totals.__getitem__)
        grid, share = grid_of[id(firsts[key].chunk.recipe)], totals[key] / sum(totals.values())
        advice = _advice(grid, rounds[key], share)
    compilations = {key: timing.compile_seconds for key, timing in timings.items()}
    untimed = {grid_of[id(t.chunk.recipe)].label for t in tasks if t.compilation not in timings}
    return Forecast(compilations, run_seconds, workers, advice, sorted(untimed))


def _in_words(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("hours", 3600), ("minutes", 60), ("seconds", 1)):
        if seconds >= max(2 * size, 10):
            return f"about {seconds / size:,.0f} {unit}"
    return "under 10 seconds"


def _shared_out(durations: Iterable[float], workers: int) -> float:
    """When the last ends, if each begins as soon as a worker is free."""
    ends = [0.0] * workers
    for duration in durations:
        heapq.heapreplace(ends, ends[0] + duration)
    return max(ends)


def _advice(grid: Grid, rounds: int, share: float) -> list[str]:
    problem = grid.recipe.problem
    width, runs = problem.dim // problem.blocks, rounds // problem.horizon
    lines = [
        f"{share:.0%} of the time goes to {grid.label}: {runs:,} runs of {problem.horizon:,} "
        f"rounds, with {problem.arm_count:,} arms of {width:,} features. Fewer trials or swept "
        "values take less, and --shard or --scheduler spreads the work over machines."
    ]
    if history := grid.recipe.history_read:
        lines.append(
            f"Each refit passes over up to {history:,} past rounds. A larger refit_every, such as "
            "100, refits less often."
        )
    if "could_cycle" in grid.recipe.costs and width >= _WIDE:
        lines.append(
            f"Each round factors V anew, at a cost that grows as {width:,}³. With "
            f'ridge_schedule = "cyclic" it grows as {width:,}².'
        )
    return lines
