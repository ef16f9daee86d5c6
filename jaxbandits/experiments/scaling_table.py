"""The `[scaling]` table, which says how an experiment's exponents are to be fitted."""

import dataclasses
import numbers
from collections.abc import Mapping
from typing import Any

from jaxbandits.analysis.statistics.scaling_request import Request
from jaxbandits.environments.playing import has_regret
from jaxbandits.errors import InputError, prefixed
from jaxbandits.plan.experiment import Experiment
from jaxbandits.plan.run_constants import OF_POLICIES, OF_WORLDS


def with_scaling(experiment: Experiment, table: Any) -> Experiment:
    """Check the table against what the experiment sweeps, and add it to the description."""
    if table is None:
        return experiment
    if not isinstance(table, Mapping):
        raise InputError(f"scaling = {table!r} must be a table such as {{ worst = 'radius' }}")
    if experiment.stream or not has_regret(experiment.scenarios[0].environment):
        raise InputError("scaling needs simulated worlds that have an oracle")
    several = ["world"] if len(experiment.swept.get("worlds", ())) > 1 else []
    of_policies = dict.fromkeys(name for entry in experiment.entries for name in entry.swept)
    given = [scenario.settings for scenario in experiment.scenarios]
    given += [entry.variants[0].settings for entry in experiment.entries]
    measured = [name for own in given for name in own if isinstance(own[name], numbers.Real)]
    with prefixed("scaling."):
        request = Request.read(table)
        request.check(
            [*several, *experiment.swept["environment"]],
            list(of_policies),
            [*measured, *OF_WORLDS, *OF_POLICIES],
            experiment.trials,
        )
    described = {key: list(names) for key, names in dataclasses.asdict(request).items()}
    return dataclasses.replace(
        experiment, description=experiment.description | {"scaling": described}
    )
