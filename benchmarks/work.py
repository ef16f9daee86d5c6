"""The work that every contender does: the paper's rotation at S = 1, for a grid of γ."""

import dataclasses
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

K_MU = 0.25
C_MU = math.e / (1 + math.e) ** 2
"""The greatest and least slope of the logistic function on [-1, 1]."""

Runner = Callable[[], NDArray[np.float64]]
"""Does the work once, and returns the final regrets on (γ, trial)."""


@dataclasses.dataclass(frozen=True)
class Work:
    policy: str
    gammas: tuple[float, ...]
    trials: int
    horizon: int = 6000
    dim: int = 2
    arms: int = 50
    turns: float = 1

    @property
    def logistic(self) -> bool:
        return self.policy == "glb-weight-ucb"

    @property
    def rounds(self) -> int:
        return len(self.gammas) * self.trials * self.horizon

    @property
    def ridge(self) -> float:
        return self.dim / C_MU**2 if self.logistic else self.dim

    def fewer(self, gammas: int, trials: int) -> "Work":
        """Fewer runs, for a slow contender. Its γ are spread over the whole grid."""
        step = len(self.gammas) // gammas
        return dataclasses.replace(self, gammas=self.gammas[step // 2 :: step], trials=trials)

    def thetas(self) -> NDArray[np.float64]:
        angles = np.linspace(0, 2 * np.pi * self.turns, self.horizon)
        return np.pad(np.stack([np.cos(angles), np.sin(angles)], 1), [(0, 0), (0, self.dim - 2)])


@dataclasses.dataclass(frozen=True)
class Timing:
    work: Work
    seconds: float
    first_seconds: float
    """Of the first call, which also compiles."""
    regret: NDArray[np.float64]
    """(γ, trials): final regret."""

    @property
    def nanoseconds(self) -> float:
        """For one round of one run."""
        return 1e9 * self.seconds / self.work.rounds


def discounts(count: int) -> tuple[float, ...]:
    return tuple((1 - np.geomspace(0.1, 1e-4, count)).tolist())
