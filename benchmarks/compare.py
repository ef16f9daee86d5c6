"""Time jaxbandits beside a NumPy loop and straightforward JAX, on the same work and cores.

Each measurement is a fresh process, confined to its cores before JAX starts. Exits with 1 if a
contender's regret differs from the product's.
"""

import argparse
import dataclasses
import multiprocessing
import os
import platform
import re
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.work import Timing, Work, discounts

LINEAR = Work("lb-weight-ucb", discounts(64), trials=20)
LOGISTIC = Work("glb-weight-ucb", discounts(64), trials=20)
REPEATS = 5
MOST_STANDARD_ERRORS = 4


def baselines() -> bool:
    """On one core, or one GPU."""
    rows, agree = [], True
    for work, for_jax, for_numpy, repeats in (
        (LINEAR, LINEAR, LINEAR.fewer(8, 4), 3),
        (LOGISTIC, LOGISTIC.fewer(8, 4), LOGISTIC.fewer(8, 2), 1),
    ):
        ours = measure("product", 1, work, REPEATS)
        timings = {
            "jaxbandits": ours,
            "straightforward JAX": measure("plain_jax", 1, for_jax, repeats),
            "NumPy loop": measure("numpy_loop", 1, for_numpy),
        }
        for name, timing in timings.items():
            gap, errors = regret_gap(ours, timing)
            agree &= abs(errors) < MOST_STANDARD_ERRORS
            ratio = f"{timing.nanoseconds / ours.nanoseconds:,.1f}×"
            check = "" if timing is ours else f"{gap:+.1%} ({errors:+.1f} s.e.)"
            rows.append([work.policy, name, *_cells(timing), ratio, check])
    _table(["policy", "contender", *_COLUMNS, "time over ours", "regret against ours"], rows)
    return agree


def growth() -> bool:
    """The cost of a round when there is ten times as much to do."""
    rows = []
    for work, changes in (
        (LINEAR, [{"trials": 200}, {"horizon": 60_000}]),
        (LOGISTIC, [{"horizon": 60_000}]),
    ):
        base = measure("product", 1, work, REPEATS)
        larger = [measure("product", 1, dataclasses.replace(work, **one), 2) for one in changes]
        rows += [
            [work.policy, *_cells(one), f"{one.seconds / base.seconds:.2f}×"]
            for one in (base, *larger)
        ]
    _table(["policy", *_COLUMNS, "time over the first"], rows)
    return True


def cores() -> bool:
    """One core against two, and against all."""
    work, available = dataclasses.replace(LINEAR, trials=200), len(_cores())
    counts = sorted({1, min(2, available), available})
    timings = {count: measure("product", count, work, 3) for count in counts}
    rows = [
        [str(count), *_cells(timing), f"{timings[1].seconds / timing.seconds:.2f}×"]
        for count, timing in timings.items()
    ]
    _table(["cores", *_COLUMNS, "speed over one core"], rows)
    return all(np.array_equal(timing.regret, timings[1].regret) for timing in timings.values())


SECTIONS: dict[str, Callable[[], bool]] = {"baselines": baselines, "growth": growth, "cores": cores}


def regret_gap(ours: Timing, theirs: Timing) -> tuple[float, float]:
    """Their mean regret less ours, on the γ that they ran: relative, and in standard errors.

    Each γ is weighted by the inverse of our spread there, so that noisy ones do not hide a gap.
    The trials are the independent units, since the γ of one trial may share its arms.
    """
    mine = ours.regret[[ours.work.gammas.index(gamma) for gamma in theirs.work.gammas]]
    weights = 1 / mine.std(axis=1, ddof=1)
    a, b = weights @ mine, weights @ theirs.regret
    error = a.std(ddof=1) * np.sqrt(1 / len(a) + 1 / len(b))
    return float(b.mean() / a.mean() - 1), float((b.mean() - a.mean()) / error)


def measure(contender: str, core_count: int, *arguments: Any) -> Timing:
    return _in_process(core_count, _measure, contender, *arguments)


def _in_process(core_count: int, function: Callable[..., Any], *arguments: Any) -> Any:
    everything, confine = _cores(), getattr(os, "sched_setaffinity", lambda process, cores: None)
    confine(0, everything[:core_count])  # the child inherits it, before any library starts threads
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(function, *arguments).result()
    finally:
        confine(0, everything)


def _measure(contender: str, *arguments: Any) -> Timing:
    return import_module(f"benchmarks.{contender}").measure(*arguments)


def _cores() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return [0]


def _machine() -> str:
    import jax

    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    processor = model[1] if model else platform.processor()
    confined = "" if hasattr(os, "sched_setaffinity") else " (this system cannot confine a process)"
    return f"{processor}{confined}; jax {jax.__version__} on {jax.devices()[0].device_kind}"


_COLUMNS = ["γ × trials × T", "ns per run-round", "compile, s"]


def _cells(timing: Timing) -> list[str]:
    work = timing.work
    size = f"{len(work.gammas)} × {work.trials} × {work.horizon:,}"
    return [size, f"{timing.nanoseconds:,.0f}", f"{timing.compile_seconds:.1f}"]


def _table(header: list[str], rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in (header, ["-" * width for width in widths], *rows):
        print("|", " | ".join(map(str.ljust, row, widths)), "|")
    print(flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--only", choices=SECTIONS, action="append", help="run just this section")
    names = parser.parse_args().only or SECTIONS
    print(_in_process(1, _machine), end="\n\n")
    failed = [name for name in names if not SECTIONS[name]()]
    if failed:
        sys.exit(f"the regrets do not agree in: {', '.join(failed)}")
