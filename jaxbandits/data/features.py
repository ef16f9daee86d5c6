"""Columns made into a context: an intercept, numbers on a common scale, and text one-hot."""

import dataclasses
import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from jaxbandits.data.frames import from_mapping
from jaxbandits.data.sheet import Sheet
from jaxbandits.errors import DataWarning, InputError

Floats = NDArray[np.float64]
Rows = NDArray[np.intp]

CLIP = 3.0
"""The most standard deviations that a number may lie from its mean."""
MAX_VALUES = 100
"""Of one text column."""

_TRIMMED, _SAMPLE = 0.02, 10_000


@dataclasses.dataclass(frozen=True)
class Encoder:
    """The encoding as it stood after the last row."""

    scales: Mapping[str, Sequence[float]]
    """The mean and standard deviation of each column of numbers."""
    values: Mapping[str, Sequence[str]]
    """Those of each text column."""

    @classmethod
    def of(cls, sheet: Sheet, names: Sequence[str]) -> Self:
        """Before the first row, when no number has a scale yet."""
        scales, values = {}, {}
        for name in names:
            if sheet.kind(name) == "number":
                scales[name] = math.nan, math.nan
                continue
            values[name] = in_order(sheet.categories(name, allow_empty=True)[1])
            if len(values[name]) > MAX_VALUES:
                raise InputError(
                    f"{sheet.source}, column {name!r} has {len(values[name]):,} different texts, "
                    f"and the limit is {MAX_VALUES}: group them, or list the other `features`"
                )
        return cls(scales, values)

    @property
    def width(self) -> int:
        return 1 + len(self.scales) + sum(map(len, self.values.values()))

    @property
    def norm_bound(self) -> float:
        """Of any context."""
        return self._unit * math.sqrt(1 + CLIP**2 * len(self.scales) + len(self.values))

    def through(self, sheet: Sheet, rows: Rows) -> tuple[Self, NDArray[np.float32], list[str]]:
        """The encoding after these rows, their contexts (len(rows), width), and any warnings.

        Only the rows before it set a row's scale.
        """
        contexts, scales, gaps = np.empty((len(rows), self.width), np.float32), {}, []
        columns = iter(contexts.T)
        next(columns)[:] = self._unit
        for name in self.scales:
            numbers = sheet.numbers(name, allow_empty=True)[rows]
            scales[name], next(columns)[:] = spread(numbers), self._unit * _running_scores(numbers)
            if count := np.isnan(numbers).sum():
                gaps.append(
                    f"column {name!r} is empty in {count:,} rows, where it is taken to be average"
                )
        for name, values in self.values.items():
            codes, found = sheet.categories(name, allow_empty=True)
            for value in values:
                next(columns)[:] = self._unit * (codes[rows] == found.index(value))
        return type(self)(scales, self.values), contexts, gaps

    def arms(self, row: Mapping[str, Any], count: int) -> Floats:
        """(count, count · width): for one new row, each arm with the context in its own block."""
        names, given = [*self.scales, *self.values], dict(row)
        if any(np.ndim(value) for value in given.values()):
            raise InputError("row must be a dict or a Series, with one value for each feature")
        given = {str(name).strip().casefold(): value for name, value in given.items()}
        if missing := [name for name in names if name.casefold() not in given]:
            raise InputError(f"row lacks {missing}. The features are {names}")
        context: list[Any] = [1]
        for name, scale in self.scales.items():
            cell = Sheet(
                from_mapping({"(row)": [1], name: [given[name.casefold()]]}, "the features")
            )
            number = cell.numbers(name, allow_empty=True)
            if np.isnan(number[0]):
                warnings.warn(f"{name!r} is empty, and is taken to be average", DataWarning, 3)
            context.extend(_scores(number, *scale))
        for name, values in self.values.items():
            if (text := str(given[name.casefold()]).strip()) not in values:
                warnings.warn(f"{name!r} is {text!r}, which the data never was", DataWarning, 3)
            context.extend(value == text for value in values)
        return np.kron(np.eye(count), self._unit * np.array(context)).astype(float)

    @property
    def _unit(self) -> float:
        """Makes a typical context about 1 long."""
        return 1 / math.sqrt(1 + len(self.scales) + len(self.values))


def spread(numbers: Floats) -> tuple[float, float]:
    """The mean and standard deviation, once the extremes are pulled in: 2% at each end, and at
    least one. Empty cells do not count, and a long column is sampled evenly."""
    sample = numbers[:: len(numbers) // _SAMPLE + 1]
    sample = np.sort(sample[~np.isnan(sample)])
    if not len(sample):
        return math.nan, math.nan
    cut = min(math.ceil(_TRIMMED * len(sample)), (len(sample) - 1) // 2)
    low, high = sample[cut], sample[-1 - cut]
    above = sample.clip(low, high) - low  # so that a constant has exactly no spread
    with np.errstate(over="ignore"):
        return float(low + above.mean()), float(above.std())


def in_order(values: Sequence[str]) -> list[str]:
    """Sorted, as numbers if they all are, so that the order of the rows does not matter."""
    try:
        return sorted(values, key=float)
    except ValueError:
        return sorted(values)


def _scores(numbers: Floats, mean: float, deviation: float) -> Floats:
    """An empty cell, or one with no past to compare it to, is taken for average."""
    with np.errstate(all="ignore"):
        scores: Floats = np.nan_to_num(((numbers - mean) / deviation).clip(-CLIP, CLIP))
    return scores


def _running_scores(numbers: Floats) -> Floats:
    """The scale is renewed whenever the past has grown by an eighth."""
    scores, start = np.zeros(len(numbers)), 0
    while start < len(numbers):
        stop = start + 1 + start // 8
        scores[start:stop] = _scores(numbers[start:stop], *spread(numbers[:start]))
        start = stop
    return scores
