"""Arm sets."""

import abc

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from jaxbandits.environments import sampling
from jaxbandits.limits import MAX_ARMS
from jaxbandits.numerics.linalg import into_ball, row_norms
from jaxbandits.numerics.pytree import Scalar
from jaxbandits.numerics.settings import FLAG, Configurable, internal, setting, whole


class Arms(Configurable):
    count: int = setting(whole(1, MAX_ARMS), default=50, static=True)
    fresh: bool = setting(FLAG, default=False, static=True)
    """Whether the arms are drawn anew in every round, rather than once for each trial."""

    @abc.abstractmethod
    def draw(self, key: Array, dim: int, dtype: DTypeLike) -> Array:
        """(count, dim)."""

    def norm_bound(self, dtype: DTypeLike) -> Scalar:
        """L."""
        return 1.0


class Sphere(Arms):
    """Uniform on the unit sphere."""

    def draw(self, key: Array, dim: int, dtype: DTypeLike) -> Array:
        return sampling.directions(key, self.count, dim, dtype)


class Cube(Arms):
    """Uniform on [-1, 1]^d, and scaled to length 1 only if longer."""

    def draw(self, key: Array, dim: int, dtype: DTypeLike) -> Array:
        points = 2 * sampling.uniform(key, (self.count, dim), dtype) - 1
        return jax.vmap(lambda point: into_ball(point, 1.0))(points)


class GivenArms(Arms):
    """The user's own, the same in every round and trial."""

    count: int = internal(default=0, static=True)
    fresh: bool = internal(default=False, static=True)
    rows: Array = internal(default=None)
    """(count, d)."""

    def draw(self, key: Array, dim: int, dtype: DTypeLike) -> Array:
        return jnp.asarray(self.rows, dtype)

    def norm_bound(self, dtype: DTypeLike) -> Array:
        longest = row_norms(jnp.asarray(self.rows, dtype)).max()
        return jnp.where(longest == 0, 1, longest)  # L is the arms' unit, so it must be positive


ARMS: dict[str, type[Arms]] = {"sphere": Sphere, "cube": Cube, "file": GivenArms}
