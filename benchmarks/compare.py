"""The product against other contenders, on one core or one GPU. The slow ones get fewer runs."""

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec

import numpy as np

from benchmarks.table import print_table
from benchmarks.timing import COLUMNS, Entrant, Timing, process, race
from benchmarks.work import LINEAR, LOGISTIC, path_lengths

MOST_STANDARD_ERRORS = 4
NAMES = {
    "product": "jaxbandits",
    "product_on_xla": 'backend = "xla"',
    "live_agent": "jaxbandits.Agent",
    "plain_jax": "straightforward JAX",
    "numpy_loop": "NumPy loop",
    "bayesian": "bayesianbandits",
    "c_kernel": "C kernel",
    "cuda_kernel": "CUDA kernel",
}

Heat = tuple[str, Sequence[Entrant]]
"""Its name, and its entrants from ours onwards."""


def baselines() -> bool:
    entrants = [
        Entrant("product", LINEAR, 4),
        Entrant("plain_jax", LINEAR, 2),
        Entrant("numpy_loop", LINEAR.fewer(8, 2), 0),
        Entrant("bayesian", LINEAR.fewer(4, 2), 0),
        Entrant("c_kernel", LINEAR, 4),
    ]
    return _report([(LINEAR.policy, entrants)])


def backends() -> bool:
    """The kernel, which is the default, against the same trace on XLA."""
    paper = {"values": (1.0,), "swept": "exploration"}
    works = [
        *(replace(work, **paper) for work in (LINEAR, LOGISTIC)),
        replace(LINEAR, policy="master-oful", **paper),
        replace(LINEAR, trials=5),
        replace(LOGISTIC, trials=5),
    ]
    return _report(
        (work.policy, [Entrant("product", work, 4), Entrant("product_on_xla", work, 1)])
        for work in works
    )


def card() -> bool:
    """Sweeps that are wide enough to fill a GPU, and one that is not."""
    with process(1) as pool:
        if pool.submit(_platform).result() == "cpu":
            print("Skipped: JAX has no GPU here.\n")
            return True
    wide = replace(LINEAR, trials=3200)
    rivals = {
        wide: ["cuda_kernel", "product_on_xla", "plain_jax"],
        replace(wide, dim=10, trials=1024): ["cuda_kernel", "plain_jax"],
        replace(LOGISTIC, trials=1024): ["product_on_xla"],  # plain JAX would keep every round
        LINEAR.fewer(1, 20): ["product_on_xla", "plain_jax"],
    }
    return _report(
        (
            f"{work.policy}, d = {work.dim}",
            [Entrant("product", work, 2), *(Entrant(module, work, 1) for module in modules)],
        )
        for work, modules in rivals.items()
    )


def _platform() -> str:
    import jax

    return jax.default_backend()


def sweeps() -> bool:
    """Grids whose runs share less: each has its own arms, or its own path of θ."""
    works = {
        "trials": replace(LINEAR, values=(0.99,), trials=1024),
        "P_T": replace(LINEAR, swept="path_length", values=path_lengths(64)),
    }
    return _report(
        (f"over {name}", [Entrant("product", work, 2), Entrant("plain_jax", work, 1)])
        for name, work in works.items()
    )


def dimensions() -> bool:
    works = [
        *(replace(LINEAR, dim=dim, trials=trials) for dim, trials in ((5, 20), (10, 10), (20, 4))),
        replace(LINEAR.fewer(16, 2), dim=50, arms=200),
    ]
    return _report(
        (
            f"d = {work.dim}, {work.arms} arms",
            [
                Entrant("product", work, 2),
                Entrant("c_kernel", work, 2),
                Entrant("plain_jax", work.fewer(8 if work.dim == 50 else 32, 2), 0),
            ],
        )
        for work in works
    )


def logistic() -> bool:
    return _report(
        (work.policy, [Entrant("product", work, 1), Entrant("plain_jax", work.fewer(4, 2), 0)])
        for work in (LOGISTIC, replace(LOGISTIC, policy="scb-weight-ucb"))
    )


def agent() -> bool:
    """A decision is a choice and an update, called from Python. Both meet the same trials."""
    works = [replace(LINEAR, values=(0.99,), trials=4, dim=dim) for dim in (2, 20)]
    return _report(
        (
            (f"d = {work.dim}", [Entrant("live_agent", work, 1), Entrant("bayesian", work, 0)])
            for work in works
        ),
        per_decision=True,
    )


def regret_gap(ours: Timing, theirs: Timing) -> tuple[float, float]:
    """Their mean regret less ours, on the settings that they ran: relative, and in standard errors.

    Each setting is weighted by the inverse of the spread there, so that noisy ones do not hide a
    gap. The trials are the independent units, since the settings of one trial may share its arms.
    """
    mine = ours.regret[[ours.work.values.index(value) for value in theirs.work.values]]
    # Both sides' trials estimate the spread, since either may have only a few.
    residuals = np.hstack([one - one.mean(axis=1, keepdims=True) for one in (mine, theirs.regret)])
    weights = 1 / residuals.std(axis=1)
    a, b = weights @ mine, weights @ theirs.regret
    error = (weights @ residuals).std(ddof=2) * np.sqrt(1 / len(a) + 1 / len(b))
    return float(b.mean() / a.mean() - 1), float((b.mean() - a.mean()) / error)


def obstacle(module: str) -> str | None:
    """Why a contender cannot run here, if it cannot."""
    if module == "bayesian" and find_spec("bayesianbandits") is None:
        return "it is not installed; the `bench` extra has it"
    if module == "c_kernel" and shutil.which("cc") is None:
        return "there is no C compiler named `cc`"
    if module == "cuda_kernel" and import_module("benchmarks.cuda_kernel").nvcc() is None:
        return "there is no `nvcc`"
    return None


def _report(heats: Iterable[Heat], per_decision: bool = False) -> bool:
    rows, agree = [], True
    for name, entrants in heats:
        present = [entrant for entrant in entrants if _can_run(entrant.module)]
        timings = race(present)
        for entrant, timing in zip(present, timings, strict=True):
            gap, errors = regret_gap(timings[0], timing)
            agree &= abs(errors) < MOST_STANDARD_ERRORS
            check = "" if entrant is entrants[0] else f"{gap:+.1%} ({errors:+.1f} s.e.)"
            ratio = timing.nanoseconds / timings[0].nanoseconds
            size, cost, compiling = timing.cells()
            cost = f"{timing.nanoseconds / 1000:,.1f}" if per_decision else cost
            times = f"{ratio:,.{1 if ratio >= 1 else 2}f}×"
            rows.append([name, NAMES[entrant.module], size, cost, compiling, times, check])
    size, cost, compiling = COLUMNS
    columns = [size, "µs per decision" if per_decision else cost, compiling, "time over ours"]
    print_table(["work", "contender", *columns, "regret against ours"], rows)
    return agree


def _can_run(module: str) -> bool:
    if reason := obstacle(module):
        print(f"Skipped {NAMES[module]}: {reason}.\n")
    return reason is None
