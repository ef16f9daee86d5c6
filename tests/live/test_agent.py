import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.kernel import target
from jaxbandits.live import compiled, steps
from tests.helpers import python
from tests.live.helpers import ARMS, WEIGHTED, play, ridge_fit
from tests.own import Always

pytestmark = pytest.mark.filterwarnings("ignore:an arm is longer")


def test_a_warm_start_and_late_rewards_give_weighted_least_squares():
    agent, rng = jb.Agent(WEIGHTED, dim=2), np.random.default_rng(0)
    xs, rewards = list(rng.normal(size=(4, 2))), rng.normal(size=9)
    for x, reward in zip(xs, rewards, strict=False):
        agent.update(x, reward)
    xs += [arms[agent.select(arms)] for arms in rng.normal(size=(5, 3, 2))]
    for x, reward in zip(xs[4:], rewards[4:], strict=True):
        agent.update(x.tolist(), reward)
    expected = ridge_fit(np.array(xs), rewards, 0.9 ** np.arange(9)[::-1], 1.5)
    np.testing.assert_allclose(agent.estimate, expected, rtol=1e-12)
    assert agent.rounds == 9


def test_master_learns_from_arms_that_it_did_not_choose_and_outlives_its_horizon():
    agent = jb.Agent({"name": "master-oful", "first_scale": 1}, dim=2, horizon=8, fixed_arms=3)
    with pytest.raises(jb.InputError, match="call select once first"):
        agent.update(ARMS[0], 1)
    estimates = []
    for t in range(200):
        assert agent.select(ARMS, np.arange(3) == 2) == 2
        agent.update(ARMS[t % 2], [1, -1][t % 2])
        estimates.append(agent.estimate)
    assert (np.array(estimates) * [1, -1] >= 0).all()
    assert (np.mean(estimates[100:], axis=0) * [1, -1] > 0.1).all()
    with pytest.raises(jb.InputError, match="same arms"):
        agent.select(ARMS[::-1])
    with pytest.raises(jb.InputError, match="one of the arms"):
        agent.update([1, 1], 0)


def test_a_policy_that_reports_no_estimate_has_none():
    assert jb.Agent(Always, dim=2).estimate is None


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("select", ([[0, 1], [np.nan, 0]],), r"arms\[1, 0\] is nan"),
        ("select", (np.ones(2),), r"shape \(count, 2\)"),
        ("select", (np.ones((0, 2)),), r"shape \(count, 2\)"),
        ("select", ([[0, 1], [2]],), "not an array"),
        ("select", (ARMS * 1j,), "real numbers"),
        ("select", (ARMS, [0, 1, 2]), "3 booleans"),
        ("select", (ARMS, [False] * 3), "at least one"),
        ("update", ([1, 2, 3], 0), r"shape \(2,\)"),
        ("update", ([1, np.inf], 0), r"x\[1\] is inf"),
        ("update", (ARMS[0], np.nan), "reward is nan"),
        ("update", ([0.5, 0.5], -np.inf), "reward is -inf"),
        ("select", ([[0, 1], [1, 0], [0, np.inf]], [True, True, False]), r"arms\[2, 1\] is inf"),
        ("update", (ARMS[0], None), "real numbers"),
        ("update", (ARMS[0], [1, 2]), "one number"),
        ("update", ([1e200, 0], 0), "non-finite"),
    ],
)
def test_bad_input_leaves_the_agent_as_it_was(method, arguments, message, tmp_path):
    agent = jb.Agent(WEIGHTED, dim=2)
    play(agent, 3)
    agent.select(ARMS)
    agent.save(tmp_path / "before.npz")
    with pytest.raises(jb.InputError, match=message):
        getattr(agent, method)(*arguments)
    agent.save(tmp_path / "after.npz")
    with np.load(tmp_path / "before.npz") as before, np.load(tmp_path / "after.npz") as after:
        np.testing.assert_equal(dict(before), dict(after))


class Oracle(Always):
    def init(self, problem, key):
        return problem.path_length


@pytest.mark.parametrize(
    ("policy", "arguments", "message"),
    [
        ("lb-weight-ucb", {}, "give gamma a value"),
        (Oracle, {}, "path_length"),
        ({"name": "oful", "ridge": [1, 2]}, {}, "ridge = "),
        ("oful", {"noise": -1, "link": "logit"}, r"(?s)logistic.*noise = -1"),
        ("dal-oful", {}, "fixed_arms"),
        ({"name": "sw-ucb", "window": 11}, {"history": 10}, "window of 11"),
        ("bob-sw-ucb", {"history": 100}, "window of 200"),
    ],
)
def test_what_cannot_be_played_is_refused(policy, arguments, message):
    with pytest.raises(jb.InputError, match=message):
        jb.Agent(policy, dim=2, **arguments)


