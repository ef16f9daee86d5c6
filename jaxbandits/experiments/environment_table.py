"""An `[environment]` table of arms, a drift and a reward, made into environments."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from jaxbandits.environments.arms import ARMS, Arms, Corners, GivenArms
from jaxbandits.environments.drifts import DRIFTS, Drift, GivenPath
from jaxbandits.environments.rewards import REWARDS, Reward, Student
from jaxbandits.environments.synthetic import Synthetic
from jaxbandits.errors import InputError, Mistakes, prefixed, suggest
from jaxbandits.experiments import sweep
from jaxbandits.experiments.imports import (
    import_subclass,
    instance,
    is_importable_name,
    kind_settings,
    own_numbers,
)
from jaxbandits.experiments.world_table import FEEDBACK, WorldTable
from jaxbandits.limits import MAX_ARMS
from jaxbandits.numerics.links import LINKS
from jaxbandits.numerics.settings import Choice, Setting, is_whole, parse, settings_of

_OF_REWARDS = ("link", "noise", "degrees")
KEYS = ("reward", *_OF_REWARDS, "dim", "radius", "arms", "drift", "data", "kind", *FEEDBACK)

_PARTS: dict[str, tuple[type, Mapping[str, Any]]] = {
    "reward": (Reward, REWARDS),
    "arms": (Arms, ARMS),
    "drift": (Drift, DRIFTS),
}
_DEFAULT_KINDS = {"arms": "sphere", "drift": "rotation"}


def synthetic(table: Mapping[str, Any]) -> Synthetic:
    """The environment of a table that sweeps nothing."""
    return _build(_with_parts(table, Path()))


class EnvironmentTable(WorldTable):
    def __init__(self, given: Mapping[str, Any], horizon: Any, folder: Path) -> None:
        with prefixed("environment."):
            table = _with_parts(given, folder)
        path = table["drift"].get("path")
        is_set_by_path = horizon is None and isinstance(path, np.ndarray)
        super().__init__(table, len(path) if is_set_by_path else horizon)

    def build(self, table: Mapping[str, Any], horizon: int) -> Synthetic:
        return _build(table)

    def columns(self, environment: Any, table: Mapping[str, Any], horizon: int) -> dict[str, Any]:
        given: dict[str, Any] = {
            column(path): value
            for path, value in sweep.leaves(table["drift"], ("drift",))
            if isinstance(value, int | float)
        }
        for key in ("reward", "arms"):
            part = getattr(environment, key)
            if type(part) not in _PARTS[key][1].values():
                given |= {column((key, name)): value for name, value in own_numbers(part).items()}
        if type(environment.reward) is Student:
            given["degrees"] = environment.reward.degrees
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

    def column(self, path: sweep.Path) -> str:
        return column(path)

    def is_integer(self, path: sweep.Path) -> bool:
        if len(path) == 2 and path[0] in _PARTS:
            return is_whole(_settings(path[0], self.table[path[0]]).get(path[1]))
        return path == ("dim",)


def column(path: sweep.Path) -> str:
    """The column of a key of the table, such as `drift_period` for ("drift", "period")."""
    if path[:2] == ("arms", "count"):
        return "_".join(["arm", *path[1:]])
    is_usual = path[0] == "drift" and path[1] in ("path_length", "changes", "turns")
    return "_".join(path[1:] if is_usual else path)


def _with_parts(given: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Make `arms` and `drift` tables that have a kind, with their files read and classes imported.
    `reward` is such a table only if it is a user's class, since the others' keys stand outside."""
    table, mistakes, matrices = dict(given), Mistakes(), {}
    for key, (parent, kinds) in _PARTS.items():
        part = table.get(key, {})
        if key != "reward" and (isinstance(part, list) or hasattr(part, "__array__")):
            part = {"kind": "file", "path": part}
        default = _DEFAULT_KINDS.get(key, "gaussian")
        part = {"kind": default, **part} if isinstance(part, Mapping) else {"kind": part}
        with mistakes.collect(f"{key}.kind = "):
            if is_importable_name(part["kind"]) or isinstance(part["kind"], type):
                part["kind"] = import_subclass(part["kind"], parent)
        if "path" in part and "path" not in _settings(key, part):
            with mistakes.collect(f"{key}.path: "):
                matrix = matrices[key] = _matrix(part["path"], folder)
                part["path"] = matrix.ordered_like(matrices.get("arms", matrix))
        kind = part["kind"]
        is_built_in = any(cls is kind or cls is type(kind) for cls in kinds.values())
        if key != "reward" or (isinstance(kind, type | parent) and not is_built_in):
            with mistakes.collect(f"{key}."):
                table[key] = sweep.with_tuples(part, _settings(key, part))
        elif key in table:
            table |= {"reward": part.pop("kind")} | part
    mistakes.raise_any()
    return table


