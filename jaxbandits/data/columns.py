"""Which column plays which part, and the stream that they make."""

import dataclasses
import math
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from jaxbandits.data.features import Encoder, Rows, in_order
from jaxbandits.data.logs import logged
from jaxbandits.data.rewards import read_rewards
from jaxbandits.data.sheet import Sheet
from jaxbandits.data.stream import Stream
from jaxbandits.errors import InputError, Mistakes, suggest
from jaxbandits.limits import MAX_DATA_ARMS, MAX_DATA_CELLS, MAX_DIM

KINDS = {"table": (), "labelled": ("label",), "logged": ("action", "reward", "propensity")}
"""With their own parts. Only the propensity may be left out."""

_PARTS = ("time", "label", "action", "reward", "propensity")
_USUAL_NAMES = {
    "time": ("time", "timestamp", "datetime", "date"),
    "label": ("label", "class", "target", "y"),
    "action": ("action", "arm"),
    "reward": ("reward", "click"),
    "propensity": ("propensity", "propensity_score", "probability", "prob"),
}
_COUNTERS = ("t", "round", "step", "day", "hour")
"""The time only if they never fall: an hour of the day is a feature."""

Name = str | int


@dataclasses.dataclass(frozen=True)
class Columns:
    """The keys of `data`, but for its path. A whole number names a column by its position."""

    kind: str
    time: Name | None = None
    time_format: str | None = None
    features: Sequence[Name] | None = None
    """Or, of a table, the arms. The default is all the other columns."""
    label: Name | None = None
    action: Name | None = None
    reward: Name | None = None
    propensity: Name | None = None
    cost: Name | None = None
    estimator: str | None = None
    clip: float | None = None
    categorical: Sequence[Name] | None = None
    ignore: Sequence[Name] | None = None

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise InputError(f"kind = {self.kind!r} is not known. {suggest(self.kind, KINDS)}")
        required, allowed = set(KINDS[self.kind]) - {"propensity"}, {"time", *KINDS[self.kind]}
        mistakes = Mistakes()
        for part in _PARTS:
            if part in required and getattr(self, part) is None:
                mistakes.add(f"{part} is required for kind = {self.kind!r}: name its column")
            if part not in allowed and getattr(self, part) is not None:
                mistakes.add(f"{part} does not go with kind = {self.kind!r}")
        if self.time_format is not None and self.time is None:
            mistakes.add("time_format needs time, the column that it describes")
        mistakes.raise_any()

    @classmethod
    def guessed(cls, sheet: Sheet, given: dict[str, str]) -> Self:
        """With the parts that are not `given` found by their usual names."""
        taken = {sheet.find(given[part]) for part in _PARTS if part in given}
        free = {name.lower(): name for name in sheet.names if name not in taken}
        usual = {
            part: next((free[name] for name in names if name in free), None)
            for part, names in _USUAL_NAMES.items()
        }
        dates = [name for name in free.values() if sheet.kind(name) == "time"]
        counters = [free[name] for name in _COUNTERS if name in free and _rises(sheet, free[name])]
        found = (
            usual | {"time": next(filter(None, [*dates, usual["time"], *counters]), None)} | given
        )
        is_log = {"action", "reward", "propensity"} & set(given) or usual["action"]
        kind = "labelled" if found["label"] else "table"
        kind = "logged" if is_log and "label" not in given else kind
        parts: dict[str, Any] = {part: found[part] for part in ("time", *KINDS[kind])} | given
        return cls(kind, **parts)

    def stream(self, sheet: Sheet) -> Stream:
        named, others = self._find(sheet)
        rows = np.arange(len(sheet))
        if "time" in named:
            rows = np.argsort(sheet.times(named["time"], self.time_format), kind="stable")
        if self.kind == "table":
            return _table(sheet, others, rows)

        deciding = named["label" if self.kind == "labelled" else "action"]
        codes, values = sheet.categories(deciding)
        arms, encoder = in_order(values), Encoder.of(sheet, others)
        _check_size(f"{sheet.source}, column {deciding!r}", len(arms), encoder.width, len(rows))
        chosen = np.array([arms.index(value) for value in values])[codes[rows]]
        taken = chosen[:, None] == np.arange(len(arms))
        encoder, contexts, warnings = encoder.through(sheet, rows)
        warnings += _lookalikes({deciding: arms, **encoder.values})
        stream = Stream(self.kind, arms, encoder, contexts, taken.astype("f4"), None, warnings)
        if self.kind == "labelled":
            return stream
        return logged(stream, sheet, named, rows, self.estimator, self.clip)

    def _find(self, sheet: Sheet) -> tuple[dict[str, str], list[str]]:
        """The sheet's own names: by part, and of the features or a table's arms."""
        mistakes, named, others = Mistakes(), {}, []
        for part in _PARTS:
            if (name := getattr(self, part)) is not None:
                with mistakes.collect(f"{part}: "):
                    named[part] = sheet.find(name)
        for name in self.features or ():
            with mistakes.collect("features: "):
                others.append(sheet.find(name))
        mistakes.raise_any()
        if self.features is None:
            others = [name for name in sheet.names if name not in named.values()]
        used = [*named.values(), *others]
        for name in dict.fromkeys(used):
            if used.count(name) > 1:
                mistakes.add(f"column {name!r} is named twice, but can play only one part")
        for name in others:
            if sheet.kind(name) == "time":
                mistakes.add(
                    f"{sheet.source}, column {name!r} holds dates: name it as `time`, "
                    "or list the other columns as `features`"
                )
            elif sheet.kind(name) == "text" and self.kind == "table":
                mistakes.add(
                    f"{sheet.source}, column {name!r} holds text, but a table has only rewards: "
                    "for labelled rows name the `label` (init --label), for a log the `action` and "
                    "`reward` (--action, --reward), or else list the arms' columns as `features`"
                )
        mistakes.raise_any()
        return named, others


