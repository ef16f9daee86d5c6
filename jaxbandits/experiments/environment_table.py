"""The `[environment]` table, made into environments."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from jaxbandits.engine import fingerprint
from jaxbandits.engine.experiment import Scenario
from jaxbandits.environments.arms import ARMS, Arms, GivenArms
from jaxbandits.environments.base import Environment
from jaxbandits.environments.drifts import DRIFTS, Drift, GivenPath
from jaxbandits.environments.rewards import REWARDS
from jaxbandits.environments.synthetic import Synthetic
from jaxbandits.errors import InputError, Mistakes, suggest
from jaxbandits.experiments import sweep
from jaxbandits.experiments.imports import import_subclass, is_importable_name
from jaxbandits.experiments.schema import Follow
from jaxbandits.limits import MAX_ARMS
from jaxbandits.numerics.links import LINKS
from jaxbandits.numerics.settings import (
    Choice,
    Setting,
    configured,
    create,
    is_whole,
    parse,
    settings_of,
)
from jaxbandits.simulation.rollout import HORIZON

KEYS = ("reward", "link", "noise", "dim", "radius", "arms", "drift", "data")
_DEFAULT_KINDS = {"arms": "sphere", "drift": "rotation"}


def make_environment(**settings: Any) -> Environment:
    """One environment, from the keys of the `[environment]` table. Values may be traced, but not
    swept. The defaults are the paper's linear experiment."""
    if "data" in settings:
        from jaxbandits.experiments.data_table import DataTable

        read = {"data": settings.pop("data"), "link": settings.get("link", "identity")}
        return DataTable(read, None, Path()).environment(settings)
    return _build(_with_parts(settings, Path()))


class EnvironmentTable:
    """The table and the horizon, with their sweep checked but not yet spelt out."""

    def __init__(self, given: Any, horizon: Any, folder: Path) -> None:
        if isinstance(given, Synthetic):
            parts = {"arms": {"kind": given.arms}, "drift": {"kind": given.drift}}
            given = {"reward": given.reward, "dim": given.dim, "radius": given.radius} | parts
        if isinstance(given, Environment):
            raise InputError("environment: for data, give the table rather than the environment")
        if not isinstance(given, Mapping):
            raise InputError(f"environment = {given!r} must be a table")
        mistakes, self.table = Mistakes(), {}
        with mistakes.collect("environment."):
            self.table = _with_parts(given, folder)
        mistakes.raise_any()
        path = self.table["drift"].get("path")
        self.horizon = len(path) if horizon is None and isinstance(path, np.ndarray) else horizon
        self.sweep = sweep.Sweep(
            {"horizon": self.horizon, "environment": self.table}, self._is_integer
        )

    @property
    def swept(self) -> list[str]:
        return [_column(path) for path in self.sweep.swept]

    def scenarios(self) -> list[Scenario]:
        mistakes, scenarios = Mistakes(), []
        for point in self.sweep:
            horizon = None
            with mistakes.collect():
                if point["horizon"] is None:
                    raise InputError("horizon is required")
                horizon = HORIZON.parse(point["horizon"])
            with mistakes.collect("environment."):
                table = self._following(point["environment"], horizon or 1)
                environment = _build(table)
                if horizon is not None:
                    environment.check(horizon)
                    columns = _columns(environment, point) | _columns(environment, {"": table})
                    scenarios.append(Scenario(environment, horizon, {"horizon": horizon} | columns))
        mistakes.raise_any()
        return scenarios

    def description(self) -> dict[str, Any]:
        described: dict[str, Any] = fingerprint.describe(self.table)
        return described

    def _is_integer(self, path: sweep.Path) -> bool:
        if path[:2] == ("environment", "drift") and len(path) == 3:
            kind = self.table["drift"]["kind"]
            cls = (
                DRIFTS.get(kind)
                if isinstance(kind, str)
                else kind
                if isinstance(kind, type)
                else None
            )
            return cls is not None and is_whole(settings_of(cls).get(path[-1]))
        return path[-1] in ("horizon", "dim", "count")

    def _following(self, table: Mapping[str, Any], horizon: int) -> dict[str, Any]:
        """With a number for each setting of the drift that follows the horizon."""
        drift, mistakes = dict(table["drift"]), Mistakes()
        for key, value in table["drift"].items():
            if isinstance(value, Mapping):
                with mistakes.collect(f"drift.{key}."):
                    rule = Follow.read(value)
                    number = rule.times * horizon**rule.power
                    drift[key] = (
                        round(number) if self._is_integer(("environment", "drift", key)) else number
                    )
        mistakes.raise_any()
        return {**table, "drift": drift}


