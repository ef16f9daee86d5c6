"""Timing contenders side by side.

Each has a process of its own, confined to its cores before any library starts a thread. They take
turns, and each keeps its best time: a shared machine's speed drifts by a third within a minute.
"""

import dataclasses
import functools
import multiprocessing
import os
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from importlib import import_module

from benchmarks.work import Floats, Runner, Work

CAN_CONFINE = hasattr(os, "sched_setaffinity")
COLUMNS = ["settings × trials × T", "ns per run-round", "compiling, s"]


@dataclasses.dataclass(frozen=True)
class Entrant:
    module: str
    work: Work
    repeats: int
    """After the first call. At least 1 for a contender that compiles in that call."""
    cores: int = 1
    copies: int = 1
    """Processes that each do the whole work at once, on cores of their own."""


@dataclasses.dataclass(frozen=True)
class Timing:
    work: Work
    seconds: float
    regret: Floats
    """(settings, trials): final regret."""
    compile_seconds: float
    """What `prepare` took, and what the first call took beyond the best."""

    @property
    def nanoseconds(self) -> float:
        """For one round of one run."""
        return 1e9 * self.seconds / self.work.rounds

    def cells(self) -> list[str]:
        """Under `COLUMNS`."""
        return [self.work.size, f"{self.nanoseconds:,.0f}", f"{self.compile_seconds:.1f}"]


def time_call(entrant: Entrant) -> Timing:
    """In this process."""
    (run, preparing), start = _prepared(entrant), time.perf_counter()
    regret = run()
    return Timing(entrant.work, time.perf_counter() - start, regret, preparing)


def race(entrants: Sequence[Entrant]) -> list[Timing]:
    with ExitStack() as stack:
        pools = [
            [stack.enter_context(process(one.cores, copy)) for copy in range(one.copies)]
            for one in entrants
        ]
        calls: list[list[Timing]] = [[] for _ in entrants]
        for turn in range(1 + max(entrant.repeats for entrant in entrants)):
            for entrant, copies, timings in zip(entrants, pools, calls, strict=True):
                if turn <= entrant.repeats:
                    futures = [pool.submit(time_call, entrant) for pool in copies]
                    timings.append(
                        max((one.result() for one in futures), key=lambda one: one.seconds)
                    )
    return [_best(timings) for timings in calls]


def in_turn(entrants: Sequence[Entrant]) -> list[Timing]:
    """One after another in a single process on one core, for when there are too many to race."""
    with process(1) as pool:
        return [_best(list(pool.map(time_call, [one] * (1 + one.repeats)))) for one in entrants]


def usable_cores() -> list[int]:
    return sorted(os.sched_getaffinity(0)) if CAN_CONFINE else [0]


@contextmanager
def process(cores: int, first: int = 0) -> Iterator[ProcessPoolExecutor]:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the processes share a GPU
    everything, confine = usable_cores(), getattr(os, "sched_setaffinity", lambda pid, cores: None)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _without_cache) as pool:
        confine(0, everything[first : first + cores])
        pool.submit(int).result()  # starts the child, which inherits the cores
        confine(0, everything)
        yield pool


def _without_cache() -> None:
    """Compiling is among what is timed."""
    os.environ["JAXBANDITS_CACHE_DIR"] = ""


@functools.cache
def _prepared(entrant: Entrant) -> tuple[Runner, float]:
    module, start = import_module(f"benchmarks.{entrant.module}"), time.perf_counter()
    return module.prepare(entrant.work), time.perf_counter() - start


def _best(calls: Sequence[Timing]) -> Timing:
    first, seconds = calls[0], min(call.seconds for call in calls)
    compiling = first.compile_seconds + first.seconds - seconds
    return dataclasses.replace(first, seconds=seconds, compile_seconds=compiling)
