"""What a policy is told about the problem before its first round."""

import math
from typing import Any, Self

import jax.numpy as jnp
from jax import Array

from jaxbandits.numerics.links import Link
from jaxbandits.numerics.pytree import Pytree, static


class Problem(Pytree):
    """The constants from which a policy derives its defaults. Every array is a scalar."""

    dim: int = static()
    """d."""
    horizon: int = static()
    """T."""
    arm_count: int = static()
    fixed_arms: bool = static()
    """Whether every round offers the same arms in the same order."""
    link: Link
    """μ."""
    arm_norm: Array
    """L, a bound on the norms of the arms."""
    radius: Array
    """S, a bound on the norm of θ."""
    path_length: Array
    """P_T, the sum of |θ_t - θ_{t-1}|. Like Γ_T, it is NaN unless the world is simulated."""
    changes: Array
    """Γ_T, the number of rounds in which θ moves."""
    noise: Array
    """R, the sub-Gaussian scale of the noise."""
    reward_bound: Array
    """m, the largest reward."""
    c_mu: Array
    """The least slope of μ on [-LS, LS]."""
    k_mu: Array
    """The greatest slope of μ on [-LS, LS]."""
    ridge: Array | None = None
    """A λ that suits a user's data. It takes the place of the theorems' defaults."""
    blocks: int = static(default=1)
    """Into how many equal blocks the d features fall, such that each arm lies within one."""
    history: int | None = static(default=None)
    """The most past rounds that a policy need store, if that is known to be less than T."""
    is_bernoulli: bool | None = static(default=None)
    """Whether every reward is 0 or 1, if that is known."""

    @property
    def dtype(self) -> Any:
        """The float type of the run."""
        return self.radius.dtype

    @property
    def log_horizon(self) -> float:
        """ln T, kept positive at T = 1."""
        return math.log(max(self.horizon, 2))

    @property
    def reach(self) -> Array:
        """LS, a bound on |x'θ|."""
        return self.arm_norm * self.radius

    @property
    def noise_floored(self) -> Array:
        """R, kept positive for where it divides."""
        return jnp.maximum(self.noise, 1e-3 * self.reward_bound)

    def zeros(self, *shape: int) -> Array:
        """Zeros of the run's float type."""
        return jnp.zeros(shape, self.dtype)

    def with_link(self, link: Link) -> Self:
        """The problem under `link`, with the slopes that follow from it and from L and S."""
        c_mu, k_mu = link.slope_range(self.reach)
        return self.replace(link=link, c_mu=c_mu, k_mu=k_mu)
