"""The regret at each checkpoint is the sum of the rounds' regrets, however the strides fall."""

import numpy as np
import pytest

from jaxbandits.simulation.checkpoints import Checkpoints
from tests.helpers import simulate
from tests.own import Greedy


@pytest.mark.parametrize(("horizon", "checkpoints"), [(5, 5), (131, 131), (131, 2), (1000, 37)])
def test_checkpoints(horizon, checkpoints):
    options = {"horizon": horizon, "checkpoints": checkpoints, "record": ["action", "mean_reward"]}
    run = simulate({}, Greedy, trials=1, dtype="float64", **options).data.squeeze(
        ["config", "trial"]
    )
    means = run.mean_reward.values
    regrets = means.max(axis=1) - means[np.arange(horizon), run.action]
    expected = regrets.cumsum()[Checkpoints(checkpoints).rounds(horizon) - 1]
    np.testing.assert_allclose(run.regret, expected, atol=1e-9)
