"""The discounted past that a generalized linear likelihood sums over: by arm, or by round."""

import abc
from typing import Self

import jax.numpy as jnp
from jax import Array

from jaxbandits.estimators.moments import fade
from jaxbandits.numerics.pytree import Pytree, put
from jaxbandits.theory.problem import Problem

DROPPED_WEIGHT = 1e-6
"""The most that all the rounds that a ring has dropped may weigh together. A new round weighs 1."""


class History(Pytree):
    """Rows of features, each with a total weight and a weighted total reward."""

    weights: Array
    """(rows,): Σ γ^age."""
    rewards: Array
    """(rows,): Σ γ^age r."""

    @abc.abstractmethod
    def features(self, arms: Array) -> Array:
        """(rows, d), given this round's arms."""

    @abc.abstractmethod
    def add(self, index: Array, x: Array, reward: Array, forgetting: Array) -> Self:
        """Age the past by a round, and add this one."""


class ByArm(History):
    """A row for each of a fixed set of arms. It is exact, and it does not grow with time."""

    @classmethod
    def empty(cls, problem: Problem) -> Self:
        return cls(problem.zeros(problem.arm_count), problem.zeros(problem.arm_count))

    def features(self, arms: Array) -> Array:
        return arms

    def add(self, index: Array, x: Array, reward: Array, forgetting: Array) -> Self:
        played = jnp.arange(len(self.weights), dtype=index.dtype) == index
        weights, rewards = fade(self.weights, forgetting), fade(self.rewards, forgetting)
        return self.replace(
            weights=jnp.where(played, weights + 1, weights),
            rewards=jnp.where(played, rewards + reward, rewards),
        )


class ByRound(History):
    """A ring with a row for each recent round, for arms that change."""

    past_arms: Array
    """(rows, d)."""
    rounds: Array

    @classmethod
    def empty(cls, problem: Problem, capacity: int) -> Self:
        zeros = problem.zeros(capacity)
        return cls(zeros, zeros, problem.zeros(capacity, problem.dim), jnp.int32(0))

    def features(self, arms: Array) -> Array:
        return self.past_arms

    def add(self, index: Array, x: Array, reward: Array, forgetting: Array) -> Self:
        row = self.rounds % len(self.weights)
        return self.replace(
            weights=put(fade(self.weights, forgetting), row, jnp.ones_like(reward)),
            rewards=put(fade(self.rewards, forgetting), row, reward),
            past_arms=put(self.past_arms, row, x),
            rounds=self.rounds + 1,
        )

    def last(self, count: Array) -> Self:
        """Only the `count` latest rounds."""
        rows = len(self.weights)
        kept = (self.rounds - 1 - jnp.arange(rows, dtype=jnp.int32)) % rows < count
        return self.replace(
            weights=jnp.where(kept, self.weights, 0), rewards=jnp.where(kept, self.rewards, 0)
        )


def rounds_to_keep(forgetting: Array) -> Array:
    """The n with γ^n/(1 - γ) = `DROPPED_WEIGHT`. It is infinite at γ = 1."""
    return jnp.ceil(jnp.log(DROPPED_WEIGHT * forgetting) / -jnp.abs(jnp.log1p(-forgetting)))
