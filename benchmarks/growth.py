"""Whether a round of any built-in policy costs more in a long run than its algorithm needs."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import jax

import jaxbandits as jb
from benchmarks.table import print_table
from benchmarks.timing import process
from jaxbandits.policies.base import resolve
from jaxbandits.policies.registry import ALGORITHMS

FACTOR = 10
SLACK = 2
"""It allows for the clock's noise, for the caches, and for work that grows as ln T."""
TRIALS, CALLS = 8, 3


class Case(NamedTuple):
    policy: str
    horizon: int
    """The shorter one."""
    fresh: bool = False
    delay: int = 0

    @property
    def world(self) -> dict[str, Any]:
        arms, drift = {"count": 4, "fresh": self.fresh}, {"kind": "piecewise", "changes": 4}
        return {"reward": "bernoulli", "arms": arms, "drift": drift, "delay": self.delay}

    @property
    def horizons(self) -> tuple[int, int]:
        return self.horizon, FACTOR * self.horizon


def growth(names: Sequence[str] = tuple(ALGORITHMS)) -> bool:
    """The world is small, so that a cost which grows with T has little to hide behind."""
    rows, excessive = [], []
    with process(1) as pool:
        for case in pool.submit(cases, names).result():
            (short, long), needed = pool.submit(_measured, case).result()
            row = [f"`{case.policy}`", "fresh" if case.fresh else "fixed", str(case.delay)]
            row += [f"{case.horizon:,}", f"{1e9 * short:,.0f}", f"{1e9 * long:,.0f}"]
            rows.append([*row, f"{long / short:.1f}×", f"{needed:.1f}×"])
            if long / short > SLACK * needed:
                excessive.append(rows[-1])
    header = [
        "policy",
        "arms",
        "delay",
        "T",
        "ns per run-round",
        f"at {FACTOR}T",
        "growth",
        "needed",
    ]
    print_table(header, rows)
    print(f"{len(excessive)} of these grow over {SLACK} times as much as they need.\n")
    if excessive:
        print_table(header, excessive)
    return True


def cases(names: Sequence[str]) -> list[Case]:
    """Every policy meets fixed arms. One that rereads its past with fresh arms meets those too."""

    def of(name: str) -> Iterator[Case]:
        yield from (Case(name, 5000, delay=delay) for delay in (0, 1))
        with suppress(jb.InputError):  # it needs fixed arms
            if rows_read(fresh := Case(name, 1000, fresh=True), fresh.horizon) > 1:
                yield fresh

    return list(itertools.chain.from_iterable(map(of, names)))


def rows_read(case: Case, horizon: int) -> float:
    """The mean number of rounds that a round must read, by the policy's own declarations."""
    problem = jb.make_environment(**case.world).problem(jb.trial_key(0, 0), horizon)
    policy = jb.make_policy(case.policy)
    jax.eval_shape(lambda key: policy.init(problem, key), jb.trial_key(0, 0))  # which may refuse
    resolved = resolve(policy, problem)
    if not resolved.rereads_history:
        return 1
    kept = min(float(resolved.history), horizon)
    return kept * (1 - kept / (2 * horizon))  # the history first has to fill


def seconds_per_round(case: Case, horizon: int) -> float:
    options = {"horizon": horizon, "trials": TRIALS, "workers": 1, "progress": False}
    times: list[float] = []
    while len(times) < CALLS and sum(times) * horizon * TRIALS < 1:  # a second is enough
        timings = jb.simulate(case.world, case.policy, **options).timings()
        times.append(float(timings["seconds_per_round"].iloc[0]))
    return min(times)


def _measured(case: Case) -> tuple[list[float], float]:
    short, long = (rows_read(case, horizon) for horizon in case.horizons)
    return [seconds_per_round(case, horizon) for horizon in case.horizons], long / short
