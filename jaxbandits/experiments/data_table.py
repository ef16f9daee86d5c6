"""An `[environment]` table that has `data`, made into environments."""

import dataclasses
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from jaxbandits.data.columns import Columns
from jaxbandits.data.reading import read_sheet
from jaxbandits.data.stream import Stream
from jaxbandits.engine import fingerprint
from jaxbandits.environments.recorded import Recorded, Replayed
from jaxbandits.errors import InputError, Mistakes, suggest
from jaxbandits.experiments.schema import Data
from jaxbandits.experiments.world_table import FEEDBACK, WorldTable
from jaxbandits.numerics.links import LINKS
from jaxbandits.numerics.pytree import Bulk
from jaxbandits.numerics.settings import configured
from jaxbandits.simulation.rollout import block_edges

KEYS = ("data", "link", "noise", "radius", *FEEDBACK)


class DataTable(WorldTable):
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
        self._stream = dataclasses.replace(
            stream, contexts=np.asarray(self._environment.contexts.rows)
        )
        # A digest of the rounds stands for the path: the same data may move, or be saved anew.
        rounds = fingerprint.digest(self._stream.contexts, stream.rewards, stream.propensities)
        named = {key: value for key, value in vars(self._columns).items() if value is not None}
        table = {**given, "data": named | {"sha256": rounds}}
        super().__init__(table, len(stream.rewards) if horizon is None else horizon)

    @property
    def stream(self) -> dict[str, Any]:
        return self._stream.about()

    def build(self, table: Mapping[str, Any], horizon: int) -> Recorded:
        settings = {key: value for key, value in table.items() if key != "data"}
        return configured(self._environment, settings)

    def facts(self, environment: Any, table: Mapping[str, Any], horizon: int) -> dict[str, Any]:
        stream = self._stream
        fixed = stream.best_fixed_arm(block_edges(horizon))
        return {
            "data": stream.kind,
            "link": LINKS.name_of(environment.link),
            "arm_count": len(stream.arms),
            "fresh": stream.encoder.width > 1,
            "dim": len(stream.arms) * stream.encoder.width,
            "radius": environment.radius,
            "noise": environment.noise,
            "fixed_arm": fixed.name,
            "fixed_block_reward": fixed.reward,
            "fixed_block_rounds": fixed.rounds,
        }


def _environment(stream: Stream, link: str) -> Recorded:
    known = {"contexts": Bulk.of(stream.contexts), "rewards": Bulk.of(stream.rewards)}
    fields: dict[str, Any] = known | vars(stream.calibration(link))
    if stream.propensities is None:
        return Recorded(**fields, has_gaps=bool(np.isnan(stream.rewards).any()))
    return Replayed(**fields, chances=Bulk.of(stream.chances()))
