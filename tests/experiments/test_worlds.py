import numpy as np
import pytest

import jaxbandits as jb
from tests.helpers import final, simulate
from tests.own import Always, Greedy

TABLE = {"kind": "table", "path": np.random.default_rng(0).random((600, 2))}


def test_each_world_has_the_runs_that_it_has_alone():
    worlds = {"a": {"noise": [1, 2]}, "b": {"dim": 3, "horizon": 45}, "bc": {"radius": 2}}
    policies = [{"name": Always, "worlds": "b*"}, {"name": Greedy, "epsilon": [0, 1]}]
    tables = [table | {"label": label} for label, table in worlds.items()]
    result = simulate(tables, policies, horizon=30, trials=2, checkpoints=5)
    summary = result.summary()
    assert summary.world.tolist() == ["b", "bc", *"aaaabb", "bc", "bc"]
    assert summary.horizon.tolist() == [45, 30, *[30] * 4, 45, 45, 30, 30]
    for label, table in worlds.items():
        own = policies[1:] if label == "a" else [Always, policies[1]]
        alone = simulate(table, own, horizon=30, trials=2, checkpoints=5)
        assert (final(result)[summary.world == label] == final(alone)).all()


def test_worlds_on_data_keep_their_own_rows_and_can_go_live():
    other = TABLE | {"path": TABLE["path"][:550]}
    worlds = [{"label": "all", "data": TABLE}, {"label": "late", "data": other, "delay": 5}]
    result = simulate(worlds, {"name": "lb-weight-ucb", "gamma": 0.9}, trials=1)
    assert result.best().world.tolist() == ["all", "late"]
    assert result.summary().horizon.tolist() == [600, 550]
    assert jb.Agent.from_result(result, 1).select(np.eye(2)) in (0, 1)


def test_data_and_simulated_worlds_do_not_mix():
    with pytest.raises(jb.InputError, match="an experiment of its own"):
        simulate([{}, {"data": TABLE}], Always, horizon=9)
