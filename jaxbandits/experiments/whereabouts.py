"""The `worlds` of a `[[policy]]` table: the environments in which it plays."""

import fnmatch
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from jaxbandits.errors import InputError, suggest
from jaxbandits.plan.experiment import Scenario


class Whereabouts:
    """Patterns of worlds' labels, and tables that pick environments by their swept settings."""

    def __init__(self, given: Any, labels: Sequence[str]) -> None:
        """`given` is None for a policy that plays everywhere."""
        choices = [{}] if given is None else given if isinstance(given, list) else [given]
        if not choices or not all(isinstance(choice, str | Mapping) for choice in choices):
            raise InputError(
                f"worlds = {given!r} must be a label, or a list of labels or of tables such as "
                "{ path_length = 10 }"
            )
        self._places: list[Mapping[str, Any]] = []
        for choice in choices:
            place = {"world": choice} if isinstance(choice, str) else choice
            if "world" in place:
                self._places += [{**place, "world": own} for own in _matching(place, labels)]
            else:
                self._places.append(place)

    @property
    def labels(self) -> list[str] | None:
        """The labels of the worlds in which it may play, or None for all."""
        if any("world" not in place for place in self._places):
            return None
        return list(dict.fromkeys(place["world"] for place in self._places))

    def among(self, scenarios: Sequence[Scenario]) -> dict[int, Scenario]:
        """Return those in which it plays, by number."""
        numbers = set[int]()
        for place in self._places if scenarios else ():
            if not (met := [n for n, each in enumerate(scenarios) if _is_at(each, place)]):
                raise InputError(f"worlds: {_absence(place, scenarios)}")
            numbers.update(met)
        return {number: scenarios[number] for number in sorted(numbers)}


def spelt(numbers: Collection[int], scenarios: Sequence[Scenario]) -> list[Any]:
    """Return the `worlds` that means these scenarios. A world that is taken whole is its label."""
    partial = {s.settings.get("world") for n, s in enumerate(scenarios) if n not in numbers}
    worlds: list[Any] = []
    for number in sorted(numbers):
        label = scenarios[number].settings.get("world")
        if label is None or label in partial:
            worlds.append(dict(scenarios[number].place))
        elif label not in worlds:
            worlds.append(label)
    return worlds


def _matching(place: Mapping[str, Any], labels: Sequence[str]) -> list[str]:
    pattern = str(place["world"])
    if not (matches := [pattern] if pattern in labels else fnmatch.filter(labels, pattern)):
        raise InputError(f"worlds: {pattern!r} is no label. {suggest(pattern, labels)}")
    return matches


def _is_at(scenario: Scenario, place: Mapping[str, Any]) -> bool:
    own = {**scenario.settings, **scenario.place}
    return all(isinstance(own.get(k), int | float | str) and own[k] == v for k, v in place.items())


def _absence(place: Mapping[str, Any], scenarios: Sequence[Scenario]) -> str:
    names = dict.fromkeys(
        name for scenario in scenarios for name in (*scenario.place, *scenario.settings)
    )
    if unknown := [key for key in place if key not in names]:
        return f"{unknown[0]} is no setting of a world. {suggest(unknown[0], names)}"
    return "no environment has " + " and ".join(f"{k} = {v!r}" for k, v in place.items())
