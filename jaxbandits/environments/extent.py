"""Whether a user's world keeps within the constants that it declares."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxbandits.environments import playing, sampling
from jaxbandits.environments.base import Environment
from jaxbandits.numerics.gram import dense
from jaxbandits.numerics.linalg import norm, row_norms
from jaxbandits.theory import bounds
from jaxbandits.theory.problem import Problem

SLACK = 1e-4
"""The relative excess that rounding may cause."""

_MEASURED_AT_ONCE = 64


def overshoot(environment: Environment, problem: Problem, key: Array) -> Array:
    """The largest factor by which a trial exceeds its constants, or 1 if it keeps within them.

    Those are S for θ, L for an arm, and μ(LS) - μ(-LS) for an arm's regret.
    The world must not react.
    """
    horizon, widest = problem.horizon, bounds.trivial(problem) / problem.horizon
    size = min(_MEASURED_AT_ONCE, horizon)
    start = environment.init(sampling.streams(key)[0], horizon)

    def measure(block: Array, carry: tuple[Any, Array]) -> tuple[Any, Array]:
        numbers = (block * size + jnp.arange(size)).astype(jnp.int32)
        world, rounds = environment.prepare(carry[0], numbers)

        def of_round(round_: Any) -> Array:
            arms, available = environment.offer(start, (), round_)
            detail = environment.detail((), round_, arms)
            gaps = playing.regrets_of(environment, start, round_, arms, available)
            ratios = jnp.fmax(row_norms(dense(arms)) / problem.arm_norm, gaps / widest)
            ratio = ratios.max(where=available, initial=0)
            if "theta" in detail:
                ratio = jnp.fmax(ratio, norm(detail["theta"]) / problem.radius)
            return ratio

        ratios = lax.map(of_round, rounds)
        is_over = (numbers < horizon) & (ratios > 1 + SLACK)
        return world, ratios.max(where=is_over, initial=carry[1]).astype(problem.dtype)

    largest: Array = lax.fori_loop(0, -(-horizon // size), measure, (start, problem.zeros() + 1))[1]
    return largest
