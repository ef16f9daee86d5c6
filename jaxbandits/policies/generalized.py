"""Policies for generalized linear and self-concordant rewards (sections 4 and 5, Appendix D).

All fit θ̂ to equation (8). They differ in how they project it, and in how they score an arm.
"""

import abc
from collections.abc import Callable, Sequence
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.estimators.confidence_set import ConfidenceSet
from jaxbandits.estimators.history import ByArm, ByRound, History, rounds_to_keep
from jaxbandits.estimators.likelihood import Fit, Likelihood
from jaxbandits.estimators.moments import Moments, add_squared
from jaxbandits.estimators.projections import Projection
from jaxbandits.numerics.choice import choose
from jaxbandits.numerics.linalg import cholesky, row_norms, whitener
from jaxbandits.numerics.links import LINKS, Link
from jaxbandits.numerics.pytree import Pytree, Scalar
from jaxbandits.numerics.settings import POSITIVE, internal, setting, whole
from jaxbandits.numerics.solvers import Budget, Solution
from jaxbandits.policies.base import Info, grown
from jaxbandits.policies.tuned import Discounted
from jaxbandits.theory import radii, tuning
from jaxbandits.theory.problem import Problem
from jaxbandits.theory.tuning import Tuning


class GeneralizedState(Pytree):
    problem: Problem
    tuning: Tuning
    moments: Moments
    squared_gram: Array | None
    """(d, d): Ṽ - λI, for the one policy that needs it."""
    history: History
    fit: Fit
    """θ̂, or the guess from which Newton's method will start."""
    projected: Array
    """(d,): θ̃."""

    @property
    def penalty(self) -> Array:
        """λc."""
        return self.tuning.ridge * self.problem.c_mu

    @property
    def whiten(self) -> Array:
        """The whitener of V."""
        return whitener(self.moments.gram, self.tuning.ridge)


class Generalized(Discounted[GeneralizedState]):
    """Algorithm 2, with the projection and the score left open."""

    link: Link | None = setting(LINKS, default=None)
    """μ. The default is the environment's."""
    newton_steps: int | Array = setting(whole(1), default=100)
    projection_steps: int | Array = setting(whole(1), default=300)
    tolerance: Scalar = setting(POSITIVE, default=1e-4)
    capacity: int | None = internal(default=None, static=True)

    keeps_squared_gram: ClassVar[bool] = False

    @abc.abstractmethod
    def project(self, state: GeneralizedState, projection: Projection) -> Solution[Array]:
        """θ̃."""

    @abc.abstractmethod
    def scores(
        self, state: GeneralizedState, likelihood: Likelihood, arms: Array
    ) -> tuple[Array, Info]:
        """(arms,): what the policy maximises, and what it can tell about that."""

    def init(self, problem: Problem, key: Array) -> GeneralizedState:
        moments = Moments.empty(problem)
        capacity = self.capacity or problem.horizon
        return GeneralizedState(
            problem=self._linked(problem),
            tuning=self.tuning(problem),
            moments=moments,
            squared_gram=moments.gram if self.keeps_squared_gram else None,
            history=ByArm.empty(problem)
            if problem.fixed_arms
            else ByRound.empty(problem, capacity),
            fit=Fit.empty(problem),
            projected=problem.zeros(problem.dim),
        )

    def select(
        self, state: GeneralizedState, arms: Array, available: Array | None, key: Array
    ) -> tuple[Array, GeneralizedState, Info]:
        past = state.history
        likelihood = Likelihood(
            state.problem, state.penalty, past.features(arms), past.weights, past.rewards
        )
        fit = likelihood.maximise(state.fit, self._budget(state, self.newton_steps))
        budget = self._budget(state, self.projection_steps)
        projected = self.project(
            state, Projection(likelihood, fit.value.theta, state.projected, budget)
        )
        state = state.replace(fit=fit.value, projected=projected.value)
        scores, info = self.scores(state, likelihood, arms)
        index, top = choose(scores, available, key)

        residual = jnp.maximum(fit.residual, projected.residual)
        if info.residual is not None:
            residual = jnp.maximum(residual, info.residual)
        info = info.replace(
            score=top,
            estimate=state.projected,
            gamma=1 - state.tuning.forgetting,
            residual=residual,
            unconverged=~(residual <= budget.tolerance),
        )
        return index, state, info

    def update(
        self, state: GeneralizedState, index: Array, x: Array, reward: Array
    ) -> GeneralizedState:
        forgetting = state.tuning.forgetting
        if state.squared_gram is not None:
            state = state.replace(squared_gram=add_squared(state.squared_gram, x, forgetting))
        return state.replace(
            moments=state.moments.add(x, reward, forgetting),
            history=state.history.add(index, x, reward, forgetting),
            fit=state.fit.anticipate(state.problem, state.penalty, x, reward, forgetting),
        )

    def tuning(self, problem: Problem) -> Tuning:
        return super().tuning(self._linked(problem))

    def derived(self, problem: Problem) -> dict[str, Array]:
        return super().derived(self._linked(problem))

    def reach(self, problem: Problem) -> Array:
        return jnp.maximum(super().reach(problem), super().reach(self._linked(problem)))

    def fits(self, link: Link) -> bool:
        return self.link is None or type(self.link) is type(link)

    def buffer_spans(self, problem: Problem) -> list[Array]:
        return [] if problem.fixed_arms else [rounds_to_keep(self.tuning(problem).forgetting)]

    def with_buffers(self, problem: Problem, lifetime: int, spans: Sequence[float]) -> Self:
        return self.replace(capacity=grown(self.capacity, spans[0], lifetime)) if spans else self

    def _linked(self, problem: Problem) -> Problem:
        if self.link is None or self.fits(problem.link):
            return problem
        return problem.with_link(self.link)

    def _budget(self, state: GeneralizedState, steps: int | Array) -> Budget:
        return Budget(steps, jnp.asarray(self.tolerance, state.problem.dtype))


