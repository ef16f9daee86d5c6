"""A power law: the exponent of one policy's regret along one axis, and whether it bends."""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxbandits.analysis.statistics.edges import Edge
from jaxbandits.analysis.statistics.inference import LEVEL, Floats, holm, p_value
from jaxbandits.analysis.statistics.minimax import percentiles

SLOPE_TOLERANCE = 0.1
"""How far the local slopes of a power law may differ. Over a decade it is a factor of 1.26."""


class Trend(NamedTuple):
    """How something that is chosen at each point moves along the axis."""

    values: Floats
    settings: tuple[str, ...]
    """The swept settings that move it."""
    is_worst: bool
    """Whether it belongs to the worst world, and not to the best setting."""


@dataclasses.dataclass(frozen=True)
class Law:
    """One policy along one axis. Each other swept setting is fixed, tuned or at its worst."""

    label: str
    axis: str
    fixed: dict[str, Any]
    """The settings that are held, after the label of the `world` if it has one."""
    tuned: tuple[str, ...]
    worst: tuple[str, ...]
    points: pd.DataFrame
    """The chosen rows of the summary, in the order of the column `x`. A rate or a bound is the
    greatest among the worlds whose worst was taken."""
    regrets: Floats
    """(points, trials), on the trials that chose nothing."""
    resampled: Floats
    """(points, resamples): the bootstrap's mean regrets, each after a choice of its own."""
    edges: list[list[Edge]]
    """For each point, the edges of their grids at which its choices lie."""
    trends: dict[str, Trend]
    over_uniform: Floats | None
    """(points, trials), whose means are the regret over uniform play's, if that was played."""

    @property
    def x(self) -> Floats:
        return self.points["x"].to_numpy(float)

    @property
    def exponent(self) -> float:
        return float(slope(self.x, self.regrets.mean(axis=1)))

    @functools.cached_property
    def interval(self) -> tuple[float, float]:
        low, high = percentiles(slope(self.x, self.resampled), self.regrets.shape[1])
        return float(low), float(high)

    def exponent_of(self, values: str | Floats) -> float:
        """Fit the exponent of a column or of some values. It is NaN unless all are positive."""
        if isinstance(values, str):
            values = np.asarray(self.points.get(values, np.nan), float)
        return float(slope(self.x, values)) if (values > 0).all() else np.nan

    def local_slopes(self) -> Floats:
        """(points - 1, 3): between neighbours, each with its interval."""
        slopes = self._local(self.regrets.mean(axis=1, keepdims=True))
        ends = percentiles(self._local(self.resampled), self.regrets.shape[1])
        return np.column_stack([slopes, *ends])

    @functools.cached_property
    def bend(self) -> tuple[float, float] | None:
        """The two local slopes that differ most, in the order of x, among the pairs that differ
        both significantly and by more than `SLOPE_TOLERANCE`. None if no pair does.

        Each slope is expanded to first order in the trials' regrets, which gives a paired t-test.
        Holm's correction covers all the pairs. An unlucky choice also bends the line, so after a
        choice the bootstrap must agree.
        """
        means = self.regrets.mean(axis=1, keepdims=True)
        by_trial = self._per_step(np.log(means) + self.regrets / means)
        slopes, (first, second) = by_trial.mean(axis=1), np.triu_indices(len(by_trial), 1)
        is_significant = holm(p_value(by_trial[first] - by_trial[second])) < LEVEL
        if self.tuned or self.worst:
            local = self._local(self.resampled)
            low, high = percentiles(local[first] - local[second], self.regrets.shape[1])
            is_significant &= (low > 0) | (high < 0)
        sizes = np.where(is_significant, np.abs(slopes[first] - slopes[second]), 0)
        if sizes[pair := sizes.argmax()] <= SLOPE_TOLERANCE:
            return None
        return float(slopes[first[pair]]), float(slopes[second[pair]])

    @property
    def is_power_law(self) -> bool:
        """False if the local slopes show that it is none. True is no proof that it is one."""
        return self.bend is None

    def _local(self, y: Floats) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self._per_step(np.log(y))

    def _per_step(self, logs: Floats) -> Floats:
        return np.diff(logs, axis=0) / np.diff(np.log(self.x))[:, None]


def slope(x: Floats, y: Floats) -> Floats:
    """Return the slope of the least-squares line through (ln x, ln y). The points are the first
    axis of `y`."""
    centred = np.log(x) - np.log(x).mean()
    with np.errstate(divide="ignore", invalid="ignore"):
        slopes: Floats = centred @ np.log(y) / (centred @ centred)
    return slopes
