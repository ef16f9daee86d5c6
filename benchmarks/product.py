"""jaxbandits as a user calls it: whole calls of `simulate`, with planning and gathering."""

import numpy as np
from numpy.typing import NDArray

from benchmarks.work import Runner, Work
from jaxbandits import simulate


def prepare(work: Work) -> Runner:
    environment = {
        "reward": "bernoulli" if work.logistic else "gaussian",
        "dim": work.dim,
        "arms": {"count": work.arms},
        "drift": {"turns": work.turns},
    }
    policy = {"name": work.policy, "gamma": work.gammas}
    if work.policy == "auto-weight-ucb":  # which has no γ, so another setting fills the grid
        policy = {"name": work.policy, "exploration": work.gammas}

    def run() -> NDArray[np.float64]:
        result = simulate(
            environment, policy, horizon=work.horizon, trials=work.trials, progress=False
        )
        return result.data["regret"].to_numpy()[:, :, -1].astype(float)

    return run
