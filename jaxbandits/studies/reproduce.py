"""The paper's experiments: its figures, the final regrets, and which of its claims hold."""

import dataclasses
from collections import defaultdict
from concurrent.futures import Executor
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from jaxbandits.analysis.figures import palette, plots, style
from jaxbandits.analysis.figures.saving import Figures
from jaxbandits.analysis.statistics.inference import Floats, interval
from jaxbandits.analysis.statistics.regret import Analysis
from jaxbandits.experiments import presets, reading
from jaxbandits.experiments.simulate import run_into
from jaxbandits.plan.chunk import compute
from jaxbandits.run.job import Job
from jaxbandits.store.folder import Folder, check_study
from jaxbandits.studies import claims

_TIMINGS = 7


@dataclasses.dataclass(frozen=True)
class Reproduction:
    regrets: pd.DataFrame
    claims: pd.DataFrame
    warnings: list[Warning]


def reproduce(out: Path, trials: int, executor: Executor, replace: bool) -> Reproduction:
    """`out` gets the figures and tables, and an ordinary output folder for each experiment."""
    folders = {name: Folder(out / name) for name in ("linear", "logistic")}
    experiments = {
        name: reading.from_file(presets.files()[f"paper-{name}"], trials=trials) for name in folders
    }
    check_study(out, [(folders[name], experiments[name].description) for name in folders], replace)
    jobs = {name: Job(experiments[name], executor, folders[name].path) for name in folders}
    linear, logistic = (run_into(jobs[name], out / name, replace).analysis for name in jobs)
    seconds = _time_alone(jobs["linear"], linear)

    figures = Figures(
        figure1a=plots.curves(linear),
        figure1b=_timing_figure(linear, seconds),
        figure2a=plots.curves(logistic, [0]),
        figure2b=plots.curves(logistic, [1]),
    )
    study = Folder(out)
    study.ledger.write_all(out, figures.files())
    judged = claims.linear(_regrets(linear, 0), seconds)
    judged += claims.logistic(_regrets(logistic, 0), _regrets(logistic, 1))
    outcome = Reproduction(
        regrets=pd.concat([linear.summary, logistic.summary], ignore_index=True),
        claims=pd.DataFrame(judged),
        warnings=linear.warnings() + logistic.warnings(),
    )
    times = pd.DataFrame(
        {"label": list(seconds), "seconds_per_run": [times.mean() for times in seconds.values()]}
    )
    study.write_tables({"summary": outcome.regrets, "claims": outcome.claims, "timings": times})
    return outcome


def _regrets(analysis: Analysis, environment: int) -> dict[str, Floats]:
    return {label: analysis.sample(environment, label) for label in analysis.picks[environment]}


def _time_alone(job: Job, analysis: Analysis) -> dict[str, Floats]:
    """Seconds for one run, by label: a batch of all trials, less compilation, over their number.
    Nothing else runs meanwhile, and the policies take turns so that all meet the same machine."""
    seconds: dict[str, Floats] = defaultdict(lambda: np.zeros(_TIMINGS))
    tasks = sorted(job.tasks(), key=lambda task: int(task.configs[0]))
    for repeat in range(_TIMINGS):
        for task in tasks:
            part = job.executor.submit(compute, task.chunk).result()
            label = analysis.summary["label"][task.configs[0]]
            seconds[label][repeat] += part.run_seconds / job.experiment.trials
    return dict(seconds)


def _timing_figure(analysis: Analysis, seconds: dict[str, Floats]) -> Figure:
    figure, (axes,) = style.panels(1)
    looks = palette.looks(analysis.policies)
    mean, _, _, high = interval(1000 * np.stack(list(seconds.values())))
    colours = [looks[label]["color"] for label in seconds]
    titles = [analysis.titles[label] for label in seconds]
    bars = axes.barh(titles, mean, xerr=high - mean, color=colours, ecolor="#555555", height=0.65)
    axes.bar_label(bars, fmt="%.2f", padding=4, fontsize=9)
    axes.set(xlabel="Milliseconds per run", xmargin=0.15)
    axes.set_title("Each policy alone, compilation excluded", fontsize=10)
    axes.grid(False, axis="y")
    axes.invert_yaxis()
    return figure
