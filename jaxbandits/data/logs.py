"""A log: the action that was taken in each row, what it paid, and the chance that it had."""

import dataclasses
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from jaxbandits.data.features import Floats, Rows
from jaxbandits.data.rewards import read_rewards
from jaxbandits.data.sheet import Sheet
from jaxbandits.data.stream import Stream
from jaxbandits.errors import InputError


def logged(
    actions: Stream,
    sheet: Sheet,
    named: Mapping[str, str],
    rows: Rows,
    estimator: str | None,
    clip: float | None,
) -> Stream:
    """`actions` pays 1 for the action that was taken. `rows` are the sheet's, in time order."""
    arms, taken, warnings = actions.arms, actions.rewards > 0, list(actions.warnings)
    paid = read_rewards(sheet, named["reward"], allow_empty=False)[rows]
    if "propensity" in named:
        propensities = _propensities(sheet, named["propensity"])[rows]
        if propensities.min() * len(arms) > 1.02:
            warnings.append(
                f"no propensity is below {propensities.min():.3g}, so some of the {len(arms)} "
                "actions had no chance in some rows, and replay is biased"
            )
    else:
        propensities = _uniform(sheet, taken)
        warnings.append("no propensity is named, so actions are taken to be uniformly random")
    rewards = np.where(taken, paid[:, None], np.float32("nan"))
    return dataclasses.replace(
        actions, rewards=rewards, propensities=propensities, warnings=warnings
    )


def _propensities(sheet: Sheet, name: str) -> Floats:
    chances = sheet.numbers(name)
    for row in np.flatnonzero((chances <= 0) | (chances > 1))[:1]:
        raise InputError(
            f"{sheet.place(int(row), name)} is {chances[row]:g}, but a propensity lies in (0, 1]"
        )
    return chances


def _uniform(sheet: Sheet, taken: NDArray[np.bool_]) -> Floats:
    """The propensities of a uniform logger, unless the counts of the actions rule that out."""
    counts = taken.sum(axis=0)
    if chdtrc(len(counts) - 1, ((counts - counts.mean()) ** 2).sum() / counts.mean()) < 1e-6:
        raise InputError(
            f"propensity is required: the actions of {sheet.source} were not uniformly random "
            f"(one was taken {counts.max():,} times, and another {counts.min():,})"
        )
    return np.full(len(taken), 1 / len(counts))
