"""The product against itself: more cores, and dearer policies."""

from dataclasses import replace

import numpy as np

from benchmarks.table import print_table
from benchmarks.timing import COLUMNS, Entrant, race, usable_cores
from benchmarks.work import LINEAR, LOGISTIC

_DEFAULTS = replace(LOGISTIC, radius=5, swept="exploration", values=(1.0,))
_RESTARTED = replace(_DEFAULTS, policy="glb-restart-ucb")
_NEAR_ONE = tuple(np.linspace(0.9, 1.1, 8).tolist())

_PROJECTING = [
    (
        replace(LOGISTIC, radius=5, trials=5),
        replace(_RESTARTED, values=_NEAR_ONE, periods=(*range(13, 21),), trials=5),
    ),
    (_DEFAULTS, _RESTARTED),
]
"""The default period is 17, which has only a few whole neighbours: `exploration` fills the grid."""


def cores() -> bool:
    """One core against two, and against all; the regrets must be the same bits. Two unconnected
    processes, each doing all of the work, show what the machine's second core is worth."""
    work, available = replace(LINEAR, trials=192), len(usable_cores())
    two = min(2, available)
    entrants = {
        str(count): Entrant("product", work, 2, count) for count in sorted({1, two, available})
    }
    entrants[f"{two}, unconnected"] = Entrant("product", work, 2, copies=two)
    timings, rows = race(list(entrants.values())), []
    for (name, entrant), timing in zip(entrants.items(), timings, strict=True):
        speed = entrant.copies * timings[0].seconds / timing.seconds
        rows.append([name, *timing.cells(), f"{speed:.2f}×"])
    print_table(["cores", *COLUMNS, "speed over one core"], rows)
    return all(np.array_equal(timing.regret, timings[0].regret) for timing in timings)


def adaptive() -> bool:
    """What it costs to learn γ, and to learn everything."""
    rows = []
    for dim, arms, trials in ((2, 50, 1024), (5, 10, 512), (10, 50, 128), (20, 30, 64)):
        work = replace(LINEAR, values=(0.99,), trials=trials, dim=dim, arms=arms)
        learning = replace(work, policy="auto-weight-ucb", swept="exploration")  # it has no γ
        works = work, learning, replace(work, policy="auto-ucb", swept="")
        timings = race([Entrant("product", one, 2) for one in works])
        for one in timings:
            ratio = one.seconds / timings[0].seconds
            rows.append([one.work.policy, f"{dim}, {arms}", *one.cells(), f"{ratio:.1f}×"])
    print_table(["policy", "d, arms", *COLUMNS, "time over the first"], rows)
    return True


def projection() -> bool:
    """At S = 5, glb-restart-ucb projects in most rounds, and glb-weight-ucb almost never."""
    rows = []
    for works, repeats in zip(_PROJECTING, (1, 2), strict=True):
        weighted, restarted = race([Entrant("product", work, repeats) for work in works])
        ratio = restarted.seconds / weighted.seconds
        rows += [
            [weighted.work.policy, *weighted.cells(), "1.0×"],
            [restarted.work.policy, *restarted.cells(), f"{ratio:.1f}×"],
        ]
    print_table(["policy", *COLUMNS, "time over the first"], rows)
    return True
