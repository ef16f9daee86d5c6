"""The race and its ranges, on planted losses."""

import numpy as np
import pytest
from scipy import stats

import jaxbandits as jb
from jaxbandits.experiments.policy_table import PolicyTable
from jaxbandits.studies.tune.axes import axes_of
from jaxbandits.studies.tune.racing import pooled, race


def raced(losses, played=()):
    """Return the winner among the rows of `losses`, and the trials that each played."""
    losses = losses[:, None] if losses.ndim == 2 else losses
    counts = np.zeros(len(losses), int)
    running = race([(row,) for row in range(len(losses))], losses.shape[-1], dict(played))
    try:
        stage = next(running)
        while True:
            counts[rows := np.ravel(stage.candidates)] = stage.trials
            stage = running.send(losses[rows, :, : stage.trials])
    except StopIteration as finish:
        return finish.value[0], counts


def test_the_first_stage_drops_those_that_scipys_paired_test_does():
    rng = np.random.default_rng(0)
    shared = 100 * rng.normal(size=64)  # which only a paired test sees through
    losses = np.linspace(0, 4, 30)[:, None] + rng.normal(size=(30, 64)) + shared
    first = losses[:, :4]
    ranking = first.mean(axis=1).argsort()
    behind = [r for r in ranking[10:] if stats.ttest_rel(first[r], first[ranking[0]]).pvalue < 0.05]
    winner, counts = raced(losses)
    assert 0 < len(behind) < 20
    assert set(np.flatnonzero(counts == 4)) == set(behind)
    assert set(counts) <= {4, 8, 16, 32, 64}
    assert counts[winner] == counts.max()
    assert winner < 3


def test_a_leader_that_fails_in_a_later_trial_does_not_win():
    losses = np.arange(9.0)[:, None] + np.zeros(32)
    losses[0, 6] = 1000
    assert raced(losses)[0] == 1


def test_ties_failures_and_earlier_trials():
    assert raced(np.ones((9, 64)))[0] == 0
    assert raced(np.ones((9, 64)))[1].max() == 8
    losses = np.arange(3.0)[:, None] + np.zeros(16)
    losses[0, 2] = np.nan
    assert raced(losses)[0] == 1
    assert raced(losses * np.nan)[1].tolist() == [4, 4, 4]
    losses = np.array([[1.0] * 4 + [9.0] * 12, [2.0] * 16])
    assert raced(losses)[0] == 0
    assert raced(losses, {(1,): 16})[0] == 1


def test_worlds_count_alike_whatever_the_size_of_their_regrets():
    rng = np.random.default_rng(1)
    losses = np.array([[1, 1100], [2, 1000]])[..., None] * rng.uniform(0.99, 1.01, (2, 2, 8))
    assert pooled(losses).mean(axis=1) == pytest.approx(stats.gmean(losses.mean(axis=2), axis=1))
    assert raced(losses)[0] == 0
    assert pooled(-losses) == pytest.approx(-losses.mean(axis=1))  # rewards
    assert raced(losses * np.c_[[0, 1]])[0] == 1  # no regret at all in one world


class Own(jb.Uniform):
    chance: float = jb.tunable(0.1, 0.4, default=0.2, limits=(0, 1))
    shift: float = jb.tunable(-1, 1, default=0, scale="linear")
    lag: int = jb.tunable(1, "horizon", default=1)
    plain: float = 1.0


def searched(table, horizon=16):
    table = PolicyTable(table)
    table = table.spanning({} if table.sweep.swept else table.open_spans(), horizon)
    return {axis.path[-1]: axis for axis in axes_of(table)}


@pytest.mark.parametrize(
    ("table", "names"),
    [
        ("lb-weight-ucb", "exploration gamma"),
        ({"name": "lb-weight-ucb", "gamma": 0.9}, "exploration"),
        ({"name": "lb-weight-ucb", "gamma": {"of": "horizon"}}, "exploration"),
        ({"name": "lb-weight-ucb", "ridge": [1, 2]}, "ridge"),
        ({"name": "sw-ucb", "assume": {"noise": 2}}, "exploration window"),
        (jb.LBWeightUCB(exploration=0.1), "gamma"),
        (jb.Learner(jb.Window(), jb.Ridge(), jb.Bonus()), "exploration window"),
        ({"name": "restart", "base": {"name": "oful", "exploration": 1}}, "period"),
        ({"name": "restart", "base": Own(lag=2)}, "chance period shift"),
        ({"name": "bob", "base": "sw-ucb"}, "exploration"),
        (jb.BOB(jb.LBWeightUCB()), "exploration"),
        ("square-cb", "exploration learning_rate"),
        ("auto-ucb", ""),
        ("uniform", ""),
    ],
)
def test_what_is_searched(table, names):
    assert sorted(searched(table)) == names.split()


def test_the_values_of_a_range_and_those_beyond_and_between():
    own, gamma = searched(Own), searched("lb-weight-ucb")["gamma"]
    assert gamma.values == [0.75, 0.875, 0.9375, 1]
    assert (gamma.beyond(True, 16), gamma.around(1, 16)) == ([], [1])
    assert gamma.around(0.875, 16) == [0.875, 0.823, 0.9116]
    assert own["chance"].values == [0.1, 0.2, 0.4]
    assert own["chance"].beyond(True, 16) == [0.8, 1]
    assert own["chance"].beyond(False, 16) == [0.05, 0.025, 0.0125]
    assert own["shift"].beyond(False, 16) == [-1.25, -1.5, -1.75]
    assert (own["lag"].values, own["lag"].beyond(True, 16)) == ([1, 2, 4, 8, 16], [])

    def beyond(key, given, is_upper, name="lb-weight-ucb"):
        return searched({"name": name, key: given})[key].beyond(is_upper, 1000)

    discounts = {"from": 0.9, "to": 0.99, "count": 2, "scale": "discount"}
    assert beyond("gamma", discounts, True) == [0.999, 1]
    assert beyond("gamma", [0.9, 0.99], True) == []
    assert beyond("window", {"from": 200, "to": 600, "count": 2}, True, "sw-ucb") == [1000]
    assert beyond("plain", {"from": 1, "to": 3, "count": 2}, False, Own) == [0]


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((1, 0.5), {}, "must be below high"),
        ((0, 1), {}, "both ends above 0"),
        ((0.5, 1), {"scale": "discount"}, "both ends below 1"),
        ((1, "T"), {}, "must be finite numbers"),
        ((1, 2), {"scale": "lin"}, "scale = 'lin' is not known"),
        ((1, 2), {"limits": (0, 1)}, "must lie within limits"),
        ((1, 2), {"limits": 3}, "must be two numbers"),
    ],
)
def test_a_bad_declaration_is_refused(arguments, options, message):
    with pytest.raises(jb.InputError, match=message):
        jb.tunable(*arguments, **options)
