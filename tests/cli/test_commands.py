import json
import sys
import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from jaxbandits.cli import main
from tests import helpers
from tests.helpers import NAMES


@pytest.fixture
def command(monkeypatch, capsys):
    """As `helpers.command`, but in this process, which has imported everything already."""
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", "")
    monkeypatch.setattr(warnings, "formatwarning", warnings.formatwarning)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def command(*arguments, status=0, cwd="."):
        monkeypatch.chdir(cwd)
        monkeypatch.setattr(sys, "argv", ["jaxbandits", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_:
            main()
        stdout, stderr = capsys.readouterr()
        assert exit_.value.code == status, stderr
        return SimpleNamespace(stdout=stdout, stderr=stderr)

    return command


@pytest.mark.slow
def test_init_then_run_then_plot(tmp_path):
    command = helpers.command
    command("init", cwd=tmp_path)
    assert "exists already" in command("init", cwd=tmp_path, status=2).stderr
    file = tmp_path / "experiment.toml"
    file.write_text(file.read_text("utf-8").replace("horizon = 6000", "horizon = 200"), "utf-8")

    done = command("run", file, "--out", tmp_path / "out")
    assert "regret_mean" in done.stdout
    assert "100%" not in done.stdout
    assert "rounds |" not in done.stderr  # they take milliseconds
    assert "\x1b" not in done.stdout + done.stderr
    assert len(pd.read_csv(tmp_path / "out/summary.csv")) == 18

    figure = tmp_path / "out/figures/regret_by_gamma.png"
    figure.unlink()
    assert str(figure) in command("plot", tmp_path / "out").stdout
    assert figure.exists()


def test_list_names_every_policy(command):
    printed = command("list").stdout.split()
    assert {*NAMES, "piecewise", "poisson", "gamma-path-length"} <= set(printed)


def test_a_dry_run_counts_and_writes_nothing(tmp_path):
    printed = helpers.command(
        "run", "gamma-path-length", "--dry-run", "--out", tmp_path / "out"
    ).stdout
    counts = dict(line.split(maxsplit=1) for line in printed.splitlines())
    assert (counts["runs"], counts["rounds"]) == ("204,800", "1,228,800,000")
    assert counts["compilations"] == "1"
    assert {"memory", "output", "time"} <= set(counts)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("content", "options", "messages"),
    [
        ('horizn = 5\n[[policy]]\nname = "oful"\nridge = 0', [], ["'horizon'?", "ridge = 0"]),
        ("horizon = ", [], ["not valid TOML"]),
        ("", ["--shard", "0/3"], ["--shard 0/3"]),
        ('horizon = 5\n[[policy]]\nname = "oful"', ["--workers", "0"], ["workers = 0"]),
    ],
)
def test_bad_input_exits_2_before_any_work(command, tmp_path, content, options, messages):
    (tmp_path / "e.toml").write_text(content)
    done = command("run", "e.toml", "--out", "out", *options, cwd=tmp_path, status=2)
    assert all(message in done.stderr for message in messages)
    assert not done.stdout
    assert not (tmp_path / "out").exists()


def test_one_init_and_one_run_lead_from_a_csv_to_a_recommended_gamma(command, tmp_path):
    rng = np.random.default_rng(0)
    leader = np.arange(1000) // 100 % 2
    table = pd.DataFrame(rng.normal(np.eye(2)[leader], 0.3), columns=["=a", "<b>"])
    table.insert(0, "Day", pd.date_range("2020-01-01", periods=1000))
    table.to_csv(tmp_path / "mine.csv", sep=";", decimal=",")

    assert (
        "time is 'Day'" in command("init", "in/e.toml", "--data", "mine.csv", cwd=tmp_path).stdout
    )
    printed = " ".join(command("run", "in/e.toml", "--out", "out", cwd=tmp_path).stdout.split())
    best = pd.read_csv(tmp_path / "out/best.csv").iloc[0]
    assert best.gamma_low <= best.gamma <= best.gamma_high < 0.99
    assert 0 < best.gain_low < 0.5 < best.gain_high  # an oracle gains 0.5
    assert f"Recommended: gamma = {best.gamma} (" in printed
    assert "blocks of time" in printed
    for setting in ("gamma", "ridge", "exploration"):
        assert (tmp_path / f"out/figures/reward_by_{setting}.png").exists()
    assert "<b>" not in (tmp_path / "out/report.html").read_text("utf-8")
    assert "simulated worlds" in command("scaling", "out", cwd=tmp_path, status=2).stderr


def test_a_preset_brings_its_data_and_overwrites_none(command, tmp_path):
    command("init", "--preset", "flights", cwd=tmp_path)
    assert len(pd.read_csv(tmp_path / "flights.csv")) == 6137
    (tmp_path / "flights.csv").write_text("mine")
    command("init", "other.toml", "--preset", "flights", cwd=tmp_path, status=2)
    assert (tmp_path / "flights.csv").read_text() == "mine"


def test_the_flag_overrides_the_files_back_end(command, tmp_path):
    (tmp_path / "e.toml").write_text('horizon = 5\nbackend = "xla"\n[[policy]]\nname = "uniform"')
    command("run", "e.toml", "--out", "out", "--shard", "1/1", "--backend", "kernel", cwd=tmp_path)
    (part,) = (tmp_path / "out/parts").iterdir()
    assert json.loads(np.load(part)["about"].item())["backend"] == "kernel"