def _settings(key: str, part: Any) -> Mapping[str, Setting]:
    """Return the settings of a part's kind, or none if that is not known, which `_part` will
    report."""
    (parent, kinds), kind = _PARTS[key], part.get("kind") if isinstance(part, Mapping) else None
    kind = kinds.get(kind) if isinstance(kind, str) else kind
    is_known = isinstance(kind, parent) or (isinstance(kind, type) and issubclass(kind, parent))
    return kind_settings(kind) if is_known else {}


def _matrix(given: Any, folder: Path) -> Any:
    from jaxbandits.tables.matrices import read_matrix  # slow to import

    return read_matrix(folder / given if isinstance(given, str | PathLike) else given)


def _build(table: Mapping[str, Any]) -> Synthetic:
    mistakes, parts = Mistakes(), dict[str, Any]()
    mistakes.add(*(f"{key} is not a key. {suggest(key, KEYS)}" for key in table if key not in KEYS))
    with mistakes.collect():
        parts["reward"] = _reward(table)
    for key in _DEFAULT_KINDS:
        with mistakes.collect(f"{key}."):
            parts[key] = _part(key, table[key])
    own = {key: table[key] for key in settings_of(Synthetic) if key in table}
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
    if isinstance(parts["arms"], Corners):
        with prefixed("arms."):
            parts["arms"] = Corners.of(own.get("dim", Synthetic.dim))
    return Synthetic(**parts, **own)


def _reward(table: Mapping[str, Any]) -> Any:
    family = table.get("reward", "gaussian")
    outside = {key: table[key] for key in _OF_REWARDS if key in table}
    if isinstance(family, Mapping):
        mistakes = Mistakes()
        for key in outside.keys() - {"link"}:
            mistakes.add(f"{key} goes inside reward = {{ kind = ... }} for a class of your own")
        with mistakes.collect("reward."):
            built = instance({**outside, **family})
        mistakes.raise_any()
        return built
    if not isinstance(family, Reward | type):
        family = Setting("reward", Choice(REWARDS)).parse(family)
    for key, owner in (("noise", "gaussian"), ("degrees", "student")):
        if key in outside and key not in kind_settings(family):
            name = table.get("reward", "gaussian")
            raise InputError(f"{key} is a setting of {owner} rewards, and these are {name}")
    return instance({"kind": family, **outside})


def _part(key: str, table: Mapping[str, Any]) -> Any:
    (parent, kinds), kind = _PARTS[key], table["kind"]
    if not isinstance(kind, type | parent):
        kind = Setting("kind", Choice(kinds)).parse(kind)
    if kind is not GivenArms and kind is not GivenPath:
        return instance({**table, "kind": kind})

    settings = sweep.without(table, "kind")
    rows = settings.pop("path", None)
    if settings.get("fresh") is False:
        del settings["fresh"]
    mistakes = [f"{key} does not go with kind = 'file', which takes only path" for key in settings]
    if rows is None:
        mistakes.append("path is required")
    elif kind is GivenArms and len(rows) > MAX_ARMS:
        mistakes.append(f"path has {len(rows):,} arms, and the limit is {MAX_ARMS:,}")
    if mistakes:
        raise InputError(*mistakes)
    return GivenArms(count=len(rows), rows=rows) if kind is GivenArms else GivenPath(rows)
