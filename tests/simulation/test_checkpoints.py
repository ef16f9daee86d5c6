"""Log-spaced checkpoints, and the reward's curve."""

import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.simulation.checkpoints import Checkpoints
from tests.helpers import simulate

LOG = {"count": 40, "scale": "log"}


def test_log_spacing_rises_from_the_first_round_to_the_last():
    assert Checkpoints(4, is_log=True).rounds(1000).tolist() == [1, 10, 100, 1000]
    assert Checkpoints(1, is_log=True).rounds(9).tolist() == [9]
    assert Checkpoints(5, is_log=True).rounds(3).tolist() == [1, 2, 3, 3, 3]
    for count in (2, 3, 17, 200):
        for horizon in (*range(count, count + 300), 10**6, 2**31 - 2):
            rounds = Checkpoints(count, is_log=True).rounds(horizon)
            assert (rounds[0], rounds[-1], len(rounds)) == (1, horizon, count)
            assert (np.diff(rounds) > 0).all()


@pytest.mark.slow
def test_curves_are_the_sums_of_the_rounds_and_a_folder_keeps_its_spacing(tmp_path):
    record = ["action", "mean_reward", "observed_reward", "cumulative_reward"]
    options = {"horizon": 301, "record": record, "out": tmp_path}
    simulate({}, "oful", trials=1, checkpoints=LOG, **options)
    data = simulate({}, "oful", trials=2, checkpoints=LOG, **options).data.isel(config=0)
    means, at = data.mean_reward.values, data.rounds.values - 1
    regrets = (
        means.max(axis=2) - np.take_along_axis(means, data.action.values[..., None], 2)[..., 0]
    )
    assert at[:3].tolist() == [0, 1, 2]
    np.testing.assert_allclose(data.regret, regrets.cumsum(axis=1)[:, at], atol=1e-3)
    rewards = data.observed_reward.values.cumsum(axis=1)
    np.testing.assert_allclose(data.cumulative_reward, rewards[:, at], atol=1e-3)
    with pytest.raises(jb.InputError, match=r'checkpoints was .*"log".*, and is now 40'):
        simulate({}, "oful", trials=2, checkpoints=40, **options)


def test_even_spacing_has_one_spelling():
    for given in (200, {}, {"count": 200}, {"scale": "linear"}):
        assert Checkpoints.parse(given).description() == 200


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"scale": "lg"}, "checkpoints.scale = 'lg' is not known. Did you mean 'log'"),
        ({"cuont": 5}, "checkpoints.cuont is not a key. Did you mean 'count'"),
        ({"count": 0}, "checkpoints.count = 0 must be a whole number"),
        *((bad, "checkpoints = .* must be a whole number") for bad in ([1, 5], True, 10**7)),
    ],
)
def test_bad_checkpoints(given, message):
    with pytest.raises(jb.InputError, match=message):
        jb.simulate({}, "oful", horizon=10, checkpoints=given)
