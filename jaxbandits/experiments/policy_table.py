"""A `[[policy]]` table, made into policies."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxbandits.engine import fingerprint
from jaxbandits.engine.experiment import Entry, Variant
from jaxbandits.errors import InputError, Mistakes, suggest
from jaxbandits.experiments import sweep
from jaxbandits.experiments.imports import import_subclass, is_importable_name
from jaxbandits.numerics.settings import Setting, is_whole, settings_of
from jaxbandits.policies.assume import Assuming
from jaxbandits.policies.base import Policy
from jaxbandits.policies.registry import ALGORITHMS, WRAPPERS

PolicyLike = str | Mapping[str, Any] | Policy[Any] | type[Policy[Any]]

_RESERVED = {
    *("config", "trial", "checkpoint", "t", "arm", "feature", "rounds", "regret", "trials"),
    *("policy", "label", "environment", "precision", "backend"),
    *("nonfinite", "unconverged", "alarms"),
    *("horizon", "dim", "radius", "noise", "reward", "link", "arms", "arm_count", "fresh", "drift"),
    *("path_length", "changes", "turns", "arm_norm", "reward_bound", "c_mu", "k_mu"),
    *("bound", "theory_rate", "data", "block", "fixed_arm", "accepted"),
}
"""Columns of the results. A policy's setting of the same name is stored as `policy_<name>`."""


def make_policy(name: str | type[Policy[Any]] | Policy[Any], **settings: Any) -> Policy[Any]:
    """One policy, from the keys of a `[[policy]]` table. Values may be traced, but not swept."""
    mistakes = Mistakes()
    allowed = settings_for(name, settings.get("base"))
    keys = [*allowed, "assume", *(["base"] if _is_wrapper(name) else [])]
    for key, value in settings.items():
        if key not in keys:
            mistakes.add(f"{key} is not a setting. {suggest(key, keys)}")
        elif key in allowed and value is not None:
            with mistakes.collect():
                allowed[key].parse(value)
    with mistakes.collect():
        Assuming.parse_table(settings.get("assume", {}))
    mistakes.raise_any()

    own = {key: value for key, value in settings.items() if key in allowed}
    if isinstance(name, Policy):
        policy = name.configure(own)
    elif isinstance(name, str) and name in ALGORITHMS:
        policy = ALGORITHMS[name].policy.configure(own)
    elif isinstance(name, str) and name in WRAPPERS:
        policy = WRAPPERS[name](make_policy(**as_table(settings["base"]))).configure(own)
    else:
        policy = import_subclass(name, Policy).create(own)
    _check_leaves(policy)
    if "assume" not in settings:
        return policy
    values, factors = Assuming.parse_table(settings["assume"])
    return Assuming(policy, values=values, factors=factors)


def settings_for(name: Any, base: Any = None) -> dict[str, Setting]:
    """The settings that the policy of this name takes, by key."""
    if isinstance(name, Policy):
        return name.settings()
    if isinstance(name, str) and name in ALGORITHMS:
        return ALGORITHMS[name].policy.settings()
    if _is_wrapper(name):
        if base is None:
            raise InputError(f"base is required: the policy that {name} wraps")
        table = as_table(base)
        return settings_for(table["name"], table.get("base")) | _by_key(WRAPPERS[name])
    if is_importable_name(name) or isinstance(name, type):
        return _by_key(import_subclass(name, Policy))
    names = [*ALGORITHMS, *WRAPPERS]
    raise InputError(f"name = {name!r} is not known. {suggest(name, names)}, or 'module:Class'")


class PolicyTable:
    """A table with its sweep checked, but not yet spelt out."""

    def __init__(self, given: Any) -> None:
        table = as_table(given)
        self.label = table.pop("label", None)
        if self.label is not None and not (isinstance(self.label, str) and self.label.strip()):
            raise InputError(f"label = {self.label!r} must be some text")
        allowed = settings_for(table["name"], table.get("base"))
        self.table, self.name = table, _display_name(table)
        self.sweep = sweep.Sweep(table, lambda path: is_whole(allowed.get(path[-1])))

    def entry(self, label: str) -> Entry:
        mistakes, variants = Mistakes(), []
        for point in self.sweep:
            with mistakes.collect():
                variants.append(Variant(make_policy(**point), _columns(point)))
        mistakes.raise_any()
        return Entry(self.name, label, variants, [_column(path) for path in self.sweep.swept])

    def distinction(self) -> str:
        """Its settings in a few words, for a label that the bare name cannot serve as."""
        given = [
            f"{_column(path)} swept" if path in self.sweep.swept else f"{_column(path)} = {value}"
            for path, value in sweep.leaves(self.table)
            if path[-1] not in ("name", "base")
        ]
        return ", ".join(given) or "defaults"

    def description(self) -> dict[str, Any]:
        labelled = {} if self.label is None else {"label": self.label}
        described: dict[str, Any] = fingerprint.describe(_with_classes(self.table) | labelled)
        return described


def as_table(given: Any) -> dict[str, Any]:
    table = dict(given) if isinstance(given, Mapping) else {"name": given}
    if "name" not in table:
        raise InputError(f"name is required, and the keys are only {', '.join(table) or 'none'}")
    return table


def _with_classes(table: Mapping[str, Any]) -> dict[str, Any]:
    """With users' classes in place of their names, so that both spellings are described alike."""
    table = dict(table)
    if is_importable_name(table["name"]):
        table["name"] = import_subclass(table["name"], Policy)
    if "base" in table:
        table["base"] = _with_classes(as_table(table["base"]))
    return table


def _display_name(table: Mapping[str, Any]) -> str:
    name = table["name"]
    if _is_wrapper(name):
        return f"{name}-{_display_name(as_table(table['base']))}"
    return name if isinstance(name, str) else getattr(name, "__name__", type(name).__name__)


def _columns(point: Mapping[str, Any]) -> dict[str, Any]:
    return {
        _column(path): value
        for path, value in sweep.leaves(point)
        if path[-1] not in ("name", "base") and isinstance(value, int | float | str)
    }


def _column(path: sweep.Path) -> str:
    if "assume" in path:
        return "_".join(["assumed", *path[path.index("assume") + 1 :]])
    return f"policy_{path[-1]}" if path[-1] in _RESERVED else path[-1]


def _check_leaves(policy: Policy[Any]) -> None:
    for path, leaf in jax.tree.leaves_with_path(policy):
        if not isinstance(leaf, int | float | np.generic | np.ndarray | jax.Array):
            raise InputError(
                f"{jax.tree_util.keystr(path)[1:]} = {leaf!r} is no number, so "
                f"{type(policy).__name__} must declare it with jaxbandits.static()"
            )


def _by_key(cls: type[Policy[Any]]) -> dict[str, Setting]:
    return {one.key: one for one in settings_of(cls).values()}


def _is_wrapper(name: Any) -> bool:
    return isinstance(name, str) and name in WRAPPERS