def test_an_arm_that_is_not_on_offer_is_refused():
    with pytest.raises(jb.InputError, match="not on offer"):
        jb.Agent(Always(arm=3), dim=2).select(ARMS)


def test_a_solver_that_misses_warns_once():
    class Missing(Always):
        def select(self, state, arms, available, key):
            return 0, state, jb.Info(unconverged=jnp.asarray(True))

    with pytest.warns(jb.NumericsWarning, match="solver") as caught:
        play(jb.Agent(Missing, dim=2), 3)
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("policy", "arguments"), [("glm-ucb", {}), ("dal-oful", {"fixed_arms": 3, "noise": 10})]
)
def test_the_first_round_that_is_dropped_warns_once(policy, arguments):
    agent = jb.Agent(policy, dim=2, history=6, **arguments)
    play(agent, 6)
    with pytest.warns(jb.NumericsWarning, match="round 7: .* is full") as caught:
        play(agent, 20)
    assert len(caught) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("policy", "history"),
    [
        (WEIGHTED, 1),
        ({"name": "glb-weight-ucb", "gamma": 0.5}, 21),
        ({"name": "sw-glm-ucb", "window": 5}, 5),
        ({"name": "glb-restart-ucb", "period": 5}, 5),
    ],
)
def test_a_history_that_suffices_is_silent_and_changes_nothing(policy, history):
    bounded, free = jb.Agent(policy, dim=2, history=history), jb.Agent(policy, dim=2)
    assert play(bounded, 60) == play(free, 60)
    np.testing.assert_allclose(bounded.estimate, free.estimate, atol=1e-9)


def test_a_window_as_long_as_the_history_is_exact():
    agent = jb.Agent({"name": "sw-ucb", "window": 200}, dim=2, history=200, horizon=10)
    rows = np.random.default_rng(2).normal(size=(450, 3))
    for row in rows:
        agent.update(row[:2], row[2])
    np.testing.assert_allclose(agent.estimate, ridge_fit(rows[-200:, :2], rows[-200:, 2], 1, 2))


def test_the_kernel_serves_and_jit_stands_in_for_it_under_any_of_the_callers_settings(monkeypatch):
    def outcome():
        agent = jb.Agent(WEIGHTED, dim=2, epsilon=0.3)
        return play(agent, 20), agent.estimate

    monkeypatch.setattr(steps, "_shared", steps.Steps)
    with monkeypatch.context() as patch:
        patch.setattr(compiled, "jaxpr_as_fun", None)
        choices, estimate = outcome()
    monkeypatch.setattr(target, "host", lambda: None)
    monkeypatch.setattr(compiled, "Kernel", None)
    with jax.default_matmul_precision("bfloat16"):
        found = outcome()
    assert found[0] == choices
    np.testing.assert_allclose(found[1], estimate, rtol=1e-12)


def test_an_operation_that_the_kernel_lacks_runs_under_jit():
    class Spectral(Always):
        def select(self, state, arms, available, key):
            leading = jnp.linalg.eigh(arms.T @ arms + 0j)[1][:, -1]
            return jb.choose(jnp.abs(arms @ leading), available, key)[0], state, jb.Info()

    assert jb.Agent(Spectral, dim=2).select([[0.1, 0], [0, 0.9]]) == 1


@pytest.mark.slow
def test_an_agent_changes_no_jax_setting():
    code = """
import jax, jaxbandits as jb
before = dict(jax.config.values)
agent = jb.Agent("oful", dim=1)
agent.update([1.0], agent.select([[1.0]]))
print(before == jax.config.values)
"""
    assert python(code) == "True\n"


@pytest.mark.slow
def test_many_features_are_factored_by_lapack():
    agent, rows = jb.Agent("oful", dim=70), np.random.default_rng(3).normal(size=(90, 71))
    xs, rewards = rows[:, :-1], rows[:, -1]
    for x, reward in zip(xs, rewards, strict=True):
        agent.update(x, reward)
    expected = np.linalg.solve(xs.T @ xs + 70 * np.eye(70), xs.T @ rewards)
    np.testing.assert_allclose(agent.estimate, expected)
