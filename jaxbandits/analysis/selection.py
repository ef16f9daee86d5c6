"""A dataset as it is to be shown: some of its policies, in some order, judged by some measure."""

import json
from collections.abc import Sequence

import numpy as np
import xarray as xr

from jaxbandits.analysis.labels import check_maths
from jaxbandits.analysis.statistics.regret import Analysis
from jaxbandits.errors import InputError, Mistakes, suggest
from jaxbandits.store.description import measure_of, title_of

_MEASURES = "regret", "reward"
_OF_REGRET = "regret", "bound", "bound_bias", "bound_variance", "trivial_bound"
_CURVE = "cumulative_reward"


def of_policies(analysis: Analysis, names: str | Sequence[str]) -> xr.Dataset:
    """Keep the configs of these labels or titles, in this order, and the worlds that they play in.

    The attributes `policies` and `experiment` stay whole, so each policy keeps its look.
    """
    labels, data = _labels(analysis, names), analysis.data
    configs = np.concatenate([np.flatnonzero(data["label"].values == label) for label in labels])
    data = data.isel(config=configs).assign_coords(
        config=data["config"].variable[: len(configs)].copy(data=np.arange(len(configs)))
    )
    swept = json.loads(data.attrs["swept"])
    swept["policies"] = {label: swept["policies"][label] for label in labels}
    if analysis.worlds:
        played = set(data["world"].values)
        swept["worlds"] = {name: own for name, own in analysis.worlds.items() if name in played}
        axes = {axis for own in swept["worlds"].values() for axis in own}
        swept["environment"] = [axis for axis in swept["environment"] if axis in axes]
    return data.assign_attrs(swept=json.dumps(swept))


def by_measure(analysis: Analysis, name: str) -> xr.Dataset:
    """Judged by reward, a dataset is like that of a world without an oracle."""
    if name not in _MEASURES:
        raise InputError(f"measure = {name!r} is not known. {suggest(name, _MEASURES)}")
    if name == analysis.measure.name:
        return analysis.data
    if name == "regret":
        raise InputError(
            "measure = 'regret' needs a simulated world with an oracle, and this result is judged "
            "by its reward"
        )
    data = analysis.data.drop_vars(_OF_REGRET, errors="ignore")
    if _CURVE not in data and "observed_reward" in data:
        totals = data["observed_reward"].values.cumsum(axis=2, dtype=float)
        curves = np.take_along_axis(totals, data["rounds"].values[:, None] - 1, axis=2)
        data[_CURVE] = ("config", "trial", "checkpoint"), curves, {"title": title_of(_CURVE)}
    return data.assign_attrs(measure=json.dumps(measure_of(list(map(str, data)), None)))


def with_maths(analysis: Analysis, maths: bool) -> xr.Dataset:
    """The attribute `maths` lists the labels whose formulas are typeset."""
    if not isinstance(maths, bool):
        raise InputError(f"maths = {maths!r} must be True or False")
    names = [*analysis.policy_axes, *analysis.titles.values(), *analysis.worlds] if maths else []
    if names := [name for name in dict.fromkeys(names) if "$" in name]:
        check_maths(names)
    return analysis.data.assign_attrs(maths=json.dumps(names))


def _labels(analysis: Analysis, names: str | Sequence[str]) -> list[str]:
    given = [names] if isinstance(names, str) else names
    if isinstance(given, set | dict) or not np.iterable(given) or not (given := list(given)):
        raise InputError(f"policies = {names!r} must be a label, or a list of labels")
    own = list(analysis.policy_axes)
    known = {analysis.titles[label]: label for label in own} | {label: label for label in own}
    labels, mistakes = list[str](), Mistakes()
    for name in given:
        if not isinstance(name, str) or name not in known:
            mistakes.add(f"there is no policy {name!r}. {suggest(name, own)}")
        elif known[name] in labels:
            mistakes.add(f"the policy {name!r} is named twice")
        else:
            labels.append(known[name])
    mistakes.raise_any()
    return labels
