"""A simulator for non-stationary linear, generalized linear and self-concordant bandits.

The names in `__all__` are the public interface. They load on first use, so that opening results or
asking for `--help` does not wait for JAX. Importing the package changes no JAX setting.
"""

import importlib
from typing import TYPE_CHECKING, Any

from jaxbandits.errors import DataWarning, InputError, NumericsWarning
from jaxbandits.version import __version__

if TYPE_CHECKING:
    from jaxbandits.engine.checks import check_policy
    from jaxbandits.engine.survey import regret_bound
    from jaxbandits.environments.drifts import Drift, Space
    from jaxbandits.experiments.environment_table import make_environment
    from jaxbandits.experiments.policy_table import make_policy
    from jaxbandits.experiments.simulate import simulate
    from jaxbandits.live.agent import Agent
    from jaxbandits.numerics.choice import choose
    from jaxbandits.numerics.links import Link
    from jaxbandits.numerics.pytree import static
    from jaxbandits.policies.base import Info, Policy
    from jaxbandits.results.result import Result, Scaling, load
    from jaxbandits.simulation.rollout import Run, rollout, trial_key
    from jaxbandits.theory.problem import Problem

__all__ = [
    "Agent",
    "DataWarning",
    "Drift",
    "Info",
    "InputError",
    "Link",
    "NumericsWarning",
    "Policy",
    "Problem",
    "Result",
    "Run",
    "Scaling",
    "Space",
    "__version__",
    "check_policy",
    "choose",
    "load",
    "make_environment",
    "make_policy",
    "regret_bound",
    "rollout",
    "simulate",
    "static",
    "trial_key",
]

_HOMES = {
    "engine.checks": ("check_policy",),
    "simulation.rollout": ("Run", "rollout", "trial_key"),
    "engine.survey": ("regret_bound",),
    "environments.drifts": ("Drift", "Space"),
    "experiments.environment_table": ("make_environment",),
    "experiments.policy_table": ("make_policy",),
    "experiments.simulate": ("simulate",),
    "live.agent": ("Agent",),
    "numerics.choice": ("choose",),
    "numerics.links": ("Link",),
    "numerics.pytree": ("static",),
    "policies.base": ("Info", "Policy"),
    "results.result": ("Result", "Scaling", "load"),
    "theory.problem": ("Problem",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
