"""Tables and figures follow what a result says of itself."""

import html
import json
import re

import numpy as np
import pytest
import xarray as xr
from matplotlib.text import Text
from scipy import stats

import jaxbandits as jb
from jaxbandits.analysis.figures.view import View
from jaxbandits.analysis.statistics.comparison import Comparison
from jaxbandits.policies.base import naming
from tests.analysis.synthetic import planted
from tests.helpers import command, simulate
from tests.own import Always
from tests.stored.folders import STORED

GAMMAS = [0.9, 0.99, 0.999]


@pytest.fixture(scope="module")
def rewarded():
    """Rewards below zero, which are highest at γ = 0.99, in two environments."""
    configs = {"label": ["a"] * 6 + ["b"] * 2, "gamma": [*GAMMAS, *GAMMAS, 1, 1]}
    configs["radius"] = [1, 1, 1, 2, 2, 2, 1, 2]
    means = np.c_[[-3, -1, -2, -3, -1, -2, -4, -4]]
    rewards = means + np.random.default_rng(0).normal(0, 0.1, (8, 6))
    data = planted(configs, 100 * rewards, ["radius"], {"a": ["gamma"]}).data
    data = data.rename(regret="cumulative_reward").assign_attrs(format_version=2)
    return jb.Result(data.assign(reward_mean=(("config", "trial"), rewards)))


def test_without_regret_the_highest_reward_is_best(rewarded):
    rewards, measure = rewarded.data.reward_mean.values, rewarded.measure
    assert (measure.title, measure.higher_is_better) == ("Reward per round", True)
    np.testing.assert_array_equal(measure.replicates, rewards)
    best = rewarded.best()
    assert best.gamma.tolist() == [0.99, 1, 0.99, 1]
    scored = rewards[1, 1::2]
    assert best.loc[0, ["reward_mean", "reward_low", "reward_high"]].tolist() == pytest.approx(
        [scored.mean(), *stats.ttest_1samp(scored, 0).confidence_interval()]
    )
    paired = stats.ttest_rel(rewards[6, 1::2], scored)
    assert rewarded.differences().p_value[0] == pytest.approx(paired.pvalue)
    assert rewarded.differences().difference[0] == pytest.approx(-3, abs=0.2)
    tops = [[cell.is_top for cell in row] for row in Comparison(rewarded.analysis).cells]
    assert tops == [[True, True], [False, False]]


def test_without_regret_nothing_shows_it_or_a_gap(rewarded, tmp_path):
    for name, table in rewarded.tables().items():
        assert name == "timings" or table.notna().all(axis=None)
        assert "regret" not in table.to_csv()
    figures = rewarded.plot(bounds=True)
    assert list(figures) == [
        "reward",
        "reward_by_gamma",
        "reward_by_radius",
        "heatmap",
        "differences",
    ]
    texts = [text.get_text() for figure in figures.values() for text in figure.findobj(Text)]
    assert {"Cumulative reward", "Reward per round"} <= set(texts)
    assert figures["reward_by_gamma"].axes[0].get_ylim()[0] < -4
    page = rewarded.report(tmp_path).read_text(encoding="utf-8").partition('<h2 id="figures">')[0]
    assert "regret" not in " ".join([*texts, page, rewarded.latex()]).lower()
    with pytest.raises(jb.InputError, match="need a world with an oracle"):
        rewarded.scaling()


def test_a_regret_below_zero_stays_in_view():
    configs = {"label": "a", "gamma": GAMMAS * 2, "radius": [1, 1, 1, 2, 2, 2]}
    final = np.c_[[-4, -8, 2, 1, 3, 5]] + np.zeros(4)
    figures = planted(configs, final, ["radius"], {"a": ["gamma"]}).plot()
    for name in ("regret", "regret_by_gamma"):
        below, above = (axes.get_ylim()[0] for axes in figures[name].axes)
        assert below < -8
        assert above == 0
    shortfalls = figures["heatmap"].axes[1].collections[0].get_array()
    np.testing.assert_array_equal(shortfalls, [[4, 0], [0, 2], [10, 4]])


