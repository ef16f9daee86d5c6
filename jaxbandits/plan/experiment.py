"""An experiment as the engine takes it: checked, with every sweep spelt out."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from jaxbandits.environments.base import Environment
from jaxbandits.policies.base import Policy
from jaxbandits.simulation.checkpoints import Checkpoints


@dataclasses.dataclass(frozen=True)
class Scenario:
    """One point of the environment's grid."""

    environment: Environment
    horizon: int
    settings: dict[str, Any]
    """What the results say of it, by variable. An array has a value for each block of time."""
    table: Mapping[str, Any]
    """The user's table, with a value in place of each sweep."""
    place: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """What tells it from the others: its world's label and its swept values, by column."""


@dataclasses.dataclass(frozen=True)
class Variant:
    """One point of a policy's grid."""

    policy: Policy[Any]
    settings: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Entry:
    """A grid of policies. Several entries have one label if they play in different scenarios."""

    label: str
    variants: Sequence[Variant]
    swept: Sequence[str]
    scenarios: Sequence[int]
    """The numbers of those in which it plays."""
    limits: Mapping[str, Sequence[Any]] = dataclasses.field(default_factory=dict)
    """The least and the greatest value of swept settings, by column."""


@dataclasses.dataclass(frozen=True)
class Experiment:
    """Configs are numbered by entry, then by scenario, then by variant."""

    scenarios: Sequence[Scenario]
    swept: dict[str, Any]
    """The columns along which the scenarios differ, as the results keep them."""
    entries: Sequence[Entry]
    trials: int
    seed: int
    dtype: str
    backend: str
    checkpoints: Checkpoints
    record: tuple[str, ...]
    taken: frozenset[str]
    """The names that the results use for something other than a policy's setting."""
    description: dict[str, Any]
    """The user's own keys and values as JSON, with digests for data."""
    stream: dict[str, Any] | None = None
    """What the result keeps of a user's data, as JSON."""
    race: dict[str, Any] | None = None
    """How `tune` chose the settings, as JSON."""

    @property
    def configs(self) -> int:
        return sum(len(entry.scenarios) * len(entry.variants) for entry in self.entries)

    @property
    def rounds(self) -> int:
        """The number of rounds in all the runs together."""
        return self.trials * sum(
            len(entry.variants) * self.scenarios[number].horizon
            for entry in self.entries
            for number in entry.scenarios
        )

    def each_config(self) -> Iterator[tuple[Entry, int, Variant]]:
        """Yield the configs in order, each with the number of its scenario."""
        for entry in self.entries:
            for number in entry.scenarios:
                for variant in entry.variants:
                    yield entry, number, variant
