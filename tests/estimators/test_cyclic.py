"""The cyclic ridge against its recursion, typed in with V itself."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxbandits as jb
from tests.kernel.harness import kernel_jit

RIDGE = 0.7


@kernel_jit
def played(policy, problem, arms, actions):
    """Each round's bonuses and estimate, when every reward is 1."""

    def step(state, action):
        _, state, info = policy.select(state, arms, None, jax.random.key(0))
        return policy.update(state, action, arms[action], 1.0), (info.bonus, info.estimate)

    return jax.lax.scan(step, policy.init(problem, None), actions)[1]


def ours(gamma, arms, actions, fixed):
    """With no noise, the radius is sqrt(λ)."""
    count = len(arms) if fixed else None
    problem = jb.make_problem(dim=arms.shape[1], noise=0, fixed_arms=count)
    policy = jb.LBWeightUCB(gamma=gamma, ridge=RIDGE, ridge_schedule="cyclic")
    bonuses, estimates = played(policy, problem, jnp.asarray(arms), jnp.asarray(actions, jnp.int32))
    return bonuses / RIDGE**0.5, estimates


def theirs(gamma, arms, actions):
    dim, widths, estimates = arms.shape[1], [], []
    gram, response = RIDGE * np.eye(dim), np.zeros(dim)
    for t, x in enumerate(arms[actions]):
        widths.append(np.sqrt(np.diag(arms @ np.linalg.solve(gram, arms.T))))
        estimates.append(np.linalg.solve(gram, response))
        gram, response = gamma * gram + np.outer(x, x), gamma * response + x
        gram[t % dim, t % dim] += RIDGE * (1 - gamma**dim)
    return np.array(widths), np.array(estimates)


def arms_of(dim):
    arms = np.random.default_rng(0).normal(size=(4, dim))
    return arms / np.linalg.norm(arms, axis=1, keepdims=True)


@pytest.mark.parametrize("fixed", [True, False])
@pytest.mark.parametrize("gamma", [0.6, 0.97, 1.0])
def test_every_round_matches(gamma, fixed, float64):
    arms, actions = arms_of(5), np.random.default_rng(1).integers(4, size=200)
    for found, expected in zip(
        ours(gamma, arms, actions, fixed), theirs(gamma, arms, actions), strict=True
    ):
        assert_allclose(found, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("gamma", [0.9, 0.999])
def test_a_million_rounds_on_one_arm_stay_definite_and_right_in_float32(gamma):
    arms, actions = arms_of(10), np.zeros(10**6, int)
    widths, estimates = ours(gamma, arms, actions, fixed=True)
    assert widths.dtype == np.float32
    assert widths.min() > 0
    settled = theirs(gamma, arms, actions[:20_000])  # from then on, V repeats every d rounds
    assert_allclose(widths[-1000:], settled[0][-1000:], rtol=5e-3)
    errors = estimates[-1000:] - settled[1][-1000:]
    assert np.abs(errors @ arms[0]).max() < 1e-3
    # Elsewhere, roundings that add up over one memory multiply a b that has the size of another.
    assert np.abs(errors).max() < np.finfo(np.float32).eps / (1 - gamma) ** 2 / RIDGE
