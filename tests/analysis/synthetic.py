"""Results with planted regrets, made without the engine."""

import json

import numpy as np
import pandas as pd
import xarray as xr

import jaxbandits as jb

GAMMAS = [0.5, 0.9, 0.99, 0.999]


def planted(configs, final, environment_axes=(), policy_axes=None):
    """`configs` has a row for each row of `final`, which is (config, trial)."""
    configs = pd.DataFrame(configs)
    environment_axes = list(environment_axes)
    place = ["world"] * ("world" in configs) + environment_axes
    numbers = configs.groupby(place, sort=False, dropna=False).ngroup() if place else 0
    defaults = {"policy": configs.label, "horizon": 100, "environment": numbers}
    configs = configs.assign(**{k: v for k, v in defaults.items() if k not in configs})
    shares = np.linspace(0.25, 1, 4)
    zeros = ("config", "trial"), np.zeros(np.shape(final), int)
    variables = {name: ("config", np.array(column.tolist())) for name, column in configs.items()}
    variables |= dict.fromkeys(["reward_mean", "nonfinite", "unconverged", "alarms"], zeros)
    variables["regret"] = ("config", "trial", "checkpoint"), np.multiply.outer(final, shares)
    variables["rounds"] = ("config", "checkpoint"), np.outer(configs.horizon, shares)
    policies = {label: (policy_axes or {}).get(label, []) for label in configs.label}
    swept = {"environment": environment_axes, "policies": policies}
    if "world" in configs:
        swept["worlds"] = {
            world: [axis for axis in environment_axes if rows[axis].nunique() > 1]
            for world, rows in configs.groupby("world", sort=False)
        }
    names = dict(zip(configs.label, configs.policy, strict=True))
    tables = [
        {"name": name} | ({} if label == name and " " not in name else {"label": label})
        for label, name in names.items()
    ]
    experiment = json.dumps({"policy": tables})
    attributes = {"format_version": 2, "swept": json.dumps(swept), "experiment": experiment}
    attributes |= {"versions": "{}"}
    attributes |= {"device": "cpu", "compile_seconds": 0.0, "run_seconds": 0.0}
    return jb.Result(xr.Dataset(variables, attrs=attributes))


def on_data(means, fixed, configs=None, stream=None, axes=None):
    """`means` (config, block) are planted as the rewards of 100 rounds a block."""
    axes = axes if configs else {"a": ["gamma"]}
    configs = (configs or {"label": "a", "gamma": GAMMAS}) | {"dim": 2}
    data = planted(configs, np.zeros((len(means), 1)), policy_axes=axes).data
    for name, values in (("reward", means), ("regret", 1 - means), ("rounds", means**0)):
        data[f"block_{name}"] = ("config", "trial", "block"), 100 * values[:, None]
    for name, values in (("reward", fixed), ("rounds", 1)):
        data[f"fixed_block_{name}"] = ("config", "block"), 100 * values + 0 * means
    stream = stream or {"kind": "table", "warnings": []}
    return jb.Result(data.assign_attrs(stream=json.dumps(stream), format_version=2))
