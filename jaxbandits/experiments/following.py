"""Settings that follow a number of the world, such as `{ of = "horizon", power = 0.5 }`."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from jaxbandits.errors import InputError, Mistakes, suggest
from jaxbandits.experiments.schema import Follow
from jaxbandits.experiments.sweep import Path, substituted


def is_rule(value: Any) -> bool:
    """Whether a value is such a rule. A part or a base may have a setting of the same name."""
    keys = set(value) if isinstance(value, Mapping) else set()
    return bool(keys & {"of", "power"}) and not keys & {"kind", "name"}


def rules(table: Mapping[str, Any], path: Path = ()) -> Iterator[tuple[Path, Mapping[str, Any]]]:
    """Yield each rule in nested tables, with the path of the setting that it gives."""
    for key, value in table.items():
        if is_rule(value):
            yield (*path, key), value
        elif isinstance(value, Mapping):
            yield from rules(value, (*path, key))


def leaders(table: Mapping[str, Any]) -> list[str]:
    """Return the names of all that the table's settings follow."""
    return [name for _, rule in rules(table) for name in (str(rule.get("of")), *leaders(rule))]


def followed(
    table: Mapping[str, Any],
    numbers: Mapping[str, float],
    is_integer: Callable[[Path], bool],
    is_discount: Callable[[Path], bool] = lambda path: False,
) -> dict[str, Any]:
    """Put a number in place of each rule of a table that sweeps nothing.

    Args:
        table: the nested tables.
        numbers: all that may be followed, by name.
        is_integer: whether the setting at a path is to be rounded.
        is_discount: whether it is a γ, whose rule gives the memory 1/(1 - γ).
    """
    mistakes, values = Mistakes(), {}
    for path, rule in rules(table):
        with mistakes.collect(".".join(path) + "."):
            value = _value(rule, numbers)
            if is_discount(path) and value <= 1:
                raise InputError(
                    f"of = {rule['of']!r} gives a memory 1/(1 - γ) of {value:g} at "
                    f"{rule['of']} = {numbers[rule['of']]:g}, and that must exceed 1"
                )
            if is_discount(path):
                value = 1 - 1 / value
            values[path] = round(value) if is_integer(path) else value
    mistakes.raise_any()
    return substituted(table, values)


def _value(given: Mapping[str, Any], numbers: Mapping[str, float]) -> float:
    rule = Follow.read(followed(given, numbers, lambda path: False))  # `times` may follow too
    if rule.of not in numbers:
        raise InputError(f"of = {rule.of!r} cannot be followed here. {suggest(rule.of, numbers)}")
    with np.errstate(all="ignore"):
        value = float(rule.times * np.float64(numbers[rule.of]) ** rule.power)
    if not math.isfinite(value):
        raise InputError(
            f"of = {rule.of!r} gives no finite number at {rule.of} = {numbers[rule.of]:g}"
        )
    return value
