"""A decision, which holds all that is needed to learn from it later."""

import zlib
from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from jaxbandits.errors import InputError

REMEMBERED = 100_000
"""An agent refuses a second reward for any of this many decisions that it learnt last."""


class Decision(NamedTuple):
    """What `Agent.decide` returns. Its values are plain, so JSON and queues can carry it."""

    index: int  # type: ignore[assignment]
    """The arm's position among all the arms."""
    arm: str | int
    """The arm's name in the data, or else its index."""
    probability: float | None
    """The true probability that this arm had, or None if the policy cannot give it."""
    scores: list[float] | None
    """What each arm was ranked by, or None if the policy does not tell."""
    propensity: float | None
    """The number to log. It is `probability` if that is known. Otherwise, where `epsilon` is above
    0, it is the arm's probability given the policy's own choice, which weights a log as well."""
    number: int
    """How many decisions the agent had made before."""
    features: list[float]
    """The encoded row, or the features of the arm."""


def as_decision(given: Any) -> Decision:
    """A decision, or the list or dict that JSON made of it."""
    try:
        if not isinstance(given, Decision):
            is_named = isinstance(given, Mapping)
            given = Decision(*(map(given.__getitem__, Decision._fields) if is_named else given))
        if min(given.index, given.number) >= 0 and type(given.index) is type(given.number) is int:
            return given  # type: ignore[no-any-return]
    except (TypeError, KeyError):
        pass
    raise InputError(
        "decision must be one that decide returned, or a list or a dict of its fields: "
        + ", ".join(Decision._fields)
    )


class Ledger:
    """Marks of the decisions that were learnt last.

    A mark has the arm's features as well as the decision's number, since the decisions of an
    agent's copies have the same numbers.
    """

    def __init__(self, marks: Iterable[int] = ()) -> None:
        self.marks = deque(marks, REMEMBERED)
        self._known = set(self.marks)

    def new_mark(self, number: int, x: Any) -> int:
        """The mark of a decision, which must not have been learnt yet."""
        mark = (number % 2**32) << 32 | zlib.crc32(x.tobytes())
        if mark in self._known:
            raise InputError(f"decision {number:,} has been learnt already")
        return mark

    def add(self, mark: int) -> None:
        if len(self.marks) == self.marks.maxlen:
            self._known.discard(self.marks[0])
        self.marks.append(mark)
        self._known.add(mark)
