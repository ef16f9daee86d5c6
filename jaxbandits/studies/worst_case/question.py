"""What the user asks of the search, checked before any work."""

import dataclasses
import numbers
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from jaxbandits.environments.synthetic import Synthetic
from jaxbandits.errors import InputError, Mistakes
from jaxbandits.experiments import reading, sweep
from jaxbandits.experiments.policy_table import as_table
from jaxbandits.numerics.settings import NON_NEGATIVE, Setting, whole
from jaxbandits.plan.experiment import Experiment
from jaxbandits.studies.worst_case.paths import Limits

TRIALS, GENERATIONS = 128, 20

_NEEDS_THETA = "worst_case moves θ, so it needs a world of arms and rewards, and not"


@dataclasses.dataclass(frozen=True)
class Question:
    table: dict[str, Any]
    """An experiment's table, whose world has no drift. Its first policy is the one under test."""
    world: Synthetic
    has_drift: bool
    """Whether the world's drift is the user's, and so a start for the search."""
    limits: Limits
    generations: int

    @classmethod
    def read(
        cls, given: Mapping[str, Any], folder: Path, path_length: Any, generations: Any
    ) -> Self:
        """`given` is an experiment's table. `folder` is where its relative paths start."""
        table, mistakes = sweep.plain({"trials": TRIALS, **given}), Mistakes()
        world = table.get("environment", {})
        if isinstance(world, Mapping) and "data" in world:
            raise InputError(f"{_NEEDS_THETA} data")
        has_drift = not isinstance(world, Mapping) or not world.keys().isdisjoint({"drift", "kind"})
        table["environment"] = world if has_drift else {**world, "drift": "none"}
        with mistakes.collect():
            budget = Setting("path_length", NON_NEGATIVE).parse(path_length)
        with mistakes.collect():
            generations = Setting("generations", whole(0, 100_000)).parse(generations)
        with mistakes.collect():
            Setting("trials", whole(4)).parse(table["trials"])
        with mistakes.collect():
            experiment = reading.from_table(table, folder)
            built = _only_world(experiment)
        mistakes.raise_any()

        (scenario,) = experiment.scenarios
        limits = Limits(scenario.horizon, built.dim, float(built.radius), budget)
        if budget > (most := 2 * limits.radius * (limits.horizon - 1)):
            raise InputError(
                f"path_length = {budget:g} is more than the horizon can hold: {limits.horizon - 1} "
                f"moves within radius = {limits.radius:g} cover at most {most:g}"
            )
        size = {"dim": limits.dim, "radius": limits.radius}
        policies = [
            _told(as_table(policy), limits) | {"label": entry.label}
            for policy, entry in zip(table["policy"], experiment.entries, strict=True)
        ]
        world = sweep.without(scenario.table, "drift") | size
        table |= {"environment": world, "policy": policies, "horizon": limits.horizon}
        return cls({"seed": experiment.seed, **table}, built, has_drift, limits, generations)

    def with_drift(self, drift: Any, **changes: Any) -> dict[str, Any]:
        """The experiment's table, with this drift and with `changes` to its other keys."""
        return self.table | {"environment": self.table["environment"] | {"drift": drift}} | changes


def _only_world(experiment: Experiment) -> Synthetic:
    if len(experiment.scenarios) > 1:
        swept = ", ".join(experiment.swept["environment"])
        cause = f"{swept} is swept" if swept else f"there are {len(experiment.scenarios)}"
        raise InputError(f"worst_case searches one world at one horizon, but {cause}")
    world: Any = experiment.scenarios[0].environment
    if "drift" not in world.as_table():
        raise InputError(f"{_NEEDS_THETA} {type(world).__name__}, which has no drift to replace")
    synthetic: Synthetic = world
    return synthetic


def _told(policy: dict[str, Any], limits: Limits) -> dict[str, Any]:
    """Tell a policy the limits in place of each path's own P_T and Γ_T, unless it assumes others.

    A policy that tunes itself is then one and the same on every path.
    """
    assumed = dict(policy.get("assume", {}))
    for name, limit in {"path_length": limits.budget, "changes": limits.horizon - 1}.items():
        own = assumed.setdefault(name, limit)
        if isinstance(own, Mapping) and set(own) == {"times"}:
            if not isinstance(own["times"], numbers.Real | list):
                raise InputError(f"assume.{name}.times must be a number or a list in worst_case")
            assumed[name] = np.multiply(own["times"], limit).tolist()
    return policy | {"assume": assumed}
