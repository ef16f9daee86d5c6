"""θ̃: the ways to bring an estimate θ̂ that has left the ball |θ| ≤ S back into it."""

import functools
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jaxbandits.estimators.likelihood import Likelihood
from jaxbandits.numerics.gram import Factor, product
from jaxbandits.numerics.linalg import into_ball, norm
from jaxbandits.numerics.pytree import Pytree
from jaxbandits.numerics.solvers import Budget, Objective, Solution, projected_gradient


def gram_distance(likelihood: Likelihood, factor: Factor, theta: Array) -> tuple[Array, Array]:
    """Return half of |g(θ) - b|² in the norm of V⁻¹, and its gradient."""
    gradient, times_hessian = likelihood.linearised(theta)
    scaled = factor.solve(gradient)
    return (gradient @ scaled) / 2, times_hessian(scaled)


class Projection(Pytree):
    """One round's projection. Each method gives θ̂ itself if that lies in the ball."""

    likelihood: Likelihood
    estimate: Array
    """(d,): θ̂."""
    previous: Array
    """(d,): the last round's θ̃."""
    budget: Budget

    def in_gram_norm(self, factor: Factor) -> Solution[Array]:
        """Equation (9): minimise |g(θ) - b|_{V⁻¹}, given V."""

        def gauss_newton(theta: Array) -> Array:
            jacobian = factor.whiten(self._hessian(theta))
            return jacobian @ jacobian.mT

        objective = functools.partial(gram_distance, self.likelihood, factor)
        return self._minimise(objective, gauss_newton)

    def in_local_norm(self) -> Solution[Array]:
        """Equation (14): minimise |g(θ) - b|_{H(θ)⁻¹}."""
        return self._minimise(self.likelihood.local_distance, self._hessian)

    def with_slack(self, factor: Factor, slack: Array) -> Solution[Array]:
        """Lines 3 and 4 of Algorithm 3 as one problem: minimise |g(θ) + Au - b|_{V⁻²} over
        |θ| ≤ S and |u| ≤ 1, where `slack` is A = β̄ Ṽ^(1/2). The minimiser is often not unique;
        the descent starts from u = 0 and the point of the ball nearest to θ̂."""

        def objective(point: Array) -> tuple[Array, Array]:
            theta, u = jnp.split(point, 2)
            gradient, times_hessian = self.likelihood.linearised(theta)
            miss = factor.solve(gradient + product(slack, u))
            pull = factor.solve(miss)
            return (miss @ miss) / 2, jnp.concatenate(
                [times_hessian(pull), product(slack.mT, pull)]
            )

        def project(point: Array) -> Array:
            theta, u = jnp.split(point, 2)
            return jnp.concatenate([self._into_ball(theta), into_ball(u, 1.0)])

        def gauss_newton(point: Array) -> Array:
            theta, _ = jnp.split(point, 2)
            slopes = factor.solve_rows(jnp.concatenate([self._hessian(theta), slack.mT], axis=-2))
            return slopes.mT @ slopes

        def minimise(nearest: Array, _: Array) -> Solution[Array]:
            start = jnp.concatenate([nearest, jnp.zeros_like(nearest)])
            solution = projected_gradient(
                objective, project, start[None], gauss_newton, self.budget, self._outside()
            )
            return Solution(solution.value[: len(nearest)], solution.residual)

        return self._if_outside(minimise)

    def _minimise(
        self, objective: Objective, gauss_newton: Callable[[Array], Array]
    ) -> Solution[Array]:
        def minimise(nearest: Array, previous: Array) -> Solution[Array]:
            starts = jnp.stack([nearest, previous])
            return projected_gradient(
                objective, self._into_ball, starts, gauss_newton, self.budget, self._outside()
            )

        return self._if_outside(minimise)

    def _if_outside(self, minimise: Callable[[Array, Array], Solution[Array]]) -> Solution[Array]:
        """If θ̂ is outside the ball, call `minimise` with the nearest point and the last θ̃."""
        projected: Solution[Array] = lax.cond(
            self._outside(),
            lambda: minimise(self._into_ball(self.estimate), self.previous),
            lambda: Solution(self.estimate, jnp.zeros((), self.estimate.dtype)),
        )
        return projected

    def _hessian(self, theta: Array) -> Array:
        return self.likelihood.gradient_and_hessian(theta)[1].matrix

    def _outside(self) -> Array:
        return norm(self.estimate) > self.likelihood.problem.radius

    def _into_ball(self, theta: Array) -> Array:
        return into_ball(theta, self.likelihood.problem.radius)
