import jax.numpy as jnp
import pytest

import jaxbandits as jb
from tests.helpers import final, simulate
from tests.own import Always, Brownian


class Regretful(Brownian):
    """Its `pay` gives the regret, and no mean."""

    regret: float = 1.0

    def pay(self, effects, round_, arms, index):
        return effects, jb.Payout(round_.rewards[index], regret=jnp.asarray(self.regret))


class Silent(Brownian):
    def pay(self, effects, round_, arms, index):
        return effects, jb.Payout(round_.rewards[index])


def test_a_world_that_gives_regret_and_no_mean_is_measured_by_its_regret():
    widest = 2 * 3**0.5  # 2LS
    world = {"kind": Regretful, "regret": [1.0, 2 * widest]}
    with pytest.warns(jb.DataWarning, match="up to 2 times"):
        result = simulate(world, Always, horizon=4, trials=1)
    assert result.summary().overshoot.tolist() == pytest.approx([1, 2])
    assert final(result)[:, 0] == pytest.approx([4, 8 * widest])
    with pytest.raises(jb.InputError, match=r"Silent\.pay must give the mean"):
        simulate(Silent, Always, horizon=4)
