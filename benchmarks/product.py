"""jaxbandits as a user calls it: whole calls of `simulate`, with planning and gathering."""

from typing import Any

from benchmarks.work import Runner, Work
from jaxbandits import Result, simulate


def prepare(work: Work, backend: str = "auto") -> Runner:
    return lambda: _result(work, backend).data["regret"].to_numpy()[:, :, -1].astype(float)


def _result(work: Work, backend: str) -> Result:
    policy: dict[str, Any] = {"name": work.policy, **dict(work.further)}
    drift: dict[str, Any] = {"turns": work.turns}
    if work.swept == "path_length":
        drift = {"path_length": work.values}
    elif work.swept:
        policy[work.swept] = work.values
    if work.periods:
        policy["period"] = work.periods
    environment = {
        "reward": "bernoulli" if work.logistic else "gaussian",
        "dim": work.dim,
        "radius": work.radius,
        "arms": {"count": work.arms, "fresh": work.fresh},
        "drift": drift,
    }
    return simulate(
        environment,
        policy,
        horizon=work.horizon,
        trials=work.trials,
        backend=backend,
        progress=False,
    )
