import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import jaxbandits as jb
from tests.helpers import simulate
from tests.own import Always, Greedy

EVERYTHING = ["action", "observed_reward", "theta", "arm_features"]
ONE_ARM = {"arms": [[1.0]], "drift": np.full((20_000, 1), 1.5)}


@pytest.mark.parametrize(
    ("settings", "link"),
    [
        ({"reward": "gaussian", "arms": {"kind": "cube", "fresh": True}, "dim": 3}, lambda z: z),
        ({"reward": "bernoulli", "radius": 4}, expit),
        ({"reward": "poisson", "arms": {"fresh": True, "count": 7}}, np.exp),
    ],
)
def test_regret_is_that_of_the_recorded_rounds(settings, link):
    result = simulate(settings, Greedy, horizon=150, trials=2, checkpoints=7, record=EVERYTHING)
    data = result.data.isel(config=0)
    means = link((data.arm_features * data.theta).sum("feature"))
    regret = (means.max("arm") - means.isel(arm=data.action)).cumsum("t").transpose("trial", "t")
    assert data.rounds.values.tolist() == [22, 43, 65, 86, 108, 129, 150]
    assert_allclose(data.regret, regret.values[:, data.rounds.values - 1], rtol=1e-4)
    assert_allclose(data.reward_mean, data.observed_reward.mean("t"), rtol=1e-5)


@pytest.mark.parametrize(
    ("settings", "law"),
    [
        ({"noise": 2}, stats.norm(1.5, 2)),
        ({"link": "logistic", "noise": 0.1}, stats.norm(expit(1.5), 0.1)),
        ({"reward": "bernoulli"}, stats.bernoulli(expit(1.5))),
        ({"reward": "poisson"}, stats.poisson(np.exp(1.5))),
    ],
)
def test_rewards_follow_their_law(settings, law):
    data = simulate(ONE_ARM | settings, Always, trials=1, record=["observed_reward"]).data
    rewards = data.observed_reward.values.ravel()
    for point in law.ppf([0.05, 0.3, 0.5, 0.9, 0.99]):
        assert np.mean(rewards <= point) == pytest.approx(law.cdf(point), abs=0.012)
    assert abs(np.corrcoef(rewards[1:], rewards[:-1])[0, 1]) < 0.03
    bound = max(law.ppf(1 - 1 / 20_000), 1)
    assert data.reward_bound.item() == pytest.approx(bound)
    assert data.noise.item() == pytest.approx(settings.get("noise", bound / 2))


@pytest.mark.parametrize("degrees", [1.5, 3, 200])
def test_student_rewards_follow_their_law_into_the_tails(degrees):
    world = ONE_ARM | {"reward": "student", "degrees": degrees, "noise": 2}
    data = simulate(world, Always, trials=1, record=["observed_reward"]).data
    rewards, law = data.observed_reward.values.ravel(), stats.t(degrees, 1.5, 2)
    assert stats.kstest(rewards, law.cdf).pvalue > 1e-3
    assert 20 < (abs(rewards - 1.5) > law.ppf(0.999) - 1.5).sum() < 60  # 40 are due
    assert law.ppf(1 - 1 / 20_000) < data.reward_bound.item() < law.ppf(1 - 1 / 300_000)


def test_arms_have_the_stated_laws():
    key = jax.random.key(0)
    sphere, cube = (
        np.array(jb.make_environment(arms={"kind": kind, "count": 4000}).init(key, 1).arms)
        for kind in ("sphere", "cube")
    )
    assert_allclose(np.linalg.norm(sphere, axis=1), 1, rtol=1e-6)
    assert stats.kstest(np.arctan2(*sphere.T), stats.uniform(-np.pi, 2 * np.pi).cdf).pvalue > 1e-3
    norms = np.linalg.norm(cube, axis=1)
    assert norms.max() < 1 + 1e-6
    assert np.mean(norms < 0.9999) == pytest.approx(np.pi / 4, abs=0.025)


def test_draws_depend_only_on_the_environment_the_seed_the_trial_and_the_round():
    world = {"arms": {"fresh": True, "count": 4}, "drift": {"kind": "walk", "path_length": 5}}
    common = {"horizon": 40, "record": EVERYTHING}
    few = simulate(world, Always, trials=2, **common).data
    many = simulate(
        world, [Greedy, {"name": Always, "arm": [1, 0]}], trials=3, dtype="float64", **common
    ).data
    for name in ("theta", "arm_features", "observed_reward"):
        assert_allclose(many[name][2, :2], few[name][0], atol=1e-5)
        assert not np.allclose(many[name][2, 0], many[name][2, 1])
    assert (many.theta[0] == many.theta[2]).all()
    assert not np.allclose(many.arm_features[0, 0, 0], many.arm_features[0, 0, 1])
    other_seed = simulate(world, Always, trials=2, seed=1, **common).data
    assert not np.allclose(other_seed.theta[0, 0], few.theta[0, 1])
