"""A race between candidates, over trials. It plays nothing, but says which runs it needs."""

import math
from collections.abc import Generator, Mapping, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from jaxbandits.analysis.statistics.inference import Floats, interval

T = TypeVar("T")

FIRST_TRIALS = 4
_SPARED = 1 / 3
"""The share of the field that no stage drops. A few trials can hide the leader's rare failures."""
_LEAST_SHARE = 1e-6
"""A regret below this share of its world's greatest counts as that much, and so has a logarithm."""

Candidate: TypeAlias = tuple[float, ...]
"""A value for each setting that is searched."""


class Stage(NamedTuple):
    """A request for the losses of some candidates on the first so many trials."""

    candidates: Sequence[Candidate]
    trials: int


Racing: TypeAlias = Generator[Stage, Floats, T]
"""Yields stages, and is sent their losses, on (candidate, world, trial). So the stages of many
races can be played together."""


def race(
    candidates: Sequence[Candidate], most_trials: int, played: Mapping[Candidate, int]
) -> Racing[Candidate]:
    """Double the trials, and drop those that a paired t-test puts behind the leader, until one
    candidate is left or the trials run out. A tie goes to the earlier candidate.

    One that has `played` in an earlier race stays until all of those trials have been heard.
    """
    field, trials = list(candidates), FIRST_TRIALS
    while len(field) > 1:
        losses = pooled((yield Stage(field, trials)))
        ranking = np.argsort(losses.mean(axis=1), kind="stable")  # NaN comes last
        _, _, least_gap, _ = interval(losses - losses[ranking[0]])
        stays = least_gap < 0
        stays[ranking[: math.ceil(_SPARED * len(field))]] = True
        stays |= [played.get(candidate, 0) > trials for candidate in field]
        stays &= np.isfinite(least_gap)
        if trials >= most_trials or not stays.any():
            return field[int(ranking[0])]
        field = [candidate for candidate, is_kept in zip(field, stays, strict=True) if is_kept]
        trials = min(2 * trials, most_trials)
    return field[0]


def pooled(losses: Floats) -> Floats:
    """Reduce losses on (candidate, world, trial) to (candidate, trial).

    Over several worlds, a row's mean is the geometric mean of the worlds' regrets, so that no world
    counts for more because its regrets are large. Each trial adds its first-order effect on that.
    Rewards, and regrets that can be negative, have no such mean and are averaged.
    """
    losses = np.where(np.isfinite(losses), losses, np.nan)
    means = losses.mean(axis=2, keepdims=True)
    values = losses
    if losses.shape[1] > 1 and not (means < 0).any():
        floored = np.maximum(means, _LEAST_SHARE * np.fmax.reduce(means) + np.finfo(float).tiny)
        values = np.exp(np.log(floored).mean(axis=1, keepdims=True)) * (
            1 + (losses - means) / floored
        )
    across: Floats = values.mean(axis=1)
    return across
