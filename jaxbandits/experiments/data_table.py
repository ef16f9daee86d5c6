"""An `[environment]` table that has `data`, made into environments."""

import dataclasses
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from jaxbandits.engine import fingerprint
from jaxbandits.engine.experiment import Scenario
from jaxbandits.environments.recorded import Recorded, Replayed
from jaxbandits.errors import InputError, Mistakes, suggest
from jaxbandits.experiments import sweep
from jaxbandits.experiments.schema import Data
from jaxbandits.numerics.links import LINKS
from jaxbandits.numerics.pytree import Bulk
from jaxbandits.numerics.settings import configured
from jaxbandits.simulation.rollout import HORIZON, block_edges
from jaxbandits.streams.columns import Columns
from jaxbandits.streams.stream import Stream
from jaxbandits.tables.reading import read_sheet

KEYS = ("data", "link", "noise", "radius")


class DataTable:
    """The table and the horizon, with the data read but their sweep not yet spelt out."""

    def __init__(self, given: Mapping[str, Any], horizon: Any, folder: Path) -> None:
        mistakes = Mistakes()
        mistakes.add(
            *(
                f"environment.{key} does not go with data. {suggest(key, KEYS)}"
                for key in given
                if key not in KEYS
            )
        )
        if not isinstance(given["data"], Mapping):
            raise InputError("environment.data must be a table with a kind and a path")
        with mistakes.collect("environment.data."):
            keys = dict(Data.read(given["data"]))
            source, self._columns = keys.pop("path"), Columns(**keys)
        mistakes.raise_any()
        with mistakes.collect("environment.data: "):
            sheet = read_sheet(folder / source if isinstance(source, str | PathLike) else source)
            stream = self._columns.stream(sheet)
        mistakes.raise_any()

        link = given.get("link")
        self._environment = _environment(
            stream, link if isinstance(link, str) else LINKS.name_of(link)
        )
        # The environment's contexts replace the stream's, so that they are held only once.
        self.stream = dataclasses.replace(
            stream, contexts=np.asarray(self._environment.contexts.rows)
        )
        self._settings = {key: value for key, value in given.items() if key != "data"}
        self.horizon = len(stream.rewards) if horizon is None else horizon
        self.sweep = sweep.Sweep(
            {"horizon": self.horizon, "environment": self._settings},
            lambda path: path == ("horizon",),
        )

    @property
    def swept(self) -> list[str]:
        return [path[-1] for path in self.sweep.swept]

    def environment(self, settings: Mapping[str, Any]) -> Recorded:
        return configured(self._environment, settings)

    def scenarios(self) -> list[Scenario]:
        mistakes, scenarios = Mistakes(), []
        for point in self.sweep:
            with mistakes.collect():
                scenarios.append(self._scenario(HORIZON.parse(point["horizon"]), point))
        mistakes.raise_any()
        return scenarios

    def description(self) -> dict[str, Any]:
        """With a digest of the rounds for the path: the same data may move, or be saved anew."""
        stream = self.stream
        rounds = fingerprint.digest(stream.contexts, stream.rewards, stream.propensities)
        named = {key: value for key, value in vars(self._columns).items() if value is not None}
        described: dict[str, Any] = fingerprint.describe(
            {"data": named | {"sha256": rounds}} | self._settings
        )
        return described

    def _scenario(self, horizon: int, point: Mapping[str, Any]) -> Scenario:
        mistakes = Mistakes()
        with mistakes.collect("environment."):
            environment = self.environment(point["environment"])
            environment.check(horizon)
        mistakes.raise_any()
        stream = self.stream
        fixed = stream.best_fixed_arm(block_edges(horizon))
        columns = {
            "horizon": horizon,
            "data": stream.kind,
            "link": LINKS.name_of(environment.link),
            "arm_count": len(stream.arms),
            "fresh": stream.encoder.width > 1,
            "dim": len(stream.arms) * stream.encoder.width,
            "radius": environment.radius,
            "noise": environment.noise,
            "fixed_arm": fixed.name,
        }
        by_block = {"fixed_block_reward": fixed.reward, "fixed_block_rounds": fixed.rounds}
        return Scenario(environment, horizon, columns, by_block)


def _environment(stream: Stream, link: str) -> Recorded:
    rows, constants = (Bulk.of(stream.contexts), Bulk.of(stream.rewards)), stream.calibration(link)
    if stream.propensities is None:
        return Recorded(*rows, **vars(constants), has_gaps=bool(np.isnan(stream.rewards).any()))
    return Replayed(*rows, **vars(constants), chances=Bulk.of(stream.chances()))
