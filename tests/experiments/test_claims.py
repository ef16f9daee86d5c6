import numpy as np
import pytest

from jaxbandits.experiments import claims

NOISE = np.random.default_rng(0).normal(size=(3, 20))
REGRETS = {
    "low": 100 * NOISE[0] + NOISE[1],
    "high": 100 * NOISE[0] + 5,  # far less than the spread, so only pairing can see it
    "near": 100 * NOISE[0] + NOISE[2],
}


@pytest.mark.parametrize(
    ("winners", "losers", "verdict"),
    [
        (["low"], ["high"], claims.HOLDS),
        (["high"], ["low"], claims.FAILS),
        (["low"], ["near"], claims.UNDECIDED),
        (["low"], ["high", "near"], claims.UNDECIDED),
        (["near", "high"], ["low"], claims.FAILS),
    ],
)
def test_verdicts_come_from_paired_intervals(winners, losers, verdict):
    assert claims.beats("", REGRETS, winners, losers).verdict == verdict


def test_one_trial_decides_nothing():
    assert claims.beats("", {"a": np.zeros(1), "b": np.ones(1)}, "a", "b").verdict == "undecided"