def _rises(sheet: Sheet, name: str) -> bool:
    return sheet.kind(name) == "number" and bool((np.diff(sheet.numbers(name, True)) >= 0).all())


def _table(sheet: Sheet, arms: Sequence[str], rows: Rows) -> Stream:
    _check_size(f"{sheet.source}, as a table,", len(arms), 1, len(rows))
    rewards = np.stack([read_rewards(sheet, arm, allow_empty=True)[rows] for arm in arms], axis=1)
    is_empty = np.isnan(rewards).all(axis=1)
    if is_empty.all():
        raise InputError(f"{sheet.source} holds no reward")
    warnings = [
        f"column {arm!r} rises in every row, yet is played as an arm. Is it the `time`?"
        for arm, column in zip(arms, rewards.T, strict=True)
        if len(column) >= 20 and (np.diff(column) > 0).all()
    ]
    if is_empty.any():
        warnings.append(f"rows that offer no arm are left out: {is_empty.sum():,}")
    rewards = rewards[~is_empty]
    contexts = np.ones((len(rewards), 1), np.float32)
    return Stream("table", arms, Encoder({}, {}), contexts, rewards, None, warnings)


def _check_size(origin: str, arms: int, width: int, rows: int) -> None:
    if arms < 2:
        raise InputError(f"{origin} gives {arms} arm, and a choice needs at least two")
    if arms > MAX_DATA_ARMS:
        raise InputError(f"{origin} gives {arms:,} arms, and the limit is {MAX_DATA_ARMS:,}")
    if arms * width**2 > MAX_DIM**2:
        raise InputError(
            f"{origin} gives {arms:,} arms, each with {width:,} features. The limit for so many "
            f"arms is {math.isqrt(MAX_DIM**2 // arms):,} features: use fewer arms or `features`"
        )
    if arms * rows > MAX_DATA_CELLS:
        raise InputError(
            f"{origin} gives {arms:,} arms in each of {rows:,} rows, and the limit on their "
            f"product is {MAX_DATA_CELLS:,}: use fewer arms or rows"
        )


def _lookalikes(columns: Mapping[str, Sequence[str]]) -> Iterator[str]:
    for name, values in columns.items():
        seen: dict[str, str] = {}
        for value in values:
            plain = unicodedata.normalize("NFKC", value).casefold().rstrip(".")
            if (first := seen.setdefault(plain, value)) != value:
                yield f"column {name!r} has {first!r} and {value!r}, which count as different"
