"""Handing tasks to an executor, and taking their parts back."""

import dataclasses
import math
import time
from collections import deque
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    Executor,
    Future,
    ThreadPoolExecutor,
    wait,
)
from contextlib import contextmanager
from typing import Any

from jaxbandits.kernel.runtime import Monitor
from jaxbandits.plan.chunk import compute
from jaxbandits.plan.cutting import Task
from jaxbandits.run import pilot
from jaxbandits.run.progress import QUIET_SECONDS
from jaxbandits.store.parts import Part

_IN_FLIGHT = 4096
"""The most tasks that are handed out at once. More would swamp a cluster's scheduler."""
_SECONDS_BETWEEN_LOOKS = 0.25


def execute(
    tasks: Sequence[Task],
    executor: Executor,
    advance: Callable[[int], object],
    timings: dict[Hashable, pilot.Timing | None] | None = None,
) -> Generator[tuple[Task, Part], None, None]:
    """Yield each task with its part, as they finish, and `advance` by the rounds that are played.

    To fill `timings`, the first task of each compilation goes ahead as its pilot. A long one is
    stopped once it is timed, and begun again later. A short one is played just once.

    Closing the iterator cancels what has not begun, and stops the kernels of this process.
    """
    firsts = [] if timings is None else list(pilot.firsts(tasks).values())
    pilots, deadline = set(firsts), time.time() + QUIET_SECONDS
    waiting = deque([*firsts, *(task for task in tasks if task not in pilots)])
    running: dict[Future[Any], tuple[Task, Monitor]] = {}
    compiled_ahead, finished_rounds, reported = dict[Task, float](), 0, 0
    try:
        while waiting or running:
            # A pilot that is stopped must not find all the other tasks in the queue before it.
            room = max(len(pilots), getattr(executor, "_max_workers", 0)) if pilots else _IN_FLIGHT
            while waiting and len(running) < room:
                task, monitor = waiting.popleft(), Monitor()  # another process gets a copy of it
                if task in pilots:
                    future: Future[Any] = executor.submit(
                        pilot.measure, task.chunk, monitor, deadline, compute
                    )
                else:
                    future = executor.submit(compute, task.chunk, monitor)
                running[future] = task, monitor
            done = wait(running, _SECONDS_BETWEEN_LOOKS, return_when=FIRST_COMPLETED).done
            done |= {future for future in running if future.cancelled()}  # which `wait` may miss
            for future in sorted(done, key=_has_failed):  # failures last, so that no part is lost
                (task, _), part = running.pop(future), future.result()
                if timings is not None and task in pilots:
                    pilots.remove(task)
                    timing = timings[task.compilation] = part
                    if (part := timing and timing.part) is None:
                        compiled_ahead[task] = timing.compile_seconds if timing else 0
                        waiting.appendleft(task)
                        continue
                seconds = part.compile_seconds + compiled_ahead.pop(task, 0)
                yield task, dataclasses.replace(part, compile_seconds=seconds)
                finished_rounds += task.chunk.rounds
            begun = [(task, monitor.steps) for task, monitor in running.values() if monitor.steps]
            played = finished_rounds + sum(int(n * math.prod(t.chunk.shape)) for t, n in begun)
            advance(played - reported)
            reported = played
    except BrokenExecutor:
        running.clear()  # they fail too, and cancelling one meanwhile can hang a process pool
        raise
    finally:
        for future, (_, monitor) in running.items():
            future.cancel()
            monitor.stop()


@contextmanager
def local_threads(workers: int) -> Iterator[Executor]:
    """Compiled code releases the GIL, so threads fill the cores and share their compilations."""
    executor = ThreadPoolExecutor(workers, thread_name_prefix="jaxbandits")
    try:
        yield executor
    finally:
        executor.shutdown(wait=False, cancel_futures=True)


def _has_failed(future: Future[Any]) -> bool:
    return future.cancelled() or future.exception() is not None
