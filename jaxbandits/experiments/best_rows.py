"""A row of `Result.best()`, made into a `[[policy]]` table."""

import json
import numbers
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Protocol

from jaxbandits.analysis.columns import POLICY_TABLE
from jaxbandits.errors import InputError
from jaxbandits.experiments import sweep
from jaxbandits.policies.base import Policy


class Row(Protocol):
    """A dict, a Series or a DataFrame. Building a policy does not wait for pandas to load."""

    def keys(self) -> Iterable[Any]: ...

    def __getitem__(self, key: str, /) -> Any: ...


def is_frame(given: Any) -> bool:
    return hasattr(given, "keys") and getattr(given, "ndim", 1) == 2


def cells(given: Any) -> dict[str, Any] | None:
    """Return the cells of a row, which may be a dict or a named tuple, or None if it is no row."""
    if isinstance(given, tuple) and hasattr(given, "_asdict"):
        given = given._asdict()
    if isinstance(given, type | Policy) or not hasattr(given, "keys"):
        return None
    if is_frame(given):
        raise InputError("one policy is one row of best(), such as best().iloc[0]")
    if POLICY_TABLE in (row := dict(given)):
        return row
    if not isinstance(given, Mapping):
        raise InputError(f"a row must be one of best(), with its column {POLICY_TABLE}")
    return None


def listed(frame: Any) -> list[dict[Any, Any]]:
    """Return the rows. Those that share a label are each confined to their own environment."""
    if POLICY_TABLE not in frame:
        raise InputError(f"a table of policies must be that of best(), with its {POLICY_TABLE}")
    rows: list[dict[Any, Any]] = frame.to_dict("records")
    counts = Counter(map(_label, rows))
    for row in rows:
        if counts[_label(row)] > 1:
            row["worlds"] = [_about(row)["place"]]
    return rows


def table_of(
    row: Mapping[str, Any],
    column: Callable[[sweep.Path], str],
    build: Callable[..., Policy[Any]],
) -> dict[str, Any]:
    """Return the policy's table, with the row's value of each setting that the row shows.

    Args:
        row: its `cells`. A `name`, `base` or `link` among them stands for the stored one.
        column: the column of a path in the table, but for any `policy_` before it.
        build: makes a policy from the keys of a table.
    """
    about, values = _about(row), {}
    table = about["table"] | {
        key: row[key] for key in ("name", "base", "link") if _is_an_object(row.get(key))
    }
    for path, stored in sweep.leaves(table):
        names = [name for name in about["columns"] if name.removeprefix("policy_") == column(path)]
        if not names or path[0] == "name":
            continue
        if names[0] not in row:
            raise InputError(f"the row of best() lacks its column {names[0]}")
        if isinstance(value := sweep.plain(row[names[0]]), numbers.Real) and value != stored:
            values[path] = value
    kept = {key: row[key] for key in ("label", "worlds") if key in row}
    if "label" in kept:
        kept["label"] = _label(row)
    return _revived(sweep.substituted(table, values), build) | kept


def _label(row: Mapping[str, Any]) -> Any:
    """Undo what a CSV file does to a label: "=a" gains an apostrophe, and "1" or "NA" is parsed."""
    shown, stored = row.get("label"), _about(row)["table"].get("label")
    is_mangled = isinstance(shown, numbers.Real) or shown == f"'{stored}"
    return stored if is_mangled and stored is not None else shown


def _about(row: Mapping[str, Any]) -> dict[str, Any]:
    try:
        about = json.loads(row[POLICY_TABLE])
        return {key: about[key] for key in ("table", "columns", "place")}
    except (TypeError, ValueError, KeyError):
        raise InputError(
            f"{POLICY_TABLE} = {row[POLICY_TABLE]!r} is not as best() gave it"
        ) from None


def _is_an_object(value: Any) -> bool:
    return not isinstance(value, str | numbers.Real | None)


def _revived(table: Mapping[str, Any], build: Callable[..., Policy[Any]]) -> dict[str, Any]:
    """Put classes and instances in place of their descriptions."""
    revived = dict(table)
    for key, value in table.items():
        if not isinstance(value, Mapping):
            continue
        if key == "base":
            revived[key] = _revived(value, build)
        elif key == "name" and "instance" in value:
            revived[key] = build(**value["instance"])
        elif key == "name" and "class" in value:
            revived[key] = _loaded(value["class"])
        elif "type" in value or "sha256" in value:
            raise InputError(
                f"the row's {key} was an object of your own, which results do not store. "
                f"Pass it with the row, as in {{**row, {key!r}: ...}}"
            )
    return revived


def _loaded(name: str) -> type:
    """Find a class that this process has defined. Reading a result imports nothing."""
    module, _, qualified = name.partition(":")
    alike = [
        c for c in _subclasses(Policy) if (c.__module__, c.__qualname__) == (module, qualified)
    ]
    if not alike:
        raise InputError(f"the row's policy is the class {name}, so import {module} first")
    current = getattr(sys.modules.get(module), qualified, None)  # a notebook redefines its classes
    return next((cls for cls in alike if cls is current), alike[-1])


def _subclasses(parent: type) -> Iterator[type]:
    children: list[type] = parent.__subclasses__()
    for cls in children:
        yield cls
        yield from _subclasses(cls)