def _with_parts(given: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """With `arms` and `drift` as tables that have a kind, their files read and classes imported."""
    table, mistakes = dict(given), Mistakes()
    for key, default in _DEFAULT_KINDS.items():
        part = table.get(key, {})
        if isinstance(part, list) or hasattr(part, "__array__"):
            part = {"kind": "file", "path": part}
        table[key] = part = (
            {"kind": default, **part} if isinstance(part, Mapping) else {"kind": part}
        )
        with mistakes.collect(f"{key}.kind = "):
            if key == "drift" and (
                is_importable_name(part["kind"]) or isinstance(part["kind"], type)
            ):
                part["kind"] = import_subclass(part["kind"], Drift)
        if "path" in part:
            with mistakes.collect(f"{key}.path: "):
                part["path"] = _matrix(part["path"], folder)
    mistakes.raise_any()
    return table


def _matrix(given: Any, folder: Path) -> Any:
    from jaxbandits.tables.reading import as_matrix, read_matrix  # slow to import

    is_file = isinstance(given, str | PathLike)
    return read_matrix(folder / given) if is_file else as_matrix(given, "the array")


def _build(table: Mapping[str, Any]) -> Synthetic:
    mistakes, parts = Mistakes(), dict[str, Any]()
    mistakes.add(*(f"{key} is not a key. {suggest(key, KEYS)}" for key in table if key not in KEYS))
    with mistakes.collect():
        parts["reward"] = _reward(table)
    for key, kinds in (("arms", ARMS), ("drift", DRIFTS)):
        with mistakes.collect(f"{key}."):
            parts[key] = _part(table[key], kinds)
    own = {key: table[key] for key in ("dim", "radius") if key in table}
    with mistakes.collect():
        own = parse(settings_of(Synthetic), own)
    mistakes.raise_any()

    for key in _DEFAULT_KINDS:
        if isinstance(parts[key], GivenArms | GivenPath):
            columns = parts[key].rows.shape[1]
            if own.setdefault("dim", columns) != columns:
                raise InputError(f"{key}.path has {columns} columns, but dim is {own['dim']}")
    if isinstance(parts["drift"], GivenPath):
        own.setdefault("radius", float(np.linalg.norm(parts["drift"].rows, axis=1).max()) or 1.0)
    return Synthetic(**parts, **own)


def _reward(table: Mapping[str, Any]) -> Any:
    family = table.get("reward", "gaussian")
    if isinstance(family, tuple(REWARDS.values())):
        return family
    cls = Setting("reward", Choice(REWARDS)).parse(family)
    if "noise" in table and "noise" not in settings_of(cls):
        raise InputError(f"noise is a setting of gaussian rewards, and these are {family}")
    return create(cls, {key: table[key] for key in ("link", "noise") if key in table})


def _part(table: Mapping[str, Any], kinds: Mapping[str, Any]) -> Any:
    settings = {key: value for key, value in table.items() if key != "kind"}
    kind = table["kind"]
    if isinstance(kind, Drift | Arms):
        return configured(kind, settings)
    cls: Any = kind if isinstance(kind, type) else Setting("kind", Choice(kinds)).parse(kind)
    if cls not in (GivenArms, GivenPath):
        return create(cls, settings)

    rows = settings.pop("path", None)
    if settings.get("fresh") is False:
        del settings["fresh"]
    mistakes = [f"{key} does not go with kind = 'file', which takes only path" for key in settings]
    if rows is None:
        mistakes.append("path is required")
    elif cls is GivenArms and len(rows) > MAX_ARMS:
        mistakes.append(f"path has {len(rows):,} arms, and the limit is {MAX_ARMS:,}")
    if mistakes:
        raise InputError(*mistakes)
    return GivenArms(count=len(rows), rows=rows) if cls is GivenArms else GivenPath(rows)


def _columns(environment: Synthetic, table: Mapping[str, Any]) -> dict[str, Any]:
    given = {
        _column(path): value
        for path, value in sweep.leaves(table)
        if "drift" in path and isinstance(value, int | float)
    }
    return {
        "reward": Choice(REWARDS).name_of(environment.reward),
        "link": LINKS.name_of(environment.reward.link),
        "arms": Choice(ARMS).name_of(environment.arms),
        "arm_count": environment.arms.count,
        "fresh": environment.arms.fresh,
        "drift": Choice(DRIFTS).name_of(environment.drift),
        "dim": environment.dim,
        "radius": environment.radius,
    } | given


def _column(path: sweep.Path) -> str:
    if path[1:2] == ("drift",):
        own = path[2] in ("path_length", "changes", "turns")
        return "_".join(path[2:] if own else path[1:])
    return "arm_count" if path[-1] == "count" else path[-1]
