"""The paths that the search may try, and how any other is brought among them."""

import dataclasses
import math
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from jaxbandits.analysis.statistics.inference import Floats

Steps: TypeAlias = NDArray[np.float32]
"""(steps, d): a path that keeps to its `Limits`. Either float type plays these very numbers."""

_MOST_NUMBERS, _FEWEST_STEPS = 2**15, 256
"""A path with more numbers holds each θ for several rounds, so memory does not grow with T."""
_MARGIN = 1e-6
"""The share of the budget and of the radius that is left for rounding, at first."""


def step_lengths(path: Floats | Steps) -> Floats:
    return _norms(np.diff(path.astype(float, copy=False), axis=0))


def length(path: Floats | Steps) -> float:
    """P_T."""
    return float(step_lengths(path).sum())


def reach(path: Floats | Steps) -> float:
    """The largest norm of θ."""
    return float(_norms(path.astype(float, copy=False)).max())


@dataclasses.dataclass(frozen=True)
class Limits:
    horizon: int
    dim: int
    radius: float
    budget: float
    """The most that P_T may be."""

    @property
    def hold(self) -> int:
        """The number of rounds in each step of a path."""
        return math.ceil(self.horizon / max(_MOST_NUMBERS // self.dim, _FEWEST_STEPS))

    @property
    def steps(self) -> int:
        return math.ceil(self.horizon / self.hold)

    def by_round(self, path: Steps) -> Floats:
        """(T, d)."""
        return np.repeat(path.astype(float), self.hold, axis=0)[: self.horizon]

    def fit(self, path: Floats) -> Steps:
        """Project a path into the ball, and shrink it towards its mean until it is short enough.

        Neither operation undoes the other, since the ball is convex. Rounding can undo both, so
        the limits are tested after it.
        """
        for margin in np.geomspace(_MARGIN, 1, 11):
            radius, budget = (1 - margin) * self.radius, (1 - margin) * self.budget
            inside = path * np.minimum(radius / np.maximum(_norms(path), 1e-300), 1)[:, None]
            if (spent := length(inside)) > budget:
                inside = stretched(inside, budget / spent)
            rounded: Steps = inside.astype(np.float32)
            if length(rounded) <= self.budget and reach(rounded) <= self.radius:
                break
        return rounded


def stretched(path: Floats, factor: float) -> Floats:
    """Multiply every step by `factor`, and keep the mean."""
    mean: Floats = path.mean(axis=0)
    return mean + factor * (path - mean)


def _norms(rows: Floats) -> Floats:
    norms: Floats = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    return norms
