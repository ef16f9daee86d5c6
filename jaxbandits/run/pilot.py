"""Timing a chunk on the kernel, which counts its rounds and can be stopped. XLA does neither."""

import dataclasses
import functools
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxbandits.backends import probation
from jaxbandits.estimators.history import page_rows
from jaxbandits.kernel.runtime import Monitor
from jaxbandits.plan.chunk import Chunk, compute, constants_of
from jaxbandits.plan.cutting import Task
from jaxbandits.store.parts import Part

_SHARE = 0.03
"""A pilot lasts this share of its chunk's estimated time, within the limits below."""
_SHORTEST, _LONGEST, _LONGEST_IF_SLOWING = 0.05, 1.0, 10.0
_ALWAYS_FINISHED = 0.25
"""A chunk of fewer seconds is not worth stopping and beginning again."""
_SECONDS_BETWEEN_LOOKS = 0.01


class Timing(NamedTuple):
    compile_seconds: float
    run_seconds: float
    part: Part | None = None
    """The chunk's result, unless it was stopped."""


class Laps:
    """The times at which a chunk reached some rounds, and what they imply for the whole."""

    def __init__(self, horizon: int, history: int) -> None:
        """A round passes over up to `history` stored rounds, and so slows as those fill up."""
        self.horizon, self.history = horizon, history
        self.rounds, self.seconds = list[int](), list[float]()
        self.vectors = 1
        """The kernel plays the horizon for this many groups of runs, one after another."""

    def add(self, rounds: int, seconds: float) -> None:
        if rounds > max(self.rounds, default=0):
            self.rounds.append(rounds)
            self.seconds.append(seconds)

    def suffice(self) -> bool:
        if len(self.rounds) < 2:
            return False
        longest = _LONGEST_IF_SLOWING if self.history else _LONGEST
        wanted = min(max(_SHARE * self.estimated_seconds(), _SHORTEST), longest)
        return self.seconds[-1] - self.seconds[0] >= wanted

    def estimated_seconds(self) -> float:
        """Fit a cost for each round and one for each stored round that is read, and extrapolate."""
        work = self._work(np.array([*self.rounds, self.vectors * self.horizon])).astype(float)
        done, left = work[:-1] - work[0], work[-1] - work[-2]
        seconds = np.subtract(self.seconds, self.seconds[0])
        by_round, by_row = np.diag(seconds[-1] / np.maximum(done[-1], 1))
        if not self.history:
            costs = by_round
        elif self.rounds[-1] < 3 * page_rows(self.history):  # too early to tell the two apart
            costs = by_row
        else:
            costs = np.linalg.lstsq(done, seconds)[0]
            costs = by_row if costs[0] < 0 else by_round if costs[1] < 0 else costs
        return self.seconds[-1] + float(left @ costs)

    def _work(self, rounds: NDArray[np.int64]) -> NDArray[Any]:
        """(len(rounds), 2): the rounds played and the stored rounds read, up to each point."""
        ends = np.arange(0, self.history, page_rows(max(self.history, 1)))

        def pages(within: Any) -> Any:
            return np.maximum(np.subtract.outer(within, ends), 0).sum(axis=-1)

        whole, rest = np.divmod(rounds, self.horizon)
        return np.stack([rounds, whole * pages(self.horizon) + pages(rest)], axis=1)


def firsts(tasks: Sequence[Task]) -> dict[Hashable, Task]:
    """The first task of each compilation, which is timed for all of them."""
    found = dict[Hashable, Task]()
    for task in tasks:
        found.setdefault(task.compilation, task)
    return found


def measure(
    chunk: Chunk,
    monitor: Monitor,
    deadline: float = 0,
    compute: Callable[[Chunk, Monitor], Part] = compute,
) -> Timing | None:
    """Compile a chunk, which then need not be done again, and find how long it takes.

    It is played to its end if that is quick, or is expected before the `deadline` on the clock.
    """
    start, route = time.perf_counter(), chunk.routes[0]
    if route.backend != "kernel" or (route.is_on_probation and not probation.has_passed()):
        return None
    patience = max(deadline - time.time(), _ALWAYS_FINISHED)
    with suppress(Exception):  # the run itself will report it, or fall back on XLA
        chunk = dataclasses.replace(chunk, constants=constants_of(chunk, monitor), routes=[route])
        preparing = time.perf_counter() - start
        laps = Laps(chunk.recipe.horizon, chunk.recipe.history_read)
        timing = _watch(functools.partial(compute, chunk), laps, patience, monitor)
        return timing._replace(run_seconds=preparing + timing.run_seconds)
    return None


def _watch(
    compute: Callable[[Monitor], Part], laps: Laps, patience: float, outer: Monitor
) -> Timing:
    monitor, start = Monitor(), time.perf_counter()
    with ThreadPoolExecutor(1) as thread:
        future, compiling = thread.submit(compute, monitor), 0.0
        try:
            while not wait([future], _SECONDS_BETWEEN_LOOKS).done:
                outer.raise_if_stopped()
                laps.vectors, seconds = monitor.vectors, time.perf_counter() - start
                compiling = compiling if monitor.steps else seconds
                laps.add(round(monitor.steps * laps.vectors), seconds - compiling)
                if laps.suffice() and laps.estimated_seconds() > patience:
                    break
        finally:
            monitor.stop()
        try:
            part = future.result()
        except CancelledError:
            return Timing(compiling, laps.estimated_seconds())
        return Timing(part.compile_seconds, part.run_seconds, part)
