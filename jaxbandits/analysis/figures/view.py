"""Which environments the panels of a figure show, and what they are called."""

import functools
import itertools
import numbers
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from jaxbandits.analysis.figures import palette, style
from jaxbandits.analysis.figures.palette import Look
from jaxbandits.analysis.statistics.regret import Analysis
from jaxbandits.errors import InputError, suggest

T = TypeVar("T")
A = TypeVar("A", bound=Analysis, covariant=True)

MAX_PANELS = 6


class View(Generic[A]):
    """An analysis, in all of its worlds or in one."""

    def __init__(self, analysis: A, world: str | None = None, quantiles: Any = None) -> None:
        if world is not None and not analysis.worlds:
            raise InputError(f"world = {world!r} needs labelled worlds, and this run has none")
        if world is not None and world not in list(analysis.worlds):
            raise InputError(f"there is no world {world!r}. {suggest(world, analysis.worlds)}")
        self.analysis, summary = analysis, analysis.summary
        self.rows = summary if world is None else summary[summary["world"] == world]
        """The rows of the summary that are in view."""
        self.quantiles = None if quantiles is None else _quantiles(analysis, quantiles)
        """The ends of a band about the median. Without them, a band is the mean's interval."""
        self.titles = analysis.titles
        """Each policy's name in print, by its label."""

    @property
    def is_log_spaced(self) -> bool:
        """Whether the checkpoints are evenly spaced in log t."""
        checkpoints = self.analysis.experiment.get("checkpoints")
        return isinstance(checkpoints, dict) and checkpoints["scale"] == "log"

    @property
    def band_key(self) -> dict[str, Look]:
        """The legend's entry for quantile bands."""
        if self.quantiles is None:
            return {}
        low, high = (f"{100 * share:g}%" for share in self.quantiles)
        look = {"color": "grey", "alpha": 0.25, "linewidth": 7}
        return {f"median, and the {low} to {high} quantiles over trials": look}

    @functools.cached_property
    def worlds(self) -> list[tuple[pd.DataFrame, list[str]]]:
        """Each world's rows, and the settings that it sweeps. A run without labels is one world."""
        if not self.analysis.worlds:
            return [(self.rows, self.analysis.environment_axes)]
        groups = self.rows.groupby("world", sort=False)
        return [(rows, self.analysis.worlds[str(world)]) for world, rows in groups]

    @functools.cached_property
    def environments(self) -> list[int]:
        """The environments that get a panel."""
        return self.thinned([rows["environment"].unique().tolist() for rows, _ in self.worlds])

    @functools.cached_property
    def looks(self) -> dict[str, Look]:
        """The look of each label, which is the same whichever world is in view."""
        looks = palette.looks(self.analysis.policies)
        return {label: palette.marked(look) for label, look in looks.items()}

    @functools.cached_property
    def policy_axes(self) -> dict[str, list[str]]:
        """The settings that each policy in view sweeps."""
        labels = set(self.rows["label"])
        return {label: own for label, own in self.analysis.policy_axes.items() if label in labels}

    @property
    def policy_settings(self) -> list[str]:
        return list(dict.fromkeys(itertools.chain(*self.policy_axes.values())))

    @property
    def world_settings(self) -> list[str]:
        return list(dict.fromkeys(axis for _, swept in self.worlds for axis in swept))

    def scale(self, axis: str) -> style.Scale:
        """Return the scale of a setting that policies sweep."""
        sweeping = [label for label, own in self.policy_axes.items() if axis in own]
        return style.Scale(axis, self.rows.loc[self.rows["label"].isin(sweeping), axis].dropna())

    def thinned(self, by_world: Sequence[Sequence[T]]) -> list[T]:
        """A few items of each world. No world is left out."""
        sharing = sum(len(items) > 1 for items in by_world)
        most = MAX_PANELS if sharing <= 1 else MAX_PANELS // 2
        return [item for items in by_world for item in some(items, most)]

    def place(self, config: int, without: Sequence[str] = ()) -> dict[str, Any]:
        """A config's world, and its values of the settings which that world sweeps."""
        analysis, at = self.analysis, self.analysis.summary.at
        names = analysis.environment_axes
        if analysis.worlds:
            names = ["world", *analysis.worlds[str(at[config, "world"])]]
        place = {name: at[config, name] for name in names if name not in without}
        return place | (
            {"world": analysis.printed(str(place["world"]))} if "world" in place else {}
        )

    def title(self, environment: int) -> str:
        pick = next(iter(self.analysis.picks[environment].values()))
        return style.caption(self.place(pick.config))

    def setting(self, config: int) -> dict[str, Any]:
        """A config's values of the settings that its policy sweeps."""
        at = self.analysis.summary.at
        return {name: at[config, name] for name in self.analysis.swept_by(config)}


def _quantiles(analysis: Analysis, given: Any) -> tuple[float, float]:
    ends = list(given) if np.iterable(given) else []
    is_pair = len(ends) == 2 and all(isinstance(end, numbers.Real) for end in ends)
    if not (is_pair and 0 <= ends[0] <= 0.5 <= ends[1] <= 1 and ends[0] < ends[1]):
        raise InputError(
            f"quantiles = {given!r} must be two numbers from 0 to 1, one on each side of the "
            "median, such as 0.1 and 0.9"
        )
    if analysis.measure.replicate != "trial":
        raise InputError("quantiles need independent trials, and those on data share their rows")
    return float(ends[0]), float(ends[1])


def some(items: Sequence[T], most: int = MAX_PANELS) -> list[T]:
    """Take at most `most` items, spread evenly from the first to the last."""
    places = np.linspace(0, len(items) - 1, min(len(items), most))
    return [items[round(place)] for place in places]


def groups(rows: pd.DataFrame, columns: Sequence[str]) -> list[pd.DataFrame]:
    """The rows that agree in these columns, in their own order."""
    split = rows.groupby(list(columns), sort=False, dropna=False) if columns else [((), rows)]
    return [group for _, group in split]
