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

from benchmarks.work import Runner, Timing, Work

CAN_CONFINE = hasattr(os, "sched_setaffinity")


@dataclasses.dataclass(frozen=True)
class Entrant:
    module: str
    work: Work
    repeats: int
    """After the first call, which compiles."""
    cores: int = 1
    copies: int = 1
    """Processes that each do the whole work at once, on cores of their own."""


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
                    futures = [pool.submit(_time_once, entrant) for pool in copies]
                    timings.append(
                        max((one.result() for one in futures), key=lambda one: one.seconds)
                    )
    return [dataclasses.replace(one[0], seconds=min(call.seconds for call in one)) for one in calls]


def usable_cores() -> list[int]:
    return sorted(os.sched_getaffinity(0)) if CAN_CONFINE else [0]


@contextmanager
def process(cores: int, first: int = 0) -> Iterator[ProcessPoolExecutor]:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the processes share a GPU
    everything, confine = usable_cores(), getattr(os, "sched_setaffinity", lambda pid, cores: None)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        confine(0, everything[first : first + cores])
        pool.submit(int).result()  # starts the child, which inherits the cores
        confine(0, everything)
        yield pool


@functools.cache
def _runner(entrant: Entrant) -> Runner:
    return import_module(f"benchmarks.{entrant.module}").prepare(entrant.work)


def _time_once(entrant: Entrant) -> Timing:
    run, start = _runner(entrant), time.perf_counter()
    regret = run()
    seconds = time.perf_counter() - start
    return Timing(entrant.work, seconds, seconds, regret)
