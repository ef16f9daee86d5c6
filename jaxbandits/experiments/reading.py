"""A whole experiment, from a file, a preset or Python's own tables, with every mistake named."""

import sys
import tomllib
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from jaxbandits.analysis import columns
from jaxbandits.errors import DataWarning, InputError, Mistakes, suggest
from jaxbandits.experiments import presets, sweep, world_table
from jaxbandits.experiments.policy_table import PolicyTable
from jaxbandits.experiments.schema import MAX_CHECKPOINTS, MAX_CONFIGS, TopLevel
from jaxbandits.experiments.worlds import Worlds
from jaxbandits.plan import outline
from jaxbandits.plan.drift_free import check_needs_no_path
from jaxbandits.plan.experiment import Entry, Experiment, Scenario
from jaxbandits.simulation.checkpoints import Checkpoints
from jaxbandits.tables.decoding import decode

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
    decoded = decode(path.read_bytes(), str(path))
    for warning in decoded.warnings:
        warnings.warn(warning, DataWarning, stacklevel=2)
    try:
        table = tomllib.loads(decoded.text.read())
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    return from_table(table | overrides, path.parent)


def from_table(given: Mapping[str, Any], folder: Path) -> Experiment:
    """`folder` is where relative paths start."""
    table, mistakes = sweep.plain(given), Mistakes()
    top, worlds, tables = TopLevel(), None, dict[str, PolicyTable]()
    with mistakes.collect():
        top = TopLevel.read(table)
    with mistakes.collect():
        checkpoints = Checkpoints.parse(table.get("checkpoints", {}), MAX_CHECKPOINTS)
    with mistakes.collect():
        worlds = Worlds(table.get("environment", {}), table.get("horizon"), folder)
    policies, chosen = table.get("policy", []), dict[str, list[str] | None]()
    if isinstance(policies, list) and not policies:
        mistakes.add("policy is required: add at least one [[policy]] table")
    for number, policy in enumerate(policies if isinstance(policies, list) else [policies], 1):
        with mistakes.collect(f"policy {number}: "):
            parsed = PolicyTable(policy)
            prefix = f"policy {number} ({parsed.name}): "
            chosen[prefix] = parsed.worlds(worlds.labels) if worlds else None
            tables[prefix] = parsed

    sizes = {prefix: worlds.size(own) if worlds else 1 for prefix, own in chosen.items()}
    configs = sum(sizes[prefix] * len(entry.sweep) for prefix, entry in tables.items())
    if configs > MAX_CONFIGS:
        mistakes.add(
            f"there are {configs:,} configs, and the limit is {MAX_CONFIGS:,}: sweep fewer values"
        )
        mistakes.raise_any()

    scenarios, entries = [], list[Entry]()
    with mistakes.collect():
        scenarios = worlds.scenarios() if worlds else []
    taken, stream = _taken_names(scenarios, mistakes), worlds.stream() if worlds else None
    labels = _labels(list(tables.values()), taken)
    for (prefix, parsed), label in zip(tables.items(), labels, strict=True):
        with mistakes.collect(prefix):
            if any(label == entry.label for entry in entries):
                mistakes.add(f"{prefix}label = {label!r} is taken by an earlier policy")
            own = chosen[prefix]
            met = {n: s for n, s in enumerate(scenarios) if not own or s.settings["world"] in own}
            entries += parsed.entries(label, met, top.record, taken)
            if stream and scenarios:
                _check_needs_no_path(entries[-1], scenarios)
    mistakes.raise_any()

    assert worlds is not None
    played = {scenarios[n].settings.get("world") for entry in entries for n in entry.scenarios}
    if idle := [label for label in worlds.labels if label not in played]:
        raise InputError(*(f"no policy plays in the world {label!r}" for label in idle))
    record = sorted(set(top.record))
    trials = top.trials or (_TRIALS_ON_DATA if stream else _TRIALS)
    description = top.model_dump(include={"seed", "dtype"}) | {
        "checkpoints": checkpoints.description(),
        "trials": trials,
        "record": record,
        **worlds.description(),
        "policy": [entry.description() for entry in tables.values()],
    }
    return Experiment(
        scenarios=scenarios,
        swept=worlds.swept(),
        entries=entries,
        trials=trials,
        seed=top.seed,
        dtype=top.dtype,
        backend=top.backend,
        checkpoints=checkpoints.at_most(max(scenario.horizon for scenario in scenarios)),
        record=tuple(record),
        taken=taken,
        description=description,
        stream=stream,
    )


def _taken_names(scenarios: Sequence[Scenario], mistakes: Mistakes) -> frozenset[str]:
    """The names that a policy's setting must yield. A world's own may not clash with the others."""
    produced = {*outline.NAMES, *columns.COLUMNS}
    given = {name for scenario in scenarios for name in scenario.settings}
    for name in given & produced:
        if name.startswith("reward_"):
            mistakes.add(f"environment.reward: a setting would take the results' column {name}")
    return frozenset({*produced, *world_table.COLUMNS, *given})


def _check_needs_no_path(entry: Entry, scenarios: Sequence[Scenario]) -> None:
    """A grid's points differ only in their numbers, so its two ends speak for all."""
    longest = max(scenarios, key=lambda scenario: scenario.horizon)
    problem = world_table.problem_types(longest.environment, longest.horizon)
    for variant in (entry.variants[0], entry.variants[-1]):
        check_needs_no_path(variant.policy, problem)


def _labels(tables: Sequence[PolicyTable], taken: frozenset[str]) -> list[str]:
    """A policy's name is its label, unless that is taken: then its settings are added."""
    labels: list[str] = []
    given = {table.label for table in tables}
    for table in tables:
        is_taken = table.name in labels or table.name in given
        name = f"{table.name} ({table.distinction(taken)})" if is_taken else table.name
        labels.append(table.label or name)
    return labels
