"""A whole experiment, from a file, a preset or Python's own tables, with every mistake named."""

import sys
import tomllib
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from jaxbandits.analysis import columns
from jaxbandits.errors import DataWarning, InputError, Mistakes, suggest
from jaxbandits.experiments import presets, sweep, world_table
from jaxbandits.experiments.policy_table import PolicyTable, without_rows
from jaxbandits.experiments.scaling_table import with_scaling
from jaxbandits.experiments.schema import MAX_CHECKPOINTS, MAX_CONFIGS, TopLevel
from jaxbandits.experiments.whereabouts import Whereabouts
from jaxbandits.experiments.worlds import Worlds
from jaxbandits.plan import outline
from jaxbandits.plan.drift_free import check_needs_no_path
from jaxbandits.plan.experiment import Entry, Experiment, Scenario
from jaxbandits.simulation.checkpoints import Checkpoints
from jaxbandits.tables.decoding import decode

_TRIALS, _TRIALS_ON_DATA = 20, 3
_EVERYWHERE = Whereabouts(None, ())


class Placed(NamedTuple):
    """A `[[policy]]` table in its experiment."""

    table: PolicyTable
    label: str
    scenarios: Mapping[int, Scenario]
    """Those in which it plays, by number."""
    entries: Sequence[Entry]


@contextmanager
def importing_beside(file: str | Path) -> Iterator[None]:
    """Also look for users' modules in an experiment file's folder, and in the working one."""
    before, beside = list(sys.path), Path(file).parent
    with suppress(InputError, OSError), warnings.catch_warnings(action="ignore"):
        beside /= str(load(file)[0].get("folder", ""))  # reading the file will report any fault
    sys.path += [str(folder.resolve()) for folder in (beside, Path())]
    try:
        yield
    finally:
        sys.path[:] = before


def load(name: str | Path) -> tuple[dict[str, Any], Path]:
    """Return the table of a TOML file or a preset, and the folder that holds it."""
    path = Path(name) if Path(name).is_file() else presets.files().get(str(name))
    if path is None:
        raise InputError(f"{name} is neither a file nor a preset. {suggest(name, presets.files())}")
    decoded = decode(path.read_bytes(), str(path))
    for warning in decoded.warnings:
        warnings.warn(warning, DataWarning, stacklevel=2)
    try:
        return tomllib.loads(decoded.text.read()), path.parent
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


def from_file(name: str | Path, **overrides: Any) -> Experiment:
    """`name` is a TOML file or a preset."""
    table, folder = load(name)
    return from_table(table | overrides, folder)


def from_table(given: Mapping[str, Any], folder: Path) -> Experiment:
    """`folder` is where relative paths start."""
    return read(given, folder)[0]


