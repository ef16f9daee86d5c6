"""Users' files at real sizes, as whole commands on all cores, beside Vowpal Wabbit."""

import csv
import re
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from benchmarks.commands import COMMAND, Usage, python, scratch
from benchmarks.table import print_table

_FOUR_GAMMAS = """
trials = 1

[environment]
data = { kind = "labelled", path = "rows.csv", label = "label", time = "time" }

[[policy]]
name = "lb-weight-ucb"
gamma = [0.999, 0.9999, 0.99999, 1]
exploration = 0.1
"""
_LEARNING_RATES = (0.05, 0.15, 0.5, 1.5)


def against_vowpal_wabbit(rows: int = 1_000_000, features: int = 20, classes: int = 3) -> bool:
    """Four settings each. Each reads its own text format, and we start with an empty cache."""
    with scratch() as folder:
        write_rows(folder / "rows.csv", rows, features, classes)
        (file := folder / "labelled.toml").write_text(_FOUR_GAMMAS)
        ours = python(folder, *COMMAND, "run", file, "--out", folder / "out")
        table = [["`jaxbandits run`, 4 γ", *_cells([ours]), f"{_best_reward(folder):.3f}"]]
        if find_spec("vowpalwabbit"):
            options = "--data", _as_vowpal_wabbit(folder / "rows.csv"), "--cbify", str(classes)
            passes = [
                python(folder, "-m", "vowpalwabbit", *options, "--learning_rate", str(rate))
                for rate in _LEARNING_RATES
            ]
            loss = min(float(re.findall(r"average loss = (\S+)", one.stderr)[0]) for one in passes)
            table.append(["Vowpal Wabbit, 4 passes", *_cells(passes), f"{1 - loss:.3f}"])
        else:
            print("Skipped Vowpal Wabbit: it is not installed; the `bench` extra has it.\n")
    size = f"{rows:,} rows, {features} features, {classes} classes"
    print_table([size, "seconds", "peak memory, MB", "best reward"], table)
    return True


def first_experiments() -> bool:
    """`init --data`, and then `run` on the sweep that it wrote."""
    table = []
    for rows, features, arms, is_log in [(4000, 21, 40, False), (10_000, 100, 10, True)]:
        with scratch() as folder:
            write_rows(data := folder / "rows.csv", rows, features, arms, is_log)
            usages = [
                python(folder, *COMMAND, "init", folder / "first.toml", "--data", data),
                python(folder, *COMMAND, "run", folder / "first.toml", "--out", folder / "out"),
            ]
        kind = "actions, logged" if is_log else "classes"
        table.append([f"{rows:,} rows, {features} features, {arms} {kind}", *_cells(usages)])
    print_table(["`init`, then `run`", "seconds", "peak memory, MB"], table)
    return True


def write_rows(path: Path, count: int, features: int, arms: int, is_log: bool = False) -> None:
    """Classes whose weights drift, or a uniform logger's guesses at them."""
    rng, block = np.random.default_rng(0), 10_000  # a child's peak memory starts at its parent's
    early, late = rng.normal(size=(2, features, arms))
    last = ["action", "reward", "propensity"] if is_log else ["label"]
    with path.open("w") as file:
        print("time", *(f"x{i}" for i in range(features)), *last, sep=",", file=file)
        for start in range(0, count, block):
            times = np.arange(start, min(start + block, count))
            x, share = rng.normal(size=(len(times), features)), times[:, None] / count
            scores = (1 - share) * (x @ early) + share * (x @ late)
            columns = [np.argmax(scores + rng.gumbel(size=scores.shape), axis=1)]
            if is_log:
                guesses = rng.integers(arms, size=len(times))
                columns = [guesses, guesses == columns[0], np.full(len(times), 1 / arms)]
            formats = ["%d", *["%.4f"] * features, *["%g"] * len(columns)]
            np.savetxt(file, np.column_stack([times, x, *columns]), formats, ",")


def _as_vowpal_wabbit(path: Path) -> Path:
    with path.open() as source, (target := path.with_suffix(".vw")).open("w") as file:
        rows = csv.reader(source)
        names = next(rows)[1:-1]
        for _, *values, label in rows:
            print(int(label) + 1, "|", *map(":".join, zip(names, values, strict=True)), file=file)
    return target


def _best_reward(folder: Path) -> float:
    with (folder / "out/summary.csv").open() as file:
        return max(float(row["reward_mean"]) for row in csv.DictReader(file))


def _cells(usages: list[Usage]) -> list[str]:
    seconds, peak = sum(one.seconds for one in usages), max(one.peak_bytes for one in usages)
    return [f"{seconds:.0f}", f"{peak / 1e6:,.0f}"]
