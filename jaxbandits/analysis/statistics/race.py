"""What a result of `tune` keeps of its races: who ran, for how many trials, and who won."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jaxbandits.analysis.statistics.edges import Edge
from jaxbandits.errors import NumericsWarning

if TYPE_CHECKING:
    from jaxbandits.analysis.statistics.regret import Analysis


@dataclasses.dataclass(frozen=True)
class Standing:
    """The end of one contest, which chose one policy's settings for some environments."""

    label: str
    environments: Sequence[int]
    settings: Sequence[str]
    """The columns of those that were searched."""
    candidates: Sequence[Sequence[float]]
    trials: Sequence[int]
    """How many each candidate played, in each of the environments."""
    losses: Sequence[float]
    """Each candidate's mean on those trials, of which lower is better."""
    winner: int
    edges: Sequence[Edge]


class Race:
    def __init__(self, analysis: "Analysis", stored: Mapping[str, Any]) -> None:
        self._analysis, self._measure = analysis, stored["measure"]
        shown, standings = analysis.policy_axes, stored["standings"]
        self._stored = [each for label in shown for each in standings if each["label"] == label]
        self.across_worlds: bool = stored["across_worlds"]
        self.was_run: bool = stored["was_run"]
        """False on data, where the result itself holds the whole grid."""
        self.settings = list(dict.fromkeys(s for each in self._stored for s in each["settings"]))

    @functools.cached_property
    def standings(self) -> list[Standing]:
        kept = [Standing(**s | {"edges": [Edge(**e) for e in s["edges"]]}) for s in self._stored]
        return kept if self.was_run else list(map(self._from_the_grid, kept))

    @property
    def at_edge(self) -> dict[tuple[int, str], list[Edge]]:
        """The edges at which the winners lie, by environment and label."""
        raced = self.standings if self.was_run else []
        return {(number, s.label): list(s.edges) for s in raced for number in s.environments}

    @functools.cached_property
    def table(self) -> pd.DataFrame:
        """A row for each candidate of each contest."""
        rows, mean = [], f"{self._measure}_mean"
        for each in self.standings:
            runners = zip(each.candidates, each.trials, each.losses, strict=True)
            for number, (values, trials, loss) in enumerate(runners):
                own = dict(zip(each.settings, values, strict=True))
                outcome = {"trials": trials, mean: loss if self._measure == "regret" else -loss}
                rows.append(self._name(each) | own | outcome | {"is_winner": number == each.winner})
        names = [*self._name(self.standings[0]), *self.settings, "trials", mean, "is_winner"]
        return pd.DataFrame(rows, columns=names)

    def totals(self) -> pd.DataFrame:
        """A row for each contest, with its candidates and the runs that they played."""
        return pd.DataFrame(
            self._name(each) | {"candidates": len(each.candidates), "runs": _runs(each)}
            for each in self.standings
        )

    def notes(self) -> Iterator[str]:
        yield (
            "The candidates raced on trials of their own. Every other table is over fresh trials, "
            "which had no part in the choice."
        )
        if self.across_worlds:
            yield "Each policy has one setting for all the worlds in which it plays."

    def warnings(self) -> list[Warning]:
        failed = dict[str, int]()
        for each in self.standings if self.was_run else ():
            count = int((np.isnan(each.losses) & np.greater(each.trials, 0)).sum())
            failed[each.label] = failed.get(each.label, 0) + count
        return [
            NumericsWarning(
                f"{label}: {count:,} of the race's candidates had a run that was not finite, and "
                "were dropped for that"
            )
            for label, count in failed.items()
            if count
        ]

    def _name(self, standing: Standing) -> dict[str, Any]:
        place = {} if self.across_worlds else self._analysis.places[standing.environments[0]]
        return {"label": standing.label} | place

    def _from_the_grid(self, standing: Standing) -> Standing:
        """The winner on data has the highest reward, on average over the environments."""
        analysis = self._analysis
        configs = [analysis.configs(number, standing.label) for number in standing.environments]
        losses = -analysis.summary["reward_mean"].to_numpy()[np.array(configs)].mean(axis=0)
        picks = [analysis.pick(own).config - own[0] for own in configs]
        winner = picks[0] if len(picks) == 1 else np.nan_to_num(losses, nan=np.inf).argmin()
        trials = [analysis.final.shape[1]] * len(losses)
        return dataclasses.replace(
            standing, trials=trials, losses=losses.tolist(), winner=int(winner)
        )


def _runs(standing: Standing) -> int:
    return sum(standing.trials) * len(standing.environments)
