"""Confidence radii. `count` is N = Σ γ^(2 age), the paper's (1 - γ^2t)/(1 - γ²)."""

import math

import jax.numpy as jnp
from jax import Array

from jaxbandits.theory.problem import Problem
from jaxbandits.theory.tuning import Tuning


def linear(problem: Problem, tuning: Tuning, count: Array) -> Array:
    """β, equation (5)."""
    return jnp.sqrt(tuning.ridge) * problem.radius + _noise_term(problem, tuning, count)


def windowed(problem: Problem, tuning: Tuning, window: Array) -> Array:
    """β of SW-UCB (Cheung, Simchi-Levi and Zhu 2019)."""
    growth = jnp.log1p(window.astype(problem.dtype) * problem.arm_norm**2 / tuning.ridge)
    noise_term = problem.noise * jnp.sqrt(problem.dim * (growth - jnp.log(tuning.delta)))
    return jnp.sqrt(tuning.ridge) * problem.radius + noise_term


def generalized(problem: Problem, tuning: Tuning, count: Array) -> Array:
    """β̄, equation (11)."""
    bias = jnp.sqrt(tuning.ridge) * problem.c_mu * problem.radius
    return bias + _noise_term(problem, tuning, count)


def self_concordant(problem: Problem, tuning: Tuning, count: Array) -> Array:
    """β̃, equation (16)."""
    d, m = problem.dim, problem.reward_bound
    q = jnp.sqrt(tuning.ridge * problem.c_mu)
    growth = jnp.log1p(problem.arm_norm**2 * problem.k_mu * count / (q**2 * d))
    confidence = d * math.log(2) - jnp.log(tuning.delta)
    return q / (2 * m) + (2 * m / q) * confidence + (d * m / q) * growth + q * problem.radius


def piecewise(problem: Problem, tuning: Tuning, count: Array) -> Array:
    """ρ of Appendix D.1 with D = ln T / ln(1/γ), so that γ^D = 1/T. At γ = 1 it is β̃."""
    forgets = tuning.forgetting > 0
    memory = 1 / jnp.where(forgets, tuning.forgetting, 1)
    faded = math.exp(-problem.log_horizon)  # γ^D
    norm, q = problem.arm_norm, jnp.sqrt(tuning.ridge * problem.c_mu)
    stale = (2 * norm**2 * problem.radius * problem.k_mu + norm * problem.reward_bound) / q
    rho = stale * faded * memory + self_concordant(problem, tuning, (1 - faded**2) * memory)
    return jnp.where(forgets, rho, self_concordant(problem, tuning, count))


def _noise_term(problem: Problem, tuning: Tuning, count: Array) -> Array:
    growth = jnp.log1p(problem.arm_norm**2 * count / (tuning.ridge * problem.dim))
    return problem.noise * jnp.sqrt(problem.dim * growth - 2 * jnp.log(tuning.delta))
