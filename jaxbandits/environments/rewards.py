"""Reward families: how a reward is drawn around its mean."""

import abc
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import gammainc, ndtri
from jax.typing import DTypeLike

from jaxbandits.environments import sampling
from jaxbandits.errors import InputError
from jaxbandits.numerics.links import LINKS, Exponential, Identity, Link, Logistic
from jaxbandits.numerics.pytree import Scalar
from jaxbandits.numerics.settings import NON_NEGATIVE, Configurable, setting


class Reward(Configurable):
    link: Link = setting(LINKS)

    means: ClassVar[tuple[float, float]] = (-1e30, 1e30)
    """The mean rewards that the family can serve."""

    @abc.abstractmethod
    def luck(self, key: Array, dtype: DTypeLike) -> Array:
        """A round's randomness. It is drawn before the arm is known, so all policies share it."""

    @abc.abstractmethod
    def draw(self, mean: Array, luck: Array) -> Array:
        """The reward."""

    @abc.abstractmethod
    def bound(self, top_mean: Array, horizon: int) -> Array:
        """m. For unbounded rewards, the 1 - 1/T quantile at the largest mean, and at least 1."""

    def scale(self, bound: Array) -> Array:
        """R, given m."""
        return bound / 2

    def check(self, reach: float) -> None:
        """Raise `InputError` if some x'θ in [-reach, reach] gives a mean that cannot be served."""
        if isinstance(self.link, Logistic):  # every family serves its means, which lie in (0, 1)
            return
        low, high = self.link.mean(np.array([-reach, reach], np.float32)).tolist()  # type: ignore[arg-type]
        if not self.means[0] <= low <= high <= self.means[1]:
            raise InputError(
                f"link and radius give mean rewards from {low:g} to {high:g}, but "
                f"{type(self).__name__} rewards need them in [{self.means[0]:g}, {self.means[1]:g}]"
            )


class Gaussian(Reward):
    link: Link = setting(LINKS, default=Identity())
    noise: Scalar = setting(NON_NEGATIVE, default=1.0)
    """The standard deviation."""

    def luck(self, key: Array, dtype: DTypeLike) -> Array:
        return self.noise * sampling.normal(key, (), dtype)

    def draw(self, mean: Array, luck: Array) -> Array:
        return mean + luck

    def bound(self, top_mean: Array, horizon: int) -> Array:
        quantile = -ndtri(jnp.asarray(1 / max(horizon, 2), top_mean.dtype))
        return jnp.maximum(top_mean + self.noise * quantile, 1)

    def scale(self, bound: Array) -> Array:
        return jnp.asarray(self.noise, bound.dtype)


class Bernoulli(Reward):
    link: Link = setting(LINKS, default=Logistic())

    means: ClassVar[tuple[float, float]] = (0, 1)

    def luck(self, key: Array, dtype: DTypeLike) -> Array:
        return sampling.uniform(key, (), dtype)

    def draw(self, mean: Array, luck: Array) -> Array:
        return (luck < mean).astype(mean.dtype)

    def bound(self, top_mean: Array, horizon: int) -> Array:
        return jnp.ones_like(top_mean)


class Poisson(Reward):
    link: Link = setting(LINKS, default=Exponential())

    means: ClassVar[tuple[float, float]] = (0, 1e5)  # beyond it, a float32 sampler is biased

    def luck(self, key: Array, dtype: DTypeLike) -> Array:
        return key

    def draw(self, mean: Array, luck: Array) -> Array:
        return jax.random.poisson(luck, mean.astype(jnp.float32), dtype=jnp.int32).astype(
            mean.dtype
        )

    def bound(self, top_mean: Array, horizon: int) -> Array:
        def halve(_: Array, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
            high, width = bracket[0], bracket[1] / 2
            is_rare = gammainc(high - width + 1, top_mean) <= 1 / horizon  # P(r > high - width)
            return jnp.where(is_rare, high - width, high), width

        ceiling = jnp.full_like(top_mean, 2.0**18)
        bound: Array = lax.fori_loop(0, 18, halve, (ceiling, ceiling))[0]
        return bound


REWARDS: dict[str, type[Reward]] = {
    "gaussian": Gaussian,
    "bernoulli": Bernoulli,
    "poisson": Poisson,
}
