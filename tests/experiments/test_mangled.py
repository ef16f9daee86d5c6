"""No mistake in an experiment file gives anything but an `InputError`."""

import copy
import datetime
import math
import tomllib
import warnings
from contextlib import suppress

import pytest
from hypothesis import given, settings, strategies as st

import jaxbandits as jb
from jaxbandits.experiments import reading
from jaxbandits.plan.grids import find_grids

SIMULATED = """
horizon = [20, 30]
trials = 2
seed = 1
dtype = "auto"
checkpoints = 4
record = ["action"]
scaling = { worst = ["radius"], tune = "gamma", along = "horizon" }

[[environment]]
label = "a"
reward = "student"
degrees = 3
noise = 1
radius = { from = 1, to = 2, count = 2, scale = "log" }
delay = 1
batch = 2
arms = { kind = "cube", count = 4, fresh = true }
drift = { kind = "walk", path_length = { of = "horizon", power = 0.5, times = 1 } }

[[environment]]
label = "b"
horizon = 9
link = "logistic"
dim = 2
reward = { kind = "tests.own:Laplace", width = 1 }
arms = { kind = "file", path = "arms.csv" }
drift = { kind = "piecewise", at = [3, 5] }

[[environment]]
kind = "tests.own:Brownian"
count = 2

[[policy]]
name = "restart"
label = "mine"
worlds = ["a", "b*"]
period = [5, 9]
base = { name = "tests.own:Greedy", epsilon = 0.2 }

[[policy]]
name = "lb-weight-ucb"
gamma = { from = 0.9, to = 0.99, count = 2, scale = "discount" }
assume = { noise = { times = 2 }, radius = 1 }
ridge = { of = "horizon", power = 0, times = { of = "horizon", power = 0.1 } }
"""
ON_DATA = """
[environment]
link = "identity"
delay = 1
data = { kind = "logged", path = "log.csv", action = "a", reward = "r", propensity = 3, features = ["x"] }

[[policy]]
name = "sw-ucb"
window = 3
"""  # noqa: E501

ODD = [
    *(0, -1, 1, 2.5, 10**400, 1e308, 1e-320, math.inf, math.nan, True),
    *("", " ", "x", ":", "a:b", "os:path", "\0", ".", "γ", "file", "restart", "tests.own:Cloud"),
    *([], [[]], [1, "x"], [[1, 2], [3]], [{}], [math.inf], [10**400], ["x"], [True]),
    *({}, {"from": 1}, {"kind": 1}, {"kind": []}, {"kind": {}}, {"name": []}, {"times": []}),
    *({"from": 0, "to": 1e308, "count": 3}, {"of": "horizon", "times": 1e308, "power": 10}),
    *(datetime.date(2020, 1, 1), datetime.time(1, 2)),
]
KEYS = [
    "kind",
    "name",
    "label",
    "path",
    "base",
    "data",
    "link",
    "worlds",
    "horizon",
    "from",
    "assume",
    "gamma",
    "reward",
    "drift",
]


def places(node, path=()):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield (*path, key)
        if isinstance(child, dict | list):
            yield from places(child, (*path, key))


def mangled(table, path, how, value):
    table = node = copy.deepcopy(table)
    for key in path[:-1]:
        node = node[key]
    if how == "replace":
        node[path[-1]] = copy.deepcopy(value)
    elif how == "wrap":
        node[path[-1]] = [node[path[-1]]]
    elif how == "delete" or isinstance(node, list):
        del node[path[-1]]
    else:
        node[how] = copy.deepcopy(value)
    return table


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mangled")
    (folder / "arms.csv").write_text("1,0\n0,1\n")
    (folder / "log.csv").write_text(
        "x,a,r,p\n" + "".join(f"{i},{i % 2},{i % 3},0.5\n" for i in range(40))
    )
    return folder


def attempt(read):
    with suppress(jb.InputError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return read()
    return None


@pytest.mark.parametrize("text", [SIMULATED, ON_DATA], ids=["simulated", "on data"])
def test_the_files_are_sound_before_they_are_mangled(text, folder):
    assert find_grids(reading.from_table(tomllib.loads(text), folder))


@settings(max_examples=400)
@given(st.data())
def test_mangled_tables(folder, data):
    table = tomllib.loads(data.draw(st.sampled_from([SIMULATED, ON_DATA])))
    for _ in range(data.draw(st.integers(1, 3))):
        if paths := list(places(table)):
            how = st.sampled_from(["replace"] * 14 + ["wrap", "delete"] * 3 + KEYS)
            choices = st.sampled_from(paths), how, st.sampled_from(ODD)
            table = mangled(table, *map(data.draw, choices))
    experiment = attempt(lambda: reading.from_table(table, folder))
    assert experiment is None or experiment.configs > 0


@settings(max_examples=100)
@given(st.integers(0, len(SIMULATED)), st.integers(0, 30), st.binary(max_size=3))
def test_mangled_bytes(folder, start, length, inserted):
    raw = SIMULATED.encode()
    (folder / "e.toml").write_bytes(raw[:start] + inserted + raw[start + length :])
    experiment = attempt(lambda: reading.from_file(folder / "e.toml"))
    assert experiment is None or experiment.configs > 0
