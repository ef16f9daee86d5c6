"""Rounds that really happened, and what can be told from them without a policy."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxbandits.data.features import Encoder, Floats, spread

_OPENING_ROWS, _OPENING_NONZERO, _OPENING_PER_ARM = 200, 50, 20


@dataclasses.dataclass(frozen=True)
class Calibration:
    arm_norm: float
    """L."""
    noise: float
    """R."""
    reward_bound: float
    """m."""
    radius: float
    """S."""
    ridge: float
    """λ."""


@dataclasses.dataclass(frozen=True)
class FixedArm:
    """What always playing one arm would have earned, by block of time."""

    name: str
    reward: Floats
    rounds: Floats


@dataclasses.dataclass(frozen=True)
class Stream:
    """In time order."""

    kind: str
    arms: Sequence[str]
    encoder: Encoder
    contexts: NDArray[np.float32]
    """(rows, width)."""
    rewards: NDArray[np.float32]
    """(rows, arms). NaN for an arm that was not available or, in a log, not taken."""
    propensities: Floats | None = None
    """(rows,), of a log."""
    warnings: Sequence[str] = ()

    def chances(self) -> Floats:
        """(rows,): with which replay keeps a row. They even out the logger's preferences."""
        if self.propensities is None:
            return np.ones(len(self.rewards))
        return float(self.propensities.min()) / self.propensities

    def calibration(self, link: str = "identity") -> Calibration:
        """From the opening rows alone: 200, or as many as hold 50 rewards that are not zero, and
        20 for each arm.

        λ is that of a Gaussian prior under which a typical arm's mean is about as large as m.
        """
        rows = max(
            _OPENING_ROWS,
            _rows_holding(np.abs(self.rewards) > 0, _OPENING_NONZERO),
            _rows_holding(~np.isnan(self.rewards), _OPENING_PER_ARM * len(self.arms)),
        )
        opening = self.rewards[:rows].astype(float)
        paid = opening[np.abs(opening) > 0]
        bound = float(np.quantile(np.abs(paid), 0.98, method="lower")) if len(paid) else 1.0
        deviations = np.array([spread(column)[1] for column in opening.T])
        noise = math.sqrt(np.mean(deviations[np.isfinite(deviations)] ** 2))
        if len(np.unique(paid)) <= 1 or noise == 0:  # clicks, or as rare: Hoeffding's scale
            noise = bound / 2
        square = float(np.square(self.contexts[:rows], dtype=float).sum(axis=1).mean())
        reach = _before_link(link, float(np.nanmean(opening)), bound)
        radius, ridge = reach * math.sqrt(len(self.arms) / square), square * (noise / bound) ** 2
        rounded = (float(f"{value:.3g}") for value in (noise, bound, radius, ridge))
        return Calibration(self.encoder.norm_bound, *rounded)

    def best_fixed_arm(self, edges: NDArray[np.int64]) -> FixedArm:
        """In hindsight, over the blocks between `edges`. Where a table lacks the arm, a random
        other one stands in.

        In a log, each row counts by its chance of being kept. The arms' means are then estimates,
        the highest of which is too high. That is left so: where arms take turns to lead, choosing
        on other blocks gives far too little, and would flatter every policy.
        """
        rewards, rounds = np.zeros((2, len(self.arms), len(edges) - 1))
        chances = self.chances()
        for block, rows in enumerate(map(slice, edges[:-1], edges[1:])):
            paid = self.rewards[rows].astype(float)
            if self.propensities is None:
                paid = np.where(np.isnan(paid), np.nanmean(paid, axis=1, keepdims=True), paid)
            rewards[:, block] = chances[rows] @ np.nan_to_num(paid)
            rounds[:, block] = chances[rows] @ ~np.isnan(paid)
        totals = rounds.sum(axis=1)
        known = np.flatnonzero(4 * totals >= totals.max())  # not an action that was hardly logged
        best = known[(rewards.sum(axis=1)[known] / totals[known]).argmax()]
        return FixedArm(self.arms[best], rewards[best], rounds[best])

    def about(self) -> dict[str, Any]:
        """What a result keeps of it, as JSON."""
        least = None if self.propensities is None else float(self.propensities.min())
        return {
            "kind": self.kind,
            "rows": len(self.rewards),
            "arms": list(self.arms),
            "encoder": dataclasses.asdict(self.encoder),
            "least_propensity": least,
            "warnings": list(self.warnings),
        }


def _rows_holding(found: NDArray[np.bool_], count: int) -> int:
    return 1 + int(np.searchsorted(np.cumsum(found.sum(axis=1)), count))


def _before_link(link: str, mean: float, bound: float) -> float:
    """About how large x'θ must be to give such rewards."""
    if link == "logistic":
        share = min(max(mean, 1e-4), 1 - 1e-4)
        return max(abs(math.log(share / (1 - share))), 1)
    return max(abs(math.log(bound)), 1) if link == "exp" else bound
