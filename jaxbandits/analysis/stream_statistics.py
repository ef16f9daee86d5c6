"""Tables of reward on a user's data.

Trials on one file differ only in their random draws, so their spread says little about next month.
Here the replicates are blocks of time, and settings are compared block by block.
"""

import functools
import itertools
import json
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from jaxbandits.analysis.statistics import Analysis, Floats, Pick, interval
from jaxbandits.errors import DataWarning

FEWEST_ROUNDS, FEWEST_PER_PARAMETER = 500, 10

_MISCOUNTED = (
    "the share of rows that replay accepted is far from the least propensity, so the propensities "
    "are wrong, or a feature gives the logged action away. The rewards cannot be trusted"
)


def replicates(sums: Floats, rounds: Floats) -> Floats:
    """A value for each block, whose mean is Σ sums / Σ rounds, and whose spread gives that ratio's
    standard error to first order. With blocks of equal size, these are their means."""
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = sums.sum(-1, keepdims=True) / rounds.sum(-1, keepdims=True)
        values: Floats = mean + (sums - mean * rounds) / rounds.mean(-1, keepdims=True)
    return values


class StreamAnalysis(Analysis):
    def __init__(self, data: xr.Dataset) -> None:
        super().__init__(data)
        self.stream: dict[str, Any] = json.loads(data.attrs["stream"])
        self.is_log = self.stream["kind"] == "logged"

    @functools.cached_property
    def rewards(self) -> Floats:
        """(config, block): the reward of a round."""
        return replicates(self.by_block("block_reward"), self.by_block("block_rounds"))

    @functools.cached_property
    def fixed(self) -> Floats:
        """(config, block): the same for the best fixed arm."""
        return replicates(self.by_block("fixed_block_reward"), self.by_block("fixed_block_rounds"))

    def by_block(self, name: str) -> Floats:
        """(config, block): a variable's mean over trials."""
        values = np.asarray(self.data[name], float)
        return values.mean(axis=1) if values.ndim == 3 else values

    def outcomes(self) -> dict[str, Any]:
        rounds = self.by_block("block_rounds")
        regrets = replicates(self.by_block("block_regret"), rounds) * rounds.sum(1, keepdims=True)
        columns = super().outcomes() | _ends("ci", regrets)
        columns |= {"reward_mean": self.rewards.mean(axis=1)} | _ends("reward", self.rewards)
        columns |= {"fixed_reward": self.fixed.mean(axis=1)}
        return columns | ({"accepted": rounds.sum(axis=1)} if self.is_log else {})

    def pick(self, configs: Any) -> Pick:
        """The highest reward over the whole file."""
        configs = np.asarray(configs)
        return Pick(int(configs[self._totals(configs).argmax()]), slice(None))

    def configs(self, environment: int, label: str) -> NDArray[np.intp]:
        summary = self.summary
        return np.flatnonzero((summary["environment"] == environment) & (summary["label"] == label))

    def held_out(self, configs: NDArray[np.intp]) -> Floats:
        """(block,): each block's reward at the setting that the other blocks choose. The highest
        of many noisy means is too high."""
        rewards = self.rewards[configs]
        others = np.nan_to_num(rewards.sum(axis=1, keepdims=True) - rewards, nan=-np.inf)
        return np.take_along_axis(rewards, others.argmax(axis=0)[None], axis=0).ravel()

    def profile(self, configs: NDArray[np.intp], axis: str) -> pd.DataFrame:
        """By value of `axis`, with the other settings at their best: the reward, and the interval
        of its gap to the best of all. A value `is_close` if that interval reaches zero."""
        groups = self.summary.loc[configs].groupby(axis)
        picks = {value: self.pick(rows.index).config for value, rows in groups}
        rewards = self.rewards[list(picks.values())]
        _, _, low, high = interval(rewards - self.rewards[self.pick(configs).config])
        columns = {"reward": rewards.mean(axis=1), "low": low, "high": high}
        return pd.DataFrame(columns | {"is_close": high >= 0}, index=list(picks))

    def best(self) -> pd.DataFrame:
        """A row for each policy in each environment: its best setting, the range of each swept
        setting that the data cannot tell from it, and its gain over the best fixed arm."""
        rows = []
        for environment, by_label in self.picks.items():
            for label, pick in by_label.items():
                configs, found = self.configs(environment, label), self.summary.loc[pick.config]
                names = ["policy", "label", "environment", *self.environment_axes]
                row = {"config": pick.config} | {name: found[name] for name in names}
                for axis in self.axes[len(self.environment_axes) :]:
                    row |= {axis: found[axis], f"{axis}_low": np.nan, f"{axis}_high": np.nan}
                    if axis in self.policy_axes[label]:
                        close = self.profile(configs, axis).query("is_close").index
                        row |= {f"{axis}_low": close.min(), f"{axis}_high": close.max()}
                gains = self.held_out(configs) - self.fixed[pick.config]
                row |= {name: found[name] for name in ("reward_mean", "fixed_reward")}
                rows.append(row | {"gain": gains.mean()} | _ends("gain", gains))
        return pd.DataFrame(rows)

    def differences(self) -> pd.DataFrame:
        """`label`'s reward less `other`'s, block by block, each at its held-out best setting."""
        rows = []
        for environment, by_label in self.picks.items():
            rewards = {label: self.held_out(self.configs(environment, label)) for label in by_label}
            for other, label in itertools.combinations(by_label, 2):
                found, gaps = (
                    self.summary.loc[by_label[label].config],
                    rewards[label] - rewards[other],
                )
                rows.append(
                    {"label": label, "other": other, "environment": environment}
                    | {axis: found[axis] for axis in self.environment_axes}
                    | {"difference": gaps.mean()}
                    | _ends("ci", gaps)
                )
        return pd.DataFrame(rows)

    def warnings(self) -> list[Warning]:
        found: list[Warning] = [DataWarning(text) for text in self.stream["warnings"]]
        rounds, needed = self.by_block("block_rounds").sum(axis=1), self._needed()
        if (fewest := rounds.min()) < needed:
            count, rows = f"{fewest:,.0f} rounds", self.summary["horizon"][rounds.argmin()]
            if self.is_log:
                count = f"replay accepted {fewest:,.0f} of {rows:,} rows, which"
            found.append(
                DataWarning(f"{count} are too few to conclude anything: it takes about {needed:,}")
            )
        if self.is_log:
            expected = self.stream["least_propensity"] * self.summary["horizon"].to_numpy()
            if (np.abs(rounds - expected) > 5 * np.sqrt(expected) + expected / 20).any():
                found.append(DataWarning(_MISCOUNTED))
        return found + super().warnings()

    def _needed(self) -> int:
        return max(FEWEST_ROUNDS, FEWEST_PER_PARAMETER * int(self.summary["dim"].max()))

    def _totals(self, configs: NDArray[np.intp]) -> Floats:
        totals: Floats = np.nan_to_num(self.rewards[configs].mean(axis=1), nan=-np.inf)
        return totals


def _ends(name: str, samples: Floats) -> dict[str, Any]:
    _, _, low, high = interval(samples)
    return {f"{name}_low": low, f"{name}_high": high}
