"""What the settings that depart from the published algorithms save, and their cost in regret."""

from dataclasses import replace
from typing import Any

from benchmarks.table import print_table
from benchmarks.timing import COLUMNS, Entrant, race
from benchmarks.work import LINEAR, Work


def cyclic() -> bool:
    wide = replace(LINEAR, dim=50, arms=200)
    for work in (replace(wide, values=(0.995,)), wide.fewer(16, 4)):
        _compare(work, "ridge_schedule", ["constant", "cyclic"], repeats=2)
    return True


def refits() -> bool:
    work = Work("log-ucb1", (1.0,), 20, 20_000, dim=10, swept="exploration", turns=0, fresh=True)
    _compare(work, "refit_every", [1, 10, 100, 1000], repeats=0)
    return True


def _compare(work: Work, key: str, values: list[Any], repeats: int) -> None:
    """The first value is the published algorithm. All meet the same trials."""
    works = [replace(work, further=((key, value),)) for value in values]
    timings, rows = race([Entrant("product", one, repeats) for one in works]), []
    for value, timing in zip(values, timings, strict=True):
        gain = timings[0].seconds / timing.seconds
        excess = (timing.regret.mean(axis=1) / timings[0].regret.mean(axis=1)).mean() - 1
        rows.append([str(value), *timing.cells()[:2], f"{gain:.1f}×", f"{excess:+.1%}"])
    print_table([f"`{key}`", *COLUMNS[:2], "speed", "regret"], rows)
