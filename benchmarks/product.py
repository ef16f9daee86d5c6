"""jaxbandits, as a user calls it."""

import time

import jaxbandits
from benchmarks.work import Timing, Work


def measure(work: Work, repeats: int) -> Timing:
    """Whole calls of `simulate`, with planning and gathering, after a first one that compiles."""
    environment = {
        "reward": "bernoulli" if work.logistic else "gaussian",
        "dim": work.dim,
        "arms": {"count": work.arms},
    }
    policy, seconds = {"name": work.policy, "gamma": work.gammas}, []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        result = jaxbandits.simulate(
            environment, policy, horizon=work.horizon, trials=work.trials, progress=False
        )
        seconds.append(time.perf_counter() - start)
    best, regret = min(seconds[1:]), result.data["regret"].to_numpy()[:, :, -1].astype(float)
    return Timing(work, best, max(seconds[0] - best, 0), regret)