def read(
    given: Mapping[str, Any],
    folder: Path,
    completed: Callable[[PolicyTable, Collection[Scenario]], PolicyTable] = lambda table, _: table,
) -> tuple[Experiment, list[Placed]]:
    """Return the experiment and its policies. A study may have each table `completed` first."""
    table = sweep.plain({**given, "policy": without_rows(given.get("policy", []))})
    mistakes = Mistakes()
    top, worlds, tables = TopLevel(), None, dict[str, PolicyTable]()
    with mistakes.collect():
        top = TopLevel.read(table)
    with mistakes.collect():
        checkpoints = Checkpoints.parse(table.get("checkpoints", {}), MAX_CHECKPOINTS)
    with mistakes.collect():
        worlds = Worlds(table.get("environment", {}), table.get("horizon"), folder / top.folder)
    policies, chosen = table.get("policy", []), dict[str, Whereabouts]()
    if isinstance(policies, list) and not policies:
        mistakes.add("policy is required: add at least one [[policy]] table")
    for number, policy in enumerate(policies if isinstance(policies, list) else [policies], 1):
        with mistakes.collect(f"policy {number}: "):
            parsed = PolicyTable(policy)
            prefix = f"policy {number} ({parsed.name}): "
            chosen[prefix] = Whereabouts(parsed.worlds, worlds.labels) if worlds else _EVERYWHERE
            tables[prefix] = parsed

    sizes = {prefix: worlds.size(own.labels) if worlds else 1 for prefix, own in chosen.items()}
    configs = sum(sizes[prefix] * len(entry.sweep) for prefix, entry in tables.items())
    if configs > MAX_CONFIGS:
        mistakes.add(
            f"there are {configs:,} configs, and the limit is {MAX_CONFIGS:,}: sweep fewer values"
        )
        mistakes.raise_any()

    scenarios, placed = [], list[Placed]()
    with mistakes.collect():
        scenarios = worlds.scenarios() if worlds else []
    taken, stream = _taken_names(scenarios, mistakes), worlds.stream() if worlds else None
    labels = _labels(list(tables.values()), taken)
    for (prefix, parsed), label in zip(tables.items(), labels, strict=True):
        with mistakes.collect(prefix):
            met = chosen[prefix].among(scenarios)
            mistakes.add(*(prefix + clash for clash in _clashes(label, parsed, met, placed)))
            whole = completed(parsed, met.values()) if met else parsed
            placed.append(Placed(whole, label, met, whole.entries(label, met, top.record, taken)))
            if stream and scenarios:
                _check_needs_no_path(placed[-1].entries[-1], scenarios)
    mistakes.raise_any()

    assert worlds is not None
    entries, by_label = [e for each in placed for e in each.entries], dict[str, list[Placed]]()
    for each in placed:
        by_label.setdefault(each.label, []).append(each)
    covered = {number for entry in entries for number in entry.scenarios}
    if idle := [each for number, each in enumerate(scenarios) if number not in covered]:
        played = {scenarios[number].settings.get("world") for number in covered}
        names = dict.fromkeys(_idle(scenario, played) for scenario in idle)
        raise InputError(*(f"no policy plays in {name}" for name in names))
    by_world = list(dict.fromkeys(name for own in by_label.values() for name in _differing(own)))
    record = sorted(set(top.record))
    trials = top.trials or (_TRIALS_ON_DATA if stream else _TRIALS)
    description = top.model_dump(include={"seed", "dtype"}) | {
        "checkpoints": checkpoints.description(),
        "trials": trials,
        "record": record,
        **worlds.description(),
        "policy": [_description(own) for own in by_label.values()],
    }
    experiment = Experiment(
        scenarios=scenarios,
        swept=worlds.swept() | ({"by_world": by_world} if by_world else {}),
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
    return with_scaling(experiment, top.scaling), placed


def _clashes(
    label: str, table: PolicyTable, scenarios: Mapping[int, Scenario], earlier: Sequence[Placed]
) -> Iterator[str]:
    """Tables may share a label that they are given, if no two of them meet in an environment."""
    for other in (each for each in earlier if each.label == label):
        if table.label is None or other.table.label is None:
            yield f"label = {label!r} is taken by an earlier policy"
        elif scenarios.keys() & other.scenarios.keys():
            yield (
                f"label = {label!r} is taken by an earlier policy. Tables may share a label only "
                "if their `worlds` have no environment in common"
            )


def _idle(scenario: Scenario, played: Collection[str | None]) -> str:
    """Name a scenario in which nothing plays, or its world if nothing plays in any of that."""
    if (world := scenario.settings.get("world")) not in played:
        return f"the world {world!r}"
    place = scenario.place.items()
    return "the environment with " + " and ".join(f"{key} = {value!r}" for key, value in place)


def _description(alike: Sequence[Placed]) -> dict[str, Any]:
    """Describe the one table that has a label, or all of them beside their scenarios."""
    tables = [each.table.description() for each in alike]
    if len(tables) == 1:
        return tables[0]
    shared = {"tables": tables, "environments": [list(each.scenarios) for each in alike]}
    is_its_name = all(each.label == each.table.name for each in alike)  # so it keeps its title
    return shared if is_its_name else {"label": alike[0].label} | shared


def _differing(alike: Sequence[Placed]) -> list[str]:
    """The columns of the settings in which the tables of one label differ."""
    given = [each.entries[0].variants[0].settings for each in alike]
    names = dict.fromkeys(name for settings in given for name in settings)
    return [name for name in names if len({settings.get(name) for settings in given}) > 1]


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
