"""A `[[policy]]` table, made into policies."""

import fnmatch
import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from jaxbandits.backends import fingerprint
from jaxbandits.errors import InputError, Mistakes, suggest
from jaxbandits.experiments import following, sweep
from jaxbandits.experiments.imports import check_leaves, import_subclass, is_importable_name
from jaxbandits.experiments.schema import check_label
from jaxbandits.numerics.settings import NearOne, Setting, create, is_whole, parse, settings_of
from jaxbandits.plan.experiment import Entry, Scenario, Variant
from jaxbandits.policies import description
from jaxbandits.policies.assume import Assuming
from jaxbandits.policies.base import Policy, is_registered
from jaxbandits.policies.registry import ALGORITHMS, WRAPPERS
from jaxbandits.policies.spec import filled, keys_of, values_of
from jaxbandits.variables import column_of

PolicyLike = str | Mapping[str, Any] | Policy[Any] | type[Policy[Any]]


def make_policy(name: str | type[Policy[Any]] | Policy[Any], **settings: Any) -> Policy[Any]:
    """Build one policy from the keys of a `[[policy]]` table.

    Args:
        name: a built-in name, "module:Class", a subclass of `Policy`, or an instance of one.
        **settings: the other keys, such as `gamma` or `assume`. Values may be traced, but not
            swept.

    Returns:
        A `Policy`, which is a pytree.

    Example:
        >>> import jaxbandits as jb
        >>> jb.make_policy("sw-ucb", window=100) == jb.SWUCB(window=100)
        True
    """
    mistakes, allowed = Mistakes(), settings_for(name, settings.get("base"))
    further = ["assume", *(["base"] if _is_wrapper(name) else [])]
    for key in [key for key in settings if key not in (*allowed, *further)]:
        mistakes.add(f"{key} is not a setting. {suggest(key, [*allowed, *further])}")
    with mistakes.collect():
        fields = parse(
            allowed, {k: v for k, v in settings.items() if k in allowed.keys() - further}
        )
    with mistakes.collect():
        values, factors = Assuming.parse_table(settings.get("assume", {}))
    mistakes.raise_any()

    if isinstance(name, Policy):
        policy = filled(name, fields)
    elif isinstance(name, str) and name in ALGORITHMS:
        policy = filled(ALGORITHMS[name](), fields)
    elif isinstance(name, str) and name in WRAPPERS:
        policy = filled(WRAPPERS[name](make_policy(**as_table(settings["base"]))), fields)
    else:
        policy = create(import_subclass(name, Policy), {}, **fields)
    check_leaves(policy)
    return Assuming(policy, values=values, factors=factors) if "assume" in settings else policy


def settings_for(name: Any, base: Any = None) -> Mapping[str, Setting]:
    """The settings that the policy of this name takes, by key."""
    if isinstance(name, Policy):
        return keys_of(name)
    if isinstance(name, str) and name in ALGORITHMS:
        return settings_of(ALGORITHMS[name])
    if _is_wrapper(name):
        if base is None:
            raise InputError(f"base is required: the policy that {name} wraps")
        table = as_table(base)
        return {**settings_for(table["name"], table.get("base")), **settings_of(WRAPPERS[name])}
    if is_importable_name(name) or isinstance(name, type):
        return settings_of(import_subclass(name, Policy))
    names = [*ALGORITHMS, *WRAPPERS]
    raise InputError(f"name = {name!r} is not known. {suggest(name, names)}, or 'module:Class'")


