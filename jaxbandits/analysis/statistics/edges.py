"""Whether a best setting lies at the edge of its grid, so that a better one may lie beyond."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from jaxbandits.analysis.formatting import number
from jaxbandits.analysis.statistics.inference import LEVEL, Floats, holm, p_value

FLAT = 0.05
"""The share of the best's mean by which the other values of a flat sweep may differ from it."""

Limits: TypeAlias = Mapping[str, Sequence[Any]]
"""The least and the greatest value of some settings, as they declare them. None is no limit, and
"horizon" is the greatest count of rounds."""


@dataclasses.dataclass(frozen=True)
class Edge:
    setting: str
    value: float
    is_upper: bool

    def advice(self) -> str:
        end, way = ("largest", "larger") if self.is_upper else ("smallest", "smaller")
        value = number(self.setting, self.value)
        return f"The best {self.setting}, {value}, is the {end} tried: add {way} values."


def find(
    settings: Mapping[str, NDArray[Any]], outcomes: Floats, best: int, limits: Limits, horizon: int
) -> Iterator[Edge]:
    """The edges at which one policy's best config lies, in one environment.

    Each numeric setting is followed with the others held at their best. An end of its values is
    no edge if no value lies beyond it, or if the sweep is flat there.

    Args:
        settings: the value of each swept setting in each of the policy's configs.
        outcomes: (config, replicate), regrets or rewards that are paired by replicate.
        best: the position of the best config among them.
        limits: those of the policy's settings.
        horizon: the environment's.
    """
    if np.isnan(outcomes[best]).any():
        return
    for name, values in settings.items():
        if values.dtype.kind not in "iuf":
            continue
        is_rival = values != values[best]
        for other in settings.keys() - {name}:
            is_rival &= settings[other] == settings[other][best]
        value, rivals = values[best], values[is_rival]
        if not len(rivals) or rivals.min() < value < rivals.max():
            continue
        edge = Edge(name, float(value), bool(value > rivals.max()))
        nearest_first = outcomes[is_rival][np.argsort(np.abs(rivals - value))]
        if has_beyond(edge, limits, horizon) and not _is_flat(outcomes[best], nearest_first):
            yield edge


def has_beyond(edge: Edge, limits: Limits, horizon: int) -> bool:
    """Whether the setting can go further. One that declares no least value stops at 0."""
    least, most = limits.get(edge.setting, (None, None))
    if not edge.is_upper:
        return edge.value != (least or 0)
    return edge.value < horizon if most == "horizon" else edge.value != most


def _is_flat(best: Floats, rivals: Floats) -> bool:
    """The nearest value plays exactly as the best does, or else all the values are close to it and
    none can be told from it. A test alone would call every sweep with few trials flat."""
    gaps = rivals - best
    are_close = (np.abs(gaps.mean(axis=1)) <= FLAT * abs(best.mean())).all()
    return bool(not gaps[0].any() or (are_close and not (holm(p_value(gaps)) < LEVEL).any()))
