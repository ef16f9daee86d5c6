"""Inverse link functions: the mean reward of an arm is μ(x'θ)."""

import abc
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from jaxbandits.numerics.pytree import Pytree
from jaxbandits.numerics.settings import Choice


class Link(Pytree):
    """An increasing function μ, applied to each element of an array."""

    concordance: ClassVar[float] = 1.0
    """A bound on |μ''| / μ'."""

    @abc.abstractmethod
    def mean(self, z: Array) -> Array:
        """μ(z)."""

    @abc.abstractmethod
    def slope(self, z: Array) -> Array:
        """μ'(z)."""

    @abc.abstractmethod
    def bend(self, z: Array) -> Array:
        """μ''(z)."""

    def excess(self, z: Array, weights: Array, rewards: Array) -> Array:
        """`weights` μ(z) - `rewards`."""
        return weights * self.mean(z) - rewards

    def slope_range(self, reach: Array) -> tuple[Array, Array]:
        """The least and greatest slope on [-reach, reach], if they lie at its ends or at 0."""
        slopes = self.slope(jnp.stack([-reach, jnp.zeros_like(reach), reach]))
        return slopes.min(0), slopes.max(0)


class Identity(Link):
    concordance: ClassVar[float] = 0.0

    def mean(self, z: Array) -> Array:
        return z

    def slope(self, z: Array) -> Array:
        return jnp.ones_like(z)

    def bend(self, z: Array) -> Array:
        return jnp.zeros_like(z)


class Logistic(Link):
    def mean(self, z: Array) -> Array:
        tail = self._tail(z)
        return jnp.where(z > 0, 1 - tail, tail)

    def slope(self, z: Array) -> Array:
        tail = self._tail(z)
        return tail * (1 - tail)

    def bend(self, z: Array) -> Array:
        return self.slope(z) * (1 - 2 * self.mean(z))

    def excess(self, z: Array, weights: Array, rewards: Array) -> Array:
        """Where nearly every reward is 1, it counts the failures instead, to keep its digits."""
        tail = weights * self._tail(z)
        return jnp.where(z > 0, (weights - rewards) - tail, tail - rewards)

    @staticmethod
    def _tail(z: Array) -> Array:
        """μ(-|z|). Unlike 1 - μ(|z|) it does not round to 0, and one `exp` serves μ, μ' and μ''."""
        return 1 / (1 + jnp.exp(jnp.abs(z)))


class Exponential(Link):
    def mean(self, z: Array) -> Array:
        return jnp.exp(z)

    def slope(self, z: Array) -> Array:
        return jnp.exp(z)

    def bend(self, z: Array) -> Array:
        return jnp.exp(z)


LINKS = Choice({"identity": Identity(), "logistic": Logistic(), "exp": Exponential()}, Link)
