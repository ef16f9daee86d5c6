"""The running sums of least squares, under a discount or over a sliding window.

V is factored anew each round. Its recursion is not a rank-one update, and inverses that are
updated under forgetting lose positive definiteness within a few thousand rounds.
"""

from typing import Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.numerics.pytree import Pytree, Scalar, put, take, where
from jaxbandits.theory.problem import Problem


def fade(total: Array, forgetting: Scalar) -> Array:
    """γ `total`, without rounding γ."""
    return total - forgetting * total


def squared(forgetting: Array) -> Array:
    """1 - γ², from 1 - γ."""
    return forgetting * (2 - forgetting)


class Moments(Pytree):
    """Sums over past rounds, each with the weight w = γ^age."""

    gram: Array
    """(d, d): Σ w x x', so that V = gram + λI."""
    response: Array
    """(d,): b = Σ w r x."""
    count: Array
    """N = Σ w²."""

    @classmethod
    def empty(cls, problem: Problem) -> Self:
        dim = problem.dim
        return cls(problem.zeros(dim, dim), problem.zeros(dim), problem.zeros())

    def add(self, x: Array, reward: Array, forgetting: Array) -> Self:
        return self.replace(
            gram=fade(self.gram, forgetting) + jnp.outer(x, x),
            response=fade(self.response, forgetting) + reward * x,
            count=fade(self.count, squared(forgetting)) + 1,
        )


def add_squared(gram: Array, x: Array, forgetting: Array) -> Array:
    """The update of Σ w² x x', so that Ṽ = gram + λI."""
    return fade(gram, squared(forgetting)) + jnp.outer(x, x)


class Window(Pytree):
    """The moments of the last `length` rounds.

    Subtracting the round that leaves would let rounding errors pile up. So a second sum only
    adds, and replaces the first each time that it holds exactly one window.
    """

    length: Array
    moments: Moments
    rebuilding: Moments
    ring: Array
    """(capacity + 1, d + 1): past rounds as rows (x, r)."""
    rounds: Array

    @classmethod
    def empty(cls, problem: Problem, length: Array, capacity: int) -> Self:
        moments = Moments.empty(problem)
        ring = problem.zeros(capacity + 1, problem.dim + 1)
        return cls(length, moments, moments, ring, jnp.int32(0))

    def add(self, x: Array, reward: Array) -> Self:
        # Written before it is read, so that the ring is updated in place.
        ring = put(self.ring, self.rounds % len(self.ring), jnp.append(x, reward))
        leaving = take(ring, (self.rounds - self.length) % len(ring))
        leaving = jnp.where(self.rounds >= self.length, leaving, 0)
        old_x, old_reward = leaving[:-1], leaving[-1]

        zero = jnp.zeros_like(reward)
        grown = self.moments.add(x, reward, zero)
        slid = Moments(
            gram=grown.gram - jnp.outer(old_x, old_x),
            response=grown.response - old_reward * old_x,
            count=jnp.minimum(grown.count, self.length.astype(zero.dtype)),
        )
        rebuilding = self.rebuilding.add(x, reward, zero)
        rebuilt = (self.rounds + 1) % self.length == 0
        return self.replace(
            moments=where(rebuilt, rebuilding, slid),
            rebuilding=where(rebuilt, jax.tree.map(jnp.zeros_like, rebuilding), rebuilding),
            ring=ring,
            rounds=self.rounds + 1,
        )
