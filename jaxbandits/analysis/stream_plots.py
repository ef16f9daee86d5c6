"""The figures of a run on a user's data."""

import itertools
from collections.abc import Callable

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from jaxbandits.analysis import plots, style
from jaxbandits.analysis.statistics import Floats
from jaxbandits.analysis.stream_statistics import StreamAnalysis
from jaxbandits.analysis.style import Figures, Scale


def draw(analysis: StreamAnalysis) -> Figures:
    figures = Figures()
    for axis in dict.fromkeys(itertools.chain(*analysis.policy_axes.values())):
        figures[f"reward_by_{axis}"] = _by_setting(analysis, axis)

    def gain(config: int) -> tuple[Floats, Floats]:
        blocks = analysis.rewards.shape[1]
        step = analysis.summary["horizon"][config] / blocks
        gains = step * np.cumsum(analysis.rewards[config] - analysis.fixed[config])
        return step * np.arange(1.0, blocks + 1), gains

    def regret(config: int) -> tuple[Floats, Floats]:
        one = analysis.data.isel(config=config)
        return one["rounds"].to_numpy(), one["regret"].to_numpy().mean(axis=0)

    figures["gain"] = _over_time(analysis, gain, "Cumulative gain over the best fixed arm")
    if not analysis.is_log:
        figures["regret"] = _over_time(analysis, regret, "Cumulative regret")
    if "recorded_gamma" in analysis.data:
        figures["gamma_over_time"] = plots.gamma_over_time(analysis)
    return figures


def _by_setting(analysis: StreamAnalysis, axis: str) -> Figure:
    summary, looks = analysis.summary, plots.label_looks(analysis)
    sweeping = [label for label, axes in analysis.policy_axes.items() if axis in axes]
    scale = Scale(axis, summary.loc[summary["label"].isin(sweeping), axis])
    shown = plots.some(list(analysis.picks))
    figure, panels = style.panels(len(shown), size=(5.4, 3.6))
    entries: dict[str, Artist] = {}
    for axes, environment in zip(panels, shown, strict=True):
        for label, pick in analysis.picks[environment].items():
            look, best = looks[label], float(analysis.rewards[pick.config].mean())
            if label not in sweeping:
                entries[style.literal(label)] = axes.axhline(best, linewidth=1.2, **look)
                continue
            profile, colour = (
                analysis.profile(analysis.configs(environment, label), axis),
                look["color"],
            )
            x, close = scale.place(profile.index), profile["is_close"].to_numpy()
            ends = best + profile["low"], best + profile["high"]
            axes.fill_between(x, *ends, color=colour, alpha=0.18, linewidth=0)
            entries[style.literal(label)] = axes.plot(x, profile["reward"], **look)[0]
            axes.plot(x[close], profile["reward"][close], "o", color=colour, markersize=4.5)
            axes.plot(scale.place(summary.at[pick.config, axis]), best, color=colour, **plots.STAR)
        entries["the best fixed arm"] = axes.axhline(
            analysis.fixed[pick.config].mean(), color="grey", linestyle=(0, (6, 3)), linewidth=1
        )
        scale.apply(axes)
        axes.set(ylabel="Reward per round", title=plots.title(analysis, environment))
    entries["best"] = Line2D([], [], color="grey", linestyle="", **plots.STAR)
    entries["about as good"] = Line2D([], [], color="grey", linestyle="", marker="o")
    entries["95% interval of the gap"] = Patch(color="grey", alpha=0.25, linewidth=0)
    style.legend(figure, entries)
    return figure


def _over_time(
    analysis: StreamAnalysis, curve: Callable[[int], tuple[Floats, Floats]], name: str
) -> Figure:
    shown = plots.some(list(analysis.picks))
    figure, panels = style.panels(len(shown), size=(5.4, 3.6))
    looks, entries = plots.label_looks(analysis), {}
    for axes, environment in zip(panels, shown, strict=True):
        for label, pick in analysis.picks[environment].items():
            text = style.literal(label)
            text += ", at its best setting" if analysis.policy_axes[label] else ""
            x, y = (np.pad(values, (1, 0)) for values in curve(pick.config))
            entries[text] = axes.plot(x, y, linewidth=1.7, **looks[label])[0]
        axes.axhline(0, color="grey", linewidth=0.8)
        axes.set(xlabel="Row", ylabel=name, xmargin=0, title=plots.title(analysis, environment))
        axes.locator_params("x", nbins=6)
    style.legend(figure, entries)
    return figure
