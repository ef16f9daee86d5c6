"""Results with planted regrets, made without the engine."""

import json

import numpy as np
import pandas as pd
import xarray as xr

import jaxbandits as jb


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
    swept = json.dumps(swept)
    attributes = {"format_version": 1, "swept": swept, "experiment": "{}", "versions": "{}"}
    attributes |= {"device": "cpu", "compile_seconds": 0.0, "run_seconds": 0.0}
    return jb.Result(xr.Dataset(variables, attrs=attributes))
