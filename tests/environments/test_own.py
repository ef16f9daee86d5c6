"""Arms, drifts, rewards and whole environments that users write."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxbandits as jb
from tests.helpers import simulate
from tests.own import Always, Brownian, Cloud, Greedy, Laplace, Pendulum


class Told(jb.Info):
    constants: object = None


class Echo(jb.Policy):
    def init(self, problem, key):
        return jnp.stack([problem.arm_norm, problem.reward_bound, problem.path_length])

    def select(self, state, arms, available, key):
        return 0, state, Told(constants=state)

    def update(self, state, index, x, reward):
        return state


class Jitter(jb.Drift):
    def path(self, space, key, rounds, previous):
        draw = jax.vmap(lambda t: jax.random.uniform(jax.random.fold_in(key, t), (space.dim,)))
        return draw(rounds) / 2


@pytest.mark.parametrize("dtype", ["auto", "float32"])
def test_constants_that_vary_by_trial_are_played_as_reported_and_true(dtype):
    world = {"arms": {"kind": "tests.own:Cloud", "count": 4, "spread": [1, 2]}, "drift": Jitter}
    record = ["constants", "arm_features", "theta"]
    data = simulate(world, Echo, horizon=30, trials=5, record=record, dtype=dtype).data
    assert set(data.backend.values) == {"kernel"}
    assert data.arms_spread.values.tolist() == [1, 2]
    reported = np.stack([data.arm_norm, data.reward_bound, data.path_length], axis=-1)
    assert_allclose(data.constants[:, :, 0], reported, rtol=1e-6)
    assert_allclose(data.arm_norm, np.linalg.norm(data.arm_features, axis=-1).max(-1), rtol=1e-5)
    steps = np.linalg.norm(np.diff(data.theta, axis=2), axis=-1)
    assert_allclose(data.path_length, steps.sum(-1), rtol=1e-5)
    assert len(np.unique(data.arm_norm)) == 10


def test_a_reward_of_ones_own_follows_its_law_and_gets_no_bound():
    world = {"arms": [[1.0]], "drift": np.ones((5000, 1)), "reward": {"kind": Laplace, "width": 2}}
    data = simulate(world, "lb-weight-ucb", trials=1, record=["observed_reward"]).data
    assert stats.kstest(data.observed_reward.values.ravel(), stats.laplace(1, 2).cdf).pvalue > 1e-3
    assert (data.reward.item(), data.reward_width.item()) == ("Laplace", 2)
    assert data.backend.item() == "kernel"
    assert "bound" not in data


def test_a_whole_environment_is_swept_beside_a_built_in_one():
    worlds = [{"kind": "tests.own:Brownian", "speed": [0.01, 0.3], "label": "own"}, {"dim": 3}]
    record = ["action", "mean_reward", "available"]
    result = simulate(worlds, Greedy, horizon=70, trials=2, record=record)
    assert result.summary().world_speed.fillna(0).tolist() == [0.01, 0.3, 0]
    data = result.data.isel(config=[0, 1], arm=slice(3))
    assert set(data.backend.values) == {"kernel"}
    assert not (data.action[..., 1::2] == 0).any()
    gaps = data.mean_reward.where(data.available).max("arm") - data.mean_reward.isel(
        arm=data.action
    )
    assert_allclose(data.regret, gaps.cumsum("t"), atol=1e-4)
    alone = jb.rollout(Brownian(speed=0.3), Greedy(), jb.trial_key(0, 1), horizon=70)
    assert_allclose(alone.regret, data.regret[1, 1], atol=1e-4)


def test_a_default_that_needs_the_path_is_refused_where_the_world_does_not_give_it():
    with pytest.raises(jb.InputError, match="default gamma needs the path length"):
        simulate(Brownian(), "lb-weight-ucb", horizon=9)


@pytest.mark.parametrize(
    "settings",
    [
        {"arms": Cloud(), "reward": Laplace(), "drift": Pendulum()},
        {"kind": Brownian, "delay": 2},
        {"drift": {"kind": "walk", "path_length": 9}, "arms": {"fresh": True, "count": 3}},
        pytest.param({"drift": {"kind": "piecewise", "changes": 3}}, marks=pytest.mark.slow),
        pytest.param({"reward": "poisson", "drift": "line"}, marks=pytest.mark.slow),
        pytest.param({"reward": "student"}, marks=pytest.mark.slow),
        pytest.param({"data": {"kind": "table", "path": np.eye(90, 2)}}, marks=pytest.mark.slow),
    ],
)
def test_sound_environments_pass_the_checks(settings):
    assert jb.check_environment(jb.make_environment(**settings), horizon=80) is None


class TooFar(Pendulum):
    def path(self, *arguments):
        return 1.01 * super().path(*arguments)


class ByBlock(jb.Drift):
    def path(self, space, key, rounds, previous):
        return previous[None] + 0.001 * jax.random.normal(key, (len(rounds), 2)).cumsum(axis=0)


class Understated(Pendulum):
    def variation(self, space, key):
        length, changes = super().variation(space, key)
        return 0.99 * length, changes


class Long(Cloud):
    norm_bound = 1.0


class Branching(Pendulum):
    def path(self, space, key, rounds, previous):
        return super().path(space, key, rounds, previous) * (1 if self.period > 9 else 0)


class Spinning(Brownian):
    def draw(self, state, number):
        state, round_ = super().draw(state, number)
        return state, round_.replace(arms=jnp.roll(round_.arms, number, axis=0))


@pytest.mark.parametrize(
    ("settings", "fault"),
    [
        ({"drift": TooFar}, r"\|θ\| is above S = 1 in round 0"),
        ({"drift": ByBlock}, "theta in round 1 depends on how many rounds"),
        ({"drift": Understated}, "P_T is given as"),
        ({"arms": Long}, "but L is 1"),
        ({"drift": Branching}, "concrete value"),
        ({"kind": Spinning}, "said to be fixed, but change in round 1"),
    ],
)
def test_each_fault_is_named(settings, fault):
    with pytest.raises(AssertionError, match=fault):
        jb.check_environment(jb.make_environment(**settings), horizon=20)


def test_wrong_shapes_are_refused_before_any_work():
    class Short(Cloud):
        def draw(self, key, dim, dtype):
            return super().draw(key, dim, dtype)[1:]

    class Ragged(Brownian):
        def draw(self, state, number):
            state, round_ = super().draw(state, number)
            return state, round_.replace(rewards=round_.rewards[0])

    for world, message in (({"arms": Short}, r"\(49, 2\)"), (Ragged, r"rewards the shape \(\)")):
        with pytest.raises(jb.InputError, match=message):
            simulate(world, Always, horizon=5)
