"""A logistic policy that keeps no history."""

import math
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from jaxbandits.errors import InputError
from jaxbandits.estimators.moments import fade
from jaxbandits.numerics.linalg import solve, whitener
from jaxbandits.numerics.links import Logistic
from jaxbandits.numerics.pytree import Pytree
from jaxbandits.numerics.settings import internal
from jaxbandits.numerics.solvers import nearest_in_ball
from jaxbandits.policies.base import Info
from jaxbandits.policies.linear import play_optimistically
from jaxbandits.policies.tuned import Discounted
from jaxbandits.theory import tuning
from jaxbandits.theory.problem import Problem
from jaxbandits.theory.tuning import Tuning


class MirrorState(Pytree):
    problem: Problem
    tuning: Tuning
    theta: Array
    """(d,)."""
    curvature: Array
    """(d, d): M - λI."""
    weight: Array
    """n = Σ γ^age."""
    rounds: Array


class DOMDGLB(Discounted[MirrorState]):
    """Discounted online mirror descent. At γ = 1 its update is GLB-OMD's (Zhang et al. 2025).

    Plays the highest x'θ + β|x|_{M⁻¹}, and then takes one step of size η = 1 + S in the local norm.
    Defaults: SCB-WeightUCB's γ and δ, and λ = d, which is less than the proof of β assumes.
    """

    defaults: Callable[[Problem], Tuning] = internal(default=tuning.mirror_descent, static=True)

    def init(self, problem: Problem, key: Array) -> MirrorState:
        if not isinstance(problem.link, Logistic):
            raise InputError("domd-glb needs the logistic link, which its radius is derived for")
        zeros = problem.zeros(problem.dim), problem.zeros(problem.dim, problem.dim), problem.zeros()
        return MirrorState(problem, self.tuning(problem), *zeros, jnp.int32(0))

    def select(
        self, state: MirrorState, arms: Array, available: Array | None, key: Array
    ) -> tuple[Array, MirrorState, Info]:
        whiten = whitener(state.curvature, state.tuning.ridge)
        radius = self.exploration * _radius(state)
        index, info = play_optimistically(arms, state.theta, radius, whiten, available, key)
        return (
            index,
            state,
            info.through(state.problem.link).replace(gamma=1 - state.tuning.forgetting),
        )

    def update(self, state: MirrorState, index: Array, x: Array, reward: Array) -> MirrorState:
        link, radius, ridge = state.problem.link, state.problem.radius, state.tuning.ridge
        pace, z = 1 + radius, x @ state.theta
        faded = fade(state.curvature, state.tuning.forgetting)  # A - λI
        metric = faded + pace * link.slope(z) * jnp.outer(x, x)  # B - λI
        target = state.theta - pace * (link.mean(z) - reward) * solve(whitener(metric, ridge), x)
        theta = nearest_in_ball(target, metric, ridge, radius)
        return state.replace(
            theta=theta,
            curvature=faded + link.slope(x @ theta) * jnp.outer(x, x),
            weight=fade(state.weight, state.tuning.forgetting) + 1,
            rounds=state.rounds + 1,
        )


def _radius(state: MirrorState) -> Array:
    dim, radius, ridge = state.problem.dim, state.problem.radius, state.tuning.ridge
    pace, t = 1 + radius, (state.rounds + 1).astype(state.problem.dtype)
    confidence = 10 * pace * jnp.log(math.pi**2 * t**2 / (3 * state.tuning.delta))
    growth = 2 * pace * (3 * pace + 1 / 2) * dim * jnp.log1p(state.weight / (4 * ridge * dim))
    return jnp.sqrt(4 * ridge * radius**2 + confidence + growth)
