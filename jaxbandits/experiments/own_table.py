"""An `[environment]` table whose `kind` is a user's own `Environment`."""

from collections.abc import Mapping
from typing import Any

from jaxbandits.environments.base import Environment
from jaxbandits.errors import prefixed
from jaxbandits.experiments import sweep
from jaxbandits.experiments.imports import import_subclass, instance, kind_settings, own_numbers
from jaxbandits.experiments.world_table import FEEDBACK, WorldTable, problem_types
from jaxbandits.numerics.links import LINKS
from jaxbandits.numerics.settings import is_whole
from jaxbandits.numerics.tracing import explaining_tracers


class OwnTable(WorldTable):
    def __init__(self, given: Mapping[str, Any], horizon: Any) -> None:
        kind = given["kind"]
        if not isinstance(kind, Environment):
            with prefixed("environment.kind = "):
                kind = import_subclass(kind, Environment)
        self._settings = kind_settings(kind)
        super().__init__(sweep.with_tuples({**given, "kind": kind}, self._settings), horizon)

    def build(self, table: Mapping[str, Any], horizon: int) -> Environment:
        built: Environment = instance(table)
        return built

    def columns(self, environment: Any, table: Mapping[str, Any], horizon: int) -> dict[str, Any]:
        with explaining_tracers():
            problem = problem_types(environment, horizon)
        own = sweep.without(own_numbers(environment), *FEEDBACK)
        return {
            "world_kind": type(environment).__name__,
            "link": LINKS.name_of(problem.link),
            "arm_count": problem.arm_count,
            "fresh": not problem.fixed_arms,
            "dim": problem.dim,
        } | {self.column((key,)): value for key, value in own.items()}

    def column(self, path: sweep.Path) -> str:
        return "_".join(path if path[0] in FEEDBACK else ["world", *path])

    def is_integer(self, path: sweep.Path) -> bool:
        return len(path) == 1 and is_whole(self._settings.get(path[0]))
