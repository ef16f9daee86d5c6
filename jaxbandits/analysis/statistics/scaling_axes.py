"""What each swept setting moves, which the results show. That is the axis of its power law."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxbandits.analysis.columns import COLUMNS
from jaxbandits.analysis.statistics.regret import Analysis
from jaxbandits.analysis.statistics.scaling_request import INVERSE_C_MU, Request
from jaxbandits.errors import InputError

_OF_RATES = ("horizon", "dim", "radius", "changes", "path_length")
"""The constants on which rates depend. One that moves takes later ones along, as S does P_T."""
_MEMORIES = ("gamma", "window", "period")
_ROUNDING = 1e-6
_CHANCE = np.log(1.5)
"""How far the mean of a constant that differs between trials may seem to move, in its logarithm."""


@dataclasses.dataclass(frozen=True)
class Family:
    """The configs of one policy in one world, or in all the worlds whose worst is taken."""

    analysis: Analysis
    label: str
    world: str | None
    rows: pd.DataFrame
    of_world: list[str]
    """The settings that tell its environments apart."""
    of_policy: list[str]
    """The settings that tell its configs in an environment apart."""

    def axes(self, request: Request) -> Iterator[tuple[str, str]]:
        """Yield each swept setting that gives a law, with the axis of that law."""
        taken = {"world", *request.tune, *request.worst}
        free = [name for name in (*self.of_world, *self.of_policy) if name not in taken]
        if not request.along:
            for setting in (name for name in free if name in self.of_world):
                constant = self.constant_moved_by(setting)
                if constant == "radius" and self._spread(setting, INVERSE_C_MU):
                    yield setting, INVERSE_C_MU
                elif constant and constant != "radius":
                    yield setting, constant
        for axis in request.along:
            if axis in free:
                yield axis, axis
            elif not any(axis in own for own in self.analysis.policy_axes.values()):
                spreads = {setting: self._spread(setting, axis) for setting in free}
                yield from ((setting, axis) for setting in _greatest(spreads))

    def constant_moved_by(self, setting: str) -> str | None:
        """Return the constant of the rates that a world's setting moves, if there is one."""
        if setting in _OF_RATES:
            return setting
        spreads = {name: self._spread(setting, name) for name in _OF_RATES}
        if self._differs_by_trial("changes"):  # then it is only a by-product of the path
            del spreads["changes"]
        return next(iter(_greatest(spreads)), None)

    def memory_moved_by(self, setting: str) -> str | None:
        """Return the column of the policy's memory, if one of its settings moves that."""
        if setting in _MEMORIES:
            return setting
        return next((name for name in _MEMORIES if self._spread(setting, name)), None)

    def _spread(self, setting: str, name: str) -> float:
        """How far a setting moves a number while the others are held: ln(greatest/least), or 0."""
        values = values_of(self.rows, name)
        logs = pd.Series(np.log(values.where(values > 0)))
        others = [
            self.rows[other] for other in (*self.of_world, *self.of_policy) if other != setting
        ]
        groups: Any = logs.groupby(others, dropna=False) if others else logs
        spread = float(pd.Series(groups.max() - groups.min()).max())
        return spread if spread > (_CHANCE if self._differs_by_trial(name) else _ROUNDING) else 0

    def _differs_by_trial(self, name: str) -> bool:
        variable = self.analysis.data.variables.get("c_mu" if name == INVERSE_C_MU else name)
        if variable is None or variable.dims != ("config", "trial"):
            return False
        values = variable.to_numpy()[self.rows.index]
        return not np.allclose(values, values[:, :1], rtol=_ROUNDING, atol=0, equal_nan=True)


def families(analysis: Analysis, request: Request) -> Iterator[list[Family]]:
    """Yield the policies of each world. Raises `InputError` if the request does not suit them."""
    summary = analysis.summary
    several = ["world"] if len(analysis.worlds) > 1 else []
    of_policies = dict.fromkeys(name for own in analysis.policy_axes.values() for name in own)
    measured = summary.select_dtypes("number").columns.drop([*COLUMNS], errors="ignore")
    request.check(
        [*several, *analysis.environment_axes],
        list(of_policies),
        [name for name in measured if name != "environment"],
        analysis.final.shape[1],
    )
    worlds: dict[Any, list[str]] = analysis.worlds or {None: analysis.environment_axes}
    if "world" in request.worst:
        _check_alike(summary, [name for name in analysis.place if name not in request.worst])
        worlds = {None: analysis.place}
    for world, of_world in worlds.items():
        in_world = summary if world is None else summary[summary["world"] == world]
        yield [
            Family(analysis, label, world, rows, of_world, _with_a_choice(rows, own))
            for label, own in analysis.policy_axes.items()
            if len(rows := in_world[in_world["label"] == label])
        ]


def values_of(rows: pd.DataFrame, name: str) -> "pd.Series[float]":
    """Return a column of the summary on the scale of a power law, or NaN if there is none.

    γ counts as its memory 1/(1 - γ), which is the horizon at γ = 1.
    """
    column = "c_mu" if name == INVERSE_C_MU else name
    values = rows[column].astype(float) if column in rows else pd.Series(np.nan, rows.index)
    if name == "gamma":
        return (1 / (1 - values)).mask(values == 1, rows["horizon"])
    return 1 / values if name == INVERSE_C_MU else values


def _greatest(spreads: dict[str, float]) -> list[str]:
    """The names whose spread is at least half of the greatest, in their own order."""
    return [name for name, own in spreads.items() if own and 2 * own >= max(spreads.values())]


def _with_a_choice(rows: pd.DataFrame, settings: Sequence[str]) -> list[str]:
    """Leave out a setting that has one value in each environment, as one that was tuned does."""
    counts = rows.groupby("environment")[list(settings)].nunique(dropna=False)
    return [name for name in settings if counts[name].max() > 1]


def _check_alike(summary: pd.DataFrame, held: Sequence[str]) -> None:
    for name in held:
        by_world = {frozenset(rows[name].dropna()) for _, rows in summary.groupby("world")}
        if len(by_world) > 1:
            raise InputError(
                f"worst: the worlds differ in their values of {name}, so their worst cannot be "
                f"taken at each. Sweep {name} alike in all of them, or add it to worst"
            )
