"""SquareCB against its transcription, and the probabilities that the policies tell."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxbandits as jb
from jaxbandits.numerics.choice import sample
from tests import reference
from tests.kernel.harness import kernel_jit
from tests.reference.rivals import SquareCB


@kernel_jit
def told(policy, problem, arms, masks, actions, rewards):
    def step(state, round_):
        offered, available, action, reward = round_
        _, state, info = policy.select(state, offered, available, jax.random.key(0))
        return policy.update(state, action, offered[action], reward), info

    start = policy.init(problem, jax.random.key(0))
    return jax.lax.scan(step, start, (arms, masks, actions, rewards))[1]


@pytest.mark.parametrize(
    ("link", "optimizer"), [("identity", "sgd"), ("logistic", "adam"), ("exp", "adagrad")]
)
def test_each_round_follows_the_transcription(link, optimizer, float64):
    p = reference.Constants(3, T=500, L=1.5, S=0.8, P=2.5, changes=3, R=0.6, m=1.2, link=link)
    problem = jb.make_problem(dim=3, link=link, arm_norm=p.L, radius=p.S, noise=p.R)
    rng = np.random.default_rng(0)
    play, masks = reference.draw(rng, p, 40, size=1.0), rng.random((40, 6)) < [1, *[0.7] * 5]
    settings = {"learning_rate": 0.3, "exploration": 0.6, "optimizer": optimizer}
    given = problem, play.arms, masks, play.actions, play.rewards
    info, theirs = told(jb.SquareCB(**settings), *given), SquareCB(p, **settings)
    for t, (arms, action, reward) in enumerate(play):
        assert_allclose(info.estimate[t], theirs.theta, atol=1e-9)
        assert_allclose(info.probabilities[t], theirs.probabilities(arms, masks[t]), atol=1e-9)
        theirs.update(arms[action], reward)


def test_without_exploration_it_is_greedy_and_shares_ties():
    policy, arms = jb.SquareCB(exploration=0), jnp.array([[1.0, 0], [0, 1], [1, 0]])
    state = policy.update(policy.init(jb.make_problem(dim=2), None), 0, arms[0], 1.0)
    info = policy.select(state, arms, None, jax.random.key(0))[2]
    assert info.probabilities.tolist() == [0.5, 0, 0.5]


def test_draws_have_the_given_probabilities():
    probabilities = jnp.array([0, 0.1, 0, 0.6, 0.3, 0])
    keys = jax.random.split(jb.trial_key(0, 0), 20_000)
    counts = np.bincount(jax.vmap(sample, (None, 0))(probabilities, keys), minlength=6)
    assert not counts[[0, 2, 5]].any()
    assert_allclose(counts / len(keys), probabilities, atol=0.012)