class BonusBased(Generalized):
    """Scores as in equations (12) and (17): μ(x'θ̃) + radius · |x|_{V⁻¹}."""

    @abc.abstractmethod
    def radius(self, problem: Problem, tuning: Tuning, count: Array) -> Array:
        """What multiplies |x|_{V⁻¹}."""

    def scores(
        self, state: GeneralizedState, likelihood: Likelihood, arms: Array
    ) -> tuple[Array, Info]:
        radius = self.exploration * self.radius(state.problem, state.tuning, state.moments.count)
        prediction = state.problem.link.mean(arms @ state.projected)
        bonus = radius * row_norms(arms, state.whiten)
        return prediction + bonus, Info(prediction=prediction, bonus=bonus)


class GLBWeightUCB(BonusBased):
    """GLB-WeightUCB, Algorithm 2. At γ = 1 and λ = d it is GLM-UCB (Filippi et al. 2010).

    Projects by (9) and plays by (12). Defaults: γ = 1 - sqrt(cP/(dT)), λ = d/c², δ = 1/(2T).
    """

    defaults: Callable[[Problem], Tuning] = internal(default=tuning.generalized, static=True)

    def project(self, state: GeneralizedState, projection: Projection) -> Solution[Array]:
        return projection.in_gram_norm(state.whiten)

    def radius(self, problem: Problem, tuning: Tuning, count: Array) -> Array:
        return 2 * problem.k_mu / problem.c_mu * radii.generalized(problem, tuning, count)


class BVDGLMUCB(GLBWeightUCB):
    """BVD-GLM-UCB (Faury et al. 2021), Algorithm 3, whose projection allows for the noise.

    Plays by (12). Defaults: γ = 1 - (P/(sqrt(d) T))^(2/5), λ = d, δ = 1/(2T).
    """

    defaults: Callable[[Problem], Tuning] = internal(default=tuning.bvd, static=True)

    keeps_squared_gram: ClassVar[bool] = True

    def project(self, state: GeneralizedState, projection: Projection) -> Solution[Array]:
        assert state.squared_gram is not None
        beta = radii.generalized(state.problem, state.tuning, state.moments.count)
        slack = beta * cholesky(state.squared_gram, state.tuning.ridge)
        return projection.with_slack(state.whiten, slack)


class SCBWeightUCB(BonusBased):
    """SCB-WeightUCB, section 5.2. At γ = 1 it is LogUCB1 (Faury et al. 2020).

    Projects by (14) and plays by (17). Defaults: γ = 1 - sqrt(P/(dT)), λ = d ln(T)/c, δ = 1/(2T).
    """

    defaults: Callable[[Problem], Tuning] = internal(default=tuning.self_concordant, static=True)

    def project(self, state: GeneralizedState, projection: Projection) -> Solution[Array]:
        return projection.in_local_norm()

    def radius(self, problem: Problem, tuning: Tuning, count: Array) -> Array:
        scale = 2 * jnp.sqrt(1 + 2 * problem.radius) * problem.k_mu / jnp.sqrt(problem.c_mu)
        return scale * radii.self_concordant(problem, tuning, count)


class SCBPWWeightUCB(Generalized):
    """SCB-PW-WeightUCB, Algorithm 5, for a θ that is piecewise constant.

    Plays by (51): the highest μ(x'θ) over θ in a confidence set, whose ρ `exploration` multiplies.
    If the set is empty it is greedy on (14).
    Defaults: γ = 1 - (Γ/(dT))^(2/3), λ = d ln(T)/c, δ = 1/T.
    """

    defaults: Callable[[Problem], Tuning] = internal(default=tuning.piecewise, static=True)
    search_steps: int | Array = setting(whole(1), default=100)

    def project(self, state: GeneralizedState, projection: Projection) -> Solution[Array]:
        return projection.in_local_norm()

    def scores(
        self, state: GeneralizedState, likelihood: Likelihood, arms: Array
    ) -> tuple[Array, Info]:
        """max x'θ. μ is increasing, and is left to `select`: it would round close arms to a tie."""
        rho = self.exploration * radii.piecewise(state.problem, state.tuning, state.moments.count)
        plausible, budget = ConfidenceSet(likelihood, rho), self._budget(state, self.search_steps)
        best = jax.vmap(lambda x: plausible.most_optimistic(x, state.projected, budget))(arms)
        residual = jnp.nan_to_num(best.residual, nan=jnp.inf).max()  # `max` may skip a NaN
        return jnp.vecdot(arms, best.value), Info(residual=residual)

    def select(
        self, state: GeneralizedState, arms: Array, available: Array | None, key: Array
    ) -> tuple[Array, GeneralizedState, Info]:
        index, state, info = super().select(state, arms, available, key)
        return index, state, info.through(state.problem.link)
