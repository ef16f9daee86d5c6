"""What is known of an experiment's dataset before any run."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import jax
import jaxlib
import numpy as np
import xarray as xr

from jaxbandits.errors import Mistakes
from jaxbandits.plan import chunk, run_constants
from jaxbandits.plan.experiment import Entry, Experiment
from jaxbandits.plan.grids import Grid
from jaxbandits.policies.base import Naming, naming
from jaxbandits.policies.spec import keys_of
from jaxbandits.store import storable
from jaxbandits.store.dataset import RUN, Field, Outline
from jaxbandits.store.description import measure_of
from jaxbandits.variables import column_of
from jaxbandits.version import __version__

NAMES = frozenset(
    {
        *(*RUN, "checkpoint", "block", "t", "arm", "feature"),
        *("policy", "label", "environment", "precision", "backend", "rounds"),
        *chunk.OUTCOMES,
        *run_constants.OF_WORLDS,
    }
)
"""The dimensions and variables of a dataset, apart from settings and recorded detail."""


def fields_of(grids: Sequence[Grid]) -> dict[str, Field]:
    """What a run gives, by its name in a part, and large enough for every config."""
    names = dict.fromkeys(name for grid in grids for name in grid.fields)
    return {
        name: Field.covering([grid.fields[name] for grid in grids if name in grid.fields])
        for name in names
    }


def check_storable(experiment: Experiment, grids: Sequence[Grid]) -> None:
    """Raise `InputError` if the results would have a name or some text that HDF5 cannot store."""
    tables = [scenario.settings for scenario in experiment.scenarios]
    for entry in experiment.entries:
        tables.append({"label": entry.label})
        tables += [variant.settings for variant in entry.variants]
    tables += [grid.constants.model.settings for grid in grids]
    texts = [item for table in tables for item in table.items() if isinstance(item[1], str)]
    if (stream := experiment.stream) is not None:
        streams = [stream, *stream.get("worlds", {}).values()]
        texts += [("arm", arm) for own in streams for arm in own["arms"]]

    mistakes = Mistakes()
    for name in dict.fromkeys(name for table in tables for name in table):
        with mistakes.collect():
            storable.check_name(name)
    for name, text in dict.fromkeys(texts):
        with mistakes.collect():
            storable.check_text(f"the {name}", text)
    mistakes.raise_any()


def outline(experiment: Experiment, grids: Sequence[Grid]) -> Outline:
    scenarios, precision = experiment.scenarios, np.empty(experiment.configs, object)
    for grid in grids:
        precision[grid.configs] = grid.recipe.dtype
    by_block = {
        name: np.full(values.shape, np.nan)  # for the worlds that lack it
        for scenario in scenarios
        for name, values in scenario.settings.items()
        if isinstance(values, np.ndarray)
    }
    columns = [
        {k: v for k, v in scenario.settings.items() if k not in by_block} for scenario in scenarios
    ]
    by_label = defaultdict[str, list[Entry]](list)
    for entry in experiment.entries:
        by_label[entry.label].append(entry)
    policies = {label: _policy(own, grids, experiment) for label, own in by_label.items()}
    names = {id(entry): naming(entry.variants[0].policy).name for entry in experiment.entries}
    configs = [
        {"policy": names[id(entry)], "label": entry.label, "environment": number}
        | columns[number]
        | variant.settings
        | {"precision": dtype}
        for (entry, number, variant), dtype in zip(experiment.each_config(), precision, strict=True)
    ]

    numbers = np.array([config["environment"] for config in configs])
    rounds = np.stack([experiment.checkpoints.rounds(scenario.horizon) for scenario in scenarios])
    known: dict[str, Any] = {"rounds": (("config", "checkpoint"), rounds[numbers])}
    for name, blank in by_block.items():
        values = np.stack([scenario.settings.get(name, blank) for scenario in scenarios])
        known[name] = ("config", "block"), values[numbers]

    swept = {
        label: list(dict.fromkeys(name for entry in own for name in entry.swept))
        for label, own in by_label.items()
    }
    libraries = {module.__name__: module.__version__ for module in (jax, jaxlib, np, xr)}
    fields = fields_of(grids)
    attributes = {
        "policies": policies,
        "measure": measure_of(fields, experiment.stream),
        "experiment": experiment.description,
        "swept": experiment.swept | {"policies": swept},
        "versions": {"jaxbandits": __version__} | libraries,
        "stream": experiment.stream,
        "race": experiment.race,
    }
    return Outline(
        configs=configs,
        trials=experiment.trials,
        known=known,
        fields=fields,
        settings=run_constants.OF_WORLDS | run_constants.OF_POLICIES,
        attributes={
            name: json.dumps(value) for name, value in attributes.items() if value is not None
        },
    )


def _policy(
    entries: Sequence[Entry], grids: Sequence[Grid], experiment: Experiment
) -> dict[str, Any]:
    """What the results say of a label. The variants of an entry differ only in their numbers."""
    label, firsts = entries[0].label, [entry.variants[0] for entry in entries]
    own = [grid.constants.model for grid in grids if grid.label == label]
    given = [name for first in firsts for name in first.settings]
    stored = {*given, *(name for constants in own for name in constants.settings)}
    keys = [*(key for first in firsts for key in keys_of(first.policy)), *run_constants.OF_POLICIES]
    columns = {key: column_of(key, experiment.taken) for key in keys}
    columns |= {name: name for name in given if name not in columns.values()}
    one, *others = {naming(first.policy) for first in firsts}
    return (Naming(label, label) if others else one)._asdict() | {
        "caveats": sorted({caveat for constants in own for caveat in constants.caveats}),
        "columns": {key: column for key, column in columns.items() if column in stored},
        "limits": {name: ends for entry in entries for name, ends in entry.limits.items()},
    }
