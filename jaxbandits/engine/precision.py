"""The rule behind `dtype = "auto"`. docs/numerics.md has the measurements at its edges."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxbandits.policies.base import Policy
from jaxbandits.theory.problem import Problem

MAX_MEMORY = 20_000
"""Rounds in a running sum."""
MAX_CONDITION = 20_000
"""Memory · L²/λ, a bound on the condition number of V."""
MAX_REACH = 5
"""LS, under a link that is not linear."""


def needs_float64(policy: Policy[Any], problem: Problem) -> NDArray[np.bool_]:
    """For each run that the arguments broadcast over."""
    memory = np.asarray(policy.memory(problem))
    ridge = np.asarray(policy.derived(problem).get("ridge", np.inf))
    arm_norm, reach = np.asarray(problem.arm_norm), np.asarray(policy.reach(problem))
    ratios = memory / MAX_MEMORY, memory * arm_norm**2 / ridge / MAX_CONDITION, reach / MAX_REACH
    beyond: NDArray[np.bool_] = np.max(np.broadcast_arrays(*ratios), axis=0) > 1 + 1e-6
    return beyond
