"""Damped Newton and projected gradient, each within a budget of steps.

Each is a bounded `while_loop`, so a run's answer never depends on the others in its batch.
"""

from collections.abc import Callable
from typing import Generic, TypeVar

import jax.numpy as jnp
from jax import Array, lax

from jaxbandits.numerics.linalg import into_ball, norm, solve, whitener
from jaxbandits.numerics.pytree import Pytree, Scalar, where

T = TypeVar("T")

Objective = Callable[[Array], tuple[Array, Array]]
"""A point's value and gradient."""


class Budget(Pytree):
    steps: int | Array
    tolerance: Scalar


class Solution(Pytree, Generic[T]):
    value: T
    residual: Array
    """An estimate of the error that is left, in the units of the tolerance."""


def iterate(
    step: Callable[[T], Solution[T]], start: T, budget: Budget, needed: Array | bool = True
) -> Solution[T]:
    """Repeat `step` until its residual is within tolerance or the budget is spent."""

    def unfinished(carry: tuple[Array, Solution[T]]) -> Array:
        steps, solution = carry
        return (steps < budget.steps) & (solution.residual > budget.tolerance)

    residual = jnp.where(needed, jnp.inf, jnp.zeros_like(budget.tolerance))
    return lax.while_loop(
        unfinished,
        lambda carry: (carry[0] + 1, step(carry[1].value)),
        (jnp.int32(0), Solution(start, residual)),
    )[1]


def damping(reach: Array) -> Array:
    """ln(1 + a)/a. Scaled by this, a Newton step that moves no x'θ by more than a = `reach`
    descends on any self-concordant likelihood, so no line search is needed."""
    return jnp.where(reach > 0, jnp.log1p(reach) / jnp.where(reach > 0, reach, 1), 1)


def nearest_in_ball(point: Array, moment: Array, ridge: Array, radius: Array) -> Array:
    """The point of the ball that is nearest to `point` in the norm of B = `moment` + `ridge` I.

    It is (B + νI)⁻¹B `point` for some ν ≥ 0. Its inverse length is concave and nearly linear in ν,
    so Newton's method rises to the root from 0 in a few steps, without fail (Moré and Sorensen).
    """
    pull = moment @ point + ridge * point

    def step(now: tuple[Array, Array]) -> Solution[tuple[Array, Array]]:
        whiten = whitener(moment, ridge + now[1])
        nearest = solve(whiten, pull)
        excess = norm(nearest) / radius - 1
        rise = excess * (norm(nearest) / norm(whiten @ nearest)) ** 2
        return Solution((nearest, now[1] + rise), excess)

    budget = Budget(50, jnp.asarray(32 * jnp.finfo(point.dtype).eps, point.dtype))
    found = iterate(step, (point, jnp.zeros_like(radius)), budget, norm(point) > radius)
    return into_ball(found.value[0], radius)


class _Descent(Pytree):
    point: Array
    value: Array
    gradient: Array
    step: Array
    longest_step: Array


def projected_gradient(
    objective: Objective,
    project: Callable[[Array], Array],
    start: Array,
    gauss_newton: Array,
    budget: Budget,
    needed: Array | bool = True,
) -> Solution[Array]:
    """Minimise `objective` over the convex set onto which `project` maps.

    The first step is the reciprocal of a bound on the largest eigenvalue of `gauss_newton`. A step
    that fails to descend is halved. After one that descends, the next is the reciprocal of the
    curvature just met (Barzilai and Borwein), which keeps ill-conditioned problems quick.
    The residual is how far the longest step so far would move the answer.
    """
    eps = jnp.finfo(start.dtype).eps

    def advance(now: _Descent) -> Solution[_Descent]:
        point = project(now.point - now.step * now.gradient)
        value, gradient = objective(point)
        move = point - now.point
        # Near the minimum, values differ by rounding alone, so the gradients judge instead. They
        # allow for the point's own rounding, which on the boundary is up or down a steep slope.
        level = value <= now.value * (1 + jnp.sqrt(eps))
        downhill = (gradient + now.gradient) @ move <= 8 * eps * norm(gradient) * norm(point)
        descends = (value < now.value) | (level & downhill)
        curvature = (gradient - now.gradient) @ move
        # A compiler may round `move` one way for the test below and another for this quotient, so
        # the quotient must be finite whatever the test says. With no move it is the last step.
        secant = (move @ move + eps**4 * now.step) / (jnp.maximum(curvature, 0) + eps**4)
        step = jnp.where(curvature > 0, secant, 2 * now.step)
        taken = _Descent(point, value, gradient, step, jnp.maximum(step, now.longest_step))
        now = where(descends, taken, now.replace(step=now.step / 2))
        return Solution(now, norm(project(now.point - now.longest_step * now.gradient) - now.point))

    step = 1 / norm(gauss_newton.ravel())
    found = iterate(advance, _Descent(start, *objective(start), step, step), budget, needed)
    return Solution(found.value.point, found.residual)
