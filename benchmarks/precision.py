"""float32 against float64 on the same trials, at the edges of the rule of `dtype = "auto"`.

Run `python -m benchmarks.precision`. Exits with 1 if the two differ by four standard errors at an
edge. The rows beyond the edges show what the rule guards against.
"""

import sys
import warnings
from typing import Any

import numpy as np

import jaxbandits
from benchmarks.table import print_table

Case = tuple[str, dict[str, Any], dict[str, Any], int, int]
"""What it probes, the environment, the policy, the horizon and the trials."""

STILL, LOGISTIC = {"drift": "none"}, {"reward": "bernoulli"}

EDGES: list[Case] = [
    ("memory 20,000", STILL, {"name": "oful"}, 20_000, 200),
    ("memory 20,000", {}, {"name": "lb-weight-ucb", "gamma": 0.99995}, 200_000, 100),
    ("memory 20,000", LOGISTIC | STILL, {"name": "glm-ucb"}, 20_000, 100),
    ("condition 20,000", STILL, {"name": "oful", "ridge": 0.3}, 6000, 400),
    ("LS = 5", LOGISTIC | {"radius": 5}, {"name": "glb-weight-ucb"}, 6000, 200),
    ("LS = 5", LOGISTIC | {"radius": 5}, {"name": "scb-weight-ucb"}, 6000, 200),
    ("LS = 5", LOGISTIC | {"radius": 5}, {"name": "glm-ucb"}, 6000, 200),
    ("bonus 100", {}, {"name": "lb-weight-ucb", "gamma": 0.99, "ridge": 1e4}, 6000, 400),
    ("γ = 0.999", {}, {"name": "lb-weight-ucb", "gamma": 0.999}, 2_000_000, 32),
]
BEYOND: list[Case] = [
    ("memory 2,000,000", STILL, {"name": "oful"}, 2_000_000, 32),
    ("bonus 1,000,000", {}, {"name": "lb-weight-ucb", "gamma": 0.99, "ridge": 1e8}, 6000, 400),
    ("LS = 8", LOGISTIC | {"radius": 8}, {"name": "glb-weight-ucb"}, 6000, 200),
]


def compare(case: Case) -> tuple[list[str], float]:
    probe, environment, policy, horizon, trials = case
    first = "auto" if case in EDGES else "float32"
    narrow, wide = (
        jaxbandits.simulate(
            environment, policy, horizon=horizon, trials=trials, dtype=dtype, progress=False
        ).data.isel(config=0, checkpoint=-1)
        for dtype in (first, "float64")
    )
    assert narrow["precision"] == "float32", f"{probe} is not within the rule"
    a, b = (one["regret"].to_numpy().astype(float) for one in (narrow, wide))
    error = np.sqrt((a.var(ddof=1) + b.var(ddof=1)) / trials)
    gap = (a.mean() - b.mean()) / error
    sizes = f"{horizon:,} × {trials}"
    means = f"{a.mean():,.1f}", f"{b.mean():,.1f}", f"{a.mean() / b.mean() - 1:+.2%}", f"{gap:+.1f}"
    return [probe, policy["name"], sizes, "float32" if case in EDGES else "float64", *means], gap


def main() -> None:
    warnings.simplefilter("ignore", jaxbandits.NumericsWarning)  # expected beyond the edges
    rows, gaps = zip(*map(compare, EDGES + BEYOND), strict=True)
    header = ["case", "policy", "T × trials", "auto picks", "float32", "float64", "gap", "in s.e."]
    print_table(header, rows)
    if not all(abs(gap) < 4 for gap in gaps[: len(EDGES)]):
        sys.exit("float32 and float64 disagree where auto picks float32")


if __name__ == "__main__":
    main()
