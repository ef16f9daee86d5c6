"""Tables of reward on a user's data.

Trials on one file differ only in their random draws, so their spread says little about next month.
Here the replicates are blocks of time, and settings are compared block by block.
"""

import functools
import json
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from jaxbandits.analysis.inference import Floats, interval
from jaxbandits.analysis.statistics import Analysis, Pick
from jaxbandits.errors import DataWarning, InputError, suggest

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
        first = json.loads(data.attrs["stream"])
        own = first.pop("worlds", {})
        self.streams: dict[str, dict[str, Any]] = {
            world: own.get(world, first) for world in self.worlds or [""]
        }
        """What is known of each world's file, by its label, which is empty if it has none."""
        self.is_log = first["kind"] == "logged"

    @property
    def stream(self) -> dict[str, Any]:
        """What is known of the file, if the worlds agree on the arms and their encoding."""
        return self.stream_of(None)

    def stream_of(self, world: str | None) -> dict[str, Any]:
        """What is known of one world's file. None serves if all have the same arms and encoding."""
        if world is not None:
            if world not in self.worlds:
                raise InputError(f"world = {world!r} is not known. {suggest(world, self.worlds)}")
            return self.streams[world]
        first, *others = self.streams.values()
        if any(one.get(key) != first.get(key) for one in others for key in ("arms", "encoder")):
            raise InputError(
                f"the worlds ({', '.join(self.worlds)}) differ in their arms or in how their "
                "features are encoded, so no one answer serves them all"
            )
        return first

    def rows_of(self, world: str) -> pd.DataFrame:
        """The rows of the summary that belong to a key of `streams`."""
        return self.summary[self.summary["world"] == world] if self.worlds else self.summary

    @property
    def replicates(self) -> Floats:
        return self.rewards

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

    def sample(self, environment: int, label: str) -> Floats:
        return self.held_out(self.configs(environment, label))

    def gaps(self, environment: int, label: str, other: str) -> Floats:
        """`label`'s reward less `other`'s, block by block, each at its held-out best setting."""
        return self.sample(environment, label) - self.sample(environment, other)

    def differences(self) -> pd.DataFrame:
        return super().differences().drop(columns="trials")

    def warnings(self) -> list[Warning]:
        found: list[Warning] = []
        by_world = {world: self._doubts(world) for world in self.streams}
        for text in dict.fromkeys(text for texts in by_world.values() for text in texts):
            worlds = [world for world, texts in by_world.items() if text in texts]
            prefix = f"{', '.join(worlds)}: " if len(worlds) < len(by_world) else ""
            found.append(DataWarning(prefix + text))
        return found + super().warnings()

    @functools.cached_property
    def _best(self) -> pd.DataFrame:
        """With the range of each swept setting that the data cannot tell from the best, and the
        gain over the best fixed arm."""
        rows = []
        for environment, by_label in self.picks.items():
            for label, pick in by_label.items():
                configs, found = self.configs(environment, label), self.summary.loc[pick.config]
                names = ["policy", "label", "environment", *self.place]
                row = {"config": pick.config} | {name: found[name] for name in names}
                for axis in self.axes[len(self.environment_axes) :]:
                    row |= {axis: found[axis], f"{axis}_low": np.nan, f"{axis}_high": np.nan}
                    if axis in self.policy_axes[label]:
                        profile = self.profile(configs, axis)
                        close = profile.index[profile["is_close"]]
                        row |= {f"{axis}_low": close.min(), f"{axis}_high": close.max()}
                gains = self.held_out(configs) - self.fixed[pick.config]
                row |= {name: found[name] for name in ("reward_mean", "fixed_reward")}
                rows.append(row | {"gain": gains.mean()} | _ends("gain", gains))
        return pd.DataFrame(rows)

    def _doubts(self, world: str) -> list[str]:
        """Why one world's data may not bear a conclusion."""
        stream, rows = self.streams[world], self.rows_of(world)
        found, horizons = list(stream["warnings"]), rows["horizon"].to_numpy()
        rounds = self.by_block("block_rounds")[rows.index].sum(axis=1)
        needed = max(FEWEST_ROUNDS, FEWEST_PER_PARAMETER * int(rows["dim"].max()))
        if (fewest := rounds.min()) < needed:
            count, total = f"{fewest:,.0f} rounds", horizons[rounds.argmin()]
            if self.is_log:
                count = f"replay accepted {fewest:,.0f} of {total:,} rows, which"
            found.append(f"{count} are too few to conclude anything: it takes about {needed:,}")
        if self.is_log:
            expected = stream["least_propensity"] * horizons
            if (np.abs(rounds - expected) > 5 * np.sqrt(expected) + expected / 20).any():
                found.append(_MISCOUNTED)
        return found

    def _totals(self, configs: NDArray[np.intp]) -> Floats:
        totals: Floats = np.nan_to_num(self.rewards[configs].mean(axis=1), nan=-np.inf)
        return totals


def _ends(name: str, samples: Floats) -> dict[str, Any]:
    _, _, low, high = interval(samples)
    return {f"{name}_low": low, f"{name}_high": high}
