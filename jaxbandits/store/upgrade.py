"""Describing results of formats 1 and 2, which know their policies only by name.

The names here are those of the releases that wrote these formats, so a new policy needs no entry.
"""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr

from jaxbandits.store.description import FORMAT_VERSION, measure_of, titled

_TITLES_BY_LOOK = {
    "red -": "LB-WeightUCB GLB-WeightUCB",
    "blue -": "D-LinUCB SCB-WeightUCB",
    "green -": "BVD-GLM-UCB D-RandLinUCB",
    "orange -": "SC-D-GLUCB DOMD-GLB",
    "indigo -": "SCB-PW-WeightUCB",
    "black -": "Auto-WeightUCB",
    "pink -": "Auto-UCB",
    "sky -": "D-LinTS",
    "grey -": "Uniform",
    "green --": "SW-UCB SW-GLM-UCB",
    "orange --": "RestartUCB GLB-RestartUCB",
    "sky --": "SCB-RestartUCB SC-SW-GLUCB",
    "indigo --": "SquareCB",
    "pink -.": "MASTER+OFUL MASTER+GLM-UCB",
    "indigo -.": "MASTER+LogUCB1",
    "red -.": "BOB+LB-WeightUCB BOB+GLB-WeightUCB",
    "green -.": "BOB+SW-UCB",
    "blue -.": "BOB+SCB-WeightUCB",
    "sky -.": "DAL+OFUL DAL+GLM-UCB",
    "black :": "OFUL GLM-UCB",
    "grey :": "LogUCB1",
}
_LOOKS = {title: look for look, titles in _TITLES_BY_LOOK.items() for title in titles.split()}
_WRAPPERS = {"restart": "Restart", "master": "MASTER", "bob": "BOB", "dal": "DAL"}
_IN_FORCE = "ridge", "delta", "exploration", "gamma", "theorem_gamma", "window", "period"
_COUNTS = "history", "refit_every", "newton_steps", "projection_steps", "search_steps"
_LIMITS = {
    **dict.fromkeys(("gamma", "delta", "share"), (0, 1)),
    **dict.fromkeys(("window", "period"), (1, "horizon")),
    **dict.fromkeys(("first_scale", "stretch"), (0, 30)),
    **dict.fromkeys(_COUNTS, (1, 2**31 - 1)),
}


def upgraded(data: xr.Dataset) -> xr.Dataset:
    """Return the dataset in the present format. It changes no number, and reads no large array."""
    if data.attrs["format_version"] >= FORMAT_VERSION:
        return data
    labels, policies = data["label"].to_numpy(), {}
    tables = json.loads(data.attrs["experiment"])["policy"]
    swept = json.loads(data.attrs["swept"])["policies"]
    for (label, axes), table in zip(swept.items(), tables, strict=True):
        name, title = _naming(table)
        is_judged = not {"MASTER", "BOB", "DAL"}.isdisjoint(title.split("+")[:-1])
        policies[label] = {
            "name": name,
            "title": title,
            "look": _LOOKS.get(title),
            "caveats": ["judges_by_reward"] if is_judged else [],
            "columns": dict(_columns(data, labels == label, table)),
            "limits": {axis: _LIMITS[axis] for axis in axes if axis in _LIMITS},
        }
    data = data.assign(policy=("config", np.array([policies[own]["name"] for own in labels])))
    measure = measure_of(list(map(str, data)), json.loads(data.attrs.get("stream", "null")))
    return titled(data).assign_attrs(
        format_version=FORMAT_VERSION, policies=json.dumps(policies), measure=json.dumps(measure)
    )


def _naming(stored: Any) -> tuple[str, str]:
    """Return the name and the title of a stored table, name, class or instance."""
    if isinstance(stored, Mapping):
        is_object = ":" in str(stored.get("type"))  # as its class and its fields
        if not is_object and "name" not in stored and "class" in stored:
            return (own := stored["class"].rpartition(":")[2]), own
        name, title = _naming(
            stored["type"] if is_object else stored.get("instance") or stored["name"]
        )
        if name not in (*_WRAPPERS, "Assuming") or "base" not in stored:
            return name, title
        base = _naming(stored["base"])
        return base if name == "Assuming" else (f"{name}-{base[0]}", f"{title}+{base[1]}")
    name = stored.rpartition(":")[2]
    for title in (*_LOOKS, *_WRAPPERS.values()):
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|\+", "-", title).lower().replace("bob-lb", "bob")
        if words.replace("-", "") == name.replace("-", "").lower():
            return words, title
    return name, name


def _columns(data: xr.Dataset, configs: Any, table: Any) -> Iterator[tuple[str, str]]:
    """Yield each setting that has a value in these configs, with its column."""
    for key in dict.fromkeys([*_keys(table), *_IN_FORCE]):
        column = f"policy_{key}" if f"policy_{key}" in data else key
        if column in data and data[column].ndim <= 2 and data[column][configs].notnull().any():
            yield key, column


def _keys(table: Any) -> Iterator[str]:
    for key, value in table.items() if isinstance(table, Mapping) else ():
        if key in ("name", "base", "instance"):
            yield from _keys(value)
        elif key != "label":
            yield key
