from pathlib import Path

import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.experiments import reading
from tests.helpers import final, simulate
from tests.own import Brownian

LB = "lb-weight-ucb"


def of(name="horizon", power=0.5, **rest):
    return {"of": name, "power": power, **rest}


def read(world=None, policy="oful", horizon=(100, 400)):
    table = {"horizon": horizon, "environment": world or {}, "policy": policy}
    return reading.from_table(table, Path())


def columns(experiment, *names):
    configs = experiment.each_config()
    rows = [experiment.scenarios[n].settings | variant.settings for _, n, variant in configs]
    return sorted(tuple(row[name] for name in names) for row in rows)


@pytest.mark.parametrize(
    ("world", "column", "values"),
    [
        ({"radius": of(power=-0.5)}, "radius", [0.1, 0.05]),
        ({"noise": of(power=-1, times=200)}, "noise", [2, 0.5]),
        ({"dim": of(times=0.26)}, "dim", [3, 5]),
        ({"delay": of(times=0.26)}, "delay", [3, 5]),
        ({"arms": {"count": of(times=0.26)}}, "arm_count", [3, 5]),
        ({"drift": {"kind": "piecewise", "changes": of(times=0.26)}}, "changes", [3, 5]),
        ({"kind": Brownian, "speed": of(power=-0.5)}, "world_speed", [0.1, 0.05]),
        ({"data": {"kind": "table", "path": np.eye(400, 2)}, "batch": of()}, "batch", [10, 20]),
    ],
)
def test_any_setting_of_a_world_follows_the_horizon(world, column, values):
    assert columns(read(world), "horizon", column) == list(zip((100, 400), values, strict=True))


@pytest.mark.parametrize(
    ("world", "column"),
    [
        ({"arms": {"count": of(times=[0.5, 1.5])}}, "arm_count"),
        ({"delay": of(times=[0.5, 1.5])}, "delay"),
        ({"kind": Brownian, "delay": of(times=[0.5, 1.5])}, "delay"),
    ],
)
def test_the_numbers_of_a_rule_are_swept_and_never_rounded(world, column):
    experiment = read(world, horizon=100)
    assert experiment.swept["environment"] == [f"{column}_times"]
    assert columns(experiment, f"{column}_times", column) == [(0.5, 5), (1.5, 15)]


@pytest.mark.parametrize(
    ("policy", "column", "values"),
    [
        ({"name": LB, "gamma": of()}, "gamma", [0.9, 0.95]),
        ({"name": jb.LBWeightUCB, "ridge": of()}, "ridge", [10, 20]),
        ({"name": "sw-ucb", "window": of(times=0.26)}, "window", [3, 5]),
        ({"name": "restart", "base": {"name": LB, "gamma": of()}}, "gamma", [0.9, 0.95]),
        ({"name": "restart", "base": LB, "gamma": of()}, "gamma", [0.9, 0.95]),
        ({"name": LB, "assume": {"path_length": of()}}, "assumed_path_length", [10, 20]),
    ],
)
def test_any_setting_of_a_policy_follows_the_horizon(policy, column, values):
    found = columns(read(policy=policy), "horizon", column)
    assert found == list(zip((100, 400), values, strict=True))


def test_a_policy_follows_the_world_and_the_horizon_at_once():
    world = {"drift": {"path_length": [1, 4]}, "radius": [1, 2]}
    experiment = read(world, {"name": "sw-ucb", "window": of(times=of("path_length", -0.5))})
    found = set(columns(experiment, "horizon", "path_length", "window"))
    assert found == {(100, 1, 10), (100, 4, 5), (400, 1, 20), (400, 4, 10)}
    assert (len(experiment.entries), experiment.configs) == (4, 8)  # the radii share a grid


@pytest.mark.parametrize(
    ("world", "setting", "message"),
    [
        ({}, {"gamma": of("horizn")}, r"gamma.of = 'horizn' cannot be .* Did you mean 'horizon'"),
        ({}, {"gamma": of("path_length")}, "'path_length' cannot be followed here"),
        ({}, {"gamma": of(times=0.1)}, r"memory 1/\(1 - γ\) of 1 at horizon = 100"),
        ({}, {"gamma": {"power": 1}}, "gamma.of is required"),
        ({}, {"gamma": of(tims=1)}, "gamma.tims is not a key"),
        ({}, {"ridge": of(times=-1)}, "ridge = -10.0 must be"),
        ({"drift": {"turns": 0}}, {"ridge": of("turns", -1)}, "no finite number at turns = 0"),
        ({"noise": of("radius")}, {}, "environment.noise.of = 'radius' .* Allowed: horizon"),
    ],
)
def test_a_bad_rule_is_named(world, setting, message):
    with pytest.raises(jb.InputError, match=message):
        read(world, {"name": LB, **setting})


@pytest.mark.slow
def test_a_rule_plays_as_its_numbers_do_and_gives_its_agent(tmp_path):
    world, options = {"radius": [4, 2], "noise": [1, 2]}, {"horizon": 50, "trials": 2, "workers": 1}
    rule = {"name": LB, "gamma": of("radius", 1, times=[2, 4]), "ridge": of("noise", 1)}
    result = simulate(world, rule, out=tmp_path, **options)
    plain = simulate(
        world, {"name": LB, "gamma": [3 / 4, 7 / 8, 15 / 16], "ridge": [1, 2]}, **options
    )
    keys = ["radius", "noise", "gamma", "ridge"]
    twins = result.summary().merge(plain.summary().reset_index(), on=keys, how="left")["index"]
    np.testing.assert_array_equal(final(result), final(plain)[twins])
    assert result.analysis.policy_axes == {LB: ["gamma_times"]}
    assert len(result.best()) == 4
    arms = np.tile(np.eye(2), (25, 1))
    agents = jb.Agent.from_result(result, 0), jb.Agent.from_result(plain, int(twins[0]))
    for agent in agents:
        for _ in range(3):
            agent.update(arms[agent.select(arms)], 1)
    np.testing.assert_array_equal(*(agent.estimate for agent in agents))
