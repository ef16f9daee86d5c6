"""What a job says while it runs, by a clock that is made up."""

import itertools

import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.run import pilot, progress
from jaxbandits.run.forecast import Forecast
from tests.helpers import simulate

COMPILING, ESTIMATE = "Compiling, and timing the first rounds", "Estimated time"


def said(looks, monkeypatch, capsys):
    """The first words that are printed at each look: (seconds, rounds of 1,000, estimate)."""
    now, estimate, lines = 0.0, None, []
    monkeypatch.setattr(progress, "monotonic", lambda: now)
    shown = progress.Progress(1000, 0, lambda: estimate and Forecast({"a": 0}, estimate, 1, [], []))
    for now, rounds, estimate in looks:  # noqa: B007 (the two functions above read them)
        shown.advance(rounds)
        lines.append(capsys.readouterr().err.partition(":")[0].strip())
    shown.close()
    return [*lines, "100% of 1.00k rounds" in capsys.readouterr().err]


@pytest.mark.parametrize(
    ("looks", "expected"),
    [
        ([(0.3, 0, None), (0.6, 10, 50), (0.99, 990, 50)], ["", "", "", False]),
        ([(0.5, 0, None), (1.1, 1000, 0.2)], ["", "", False]),
        (
            [(1, 0, None), (2, 0, None), (3, 1, 0.2), (3.2, 999, 0.2)],
            [COMPILING, "", "", "", False],
        ),
        ([(0.5, 5, 100), (1, 5, 100), (100, 990, 100)], ["", ESTIMATE, "", True]),
        ([(1, 0, None), (5, 1, 100), (100, 999, 100)], [COMPILING, ESTIMATE, "", True]),
        ([(1, 5, 0.2), (2, 5, 0.2), (100, 990, 0.2)], ["", ESTIMATE, "", True]),
    ],
    ids=["short", "just over", "slow to compile", "long", "both", "longer than foretold"],
)
def test_only_a_wait_is_reported(looks, expected, monkeypatch, capsys):
    assert said(looks, monkeypatch, capsys) == expected


def test_a_short_run_says_nothing_and_plays_each_round_once(monkeypatch, capsys, computed):
    monkeypatch.setattr(progress, "monotonic", lambda: 0)
    monkeypatch.setattr(pilot, "_ALWAYS_FINISHED", np.inf)  # however busy this machine is
    result = jb.simulate({}, ["oful", "uniform"], horizon=2000, trials=4000)
    assert sum(chunk.rounds for chunk in computed) == 2 * 2000 * 4000
    assert capsys.readouterr().err == ""
    expected = simulate({}, ["oful", "uniform"], horizon=2000, trials=4000)
    np.testing.assert_array_equal(result.data.regret, expected.data.regret)


def test_a_long_run_begins_its_pilots_chunk_again_first(monkeypatch, capsys, computed):
    monkeypatch.setattr(progress, "monotonic", itertools.count().__next__)
    monkeypatch.setattr(pilot, "measure", lambda *_: pilot.Timing(0, 3600))
    jb.simulate({}, "uniform", horizon=2000, trials=4000, workers=1)
    assert np.concatenate([chunk.trials for chunk in computed]).tolist() == list(range(4000))
    printed = capsys.readouterr().err
    assert "Estimated time: about 4 hours with 1 worker\n" in printed
    assert "100% of 8.00M rounds" in printed
