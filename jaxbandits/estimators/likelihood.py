"""The weighted quasi-likelihood of a generalized linear model, and its maximiser θ̂."""

from typing import Self

import jax.numpy as jnp
from jax import Array

from jaxbandits.estimators.moments import fade
from jaxbandits.numerics.linalg import norm, solve, weighted_gram, whitener
from jaxbandits.numerics.pytree import Pytree
from jaxbandits.numerics.solvers import Budget, Solution, damping, iterate
from jaxbandits.theory.problem import Problem


class Fit(Pytree):
    """A point of Newton's method."""

    theta: Array
    """(d,)."""
    curvature: Array
    """(d, d): H - λcI, at or near `theta`."""

    @classmethod
    def empty(cls, problem: Problem) -> Self:
        return cls(problem.zeros(problem.dim), problem.zeros(problem.dim, problem.dim))

    def anticipate(
        self, problem: Problem, penalty: Array, x: Array, reward: Array, forgetting: Array
    ) -> "Fit":
        """The first Newton step after a new round. At the last θ̂ the old rounds' terms of
        equation (8) cancel, so this step needs no pass over the history."""
        z = x @ self.theta
        excess = (problem.link.mean(z) - reward) * x + forgetting * penalty * self.theta
        curvature = fade(self.curvature, forgetting) + problem.link.slope(z) * jnp.outer(x, x)
        return _newton_step(problem, penalty, self.theta, excess, curvature).value


class Likelihood(Pytree):
    """Equations (8), (10) and (15) over the rows of a history."""

    problem: Problem
    penalty: Array
    """λc."""
    features: Array
    """(rows, d)."""
    weights: Array
    """(rows,)."""
    rewards: Array
    """(rows,)."""

    def excess(self, theta: Array) -> Array:
        """g(θ) - b, the left side of equation (8). It equals g(θ) - g(θ̂)."""
        # Subtracted row by row: g and b grow with the memory, and would cancel each other's digits.
        by_row = self.problem.link.excess(self.features @ theta, self.weights, self.rewards)
        return self.penalty * theta + by_row @ self.features

    def curvature(self, theta: Array) -> Array:
        """H(θ) - λcI, equation (15). H is also the Jacobian of g."""
        slopes = self.problem.link.slope(self.features @ theta)
        return weighted_gram(self.features, self.weights * slopes)

    def hessian(self, theta: Array) -> Array:
        """H(θ)."""
        return self.curvature(theta) + self.penalty * jnp.eye(len(theta), dtype=theta.dtype)

    def local_distance(self, theta: Array) -> tuple[Array, Array]:
        """Half of |g(θ) - b|² in the norm of H(θ)⁻¹, and its gradient."""
        excess = self.excess(theta)
        step = solve(whitener(self.curvature(theta), self.penalty), excess)
        bends = self.weights * self.problem.link.bend(self.features @ theta)
        change_of_norm = (bends * (self.features @ step) ** 2) @ self.features
        return (excess @ step) / 2, excess - change_of_norm / 2

    def maximise(self, start: Fit, budget: Budget) -> Solution[Fit]:
        """θ̂ of equation (8), by damped Newton steps."""

        def step(fit: Fit) -> Solution[Fit]:
            excess, curvature = self.excess(fit.theta), self.curvature(fit.theta)
            return _newton_step(self.problem, self.penalty, fit.theta, excess, curvature)

        return iterate(step, start, budget)


def _newton_step(
    problem: Problem, penalty: Array, theta: Array, excess: Array, curvature: Array
) -> Solution[Fit]:
    step = solve(whitener(curvature, penalty), excess)
    if problem.link.concordance == 0:  # the likelihood is quadratic, and the step is exact
        return Solution(Fit(theta - step, curvature), jnp.zeros_like(penalty))
    reach = problem.link.concordance * problem.arm_norm * norm(step)
    # Convergence is quadratic: the error in x'θ that this step leaves is of the order of reach².
    return Solution(Fit(theta - damping(reach) * step, curvature), reach**2)
