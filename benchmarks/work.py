"""The work that every contender does: the paper's rotation, for a grid of settings."""

import dataclasses
import math
from collections.abc import Callable
from types import ModuleType
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

K_MU = 0.25
C_MU = math.e / (1 + math.e) ** 2
"""The greatest and least slope of the logistic function on [-1, 1]."""

Floats = NDArray[np.float64]
Runner = Callable[[], Floats]
"""Does the work once, and returns the final regrets on (setting, trial)."""


@dataclasses.dataclass(frozen=True)
class Work:
    """The baselines do the three weighted policies at S = 1, over γ or (if linear) over P_T."""

    policy: str
    values: tuple[float, ...]
    """Of the setting that is `swept`."""
    trials: int
    horizon: int = 6000
    dim: int = 2
    arms: int = 50
    turns: float = 1
    radius: float = 1
    swept: Literal["gamma", "path_length", "exploration", ""] = "gamma"
    """Empty for a policy that has no settings."""
    periods: tuple[int, ...] = ()
    """Of a restarted policy, each tried with each of `values`."""
    fresh: bool = False
    further: tuple[tuple[str, Any], ...] = ()
    """Other settings of the policy. Like `periods` and `fresh`, only the product reads them."""

    @property
    def logistic(self) -> bool:
        return self.policy.startswith(("glb-", "scb-"))

    @property
    def settings(self) -> int:
        return len(self.values) * max(len(self.periods), 1)

    @property
    def runs(self) -> int:
        return self.settings * self.trials

    @property
    def rounds(self) -> int:
        return self.runs * self.horizon

    @property
    def size(self) -> str:
        return f"{self.settings:,} × {self.trials:,} × {self.horizon:,}"

    @property
    def gammas(self) -> tuple[float, ...]:
        """As given, or Theorem 1's for each P_T."""
        if self.swept == "gamma":
            return self.values
        return tuple(1 - math.sqrt(length / (self.dim * self.horizon)) for length in self.values)

    @property
    def ridge(self) -> float:
        """λ of Theorems 1 to 3."""
        return {
            "lb-weight-ucb": self.dim,
            "glb-weight-ucb": self.dim / C_MU**2,
            "scb-weight-ucb": self.dim * math.log(self.horizon) / C_MU,
        }[self.policy]

    def bonus_scale(self, xp: ModuleType) -> Callable[[Any], Any]:
        """What multiplies |x|_{V⁻¹}, given Σ γ^(2 age). `xp` is `math`, NumPy or JAX's NumPy."""
        dim, ridge, confidence = self.dim, self.ridge, math.log(2 * self.horizon)
        root, q = math.sqrt(ridge), math.sqrt(ridge * C_MU)

        def spread(count: Any) -> Any:
            return xp.sqrt(2 * confidence + dim * xp.log1p(count / (ridge * dim)))

        def self_concordant(count: Any) -> Any:
            growth = dim * xp.log1p(K_MU * count / (q**2 * dim))
            beta = 1.5 * q + (2 * (dim * math.log(2) + confidence) + growth) / q
            return 2 * K_MU * math.sqrt(3 / C_MU) * beta

        return {
            "lb-weight-ucb": lambda count: root + spread(count),
            "glb-weight-ucb": lambda count: 2 * K_MU / C_MU * (root * C_MU + spread(count) / 2),
            "scb-weight-ucb": self_concordant,
        }[self.policy]

    def fewer(self, settings: int, trials: int) -> Self:
        """Fewer runs, for a slow contender. Its settings are spread over the whole grid."""
        step = len(self.values) // settings
        return dataclasses.replace(self, values=self.values[step // 2 :: step], trials=trials)

    def thetas(self, value: float) -> Floats:
        """(T, d): the path of θ at one of `values`."""
        total, moves = 2 * math.pi * self.turns, self.horizon - 1
        if self.swept == "path_length":
            total = 2 * moves * math.asin(value / (2 * moves))
        angles = np.linspace(0, total, self.horizon)
        return np.pad(np.stack([np.cos(angles), np.sin(angles)], 1), [(0, 0), (0, self.dim - 2)])

    def draw_arms(self, rng: np.random.Generator) -> Floats:
        """(arms, d): for one trial."""
        arms = rng.normal(size=(self.arms, self.dim))
        return arms / np.linalg.norm(arms, axis=1, keepdims=True)


def discounts(count: int) -> tuple[float, ...]:
    return tuple((1 - np.geomspace(0.1, 1e-4, count)).tolist())


def path_lengths(count: int) -> tuple[float, ...]:
    return tuple(np.geomspace(1, 100, count).tolist())


LINEAR = Work("lb-weight-ucb", discounts(64), trials=20)
LOGISTIC = Work("glb-weight-ucb", discounts(64), trials=20)
