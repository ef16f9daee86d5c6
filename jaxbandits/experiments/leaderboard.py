"""Many policies in many worlds, each against the fixed γ that was best in hindsight."""

import dataclasses
import tomllib
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxbandits.analysis import standings
from jaxbandits.engine.experiment import Experiment
from jaxbandits.engine.job import Job
from jaxbandits.experiments import reading
from jaxbandits.experiments.policy_table import settings_for
from jaxbandits.experiments.simulate import run_into
from jaxbandits.store import files
from jaxbandits.store.folder import Folder, check_study

_YARDSTICK = "fixed gamma: "


@dataclasses.dataclass(frozen=True)
class Leaderboard:
    rows: pd.DataFrame
    """One for each world, exploration and policy."""
    warnings: list[str]


def experiments(trials: int, seed: int) -> dict[tuple[str, str], Experiment]:
    """By family of rewards and world."""
    study = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    horizon, exploring = study.pop("horizon"), {"exploration": study.pop("exploration")}
    gammas = {"from": 0.8, "to": 1 - 1 / horizon, "count": 16, "scale": "discount"}
    found = {}
    for family, part in study.items():
        labels = [
            "".join([one["name"], *(f", {k} = {v}" for k, v in one.items() if k != "name")])
            for one in part["policies"]
        ]
        policies: list[dict[str, Any]] = [
            one | {"label": label} for one, label in zip(part["policies"], labels, strict=True)
        ]
        policies += [
            {"name": name, "label": _YARDSTICK + name, "gamma": gammas}
            for name in part["yardstick"]
        ]
        policies = [
            one | exploring if "exploration" in settings_for(one["name"]) else one
            for one in policies
        ]
        for world, environment in part["worlds"].items():
            table = {"environment": environment, "policy": policies, "horizon": horizon}
            found[family, world] = reading.from_table(
                table | {"trials": trials, "seed": seed}, Path()
            )
    return found


def leaderboard(
    out: Path, trials: int, seed: int, executor: Executor, replace: bool
) -> Leaderboard:
    """`out` gets the table and its figure, and an ordinary output folder for each world."""
    planned = experiments(trials, seed)
    folders = {key: Folder(out / "-".join(" ".join(key).split())) for key in planned}
    check_study(out, [(folders[key], planned[key].description) for key in planned], replace)
    tables, warnings = [], []
    for (family, world), experiment in planned.items():
        folder = folders[family, world]
        analysis = run_into(Job(experiment, executor, folder.path), folder.path, replace).analysis
        is_yardstick = np.asarray(analysis.summary["label"].str.startswith(_YARDSTICK))
        table = standings.against_hindsight(analysis, is_yardstick)
        tables.append(table.assign(family=family, world=world)[["family", "world", *table.columns]])
        warnings += [f"{world}: {warning}" for warning in analysis.warnings()]
    rows = pd.concat(tables, ignore_index=True)
    files.write_csv(out / "leaderboard.csv", rows)
    standings.draw(rows).save(out)
    return Leaderboard(rows, warnings)
