"""The estimate of time, from laps and timings that are made up. Nothing here is timed."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.backends.devices import Machine
from jaxbandits.experiments import reading
from jaxbandits.kernel.runtime import Monitor
from jaxbandits.run import pilot
from jaxbandits.run.job import Job


@pytest.mark.parametrize(
    ("history", "by_round", "by_row"),
    [(0, 1e-4, 0), (100_000, 1e-6, 1e-7), (100_000, 1e-4, 1e-9), (2000, 1e-4, 1e-6)],
)
def test_the_first_laps_foretell_the_whole(history, by_round, by_row):
    """The clock is noisy, and a round reads whole pages of 1,563 or of 134 rows."""
    horizon, page, rng = 100_000, {100_000: 1563}.get(history, 134), np.random.default_rng(0)
    rows = np.minimum((np.arange(horizon) // page + 1) * page, history)
    clock = 0.3 + np.cumsum(np.tile(by_round + by_row * rows, 3))
    laps, now = pilot.Laps(horizon, history), 0.31
    laps.vectors = 3
    while not laps.suffice():
        laps.add(int(np.searchsorted(clock, now)), now + rng.uniform(0, 2e-3))
        now += 0.01
    assert now < clock[-1] / 10
    assert laps.estimated_seconds() == pytest.approx(clock[-1], rel=0.25)


def job(threads, environment, policy, **options):
    table = {"environment": environment, "policy": policy, "horizon": 10_000} | options
    return Job(
        reading.from_table(table, Path()), threads, None, machine=Machine("cpu", 2**34, 1, 2)
    )


@pytest.mark.parametrize(
    ("environment", "policy", "helps"),
    [
        ({"reward": "bernoulli", "arms": {"fresh": True}}, "log-ucb1", "refit_every"),
        ({"dim": 30}, "lb-weight-ucb", "ridge_schedule"),
        ({"dim": 30}, "restart-ucb", "ridge_schedule"),
        ({"dim": 30}, "sw-ucb", None),
    ],
)
def test_a_long_job_names_its_cause_and_what_helps(environment, policy, helps, monkeypatch):
    def measure(chunk, monitor):
        is_uniform = not vars(chunk.policies.model)
        return pilot.Timing(1, chunk.rounds * (1e-5 if is_uniform else 1e-3))

    monkeypatch.setattr(pilot, "measure", measure)
    with ThreadPoolExecutor(8) as threads:
        planned = job(threads, environment, ["uniform", policy], trials=4096)
        ahead = planned.forecast(planned.tasks())
    text = ahead.describe(ahead.run_seconds)
    assert text.startswith(f"about 6 hours with 2 workers\n99% of the time goes to {policy}: 4,096")
    assert [key for key in ("refit_every", "ridge_schedule") if key in text] == [helps] * bool(
        helps
    )


def test_a_pilot_plays_only_the_beginning_of_a_long_chunk(monkeypatch):
    laps, estimated_seconds = [], pilot.Laps.estimated_seconds
    monkeypatch.setattr(
        pilot.Laps, "estimated_seconds", lambda self: laps.append(self) or estimated_seconds(self)
    )
    monkeypatch.setattr(pilot, "_LONGEST", 0.05)
    with ThreadPoolExecutor(1) as threads:
        policy = {"name": "lb-weight-ucb", "gamma": 0.9}
        task = job(threads, {"drift": "none"}, policy, horizon=10**8).tasks()[0]
    assert pilot.measure(task.chunk, Monitor()).run_seconds > laps[-1].seconds[-1]
    assert 0 < laps[-1].rounds[-1] < 10**8


def test_a_program_on_xla_is_named_and_not_timed():
    with ThreadPoolExecutor(1) as threads:
        planned = job(threads, {}, "oful", horizon=10**8, backend="xla")
        ahead = planned.forecast(planned.tasks())
    assert ahead.describe(0) == "unknown for oful on XLA, until its first chunk has finished"


def test_what_the_estimate_compiled_is_counted_once_in_the_results(monkeypatch, computed):
    monkeypatch.setattr(pilot, "measure", lambda *_: pilot.Timing(10_000, 0))
    result = jb.simulate({}, ["oful", "uniform"], horizon=2000, trials=4000)
    assert len(computed) > 2
    assert result.data.attrs["compile_seconds"] // 10_000 == 2


def test_a_process_without_standard_error_runs_without_progress(monkeypatch):
    monkeypatch.setattr("sys.stderr", None)
    assert jb.simulate({}, "uniform", horizon=5, trials=1).data.sizes["trial"] == 1


def test_any_false_value_turns_progress_off(capsys):
    jb.simulate({}, "uniform", horizon=5, trials=1, progress=None)
    assert capsys.readouterr().err == ""
