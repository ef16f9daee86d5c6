"""Policies for linear rewards (section 3)."""

from collections.abc import Sequence
from typing import Self

import jax.numpy as jnp
from jax import Array

from jaxbandits.estimators.moments import Moments, Window, add_squared
from jaxbandits.numerics.choice import choose
from jaxbandits.numerics.linalg import cholesky, row_norms, solve, whitener
from jaxbandits.numerics.pytree import Pytree
from jaxbandits.numerics.settings import internal, setting, whole
from jaxbandits.policies.base import Info, grown
from jaxbandits.policies.tuned import Discounted, Optimistic
from jaxbandits.theory import radii, tuning
from jaxbandits.theory.problem import Problem
from jaxbandits.theory.tuning import Tuning


def play_optimistically(
    arms: Array, estimate: Array, radius: Array, metric: Array, available: Array | None, key: Array
) -> tuple[Array, Info]:
    """Equation (6): the highest x'θ̂ + β|x|_{V⁻¹}. `metric` is an A with |Ax| = |x|_{V⁻¹}."""
    prediction, bonus = arms @ estimate, radius * row_norms(arms, metric)
    index, top = choose(prediction + bonus, available, key)
    return index, Info(top, estimate, prediction, bonus)


class LinearState(Pytree):
    problem: Problem
    tuning: Tuning
    moments: Moments


class LBWeightUCB(Discounted[LinearState]):
    """LB-WeightUCB, Algorithm 1. At γ = 1 it is OFUL (Abbasi-Yadkori, Pál and Szepesvári 2011).

    Plays the highest x'θ̂ + β|x|_{V⁻¹}. Defaults: γ = 1 - sqrt(P/(dT)), λ = d, δ = 1/(2T).
    """

    def init(self, problem: Problem, key: Array) -> LinearState:
        return LinearState(problem, self.tuning(problem), Moments.empty(problem))

    def select(
        self, state: LinearState, arms: Array, available: Array | None, key: Array
    ) -> tuple[Array, LinearState, Info]:
        whiten = whitener(state.moments.gram, state.tuning.ridge)
        estimate = solve(whiten, state.moments.response)
        radius = self.exploration * radii.linear(state.problem, state.tuning, state.moments.count)
        index, info = play_optimistically(arms, estimate, radius, whiten, available, key)
        return index, state, info.replace(gamma=1 - state.tuning.forgetting)

    def update(self, state: LinearState, index: Array, x: Array, reward: Array) -> LinearState:
        return state.replace(moments=state.moments.add(x, reward, state.tuning.forgetting))


class DLinState(LinearState):
    squared_gram: Array
    """(d, d): Ṽ - λI."""


class DLinUCB(Discounted[DLinState]):
    """D-LinUCB (Russac, Vernade and Cappé 2019), which keeps a second matrix Ṽ.

    Plays the highest x'θ̂ + β|x|_{V⁻¹ṼV⁻¹}. Defaults as for LB-WeightUCB.
    """

    def init(self, problem: Problem, key: Array) -> DLinState:
        moments = Moments.empty(problem)
        return DLinState(problem, self.tuning(problem), moments, moments.gram)

    def select(
        self, state: DLinState, arms: Array, available: Array | None, key: Array
    ) -> tuple[Array, DLinState, Info]:
        whiten = whitener(state.moments.gram, state.tuning.ridge)
        estimate = solve(whiten, state.moments.response)
        root = cholesky(state.squared_gram, state.tuning.ridge)
        metric = root.T @ (whiten.T @ whiten)
        radius = self.exploration * self.radius(state, key)
        index, info = play_optimistically(arms, estimate, radius, metric, available, key)
        return index, state, info.replace(gamma=1 - state.tuning.forgetting)

    def radius(self, state: DLinState, key: Array) -> Array:
        """β."""
        return radii.linear(state.problem, state.tuning, state.moments.count)

    def update(self, state: DLinState, index: Array, x: Array, reward: Array) -> DLinState:
        return state.replace(
            moments=state.moments.add(x, reward, state.tuning.forgetting),
            squared_gram=add_squared(state.squared_gram, x, state.tuning.forgetting),
        )


class SlidingState(Pytree):
    ridge: Array
    radius: Array
    window: Window


class SWUCB(Optimistic[SlidingState]):
    """SW-UCB (Cheung, Simchi-Levi and Zhu 2019): least squares on the last w rounds.

    Plays the highest x'θ̂ + β|x|_{V⁻¹}. Defaults: w = d^(1/4) sqrt(T/(1 + P)), λ = d, δ = 1/(2T).
    """

    window: int | Array | None = setting(whole(1), default=None)
    """w."""
    capacity: int | None = internal(default=None, static=True)

    def init(self, problem: Problem, key: Array) -> SlidingState:
        tuned, length = self.tuning(problem), tuning.period(problem, self.window)
        window = Window.empty(problem, length, self.capacity or problem.horizon)
        return SlidingState(tuned.ridge, radii.windowed(problem, tuned, length), window)

    def select(
        self, state: SlidingState, arms: Array, available: Array | None, key: Array
    ) -> tuple[Array, SlidingState, Info]:
        whiten = whitener(state.window.moments.gram, state.ridge)
        estimate = solve(whiten, state.window.moments.response)
        radius = self.exploration * state.radius
        index, info = play_optimistically(arms, estimate, radius, whiten, available, key)
        return index, state, info

    def update(self, state: SlidingState, index: Array, x: Array, reward: Array) -> SlidingState:
        return state.replace(window=state.window.add(x, reward))

    def derived(self, problem: Problem) -> dict[str, Array]:
        return {"window": tuning.period(problem, self.window)} | super().derived(problem)

    def memory(self, problem: Problem) -> Array:
        return jnp.minimum(tuning.period(problem, self.window), problem.horizon).astype(
            problem.dtype
        )

    def buffer_spans(self, problem: Problem) -> list[Array]:
        return [tuning.period(problem, self.window)]

    def with_buffers(self, problem: Problem, lifetime: int, spans: Sequence[float]) -> Self:
        return self.replace(capacity=grown(self.capacity, spans[0], lifetime))
