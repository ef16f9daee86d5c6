"""A policy's settings by key, through the wrappers and parts that it is made of."""

import dataclasses
from collections.abc import Mapping
from typing import Any, TypeVar

from jaxbandits.numerics.settings import Configurable, Setting, parse, settings_of, with_fields

C = TypeVar("C", bound=Configurable)


def part(*, hiding: tuple[str, ...] = (), doc: str = "") -> Any:
    """Declare a field whose own settings can be set through its owner, except those in `hiding`."""
    return dataclasses.field(metadata={"domain": None, "hiding": hiding, "doc": doc})


def keys_of(policy: Configurable) -> dict[str, Setting]:
    """The settings that it takes. Where two have one key, the outer wins."""
    keys = dict[str, Setting]()
    for _, inner, hidden in _parts(policy):
        keys |= {key: value for key, value in keys_of(inner).items() if key not in hidden}
    return keys | dict(settings_of(type(policy)))


def values_of(policy: Configurable) -> dict[str, Any]:
    """The value of each of those settings."""
    values = dict[str, Any]()
    for _, inner, hidden in _parts(policy):
        values |= {key: value for key, value in values_of(inner).items() if key not in hidden}
    return values | {key: getattr(policy, key) for key in settings_of(type(policy))}


def hidden_by(cls: type[Configurable]) -> set[str]:
    """The settings of its parts that a class decides for itself."""
    return {key for field in dataclasses.fields(cls) for key in field.metadata.get("hiding", ())}


def configure(policy: C, settings: Mapping[str, Any]) -> C:
    """Check a user's settings, and return a copy of the policy that has them."""
    return filled(policy, parse(keys_of(policy), settings))


def filled(policy: C, fields: Mapping[str, Any]) -> C:
    """A copy with some checked values, each in the outermost place that has its key."""
    own = {key: value for key, value in fields.items() if key in settings_of(type(policy))}
    rest = {key: value for key, value in fields.items() if key not in own}
    inner = {name: filled(inner, rest) for name, inner, _ in _parts(policy) if rest}
    return with_fields(policy, own | inner) if own or inner else policy


def _parts(policy: Configurable) -> list[tuple[str, Configurable, tuple[str, ...]]]:
    return [
        (field.name, getattr(policy, field.name), field.metadata["hiding"])
        for field in dataclasses.fields(policy)
        if "hiding" in field.metadata
    ]
