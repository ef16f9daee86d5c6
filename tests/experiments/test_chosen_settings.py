"""Settings that were chosen for each world: shared labels, rows of `best`, and their file."""

import json
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxbandits as jb
from jaxbandits.backends import fingerprint
from jaxbandits.experiments import reading
from jaxbandits.experiments.writing import as_toml
from tests.helpers import final, simulate
from tests.own import Greedy

WORLDS = [{"label": "a*", "drift": {"turns": [1, 8]}}, {"label": "ab"}]


def read(*policies):
    return reading.from_table({"environment": WORLDS, "horizon": 50, "policy": policies}, Path())


def ours(worlds, **settings):
    return {"name": "lb-weight-ucb", "label": "Ours", "worlds": worlds} | settings


def test_worlds_are_picked_by_label_or_by_swept_value():
    def met(worlds):
        return read(ours(worlds), "uniform").entries[0].scenarios

    assert met("a*") == [0, 1]
    assert met("a?") == [0, 1, 2]
    assert met({"turns": 8}) == [1]
    assert met([{"world": "a*", "turns": 1.0}, "ab"]) == [0, 2]


@pytest.mark.parametrize(
    ("policies", "message"),
    [
        ([ours("a?"), ours("ab")], "only if their `worlds` have no environment in common"),
        ([ours({"turns": 3})], "no environment has turns = 3"),
        ([ours({"turn": 1})], "turn is no setting of a world. Did you mean 'turns'"),
        ([ours({"world": "c"})], "'c' is no label"),
        ([ours([3])], "must be a label"),
        ([ours(["ab", {"turns": 1}])], r"in the environment with world = 'a\*' and turns = 8"),
        ([pd.Series({"label": "oful"})], "must be one of best"),
        ([pd.DataFrame({"label": ["oful"]})], "must be that of best"),
        ([{"policy_table": "{"}], "is not as best"),
    ],
)
def test_mistakes(policies, message):
    with pytest.raises(jb.InputError, match=message):
        read(*policies)


@pytest.mark.slow
def test_a_label_may_stand_for_other_sweeps_and_policies_in_other_worlds():
    policies = [
        ours("a*", gamma=[0.5, 0.6], exploration=[0.1, 1]),
        ours("ab", name="sw-ucb", window=[2, 3]),
        {"name": "oful", "label": "Theirs"},
    ]
    result = simulate(WORLDS, policies, horizon=50, trials=4)
    best = result.best().query("label == 'Ours'")
    assert best.policy.tolist() == ["lb-weight-ucb", "lb-weight-ucb", "sw-ucb"]
    assert best.at_edge.iloc[2] == "window"
    assert len(result.differences()) == 3
    assert result.latex().count("Ours") == 1
    assert {"regret_by_gamma", "regret_by_window", "heatmap"} <= set(result.plot())
    assert f"'window': {best.window.iloc[2]:.0f}" in repr(
        jb.Agent.from_result(result, best.config.iloc[2])
    )
    alone = simulate({}, {"name": "sw-ucb", "window": [2, 3]}, horizon=50, trials=4)
    np.testing.assert_array_equal(final(result)[result.summary().policy == "sw-ucb"], final(alone))


@pytest.mark.slow
def test_a_row_of_best_is_its_policy():
    assumed = {"noise": {"times": [0.5, 2]}, "radius": 2}
    policies = [
        {"name": "lb-weight-ucb", "gamma": [0.8, 0.9], "ridge": 3, "assume": assumed},
        {"name": "restart", "base": {"name": Greedy, "epsilon": [0, 0.5]}, "period": 7},
        {"name": jb.SWUCB(exploration=0.2), "window": [5, 9]},
        {"name": Greedy(epsilon=0.3), "label": "mine"},
    ]
    result = simulate({}, policies, horizon=50, trials=4)
    best = result.best()
    rows = [best.iloc[0], dict(best.iloc[1]), [*best.itertuples()][2]]
    rows.append({**best.iloc[3], "name": policies[3]["name"]})
    again = simulate({}, rows, horizon=50, trials=4)
    np.testing.assert_array_equal(final(again), final(result)[best.config])
    assert again.best().label.tolist() == best.label.tolist()

    row = best.iloc[2]
    assert f"'window': {row.window:.0f}" in repr(jb.Agent(row, dim=2))
    assert jb.make_policy({**row, "window": 4}, ridge=2) == jb.SWUCB(
        exploration=0.2, window=4, ridge=2
    )
    with pytest.raises(jb.InputError, match="lacks its column window"):
        jb.make_policy(row.drop("window"))
    with pytest.raises(jb.InputError, match="an object of your own"):
        jb.make_policy(best.iloc[3])
    with pytest.raises(jb.InputError, match="one row of best"):
        jb.make_policy(best)
    about = json.loads(row.policy_table) | {"table": {"name": {"class": "absent:Mine"}}}
    with pytest.raises(jb.InputError, match="import absent first"):
        jb.make_policy({"policy_table": json.dumps(about)})


def test_a_written_table_reads_as_the_same_experiment(tmp_path):
    (tmp_path / "path.csv").write_text("1,0\n0,1\n")
    table = {
        "horizon": np.int64(2),
        "trials": None,
        "environment": [
            {"label": "'\"\n", "arms": np.eye(2), "noise": np.array([0.1, 1 / 3])},
            {"drift": {"kind": "file", "path": Path("path.csv")}},
        ],
        "policy": [
            {"name": jb.Restart(jb.OFUL(ridge=2), period=3), "exploration": 1e-9},
            {"name": "restart", "base": Greedy(epsilon=0.3)},
            jb.SWUCB(window=2),
            {"name": jb.LBWeightUCB, "gamma": None},
        ],
    }
    written = tomllib.loads(as_toml(table, tmp_path, tmp_path / "out"))
    assert written["folder"] == ".."
    (tmp_path / "out").mkdir()
    both = reading.from_table(table, tmp_path), reading.from_table(written, tmp_path / "out")
    before, after = (
        fingerprint.digest([(e.scenarios[n].environment, v.policy) for _, n, v in e.each_config()])
        for e in both
    )
    assert before == after

    class Local(Greedy): ...

    for policy, message in ((Local, "Local is not at the top"), (jb.Restart(Greedy()), "Restart")):
        with pytest.raises(jb.InputError, match=message):
            as_toml({"policy": [policy]}, tmp_path, tmp_path)
