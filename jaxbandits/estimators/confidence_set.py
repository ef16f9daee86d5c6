"""The confidence set of Appendix D.1, and the most optimistic θ in it for each arm."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbandits.estimators.likelihood import Likelihood
from jaxbandits.numerics.gram import Gram
from jaxbandits.numerics.linalg import into_ball, norm, unit
from jaxbandits.numerics.pytree import Pytree, where
from jaxbandits.numerics.solvers import Budget, Solution, damping, for_each, iterate

_BLENDS = 50
"""The most blends that one step of a search tries. Bisection alone would need no more."""


class _Search(Pytree):
    point: Array
    best: Array
    """The best point so far that lies in the set."""
    last_move: Array
    pace: Array
    share: Array
    """The ball's share in the last step's blend."""


class ConfidenceSet(Pytree):
    """C = {|θ| ≤ S : |g(θ) - b|_{H(θ)⁻¹} ≤ ρ}. It need not be convex."""

    likelihood: Likelihood
    rho: Array

    def holds(self, theta: Array) -> Array:
        """Whether a point of the ball is in the set. H is at least λcI, which often settles it."""
        gradient = self.likelihood.gradient(theta)
        is_inside: Array = lax.cond(
            gradient @ gradient <= self.likelihood.penalty * self.rho**2,
            lambda: jnp.asarray(True),
            lambda: 2 * self.likelihood.local_distance(theta)[0] <= self.rho**2,
        )
        return is_inside

    def most_optimistic(self, arms: Array, anchor: Array, budget: Budget) -> Solution[Array]:
        """For each arm x, find the θ of the set that maximises x'θ. `anchor` is the solution of
        (14). If it is not in the set, the set is empty and the anchor is returned."""
        farthest = self.likelihood.problem.radius * jax.vmap(unit)(arms)
        is_inside = for_each(self.holds, jnp.vstack([anchor, farthest]))
        has_room, reaches_edge = is_inside[0] & (self.rho > 0), is_inside[1:]
        needed = has_room & ~reaches_edge & (arms != 0).any(axis=1)
        found = for_each(lambda arm: self._search(arm[0], arm[1], anchor, budget), (arms, needed))
        return found.replace(value=jnp.where(reaches_edge[:, None], farthest, found.value))

    def _search(self, x: Array, needed: Array, anchor: Array, budget: Budget) -> Solution[Array]:
        """Each step replaces the set by the ellipsoid that matches it at the current point, and
        moves towards the best point that this ellipsoid shares with the ball. Steps may leave the
        set, so the answer is the best point that was seen to lie in it."""
        problem = self.likelihood.problem
        # Aimed slightly inside, so that a search that settles does so within the set.
        margin = budget.tolerance / (1 + 2 * problem.arm_norm * problem.radius)
        margin = jnp.maximum(margin, 32 * jnp.finfo(x.dtype).eps)
        aim = self.rho * (1 - margin)

        def step(search: _Search) -> Solution[_Search]:
            half_square, gradient, hessian, factor = self.likelihood.local_model(search.point)
            improves = (2 * half_square <= self.rho**2) & (x @ (search.point - search.best) > 0)
            best = jnp.where(improves, search.point, search.best)

            shift = factor.solve(gradient)
            size = jnp.maximum(aim**2 - 2 * half_square + gradient @ shift, 1e-6 * aim**2)
            ellipsoid = search.point - shift, hessian.scaled(1 / size)
            blend = _best_in_both(x, *ellipsoid, problem.radius, search.share, margin / 2)
            move = into_ball(blend.best, problem.radius) - search.point

            overshot = move @ search.last_move < 0
            pace = jnp.where(overshot, search.pace / 2, jnp.minimum(search.pace * 1.5, 1))
            reach = problem.link.concordance * problem.arm_norm * norm(move)
            point = search.point + pace * damping(reach) * move
            gap = jnp.maximum(jnp.abs(x @ move), x @ (search.point - best))
            return Solution(_Search(point, best, move, pace, blend.share), gap)

        start = _Search(anchor, anchor, jnp.zeros_like(x), 1 + problem.zeros(), problem.zeros())
        solution = iterate(step, start, budget, needed)
        return Solution(solution.value.best, solution.residual)


class _Blend(Pytree):
    best: Array
    """The best point of the last blend."""
    share: Array
    """The ball's share in the next blend."""
    low: Array
    high: Array
    """The right share lies between these two. Each starts outside [0, 1]."""


def _best_in_both(
    x: Array, centre: Array, shape: Gram, radius: Array, guess: Array, tolerance: Array
) -> _Blend:
    """Maximise x'θ over |θ - centre|_shape ≤ 1 and |θ| ≤ radius.

    A blend of the two constraints is one ellipsoid, whose best point has a closed form. The answer
    is that of the blend whose best point meets both constraints equally, or else that of one
    constraint alone. Newton's method finds the ball's share in it, from `guess`. A step that would
    leave the bracket bisects it instead.
    """
    pull = shape @ centre

    def levels(theta: Array) -> tuple[Array, Array]:
        """The left sides of the two constraints, squared."""
        return (shape @ (theta - centre)) @ (theta - centre), (theta @ theta) / radius**2

    def step(blend: _Blend) -> Solution[_Blend]:
        share, tiny = blend.share, jnp.finfo(x.dtype).tiny
        factor = shape.scaled(1 - share).cholesky(share / radius**2)
        middle, direction = for_each(factor.solve, jnp.stack([(1 - share) * pull, x]))
        in_ellipsoid, in_ball = levels(middle)
        room = jnp.maximum(1 - (1 - share) * in_ellipsoid - share * in_ball, 0)
        square = jnp.maximum(x @ direction, tiny)
        length = jnp.sqrt(room / square)
        best = middle + length * direction

        in_ellipsoid, in_ball = levels(best)
        excess, normal = in_ball - in_ellipsoid, best / radius**2 - shape @ (best - centre)
        along = normal @ direction
        growth = jnp.where(length > 0, (along - excess / (2 * length)) / square, 0)
        slope = 2 * (growth * along - normal @ factor.solve(normal))  # of `excess`, by the share

        low, high = where(excess > 0, (share, blend.high), (blend.low, share))
        newton = jnp.clip(share - excess / slope, 0, 1)
        is_bracketed = (slope < 0) & (((low < newton) & (newton < high)) | (newton == share))
        following = jnp.where(is_bracketed, newton, jnp.clip((low + high) / 2, 0, 1))
        residual = jnp.where(following == share, 0, jnp.abs(excess))
        return Solution(_Blend(best, following, low, high), residual)

    one = jnp.ones((), x.dtype)
    return iterate(step, _Blend(centre, guess, -one, 2 * one), Budget(_BLENDS, tolerance)).value
