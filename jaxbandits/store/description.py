"""What a dataset says of itself: the title of each variable, and what is measured."""

from collections.abc import Collection, Mapping
from typing import Any

import xarray as xr

FORMAT_VERSION = 3

_TITLES = {
    "t": "Round",
    "regret": "Cumulative dynamic regret",
    "rounds": "Rounds played",
    "reward_mean": "Reward per round",
    "nonfinite": "Rounds with a non-finite value",
    "unconverged": "Rounds in which a solver missed its tolerance",
    "dim": "Dimension",
    "fresh": "Whether each round has new arms",
    "arm_norm": "Bound on an arm's norm",
    "c_mu": "Least slope of the link",
    "k_mu": "Greatest slope of the link",
    "gamma": "Discount",
    "recorded_gamma": "Discount in use",
    "theorem_gamma": "The theorem's discount",
    "delta": "Probability of failure",
    "bound": "The theorem's bound",
    "theta": "True parameter",
    "data": "Kind of data",
}
"""The titles that differ from a variable's name in words."""


def title_of(name: str) -> str:
    return _TITLES.get(name, name.replace("_", " ").capitalize())


def titled(data: xr.Dataset) -> xr.Dataset:
    for name, variable in data.variables.items():
        variable.attrs["title"] = title_of(str(name))
    return data


def measure_of(variables: Collection[str], stream: Mapping[str, Any] | None) -> dict[str, Any]:
    """Declare what the runs are judged by. `Measure` has these fields."""
    is_regret = stream is None and "regret" in variables
    is_log = stream is not None and stream["kind"] == "logged"
    curve = next((name for name in ("regret", "cumulative_reward") if name in variables), None)
    return {
        "name": "regret" if is_regret else "reward",
        "title": "Final regret" if is_regret else "Reward per round",
        "higher_is_better": not is_regret,
        "replicate": "trial" if stream is None else "block",
        "curve": None if is_log else curve,
        "is_estimated": is_log,
    }
