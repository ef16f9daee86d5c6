"""Time jaxbandits beside a NumPy loop and straightforward JAX, on the same work and cores.

Exits with 1 if a contender's regret differs from the product's.
"""

import argparse
import platform
import re
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.table import print_table
from benchmarks.timing import CAN_CONFINE, Entrant, process, race, usable_cores
from benchmarks.work import Timing, Work, discounts

LINEAR = Work("lb-weight-ucb", discounts(64), trials=20)
LOGISTIC = Work("glb-weight-ucb", discounts(64), trials=20)
MOST_STANDARD_ERRORS = 4

_NAMES = {"product": "jaxbandits", "plain_jax": "straightforward JAX", "numpy_loop": "NumPy loop"}
_COLUMNS = ["settings × trials × T", "ns per run-round", "compiling, s"]


def baselines() -> bool:
    """On one core, or one GPU. The slow contenders get fewer runs."""
    rows, agree = [], True
    for work, for_jax, repeats in ((LINEAR, LINEAR, 5), (LOGISTIC, LOGISTIC.fewer(8, 2), 1)):
        entrants = [
            Entrant("product", work, 5),
            Entrant("plain_jax", for_jax, repeats),
            Entrant("numpy_loop", work.fewer(8, 2), 0),
        ]
        timings = race(entrants)
        for entrant, timing in zip(entrants, timings, strict=True):
            gap, errors = regret_gap(timings[0], timing)
            agree &= abs(errors) < MOST_STANDARD_ERRORS
            ratio = f"{timing.nanoseconds / timings[0].nanoseconds:,.1f}×"
            check = "" if timing is timings[0] else f"{gap:+.1%} ({errors:+.1f} s.e.)"
            rows.append([work.policy, _NAMES[entrant.module], *_cells(timing), ratio, check])
    print_table(["policy", "contender", *_COLUMNS, "time over ours", "regret against ours"], rows)
    return agree


def growth() -> bool:
    """Ten times the work. With ten turns, θ moves as fast as before."""
    rows, longer, fewer = [], {"horizon": 60_000, "turns": 10}, replace(LOGISTIC, trials=5)
    for works in (
        [LINEAR, replace(LINEAR, trials=200), replace(LINEAR, **longer)],
        [fewer, replace(fewer, **longer), replace(fewer, horizon=60_000)],
    ):
        timings = race([Entrant("product", work, 2) for work in works])
        rows += [
            [
                one.work.policy,
                f"{one.work.turns:g}",
                *_cells(one),
                f"{one.seconds / timings[0].seconds:.1f}×",
            ]
            for one in timings
        ]
    print_table(["policy", "turns", *_COLUMNS, "time over the first"], rows)
    return True


def cores() -> bool:
    """One core against two, and against all; the regrets must be the same bits. Two unconnected
    processes, each doing all of the work, show what the machine's second core is worth."""
    work, available = replace(LINEAR, trials=192), len(usable_cores())
    two = min(2, available)
    entrants = {
        str(count): Entrant("product", work, 5, count) for count in sorted({1, two, available})
    }
    entrants[f"{two}, unconnected"] = Entrant("product", work, 5, copies=two)
    timings, rows = race(list(entrants.values())), []
    for (name, entrant), timing in zip(entrants.items(), timings, strict=True):
        speed = entrant.copies * timings[0].seconds / timing.seconds
        rows.append([name, *_cells(timing), f"{speed:.2f}×"])
    print_table(["cores", *_COLUMNS, "speed over one core"], rows)
    return all(np.array_equal(timing.regret, timings[0].regret) for timing in timings)


def adaptive() -> bool:
    """What it costs to learn γ: over a grid of settings, and over trials alone."""
    rows = []
    for work in (LINEAR, replace(LINEAR, gammas=(0.99,), trials=256)):
        timings = race(
            [Entrant("product", one, 4) for one in (work, replace(work, policy="auto-weight-ucb"))]
        )
        rows += [
            [one.work.policy, *_cells(one), f"{one.seconds / timings[0].seconds:.1f}×"]
            for one in timings
        ]
    print_table(["policy", *_COLUMNS, "time over the first"], rows)
    return True


SECTIONS: dict[str, Callable[[], bool]] = {
    "baselines": baselines,
    "growth": growth,
    "cores": cores,
    "adaptive": adaptive,
}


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


def _machine() -> str:
    import jax

    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    processor = model[1] if model else platform.processor()
    confined = "" if CAN_CONFINE else " (all cores: this system cannot confine a process)"
    return f"{processor}{confined}; jax {jax.__version__} on {jax.devices()[0].device_kind}"


def _cells(timing: Timing) -> list[str]:
    work = timing.work
    size = f"{len(work.gammas)} × {work.trials} × {work.horizon:,}"
    return [size, f"{timing.nanoseconds:,.0f}", f"{timing.first_seconds - timing.seconds:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--only", choices=SECTIONS, action="append", help="run just this section")
    names = parser.parse_args().only or SECTIONS
    with process(1) as pool:
        print(pool.submit(_machine).result(), end="\n\n")
    if failed := [name for name in names if not SECTIONS[name]()]:
        sys.exit(f"the regrets do not agree in: {', '.join(failed)}")
