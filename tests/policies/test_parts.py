"""Policies built from the public parts, and played in a loop of the user's own."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxbandits as jb
from tests import reference
from tests.helpers import final, simulate
from tests.kernel.harness import kernel_jit

P = reference.Constants(2, T=500, L=1, S=0.8, P=2.5, changes=3, R=0.5, m=1, link="logistic")
PLAY = reference.draw(np.random.default_rng(0), P, 30, size=4.0)


def problem_of(**changes):
    given = {"dim": 2, "horizon": P.T, "link": P.link, "radius": P.S, "history": 40}
    return jb.make_problem(**given | changes)


def after(policy, problem, rewards=PLAY.rewards, key=None):
    """What the policy says once it has been shown the rounds of `PLAY`."""
    key = jax.random.key(0) if key is None else key

    def step(state, round_):
        arms, action, reward = round_
        _, state, _ = policy.select(state, arms, None, key)
        return policy.update(state, action, arms[action], reward), None

    state, _ = jax.lax.scan(step, policy.init(problem, key), (PLAY.arms, PLAY.actions, rewards))
    return policy.select(state, jnp.asarray(PLAY.arms[0]), None, key)[2]


def transcribed(name, rewards=PLAY.rewards, **settings):
    model = reference.make(name, P, **settings)
    for (arms, action, _), reward in zip(PLAY, rewards, strict=True):
        model.update(arms[action], reward)
    return model


def test_a_traced_gamma_is_mapped_over_with_one_trace(float64):
    @jax.jit
    @jax.vmap
    @chex.assert_max_traces(n=1)
    def estimates(gamma):
        return after(jb.LBWeightUCB(gamma=gamma), problem_of()).estimate

    for gammas in ([0.5, 0.9], [0.99, 1.0]):
        expected = [transcribed("lb-weight-ucb", gamma=gamma).estimate() for gamma in gammas]
        assert_allclose(estimates(jnp.array(gammas)), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "ridge"),
    [
        ("lb-weight-ucb", 0.7),
        pytest.param("glb-weight-ucb", 100.0, marks=pytest.mark.slow),  # θ̂ is in the ball
        pytest.param("glb-weight-ucb", 0.7, marks=pytest.mark.slow),  # and here it is projected
        pytest.param("scb-weight-ucb", 0.7, marks=pytest.mark.slow),
    ],
)
def test_the_gradient_of_the_estimate_is_the_transcriptions(name, ridge, float64):
    tight = {} if name.startswith("lb") else {"tolerance": 1e-11, "projection_steps": 5000}
    nudge = np.eye(30)[25]

    def ours(gamma, extra):
        policy = jb.make_policy(name, gamma=gamma, ridge=ridge, **tight)
        return after(policy, problem_of(), PLAY.rewards + extra * nudge).estimate.sum()

    def theirs(gamma, extra):
        rewards = PLAY.rewards + extra * nudge
        return transcribed(name, rewards, gamma=gamma, ridge=ridge).estimate().sum()

    expected = [theirs(0.901, 0) - theirs(0.899, 0), theirs(0.9, 1e-3) - theirs(0.9, -1e-3)]
    found = jax.jit(jax.grad(ours, (0, 1)))(0.9, 0.0)
    assert_allclose(found, np.divide(expected, 2e-3), rtol=2e-3)


def test_windowed_thompson_sampling_draws_from_the_windows_posterior(float64):
    policy = jb.Learner(jb.Window(window=7), jb.Ridge(ridge=0.5), jb.Perturbation())
    problem, model = problem_of(), transcribed("sw-ucb", window=7, ridge=0.5)
    x = jnp.asarray(PLAY.arms[0, :1])

    @kernel_jit
    def scores(seed):
        keys = jax.random.split(jax.random.key(seed), 4000)

        def learn(state, round_):
            state = policy.select(state, x, None, keys[0])[1]
            return policy.update(state, 0, *round_), None

        shown = PLAY.arms[np.arange(30), PLAY.actions], PLAY.rewards
        state, _ = jax.lax.scan(learn, policy.init(problem, keys[0]), shown)
        return jax.lax.map(lambda key: policy.select(state, x, None, key)[2].score, keys)

    mean, variance = x[0] @ model.estimate(), x[0] @ np.linalg.solve(model.v(), x[0])
    found = scores(0)
    assert stats.kstest(found, stats.norm(mean, np.sqrt(variance)).cdf).pvalue > 1e-3


def test_the_settings_of_parts_are_swept_and_reported():
    mine = jb.Learner(jb.Discount(), jb.Ridge(), jb.Bonus())
    swept = {"gamma": [0.8, 0.9], "exploration": 0.5}
    result = simulate({}, [{"name": mine} | swept, {"name": "lb-weight-ucb"} | swept], horizon=50)
    assert result.summary().gamma.tolist() == [0.8, 0.9] * 2
    assert (final(result)[:2] == final(result)[2:]).all()
    assert (final(result)[0] != final(result)[1]).any()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jb.LBWeightUCB(gamma=1.5), "gamma"),
        (lambda: jb.LBWeightUCB(ridge_schedule="cycle"), "cyclic"),
        (lambda: jb.GLMUCB(refit_every=0), "refit_every"),
        (lambda: jb.LBWeightUCB(), "path_length"),
        (lambda: jb.Learner(jb.Forever(), jb.Ridge(), jb.BestInSet()), "QuasiLikelihood"),
        (lambda: jb.Learner(jb.Window(window=5), jb.OnePass(), jb.Bonus()), "window"),
    ],
)
def test_what_cannot_work_is_refused(make, message):
    with pytest.raises(jb.InputError, match=message):
        after(make(), problem_of())


def test_a_run_goes_on_from_the_state_of_another(float64):
    environment, policy = jb.make_environment(), jb.LBWeightUCB(gamma=0.9)
    options = {"horizon": 20, "record": ("estimate", "action", "arm_features", "observed_reward")}
    play = kernel_jit(
        lambda trial, state: jb.rollout(
            environment, policy, jb.trial_key(0, trial), state=state, keep_state=True, **options
        )
    )
    first = play(0, None)
    second = play(1, first.state)
    seen = first.record
    xs, weights = seen["arm_features"][seen["action"]], 0.9 ** np.arange(20)[::-1]
    response = (weights * seen["observed_reward"]) @ xs
    expected = np.linalg.solve(reference.gram(xs, weights, 2), response)
    assert_allclose(second.record["estimate"][0], expected, atol=1e-12)


def test_between_refits_the_estimate_stands_and_the_widths_move(float64):
    settings = {"gamma": 0.9, "ridge": 0.7}
    policy = jb.GLBWeightUCB(refit_every=4, tolerance=1e-9, **settings)

    @kernel_jit
    def infos(problem, *rounds):
        def step(state, round_):
            arms, action, reward = round_
            _, state, info = policy.select(state, arms, None, jax.random.key(0))
            return policy.update(state, action, arms[action], reward), info

        return jax.lax.scan(step, policy.init(problem, None), rounds)[1]

    found = infos(problem_of(), PLAY.arms, PLAY.actions, PLAY.rewards)
    model = reference.make("glb-weight-ucb", P, **settings)
    for t, (arms, action, reward) in enumerate(PLAY):
        theta = model.estimate() if t % 4 == 0 else theta  # noqa: F821
        assert_allclose(found.prediction[t] + found.bonus[t], model.scores(arms, theta), atol=1e-6)
        model.update(arms[action], reward)
