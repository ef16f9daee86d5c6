"""Where tuning, the worst case, rows of `best()` and scaling meet."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import jaxbandits as jb
from jaxbandits.analysis.statistics.minimax import Trials, percentiles
from jaxbandits.cli.commands import app
from jaxbandits.errors import InputError
from jaxbandits.experiments import reading
from jaxbandits.store import files
from jaxbandits.store.folder import Folder
from jaxbandits.studies.worst_case.question import Labels, Question

NAME = "lb-weight-ucb"
WORLDS = [{"label": "loud"}, {"label": "quiet", "noise": 0.01}]
LABELS = ["=a", "1", "NA"]
RULE = {"of": "horizon", "power": 0.5, "times": [1, 2]}


@pytest.fixture(scope="module")
def best():
    policies = [{"name": NAME, "gamma": [0.5, 0.9]}, {"name": NAME, "label": "rule", "gamma": RULE}]
    policies += [{"name": NAME, "label": label, "gamma": 0.9} for label in LABELS]
    return jb.simulate(WORLDS, policies, horizon=50, trials=2, workers=1, progress=False).best()


def read(policies, worlds=WORLDS):
    return reading.from_table({"horizon": 50, "environment": worlds, "policy": policies}, Path())


def test_a_row_keeps_its_title_and_can_meet_another_of_its_name(best):
    first, second = (row for _, row in best[best.label == NAME].iterrows())
    result = jb.simulate(WORLDS, first, horizon=50, trials=2, workers=1, progress=False)
    assert "LB-WeightUCB" in result.latex()
    question = Question.read({"horizon": 50, "policy": [first, second]}, Path(), 1, 0)
    assert [each["gamma"] for each in question.table["policy"]] == [first.gamma, second.gamma]
    assert len({entry.label for entry in read(question.table["policy"]).entries}) == 2


def test_the_worst_case_of_a_tuned_file_keeps_the_title():
    winners = [{"name": NAME, "label": NAME, "worlds": [world["label"]]} for world in WORLDS]
    table = {"horizon": 50, "environment": WORLDS, "policy": winners}
    question = Question.read(table, Path(), 1, 0, Labels("quiet", None, None))
    assert "label" not in question.table["policy"][0]


@pytest.mark.parametrize("label", LABELS)
def test_a_label_survives_best_csv(best, label, tmp_path):
    files.write(tmp_path / "best.csv", files.csv(best[best.label == label]))
    rows = pd.read_csv(tmp_path / "best.csv")
    assert [entry.label for entry in read(rows).entries] == [label, label]
    assert [entry.label for entry in read(rows.iloc[0]).entries] == [label]


def test_an_agent_asks_for_a_value_in_place_of_a_rule(best):
    row = best[best.label == "rule"].iloc[0]
    with pytest.raises(InputError, match="gamma follows horizon, which only an experiment"):
        jb.Agent(row, dim=2)
    assert jb.make_policy(row, gamma=0.9) == jb.LBWeightUCB(gamma=0.9)


@pytest.mark.parametrize(
    ("drift", "leader"),
    [({"path_length": 1}, "path_length"), ({"kind": "lower-bound", "budget": 2}, "drift_budget")],
)
def test_a_policy_cannot_follow_the_drift_that_the_search_replaces(drift, leader):
    policy = {"name": NAME, "gamma": {"of": "horizon", "times": {"of": leader}}}
    table = {"horizon": 50, "environment": {"drift": drift}, "policy": [policy]}
    with pytest.raises(InputError, match=f"gamma follows {leader}, a setting of the drift"):
        Question.read(table, Path(), 1, 0)


def test_no_run_deletes_the_worst_path_that_it_plays(tmp_path):
    (path,) = Folder(tmp_path).write_tables({"path": pd.DataFrame({"theta_1": np.ones(50)})})
    file = tmp_path / "worst.toml"
    file.write_text('policy = "oful"\nenvironment.drift = { kind = "file", path = "path.csv" }\n')
    outcome = CliRunner().invoke(app, ["run", str(file), "--out", str(tmp_path), "--replace"])
    assert "would delete it" in str(outcome.exception)
    for study in (jb.simulate, jb.tune):
        with pytest.raises(InputError, match="would delete it"):
            study([{"drift": {"kind": "file", "path": path}}], "oful", out=tmp_path, replace=True)
    assert path.is_file()


@pytest.mark.parametrize("count", [2, 3, 4])
def test_an_interval_from_few_trials_covers_the_truth(count):
    trials, samples = Trials(count, False), np.random.default_rng(0).normal(size=(500, 1, 1, count))
    low, high = percentiles(np.stack([trials.resample(each) for each in samples]), count)
    assert 0.92 < np.mean((low < 0) & (high > 0)) < 0.98