def test_a_result_describes_its_variables_and_policies(tmp_path):
    policies = [jb.OFUL(), "oful", Always]
    options = {"horizon": 9, "trials": 2, "record": ["action"]}
    result = simulate({}, policies, out=tmp_path, **options)
    with xr.open_dataset(tmp_path / "results.nc") as data:
        titles = {name: variable.attrs["title"] for name, variable in data.variables.items()}
        described, measure = json.loads(data.policies), json.loads(data.measure)
    in_memory = simulate({}, policies, **options).data.variables
    assert titles == {name: variable.attrs["title"] for name, variable in in_memory.items()}
    assert (titles["regret"], titles["action"]) == ("Cumulative dynamic regret", "Action")
    assert (measure["title"], measure["higher_is_better"]) == ("Final regret", False)
    np.testing.assert_array_equal(result.measure.replicates, result.data.regret[..., -1])

    assert result.summary().label.tolist() == list(described) == ["OFUL", "oful", "Always"]
    assert result.summary().policy.tolist() == ["oful", "oful", "Always"]
    assert described["OFUL"] == described["oful"]
    assert (described["oful"]["title"], described["oful"]["look"]) == ("OFUL", "black :")
    assert naming(jb.make_policy("master", base="oful")) == naming(jb.MasterOFUL())
    assert described["oful"]["columns"]["ridge"] == "ridge"
    looks = View(result.analysis).looks
    assert looks["OFUL"]["color"] != looks["oful"]["color"] == "#000000"
    assert looks["OFUL"]["linestyle"] == looks["oful"]["linestyle"] == ":"


def test_a_caveat_and_a_look_come_from_the_declaration_and_not_the_name(tmp_path):
    old = jb.load(STORED / "wrapped.v2")
    wrapper, uniform = old.analysis.policies.items()
    swapped = {wrapper[0]: uniform[1], uniform[0]: wrapper[1]}
    result = jb.Result(old.data.assign_attrs(policies=json.dumps(swapped)))
    page = html.unescape(result.report(tmp_path).read_text(encoding="utf-8"))
    (line,) = (line for line in page.splitlines() if "judges its base" in line)
    assert line.startswith("<p>uniform, weighted:")
    assert View(result.analysis).looks[wrapper[0]]["color"] == "#888888"


TIRING = """
horizon = 300
trials = 4
environment = { kind = "tests.own:Tiring", fatigue = [0.001, 0.004] }
policy = [{ name = "lb-weight-ucb", gamma = [0.9, 0.99] }, { name = "uniform" }]
"""


@pytest.mark.slow
def test_a_world_without_an_oracle_runs_from_the_command_line_to_an_agent(tmp_path):
    (tmp_path / "tiring.toml").write_text(TIRING, encoding="utf-8")
    shown = command("run", tmp_path / "tiring.toml", "--out", out := tmp_path / "out").stdout
    assert "Reward per round" in shown
    assert not {"regret", "nan"} & set(re.findall("[a-z]+", shown.lower()))
    assert "with an oracle" in command("scaling", out, status=2).stderr
    result = jb.load(out)
    assert "regret" not in result.data
    best = result.best().iloc[0]
    np.testing.assert_allclose(
        result.data.cumulative_reward[best.config, 1::2, -1].mean() / 300, best.reward_mean, 1e-5
    )
    agent = jb.Agent.from_result(result, best.config)
    agent.select(np.eye(3))
    for _ in range(2):
        agent.update([1, 0, 0], 1)
    weight, ridge = 1 + best.gamma, result.summary().ridge[best.config]
    np.testing.assert_allclose(agent.estimate, [weight / (ridge + weight), 0, 0], rtol=1e-5)
