"""Tables of final regret: by config, at each policy's best setting, and between policies."""

import dataclasses
import functools
import itertools
import json
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from jaxbandits.errors import InputError, NumericsWarning
from jaxbandits.store.dataset import RUN

Floats = NDArray[np.float64]

CONFIDENCE = 0.95
_CHOOSING, _HELD_OUT = slice(0, None, 2), slice(1, None, 2)


def interval(samples: Floats, axis: int = -1) -> tuple[Floats, Floats, Floats, Floats]:
    """The mean, the standard deviation, and the ends of Student's interval for the mean."""
    from scipy.special import stdtrit  # slow to import

    count = samples.shape[axis]
    mean = samples.sum(axis) / (count or np.nan)
    sd = samples.std(axis, ddof=1) if count > 1 else mean * np.nan
    half = sd * stdtrit(count - 1, (1 + CONFIDENCE) / 2) / np.sqrt(max(count, 1))
    return mean, sd, mean - half, mean + half


@dataclasses.dataclass(frozen=True)
class Pick:
    """The best of some configs, and the trials that may speak for it."""

    config: int
    trials: slice

    @property
    def was_chosen(self) -> bool:
        return self.trials == _HELD_OUT


class Analysis:
    """A dataset's final regrets, with the settings beside them."""

    def __init__(self, data: xr.Dataset) -> None:
        self.data = data
        swept = json.loads(data.attrs["swept"])
        self.environment_axes: list[str] = swept["environment"]
        """The settings that any world sweeps."""
        self.worlds: dict[str, list[str]] = swept.get("worlds", {})
        """The settings that each world sweeps, by its label. Empty if the world has no label."""
        self.place: list[str] = ["world"] * bool(self.worlds) + self.environment_axes
        """The columns of the summary that tell the environments apart."""
        self.policy_axes: dict[str, list[str]] = swept["policies"]
        """By label."""
        own = itertools.chain(*self.policy_axes.values())
        self.axes: list[str] = list(dict.fromkeys([*self.environment_axes, *own]))

    @functools.cached_property
    def final(self) -> Floats:
        """(config, trial)."""
        return np.asarray(self.data["regret"].isel(checkpoint=-1), float)

    @functools.cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each config, whose number is the index."""
        columns, counts = dict[Any, Any](), dict[Any, Any]()
        for name, variable in self.data.data_vars.items():
            if variable.dims == ("config",):
                columns[name] = variable.to_numpy()
            elif variable.dims == RUN and name != "reward_mean":
                values = variable.to_numpy()
                if values.dtype.kind == "i":
                    counts[name] = values.sum(axis=1)
                else:  # averaged about the first trial, so that a constant stays exact
                    columns[name] = values[:, 0] + (values - values[:, :1]).mean(axis=1)
        return pd.DataFrame(columns | self.outcomes() | counts)

    def outcomes(self) -> dict[str, Any]:
        """The columns of the summary that say how well each config did."""
        reward_mean = self.data["reward_mean"].to_numpy().mean(axis=1)
        return _regret_columns(self.final) | {"reward_mean": reward_mean}

    def pick(self, configs: Any) -> Pick:
        """Even trials choose and odd ones speak: the least of many noisy means is too low."""
        configs = np.asarray(configs)
        if len(configs) == 1:
            return Pick(int(configs[0]), slice(None))
        means = np.nan_to_num(self.final[configs, _CHOOSING].mean(axis=1), nan=np.inf)
        return Pick(int(configs[means.argmin()]), _HELD_OUT)

    @functools.cached_property
    def picks(self) -> dict[int, dict[str, Pick]]:
        """Each policy's best setting, by environment and label."""
        picks: dict[int, dict[str, Pick]] = {}
        groups: Any = self.summary.groupby(["environment", "label"], sort=False).indices
        for (environment, label), configs in sorted(groups.items(), key=lambda item: item[1][0]):
            picks.setdefault(int(environment), {})[label] = self.pick(configs)
        return picks

    @property
    def winner(self) -> int:
        """The best config of all."""
        if len(self.picks) > 1:
            raise InputError("the result has several environments, so name a config")
        return self.pick(self.summary.index).config

    def best(self) -> pd.DataFrame:
        """A row for each policy in each environment, at its best setting."""
        picks = [pick for by_label in self.picks.values() for pick in by_label.values()]
        names = ["policy", "label", "environment", *self.axes]
        names += ["theorem_gamma"] if "gamma" in names and "theorem_gamma" in self.summary else []
        settings = self.summary.loc[[pick.config for pick in picks], names]
        regrets = [_regret_columns(self.final[pick.config, pick.trials]) for pick in picks]
        return settings.reset_index(names="config").join(pd.DataFrame(regrets))

    def differences(self) -> pd.DataFrame:
        """`label`'s regret less `other`'s, trial by trial, each at its best setting."""
        rows = []
        for environment, by_label in self.picks.items():
            for (other, b), (label, a) in itertools.combinations(by_label.items(), 2):
                trials = _HELD_OUT if a.was_chosen or b.was_chosen else slice(None)
                gaps = self.final[a.config, trials] - self.final[b.config, trials]
                mean, _, low, high = interval(gaps)
                settings = [self.summary.at[a.config, axis] for axis in self.environment_axes]
                rows.append([label, other, environment, *settings, len(gaps), mean, low, high])
        names = ["label", "other", "environment", *self.environment_axes]
        return pd.DataFrame(rows, columns=[*names, "trials", "difference", "ci_low", "ci_high"])

    def warnings(self) -> list[Warning]:
        """What went wrong in the numerics, by label."""
        if not any(self.data.variables[name].values.any() for name in ("nonfinite", "unconverged")):
            return []
        found = []
        for label, rows in self.summary.groupby("label", sort=False):
            if rounds := rows["nonfinite"].sum():
                found.append(
                    f"{label}: {rounds:,} rounds had a non-finite value or no valid arm, so "
                    "the regret of their runs is NaN. Check that the world is finite, or try "
                    'dtype = "float64" or a larger ridge'
                )
            if rounds := rows["unconverged"].sum():
                total = (rows["horizon"] * rows["trials"]).sum()
                found.append(
                    f"{label}: a solver missed its tolerance in {rounds:,} of {total:,} rounds. "
                    'Raise its budget of steps, or try dtype = "float64"'
                )
        return [NumericsWarning(text) for text in found]


def _regret_columns(final: Floats) -> dict[str, Any]:
    names = ("regret_mean", "regret_sd", "ci_low", "ci_high")
    return {"trials": final.shape[-1]} | dict(zip(names, interval(final), strict=True))
