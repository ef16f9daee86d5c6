"""The span of values over which a setting is worth tuning, and the scales along which it lies."""

import dataclasses
import math
import numbers
from typing import Literal, TypeAlias, get_args

import numpy as np

from jaxbandits.errors import InputError, suggest

Scale: TypeAlias = Literal["log", "linear", "discount"]

_EVEN_STEPS = 8
"""The steps across a linear span. On the other scales a step is about a doubling."""
_MOST_STEPS = 16


@dataclasses.dataclass(frozen=True)
class Span:
    """From `low` to `high`. That is "horizon" for a memory that may last the whole run."""

    low: float
    high: float | Literal["horizon"]
    scale: Scale = "log"

    def __post_init__(self) -> None:
        if self.scale not in (scales := get_args(Scale)):
            raise InputError(f"scale = {self.scale!r} is not known. {suggest(self.scale, scales)}")
        ends = [self.low] if self.high == "horizon" else [self.low, self.high]
        if not all(isinstance(end, numbers.Real) and math.isfinite(end) for end in ends):
            raise InputError(f"low = {self.low!r} and high = {self.high!r} must be finite numbers")
        if self.high != "horizon" and self.low >= self.high:
            raise InputError(f"low = {self.low!r} must be below high = {self.high!r}")
        if self.scale == "log" and self.low <= 0:
            raise InputError("scale = 'log' needs both ends above 0. Try scale = 'linear'")
        if self.scale == "discount" and float(ends[-1]) >= 1:
            raise InputError("scale = 'discount' needs both ends below 1")

    def values(self, horizon: int) -> list[float]:
        """Return values in equal steps from one end to the other. A discount ends with 1."""
        longest = 1 - 1 / horizon if self.scale == "discount" else horizon
        high = max(longest, self.low) if self.high == "horizon" else self.high
        first, last = position(self.low, self.scale), position(high, self.scale)
        steps = _EVEN_STEPS if self.scale == "linear" else math.ceil(last - first)
        between = np.linspace(first, last, min(steps, _MOST_STEPS) + 1)[1:-1]
        inner = [value_at(place, self.scale) for place in between.tolist()]
        is_endless = self.high == "horizon" and self.scale == "discount"
        ends = [self.low, value_at(last, self.scale), 1.0] if is_endless else [self.low, high]
        return sorted({*ends, *(value for value in inner if self.low < value < high)})


def position(value: float, scale: Scale) -> float:
    """Place a value along a scale. A discount lies at the doublings of its memory, 1/(1 - γ)."""
    if scale == "linear":
        return value
    size = value if scale == "log" else 1 - value
    doublings = math.log2(size) if size > 0 else -math.inf
    return doublings if scale == "log" else -doublings


def value_at(place: float, scale: Scale) -> float:
    """Invert `position`, and round to a number that is fit to be quoted."""
    if scale == "linear":
        return float(f"{place:.12g}")
    size = float(f"{2.0 ** (place if scale == 'log' else -place):.3g}")
    return size if scale == "log" else round(1 - size, 15)
