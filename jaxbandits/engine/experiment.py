"""An experiment as the engine takes it: checked, with every sweep spelt out."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxbandits.environments.base import Environment
from jaxbandits.policies.base import Policy


@dataclasses.dataclass(frozen=True)
class Scenario:
    """One point of the environment's grid."""

    environment: Environment
    horizon: int
    settings: dict[str, Any]
    """As the user gave them, by column of the summary."""
    by_block: dict[str, NDArray[np.float64]] = dataclasses.field(default_factory=dict)
    """What is known of a user's data in each block of time, by variable of the results."""


@dataclasses.dataclass(frozen=True)
class Variant:
    """One point of a policy's grid."""

    policy: Policy[Any]
    settings: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Entry:
    """One policy of the experiment, with its grid."""

    name: str
    label: str
    variants: Sequence[Variant]
    swept: Sequence[str]


@dataclasses.dataclass(frozen=True)
class Experiment:
    """Configs are numbered by entry, then by scenario, then by variant."""

    scenarios: Sequence[Scenario]
    swept: Sequence[str]
    """The columns along which the scenarios differ."""
    entries: Sequence[Entry]
    trials: int
    seed: int
    dtype: str
    backend: str
    checkpoints: int
    record: tuple[str, ...]
    description: dict[str, Any]
    """The user's own keys and values as JSON, with digests for data."""
    stream: dict[str, Any] | None = None
    """What the result keeps of a user's data, as JSON."""

    @property
    def configs(self) -> int:
        return len(self.scenarios) * sum(len(entry.variants) for entry in self.entries)

    @property
    def rounds(self) -> int:
        """Over all runs."""
        horizons = sum(scenario.horizon for scenario in self.scenarios)
        return horizons * self.trials * self.configs // len(self.scenarios)
