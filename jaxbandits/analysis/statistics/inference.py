"""Student's intervals and tests, and Holm's correction."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

CONFIDENCE = 0.95
LEVEL = 0.05
"""A test rejects if its p-value is below this."""


def interval(samples: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """The mean, the standard deviation, and the ends of Student's interval for the mean."""
    from scipy.special import stdtrit  # slow to import

    count = samples.shape[-1]
    mean, sd = moments(samples)
    half = sd * stdtrit(count - 1, (1 + CONFIDENCE) / 2) / np.sqrt(max(count, 1))
    return mean, sd, mean - half, mean + half


def spread(samples: Floats, quantiles: tuple[float, float] | None) -> tuple[Floats, Floats, Floats]:
    """A centre and a band's two ends: the mean and its interval, or the median and `quantiles`."""
    if quantiles is None or samples.shape[-1] == 0:
        mean, _, low, high = interval(samples)
        return mean, low, high
    median, low, high = np.quantile(samples, [0.5, *quantiles], axis=-1)
    return median, low, high


def moments(samples: Floats) -> tuple[Floats, Floats]:
    """The mean and the standard deviation on the last axis, each NaN if that is too short."""
    count = samples.shape[-1]
    mean = samples.sum(-1) / (count or np.nan)
    return mean, samples.std(-1, ddof=1) if count > 1 else mean * np.nan


def p_value(gaps: Floats) -> Floats:
    """The two-sided p-value of the paired t-test, from the differences along the last axis.

    It is 1 if they are all zero, and NaN if one is NaN or there are fewer than two.
    """
    from scipy.special import stdtr  # slow to import

    count = gaps.shape[-1]
    mean, sd = moments(gaps)
    with np.errstate(divide="ignore", invalid="ignore"):
        t = np.where((mean == 0) & (sd == 0), 0, np.abs(mean) * np.sqrt(count) / sd)
    p: Floats = 2 * stdtr(count - 1, -t)
    return p


def holm(p_values: ArrayLike) -> Floats:
    """Holm's adjusted p-values. A NaN is a test that was not made, so it is not counted."""
    p = np.array(p_values, float)
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    p[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)), 1)
    return p
