"""A sliding window for the generalized linear estimator."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from jaxbandits.estimators.history import ByRound
from jaxbandits.estimators.moments import Moments
from jaxbandits.numerics.linalg import weighted_gram
from jaxbandits.numerics.settings import internal, setting, whole
from jaxbandits.policies.generalized import GeneralizedState, GLBWeightUCB
from jaxbandits.theory import tuning
from jaxbandits.theory.problem import Problem
from jaxbandits.theory.tuning import Tuning


class SWGLMUCB(GLBWeightUCB):
    """GLM-UCB on the last w rounds: weights of 1 and 0 in equations (8) to (12), and N = min(t, w).

    Defaults: w = d^(1/4) sqrt(T/(1 + P)), λ = d, δ = 1/(2T). A round costs O(w).
    """

    defaults: Callable[[Problem], Tuning] = internal(default=tuning.linear, static=True)
    stationary: bool = internal(default=True, static=True)
    window: int | Array | None = setting(whole(1), default=None)
    """w."""

    def init(self, problem: Problem, key: Array) -> GeneralizedState:
        history = ByRound.empty(problem, self.capacity or problem.horizon)
        return super().init(problem, key).replace(history=history)

    def update(
        self, state: GeneralizedState, index: Array, x: Array, reward: Array
    ) -> GeneralizedState:
        state = super().update(state, index, x, reward)
        assert isinstance(state.history, ByRound)
        kept = state.history.last(tuning.period(state.problem, self.window))
        gram, response = weighted_gram(kept.past_arms, kept.weights), kept.rewards @ kept.past_arms
        return state.replace(history=kept, moments=Moments(gram, response, kept.weights.sum()))

    def derived(self, problem: Problem) -> dict[str, Array]:
        shared = {key: value for key, value in super().derived(problem).items() if key != "gamma"}
        return shared | {"window": tuning.period(problem, self.window)}

    def memory(self, problem: Problem) -> Array:
        return jnp.minimum(tuning.period(problem, self.window), problem.horizon)

    def buffer_spans(self, problem: Problem) -> list[Array]:
        return [tuning.period(problem, self.window)]
