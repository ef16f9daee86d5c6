"""The rule behind `dtype = "auto"`. docs/numerics.md has the measurements at its edges."""

import numpy as np
from numpy.typing import NDArray

from jaxbandits.engine.survey import Facts

MAX_MEMORY = 20_000
"""Rounds in a running sum."""
MAX_CONDITION = 20_000
"""Memory · L²/λ, a bound on the condition number of V."""
MAX_REACH = 5
"""LS, under a link that is not linear."""
MAX_BONUS = 100
"""The bonus as a multiple of the predictions, whose differences it would round away."""


def needs_float64(facts: Facts) -> NDArray[np.bool_]:
    """Decide for each run that the facts broadcast over."""
    ratios = [facts.memory / MAX_MEMORY, facts.reach / MAX_REACH]
    if facts.least_ridge is not None:
        with np.errstate(divide="ignore", over="ignore"):
            condition = facts.memory * facts.problem.arm_norm**2 / facts.least_ridge
        ratios += [condition / MAX_CONDITION, _bonus_over_prediction(facts) / MAX_BONUS]
    beyond: NDArray[np.bool_] = np.fmax.reduce(np.broadcast_arrays(*ratios)) > 1 + 1e-6
    return beyond


def _bonus_over_prediction(facts: Facts) -> NDArray[np.float64]:
    """Estimate the ratio where the ridge outweighs the data, so that V is about λI.

    The bonus is then about β/√λ for an arm of length 1. The estimate is about b/λ, where b sums the
    signal and the noise of the remembered rounds. A curved link's penalty is λc, for a slope of k.
    """
    problem, settings = facts.problem, {"ridge": facts.least_ridge} | facts.settings
    radius = settings.get("assumed_radius", problem.radius)
    noise = settings.get("assumed_noise", problem.noise)
    bonus = settings.get("exploration", 1) * (radius + 4 * noise / np.sqrt(settings["ridge"]))
    total = facts.memory * problem.reach + np.sqrt(facts.memory) * problem.noise
    with np.errstate(divide="ignore", invalid="ignore"):
        penalty = settings["ridge"] * np.where(facts.reach > 0, problem.c_mu / problem.k_mu, 1)
        ratio: NDArray[np.float64] = bonus * penalty / (problem.arm_norm * total)
    return ratio
