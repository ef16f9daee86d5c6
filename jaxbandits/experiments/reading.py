"""A whole experiment, from a file, a preset or Python's own tables, with every mistake named."""

import sys
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jaxbandits.engine.drift_free import check_needs_no_path
from jaxbandits.engine.experiment import Entry, Experiment, Scenario
from jaxbandits.errors import InputError, Mistakes, suggest
from jaxbandits.experiments import presets, sweep
from jaxbandits.experiments.environment_table import EnvironmentTable
from jaxbandits.experiments.policy_table import PolicyTable
from jaxbandits.experiments.schema import MAX_CONFIGS, TopLevel
from jaxbandits.numerics.pytree import cast
from jaxbandits.simulation.rollout import pose, trial_key

if TYPE_CHECKING:
    from jaxbandits.experiments.data_table import DataTable

_TRIALS, _TRIALS_ON_DATA = 20, 3


@contextmanager
def importing_beside(file: str | Path) -> Iterator[None]:
    """Also look for users' modules beside an experiment file, and in the working folder."""
    before = list(sys.path)
    sys.path += [str(folder.resolve()) for folder in (Path(file).parent, Path())]
    try:
        yield
    finally:
        sys.path[:] = before


def from_file(name: str | Path, **overrides: Any) -> Experiment:
    """`name` is a TOML file or a preset."""
    path = Path(name) if Path(name).is_file() else presets.files().get(str(name))
    if path is None:
        raise InputError(f"{name} is neither a file nor a preset. {suggest(name, presets.files())}")
    raw = path.read_bytes()
    try:
        table = tomllib.loads(
            raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        )
    except UnicodeDecodeError:
        raise InputError(f"{path} must be saved as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    return from_table(table | overrides, path.parent)


def from_table(given: Mapping[str, Any], folder: Path) -> Experiment:
    """`folder` is where relative paths start."""
    table, mistakes = sweep.plain(given), Mistakes()
    top, world, tables = TopLevel(), None, dict[str, PolicyTable]()
    with mistakes.collect():
        top = TopLevel.read(table)
    with mistakes.collect():
        place = table.get("environment", {})
        has_data = isinstance(place, Mapping) and "data" in place
        world = _table_class(has_data)(place, table.get("horizon"), folder)
    policies = table.get("policy", [])
    if policies == []:
        mistakes.add("policy is required: add at least one [[policy]] table")
    for number, policy in enumerate(policies if isinstance(policies, list) else [policies], 1):
        with mistakes.collect(f"policy {number}: "):
            one = PolicyTable(policy)
            tables[f"policy {number} ({one.name}): "] = one

    configs = len(world.sweep if world else [0]) * sum(len(one.sweep) for one in tables.values())
    if configs > MAX_CONFIGS:
        mistakes.add(
            f"there are {configs:,} configs, and the limit is {MAX_CONFIGS:,}: sweep fewer values"
        )
        mistakes.raise_any()

    scenarios, entries = [], list[Entry]()
    with mistakes.collect():
        scenarios = world.scenarios() if world else []
    for (prefix, one), label in zip(tables.items(), _labels(list(tables.values())), strict=True):
        with mistakes.collect(prefix):
            if any(label == entry.label for entry in entries):
                mistakes.add(f"{prefix}label = {label!r} is taken by an earlier policy")
            entries.append(one.entry(label, top.record))
            if has_data and scenarios:
                _check_needs_no_path(entries[-1], max(scenarios, key=lambda one: one.horizon))
    mistakes.raise_any()

    assert world is not None
    record = tuple(dict.fromkeys(top.record))
    trials = top.trials or (_TRIALS_ON_DATA if has_data else _TRIALS)
    description = top.model_dump(include={"seed", "dtype", "checkpoints"}) | {
        "trials": trials,
        "horizon": world.horizon,
        "record": sorted(record),
        "environment": world.description(),
        "policy": [one.description() for one in tables.values()],
    }
    checkpoints = min(top.checkpoints, max(scenario.horizon for scenario in scenarios))
    return Experiment(
        scenarios,
        world.swept,
        entries,
        trials,
        top.seed,
        top.dtype,
        top.backend,
        checkpoints,
        tuple(sorted(record)),
        description,
        None if isinstance(world, EnvironmentTable) else world.stream.about(),
    )


def _table_class(has_data: bool) -> "type[EnvironmentTable | DataTable]":
    if not has_data:
        return EnvironmentTable
    from jaxbandits.experiments.data_table import DataTable  # the readers are slow to import

    return DataTable


def _check_needs_no_path(entry: Entry, scenario: Scenario) -> None:
    """A grid's points differ only in their numbers, so its two ends speak for all."""
    environment, horizon = scenario.environment, scenario.horizon
    with jax.enable_x64(True):
        problem = jax.eval_shape(
            lambda one: pose(one, trial_key(0, 0), horizon), cast(environment, np.float64, np)
        )
    for variant in (entry.variants[0], entry.variants[-1]):
        check_needs_no_path(variant.policy, problem)


def _labels(tables: Sequence[PolicyTable]) -> list[str]:
    """A policy's name is its label, unless that is taken: then its settings are added."""
    labels: list[str] = []
    given = {one.label for one in tables}
    for one in tables:
        is_taken = one.name in labels or one.name in given
        labels.append(one.label or (f"{one.name} ({one.distinction()})" if is_taken else one.name))
    return labels
