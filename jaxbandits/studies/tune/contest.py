"""The search for one policy's settings: a race, and more if its winner calls for them."""

import itertools
import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from jaxbandits.analysis.statistics import edges
from jaxbandits.analysis.statistics.inference import Floats
from jaxbandits.analysis.statistics.race import Standing
from jaxbandits.experiments import sweep
from jaxbandits.experiments.policy_table import column
from jaxbandits.experiments.reading import Placed
from jaxbandits.studies.tune.axes import Axis, axes_of
from jaxbandits.studies.tune.racing import FIRST_TRIALS, Candidate, Racing, Stage, pooled, race

_MOST_EXTENSIONS = 4


class Contest:
    """One table's candidates, which compete to be its setting in some scenarios."""

    def __init__(self, placed: Placed, scenarios: Sequence[int], taken: Collection[str]) -> None:
        self.placed, self.scenarios, self._taken = placed, scenarios, taken
        self._first, self._axes = next(iter(placed.table.sweep)), axes_of(placed.table)
        self._columns = [column(axis.path, taken) for axis in self._axes]
        self._horizon = max(placed.scenarios[number].horizon for number in scenarios)
        self.candidates = self._grid()
        self._trials, self._losses = dict[Candidate, int](), dict[Candidate, float]()
        self._winner, self._edges = self.candidates[0], list[edges.Edge]()

    def search(self, most_trials: int) -> Racing[None]:
        """Race the grid, and widen its ranges while the winner lies at an edge. Then let the points
        halfway to the winner's neighbours challenge it."""
        if len(self.candidates) == 1:
            return
        for extensions in itertools.count():
            self._winner = yield from race(self.candidates, most_trials, self._trials)
            self._edges = self._edges_of((yield Stage(self.candidates, FIRST_TRIALS)))
            if extensions == _MOST_EXTENSIONS or not any(list(map(self._extend, self._edges))):
                break
            self.candidates = list(dict.fromkeys([*self.candidates, *self._grid()]))
        pairs = zip(self._axes, self._winner, strict=True)
        near = list(itertools.product(*(axis.around(own, self._horizon) for axis, own in pairs)))
        if len(near := list(filter(self._is_allowed, near))) > 1:
            self.candidates = list(dict.fromkeys([*self.candidates, *near]))
            self._winner = yield from race(near, most_trials, self._trials)
            best = dict(zip(self._columns, self._winner, strict=True))
            self._edges = [edge for edge in self._edges if best[edge.setting] == edge.value]

    def note(self, stage: Stage, losses: Floats) -> None:
        """Keep what each candidate has made of the most trials that it has played."""
        for candidate, loss in zip(stage.candidates, pooled(losses).mean(axis=1), strict=True):
            if stage.trials > self._trials.get(candidate, 0):
                self._trials[candidate], self._losses[candidate] = stage.trials, float(loss)

    def standing(self) -> Standing:
        return Standing(
            self.placed.label,
            self.scenarios,
            self._columns,
            self.candidates,
            [self._trials.get(candidate, 0) for candidate in self.candidates],
            [self._losses.get(candidate, math.nan) for candidate in self.candidates],
            self.candidates.index(self._winner),
            self._edges,
        )

    def point(self, candidate: Sequence[float]) -> dict[str, Any]:
        """Return the table that has a candidate's values in place of its sweeps."""
        paths = (axis.path for axis in self._axes)
        return sweep.substituted(self._first, dict(zip(paths, candidate, strict=True)))

    def _grid(self) -> list[Candidate]:
        return list(itertools.product(*(axis.values for axis in self._axes)))

    def _edges_of(self, losses: Floats) -> list[edges.Edge]:
        settings = dict(zip(self._columns, np.transpose(self.candidates), strict=True))
        best, limits = self.candidates.index(self._winner), self.placed.table.limits(self._taken)
        return list(edges.find(settings, pooled(losses), best, limits, self._horizon))

    def _extend(self, edge: edges.Edge) -> bool:
        """Add values beyond an edge, and say whether there were any."""
        axis = self._axes[self._columns.index(edge.setting)]
        values = [
            value
            for value in axis.beyond(edge.is_upper, self._horizon)
            if all(map(self._is_allowed, self._grid_at(axis, value)))
        ]
        axis.values += values
        return bool(values)

    def _grid_at(self, axis: Axis, value: float) -> list[Candidate]:
        return list(itertools.product(*([value] if a is axis else a.values for a in self._axes)))

    def _is_allowed(self, candidate: Candidate) -> bool:
        """Whether the policy accepts values that the user did not give."""
        table, label, scenarios, _ = self.placed
        try:
            table.entries(label, scenarios, (), self._taken, [self.point(candidate)])
        except (ValueError, AssertionError):  # a user's own check may raise either
            return False
        return True