class PolicyTable:
    """A `[[policy]]` table whose sweep has been checked, but not yet expanded."""

    def __init__(self, given: Any) -> None:
        table = as_table(given)
        self.label = check_label(table.pop("label", None))
        allowed = settings_for(table["name"], table.get("base"))
        self._worlds = None if "worlds" in allowed else table.pop("worlds", None)
        self.table, self.name = _with_tuples(table, allowed), _display_name(table)
        self._allowed = allowed
        self.sweep = sweep.Sweep(self.table, self._is_integer)

    def worlds(self, labels: Sequence[str]) -> list[str] | None:
        """The labels of the worlds in which it plays, or None if it plays in all."""
        if self._worlds is None:
            return None
        patterns = self._worlds if isinstance(self._worlds, list) else [self._worlds]
        if not patterns or not all(isinstance(pattern, str) for pattern in patterns):
            raise InputError(f"worlds = {self._worlds!r} must be a label, or a list of labels")
        matching = {
            pattern: [pattern] if pattern in labels else fnmatch.filter(labels, pattern)
            for pattern in patterns
        }
        if unknown := [pattern for pattern, matches in matching.items() if not matches]:
            raise InputError(f"worlds: {unknown[0]!r} is no label. {suggest(unknown[0], labels)}")
        return [label for label in labels if any(label in own for own in matching.values())]

    def entries(
        self,
        label: str,
        scenarios: Mapping[int, Scenario],
        record: Collection[str],
        taken: Collection[str],
    ) -> list[Entry]:
        """Make one entry, or one for each value of what the policy's settings follow.

        `scenarios` are those in which it plays, by number. `taken` has the names that the results
        use for something other than a setting.
        """
        swept = [column(path, taken) for path in self.sweep.swept]
        if not (leaders := following.leaders(self.table)):
            return [Entry(label, self._variants({}, record, taken), swept, list(scenarios))]
        alike: dict[tuple[float | None, ...], list[int]] = {}
        for number, scenario in scenarios.items():
            alike.setdefault(tuple(map(_numbers(scenario).get, leaders)), []).append(number)
        return [
            Entry(label, self._variants(_numbers(scenarios[own[0]]), record, taken), swept, own)
            for own in alike.values()
        ]

    def distinction(self, taken: Collection[str]) -> str:
        """Summarise the settings, to tell this table's label from another with the same name."""
        given = [
            column(path, taken) + (" swept" if path in self.sweep.swept else f" = {value}")
            for path, value in sweep.leaves(self.table)
            if path[-1] not in ("name", "base")
        ]
        return ", ".join(given) or "defaults"

    def description(self) -> dict[str, Any]:
        labelled = {} if self.label is None else {"label": self.label}
        described: dict[str, Any] = fingerprint.describe(_with_classes(self.table) | labelled)
        return described

    def _variants(
        self, numbers: Mapping[str, float], record: Collection[str], taken: Collection[str]
    ) -> list[Variant]:
        mistakes, variants = Mistakes(), []
        for point in self.sweep:
            with mistakes.collect():
                settled = following.followed(point, numbers, self._is_integer, self._is_discount)
                policy = make_policy(**settled)
                own = {column_of(key, taken): value for key, value in _own_numbers(policy).items()}
                own = {name: value for name, value in own.items() if name not in record}
                given = _columns(settled, taken) | _rule_columns(point, taken)
                variants.append(Variant(policy, own | given))
        mistakes.raise_any()
        return variants

    def _is_integer(self, path: sweep.Path) -> bool:
        return is_whole(self._allowed.get(_key(path)))

    def _is_discount(self, path: sweep.Path) -> bool:
        declared = self._allowed.get(_key(path))
        return declared is not None and isinstance(declared.domain, NearOne)


def as_table(given: Any) -> dict[str, Any]:
    table = dict(given) if isinstance(given, Mapping) else {"name": given}
    if "name" not in table:
        raise InputError(f"name is required, and the keys are only {', '.join(table) or 'none'}")
    return table


def _with_tuples(table: Mapping[str, Any], allowed: Mapping[str, Setting]) -> dict[str, Any]:
    table = sweep.with_tuples(table, allowed)
    if _is_wrapper(table["name"]) and isinstance(table["base"], Mapping):
        table["base"] = _with_tuples(table["base"], allowed)
    return table


def _with_classes(table: Mapping[str, Any]) -> dict[str, Any]:
    """Put users' classes in place of their names, so that both spellings are described alike."""
    table = dict(table)
    if is_importable_name(table["name"]):
        table["name"] = import_subclass(table["name"], Policy)
    elif isinstance(table["name"], Policy):
        spelt_out = description.describe(table["name"])
        if not description.has_own_parts(spelt_out):
            table["name"] = {"instance": spelt_out}
    if _is_wrapper(table["name"]):
        table["base"] = _with_classes(as_table(table["base"]))
    return table


def _display_name(table: Mapping[str, Any]) -> str:
    name = table["name"]
    if _is_wrapper(name):
        return f"{name}-{_display_name(as_table(table['base']))}"
    return name if isinstance(name, str) else getattr(name, "__name__", type(name).__name__)


def _columns(point: Mapping[str, Any], taken: Collection[str]) -> dict[str, Any]:
    return {
        column(path, taken): str(value) if isinstance(value, tuple) else value
        for path, value in sweep.leaves(point)
        if path[-1] != "name" and not (path[-1] == "base" and isinstance(value, str))
        if isinstance(value, int | float | str | tuple)
    }


def _rule_columns(point: Mapping[str, Any], taken: Collection[str]) -> dict[str, Any]:
    return {
        column(path, taken): value
        for start, rule in following.rules(point)
        for path, value in sweep.leaves(rule, start)
        if not isinstance(value, str)
    }


def _numbers(scenario: Scenario) -> dict[str, float]:
    """The settings of a world that a policy's can follow."""
    given = {**scenario.table, **scenario.settings}
    return {name: value for name, value in given.items() if type(value) in (int, float)}


def _own_numbers(policy: Policy[Any]) -> dict[str, float]:
    """The numeric settings of a user's class, whether they were given or are its defaults."""
    while isinstance(policy, Assuming) or type(policy) in WRAPPERS.values():
        policy = vars(policy)["base"]
    if is_registered(policy):
        return {}
    values = values_of(policy).items()
    return {key: value for key, value in values if type(value) in (int, float)}


def column(path: sweep.Path, taken: Collection[str]) -> str:
    if "assume" in path:
        return "_".join(["assumed", *path[path.index("assume") + 1 :]])
    return column_of(_key(path), taken)


def _key(path: sweep.Path) -> str:
    """Name a setting of the policy or of a base, or a number of its rule, such as `gamma_times`."""
    *outer, last = path
    return "_".join([*itertools.dropwhile(lambda key: key == "base", outer), last])


def _is_wrapper(name: Any) -> bool:
    return isinstance(name, str) and name in WRAPPERS
