"""The rounds after which a run's curves keep a point."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from jaxbandits.errors import InputError, suggest
from jaxbandits.numerics.settings import Choice, Interval, Setting

_IS_LOG = Choice({"linear": False, "log": True})
_KEYS = "count", "scale"


@dataclasses.dataclass(frozen=True)
class Checkpoints:
    count: int = 200
    is_log: bool = False

    @classmethod
    def parse(cls, given: Any, most: float = math.inf) -> Self:
        """Read a number, or a table with the keys `count` and `scale`."""
        counts = Interval(1, most, integer=True)
        if not isinstance(given, Mapping):
            return cls(Setting("checkpoints", counts).parse(given))
        if unknown := [key for key in given if key not in _KEYS]:
            raise InputError(f"checkpoints.{unknown[0]} is not a key. {suggest(unknown[0], _KEYS)}")
        return cls(
            Setting("checkpoints.count", counts).parse(given.get("count", cls.count)),
            Setting("checkpoints.scale", _IS_LOG).parse(given.get("scale", "linear")),
        )

    def description(self) -> int | dict[str, Any]:
        """The one spelling that results keep."""
        return {"count": self.count, "scale": "log"} if self.is_log else self.count

    def at_most(self, count: int) -> Self:
        return dataclasses.replace(self, count=min(self.count, count))

    def rounds(self, horizon: int) -> NDArray[np.int64]:
        """(count,): the rounds, counted from 1. The last is the horizon.

        They repeat only if the horizon is below the count. So a log scale takes every round, until
        its steps are longer than one.
        """
        numbers = np.arange(1, self.count + 1)
        if not self.is_log or self.count == 1:
            return -(-horizon * numbers // self.count)
        spaced = np.geomspace(1, horizon, self.count).round().astype(np.int64)
        return np.clip(spaced, np.minimum(numbers, horizon), horizon)
