"""Telling a policy other constants than the true ones."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxbandits.errors import InputError, Mistakes, suggest
from jaxbandits.numerics.pytree import Scalar
from jaxbandits.numerics.settings import NON_NEGATIVE, POSITIVE, Setting, internal
from jaxbandits.policies.base import Info, Wrapper
from jaxbandits.theory.problem import Problem

CONSTANTS = {
    "path_length": NON_NEGATIVE,
    "changes": NON_NEGATIVE,
    "noise": NON_NEGATIVE,
    "radius": POSITIVE,
    "arm_norm": POSITIVE,
    "reward_bound": POSITIVE,
    "c_mu": POSITIVE,
    "k_mu": POSITIVE,
}


class Assuming(Wrapper[Any]):
    """`base`, told `values` in place of some constants, and others multiplied by `factors`.

    c and k follow an assumed L or S, unless they are assumed too.
    """

    values: dict[str, Scalar] = internal(default=None)
    factors: dict[str, Scalar] = internal(default=None)

    @staticmethod
    def parse_table(assume: Any) -> tuple[dict[str, Scalar], dict[str, Scalar]]:
        """The values and factors of a table whose entries are a value or `{"times": factor}`."""
        if not isinstance(assume, Mapping):
            raise InputError(f"assume = {assume!r} must be a table such as {{ path_length = 10 }}")
        mistakes, values, factors = Mistakes(), {}, {}
        for name, told in assume.items():
            with mistakes.collect("assume."):
                if name not in CONSTANTS:
                    raise InputError(f"{name} is not a constant. {suggest(name, CONSTANTS)}")
                if isinstance(told, Mapping) and set(told) == {"times"}:
                    factors[name] = Setting(f"{name}.times", CONSTANTS[name]).parse(told["times"])
                else:
                    values[name] = Setting(name, CONSTANTS[name]).parse(told)
        mistakes.raise_any()
        return values, factors

    def told(self, problem: Problem) -> Problem:
        """The problem as `base` sees it."""
        told = {name: jnp.asarray(value, problem.dtype) for name, value in self.values.items()}
        told |= {name: factor * getattr(problem, name) for name, factor in self.factors.items()}
        return problem.replace(**told).with_link(problem.link).replace(**told)

    def init(self, problem: Problem, key: Array) -> Any:
        return self.base.init(self.told(problem), key)

    def select(
        self, state: Any, arms: Array, available: Array | None, key: Array
    ) -> tuple[Array, Any, Info]:
        return self.base.select(state, arms, available, key)

    def update(self, state: Any, index: Array, x: Array, reward: Array) -> Any:
        return self.base.update(state, index, x, reward)

    def derived(self, problem: Problem) -> dict[str, Array]:
        told = self.told(problem)
        assumed = {f"assumed_{name}": getattr(told, name) for name in self.values | self.factors}
        return super().derived(told) | assumed

    def memory(self, problem: Problem) -> Array:
        return super().memory(self.told(problem))

    def reach(self, problem: Problem) -> Array:
        return jnp.maximum(super().reach(problem), super().reach(self.told(problem)))

    def guarantees(self, problem: Problem, truth: Problem) -> dict[str, Array]:
        """The theorems hold for any γ, so a wrong path leaves them standing. Other errors don't."""
        found = self.base.guarantees(self.told(problem), truth)
        if set(self.values | self.factors) <= {"path_length", "changes"}:
            return found
        return {name: value for name, value in found.items() if name == "theory_rate"}

    def buffer_spans(self, problem: Problem) -> list[Array]:
        return super().buffer_spans(self.told(problem))
