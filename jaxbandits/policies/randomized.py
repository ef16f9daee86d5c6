"""Policies that explore at random."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.numerics.choice import choose
from jaxbandits.numerics.linalg import cholesky, solve, whitener
from jaxbandits.numerics.settings import Setting
from jaxbandits.policies.base import Info, Policy
from jaxbandits.policies.linear import DLinState, DLinUCB
from jaxbandits.theory.problem import Problem


class Uniform(Policy[None]):
    """Any available arm, with equal chances: the floor for every other policy."""

    def init(self, problem: Problem, key: Array) -> None:
        return None

    def select(
        self, state: None, arms: Array, available: Array | None, key: Array
    ) -> tuple[Array, None, Info]:
        return choose(jnp.zeros(len(arms)), available, key)[0], state, Info()

    def update(self, state: None, index: Array, x: Array, reward: Array) -> None:
        return state

    def memory(self, problem: Problem) -> Array:
        return problem.zeros()


class DRandLinUCB(DLinUCB):
    """D-RandLinUCB (Kim and Tewari 2020): D-LinUCB with its bonus multiplied by 0.4 |Z|, where one
    Z ~ N(0, 1) serves all the arms of a round. Defaults as for D-LinUCB."""

    def radius(self, state: DLinState, key: Array) -> Array:
        normal = jax.random.normal(jax.random.fold_in(key, 0), dtype=jnp.float32)
        return 0.4 * jnp.abs(normal.astype(state.problem.dtype)) * super().radius(state, key)


class ThompsonState(DLinState):
    rounds: Array


class DLinTS(DLinUCB):
    """D-LinTS (Kim and Tewari 2020): d uniform rounds, and then greedy on V⁻¹(b + Ṽ^(1/2) z), with
    z ~ N(0, I). `exploration` multiplies z. Defaults as for D-LinUCB."""

    def init(self, problem: Problem, key: Array) -> ThompsonState:
        return ThompsonState(**vars(super().init(problem, key)), rounds=jnp.int32(0))

    def select(
        self, state: DLinState, arms: Array, available: Array | None, key: Array
    ) -> tuple[Array, DLinState, Info]:
        assert isinstance(state, ThompsonState)
        problem, moments, ridge = state.problem, state.moments, state.tuning.ridge
        z = jax.random.normal(jax.random.fold_in(key, 0), (problem.dim,), jnp.float32)
        noise = self.exploration * (cholesky(state.squared_gram, ridge) @ z.astype(problem.dtype))
        whiten = whitener(moments.gram, ridge)
        scores = arms @ solve(whiten, moments.response + noise)
        index, top = choose(jnp.where(state.rounds < problem.dim, 0, scores), available, key)
        info = Info(top, solve(whiten, moments.response), gamma=1 - state.tuning.forgetting)
        return index, state.replace(rounds=state.rounds + 1), info

    def settings(self) -> dict[str, Setting]:
        return {key: one for key, one in super().settings().items() if key != "delta"}
