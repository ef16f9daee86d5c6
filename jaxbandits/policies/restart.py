"""Periodic restarts of any policy."""

from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.numerics.pytree import Pytree, where
from jaxbandits.numerics.settings import setting, whole
from jaxbandits.policies.base import Info, Wrapper
from jaxbandits.theory import tuning
from jaxbandits.theory.problem import Problem


class RestartState(Pytree):
    problem: Problem
    key: Array
    rounds: Array
    inner: Any


class Restart(Wrapper[RestartState]):
    """The restart strategy of Zhao et al. (2020): a fresh `base` every H rounds.

    Default: H = d^(1/4) sqrt(T/(1 + P)), rounded up.
    """

    period: int | Array | None = setting(whole(1), default=None)
    """H."""

    def init(self, problem: Problem, key: Array) -> RestartState:
        rounds = jnp.int32(0)
        return RestartState(problem, key, rounds, self._fresh(problem, key, rounds))

    def select(
        self, state: RestartState, arms: Array, available: Array | None, key: Array
    ) -> tuple[Array, RestartState, Info]:
        index, inner, info = self.base.select(state.inner, arms, available, key)
        return index, state.replace(inner=inner), info

    def update(self, state: RestartState, index: Array, x: Array, reward: Array) -> RestartState:
        rounds = state.rounds + 1
        inner = where(
            rounds % tuning.period(state.problem, self.period) == 0,
            self._fresh(state.problem, state.key, rounds),
            self.base.update(state.inner, index, x, reward),
        )
        return state.replace(rounds=rounds, inner=inner)

    def derived(self, problem: Problem) -> dict[str, Array]:
        return super().derived(problem) | {"period": tuning.period(problem, self.period)}

    def memory(self, problem: Problem) -> Array:
        return jnp.minimum(
            super().memory(problem), tuning.period(problem, self.period).astype(problem.dtype)
        )

    def buffer_spans(self, problem: Problem) -> list[Array]:
        return [tuning.period(problem, self.period), *super().buffer_spans(problem)]

    def with_buffers(self, problem: Problem, lifetime: int, spans: Sequence[float]) -> Self:
        # A power of two, so that trials whose periods differ a little share a compilation.
        longest = 1 << (int(spans[0]) - 1).bit_length()
        return super().with_buffers(problem, min(lifetime, longest), spans[1:])

    def _fresh(self, problem: Problem, key: Array, rounds: Array) -> Any:
        return self.base.init(problem, jax.random.fold_in(key, rounds))
