"""The setting whose worst world costs least, chosen on some trials and measured on the others."""

import dataclasses
import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, stdtrit

from jaxbandits.analysis.statistics.inference import CONFIDENCE, Floats
from jaxbandits.analysis.statistics.regret import CHOOSING, HELD_OUT

RESAMPLES = 2000
_MOST_AT_ONCE = 4_000_000


@dataclasses.dataclass(frozen=True)
class Trials:
    """Which trials choose and which measure, with a bootstrap of each.

    A trial shares its random draws across configs, so one set of resamples serves them all.
    The methods take regrets on the axes (setting, world, trial).
    """

    count: int
    is_split: bool
    """If not, there must be nothing to choose, and every trial measures."""

    @property
    def measuring(self) -> slice:
        return HELD_OUT if self.is_split else slice(None)

    def choose(self, regrets: Floats) -> tuple[int, int]:
        """Return the position of the best setting, and that of its worst world."""
        settings, worlds = _minimax(regrets[..., CHOOSING].mean(axis=-1, keepdims=True))
        return int(settings[0]), int(worlds[0])

    def resample(self, regrets: Floats) -> Floats:
        """(resamples,): the mean regret, each time after choosing anew."""
        measuring, choosing = self._weights
        measured, candidates = regrets[..., self.measuring], math.prod(regrets.shape[:2])
        if candidates == 1:
            return measuring @ measured.ravel()
        batches = np.array_split(choosing, math.ceil(candidates * RESAMPLES / _MOST_AT_ONCE))
        chosen = np.hstack([_minimax(regrets[..., CHOOSING] @ batch.T) for batch in batches])
        means: Floats = (measured[chosen[0], chosen[1]] * measuring).sum(axis=1)
        return means

    @functools.cached_property
    def _weights(self) -> tuple[Floats, Floats]:
        """(resamples, trials), for those that measure and for those that choose."""
        generator = np.random.default_rng(0)

        def draw(trials: slice) -> Floats:
            count = len(range(self.count)[trials])
            return generator.multinomial(count, np.full(count, 1 / count), RESAMPLES) / count

        return draw(self.measuring), draw(CHOOSING)


def worst_worlds(regrets: Floats) -> NDArray[np.intp]:
    """(setting,): the position of each one's worst world, by the trials that choose."""
    worlds: NDArray[np.intp] = _losses(regrets[..., CHOOSING].mean(axis=-1)).argmax(axis=1)
    return worlds


def percentiles(resampled: Floats, trials: int) -> tuple[Any, Any]:
    """Return the ends of a bootstrap interval, from resamples on the last axis.

    Plain percentiles are too narrow for a few dozen trials, so they are widened as Student's t
    would. Below six trials even the extremes are too narrow, and Student's interval is added.
    A resample that is not finite is left out.
    """
    is_finite = np.isfinite(resampled)
    if trials < 2 or not is_finite.any(axis=-1).all():
        return (np.full(resampled.shape[:-1], np.nan),) * 2
    finite = np.where(is_finite, resampled, np.nan)
    reach = -np.sqrt(trials / (trials - 1)) * stdtrit(trials - 1, (1 - CONFIDENCE) / 2)
    low, high = np.nanquantile(finite, [ndtr(-reach), 1 - ndtr(-reach)], axis=-1)
    if 2.0 ** (1 - trials) > 1 - CONFIDENCE:  # the chance that all trials lie on one side
        centre, half = np.nanmean(finite, axis=-1), reach * np.nanstd(finite, axis=-1)
        low, high = np.minimum(low, centre - half), np.maximum(high, centre + half)
    return low, high


def _minimax(means: Floats) -> NDArray[np.intp]:
    """(2, resamples): a setting and a world, from means on (setting, world, resample)."""
    losses = _losses(means)
    settings = losses.max(axis=1).argmin(axis=0)
    return np.stack([settings, losses[settings, :, np.arange(len(settings))].argmax(axis=1)])


def _losses(means: Floats) -> Floats:
    """A run that went non-finite is the worst of all."""
    return np.where(np.isnan(means), np.inf, means)
