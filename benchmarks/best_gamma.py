"""Can LB-WeightUCB at its best γ be made to lose T^(3/4)? Run `python -m benchmarks.best_gamma`.

The protocol was fixed before the first run:

- The world is the paper's: d = 2, 50 arms on the circle, unit noise and S = 1. The budget is
  P_T = 4, and `exploration` is 0.15. `worst_case` has its defaults.
- The best γ at a horizon is the one whose worst case is least. Its memory 1/(1 - γ) is a power of
  √2 whose two neighbours both have more regret.
- The theorem's γ is the control. It is known to lose T^(3/4) once T is large.
- The exponent is the least-squares slope of log regret on log T, over all four horizons.
"""

import functools
import math

import numpy as np

import jaxbandits as jb

HORIZONS = 500, 2000, 8000, 32_000
BUDGET = 4
POLICY = {"name": "lb-weight-ucb", "exploration": 0.15}


@functools.cache
def attacked(horizon: int, power: int | None) -> jb.WorstCase:
    """The worst case at the memory √2^power, or else at the theorem's γ."""
    policy = POLICY if power is None else POLICY | {"gamma": 1 - 2 ** (-power / 2)}
    return jb.worst_case({}, policy, horizon=horizon, path_length=BUDGET, progress=False)


def regrets(worst: jb.WorstCase) -> np.ndarray:
    return worst.result.data.regret.values[0, :, -1].astype(float)


@functools.cache
def best_power(horizon: int) -> int:
    """Step downhill, from twice the best memory of the horizon before."""
    place, last = HORIZONS.index(horizon), None
    guess = round(2 * math.log2((horizon / BUDGET) ** (2 / 3)))
    power = best_power(HORIZONS[place - 1]) + 2 if place else guess
    while power != last:
        near = power - 1, power, power + 1
        last, power = power, min(near, key=lambda k: regrets(attacked(horizon, k)).mean())
    return power


def describe(worst: jb.WorstCase) -> str:
    row, (found, *families) = worst.result.summary().iloc[0], worst.scores.itertuples()
    known = max(families, key=lambda family: family.regret_mean)
    return (
        f"T = {row.horizon}: memory {1 / (1 - row.gamma):.0f}, regret {found.regret_mean:.0f} "
        f"({found.ci_low:.0f} to {found.ci_high:.0f}) on a path from {worst.origin!r} of radius "
        f"{found.radius:.2f} with {row.changes:.0f} changes; {known.path} {known.regret_mean:.0f}"
    )


def exponent(cases: list[jb.WorstCase]) -> str:
    """The interval resamples the trials. It does not allow for a path that the search missed."""
    samples, x = np.stack([regrets(worst) for worst in cases]), np.log(HORIZONS)
    draws = np.random.default_rng(0).integers(samples.shape[1], size=(2000, samples.shape[1]))
    y, resampled = np.log(samples.mean(axis=1)), np.log(samples[:, draws].mean(axis=2))
    low, high = np.quantile(np.polyfit(x, resampled, 1)[0], [0.025, 0.975])
    local = ", ".join(f"{slope:.3f}" for slope in np.diff(y) / np.diff(x))
    return f"exponent {np.polyfit(x, y, 1)[0]:.3f} ({low:.3f} to {high:.3f}); local slopes {local}"


def main() -> None:
    for name, power in (("The best γ", best_power), ("The theorem's γ", lambda _: None)):
        print(name)
        cases = []
        for horizon in HORIZONS:
            cases.append(attacked(horizon, power(horizon)))
            print(" ", describe(cases[-1]), flush=True)
        print(" ", exponent(cases))


if __name__ == "__main__":
    main()
