"""The figures of a run, chosen by what was swept.

However many configs there are, a figure has a few panels, and one line for each policy in each.
Settings that a figure does not show are at their best, as `Analysis.pick` finds it.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from jaxbandits.analysis import heatmap, style
from jaxbandits.analysis.statistics import Analysis, Floats, interval
from jaxbandits.analysis.style import Figures, Scale

T = TypeVar("T")

MAX_PANELS = 6
_FINAL = "Final dynamic regret"
STAR: dict[str, Any] = {"marker": "*", "markersize": 13, "markeredgecolor": "black", "zorder": 3}


def draw(analysis: Analysis) -> Figures:
    figures = Figures(regret=curves(analysis))
    for axis in dict.fromkeys(itertools.chain(*analysis.policy_axes.values())):
        figures[f"regret_by_{axis}"] = _by_policy_setting(analysis, axis)
    for axis in analysis.environment_axes:
        figures[f"regret_by_{axis}"] = _by_environment_setting(analysis, axis)
    figures.update(heatmap.draw(analysis))
    if "recorded_gamma" in analysis.data:
        figures["gamma_over_time"] = gamma_over_time(analysis)
    if len(analysis.policy_axes) > 1:
        figures["differences"] = _differences(analysis)
    return figures


def curves(analysis: Analysis, environments: Sequence[int] | None = None) -> Figure:
    """Cumulative regret over time, with 95% bands."""
    shown = some(list(analysis.picks)) if environments is None else environments
    figure, panels = style.panels(len(shown))
    looks, entries = label_looks(analysis), {}
    for axes, environment in zip(panels, shown, strict=True):
        for label, pick in analysis.picks[environment].items():
            trials = pick.trials if analysis.final.shape[1] > 1 else slice(None)
            one = analysis.data.isel(config=pick.config, trial=trials)
            regret = np.pad(np.asarray(one["regret"], float), [(0, 0), (1, 0)])
            text = style.literal(label)
            if pick.was_chosen and len(shown) == 1:
                text += f", best: {_caption(analysis, pick.config, analysis.policy_axes[label])}"
            elif pick.was_chosen:
                text += ", at its best setting"
            entries[text] = band(axes, np.pad(one["rounds"], (1, 0)), regret.T, looks[label])
        axes.set(xlabel="Round", ylabel="Cumulative dynamic regret", xmargin=0)
        axes.set(title=title(analysis, environment), ylim=(0, None))
        axes.locator_params("x", nbins=6)
    style.legend(figure, entries)
    return figure


def band(axes: Axes, x: Any, samples: Sequence[Floats] | Floats, look: Mapping[str, Any]) -> Artist:
    """The mean of each sample as a line, and its interval as a band."""
    mean, _, low, high = np.transpose([interval(sample) for sample in samples])
    axes.fill_between(x, low, high, color=look["color"], alpha=0.18, linewidth=0)
    return axes.plot(x, mean, linewidth=1.7, **look)[0]


def label_looks(analysis: Analysis) -> dict[str, dict[str, Any]]:
    return style.looks(
        dict(zip(analysis.summary["label"], analysis.summary["policy"], strict=True))
    )


def some(items: Sequence[T], most: int = MAX_PANELS) -> list[T]:
    """At most `most` items, spread evenly from the first to the last."""
    places = np.linspace(0, len(items) - 1, min(len(items), most))
    return [items[round(place)] for place in places]


def _by_policy_setting(analysis: Analysis, axis: str) -> Figure:
    summary, looks = analysis.summary, label_looks(analysis)
    sweeping = [label for label, axes in analysis.policy_axes.items() if axis in axes]
    scale = Scale(axis, summary.loc[summary["label"].isin(sweeping), axis])
    shown = some(list(analysis.picks))
    figure, panels = style.panels(len(shown))
    entries: dict[str, Artist] = {}
    for axes, environment in zip(panels, shown, strict=True):
        for label, pick in analysis.picks[environment].items():
            look, best = looks[label], interval(analysis.final[pick.config, pick.trials])[0]
            if label not in sweeping:
                entries[style.literal(label)] = axes.axhline(float(best), linewidth=1.2, **look)
                continue
            rows = summary[(summary["label"] == label) & (summary["environment"] == environment)]
            entries[style.literal(label)] = _profile(analysis, axes, rows, scale, look)
            axes.plot(scale.place(summary.at[pick.config, axis]), best, color=look["color"], **STAR)
            if axis == "gamma" and np.isfinite(
                theorem := rows.iloc[0].get("theorem_gamma", np.nan)
            ):
                axes.axvline(
                    scale.place(theorem), color=look["color"], linestyle=":", linewidth=1.3
                )
        scale.apply(axes)
        axes.set(ylabel=_FINAL, title=title(analysis, environment), ylim=(0, None))
    star = Line2D([], [], color="grey", linestyle="", **STAR)
    entries["best, on trials that did not choose it"] = star
    has_theorem = summary.get("theorem_gamma", summary[axis] * np.nan).notna()
    if axis == "gamma" and has_theorem[summary["label"].isin(sweeping)].any():
        entries["the theorem's γ"] = Line2D([], [], color="grey", linestyle=":")
    style.legend(figure, entries)
    return figure


def _by_environment_setting(analysis: Analysis, axis: str) -> Figure:
    summary, looks = analysis.summary, label_looks(analysis)
    others = [other for other in analysis.environment_axes if other != axis]
    groups = [rows for _, rows in summary.groupby(others)] if others else [summary]
    scale, shown = Scale(axis, summary[axis]), some(groups)
    figure, panels = style.panels(len(shown))
    entries = {}
    for axes, group in zip(panels, shown, strict=True):
        for label, swept in analysis.policy_axes.items():
            text = style.literal(label) + (", at its best setting" if swept else "")
            entries[text] = _profile(
                analysis, axes, group[group["label"] == label], scale, looks[label]
            )
        scale.apply(axes)
        axes.set(ylabel=_FINAL, title=_caption(analysis, group.index[0], others), ylim=(0, None))
    style.legend(figure, entries)
    return figure


def _profile(
    analysis: Analysis, axes: Axes, rows: pd.DataFrame, scale: Scale, look: Mapping[str, Any]
) -> Artist:
    """Final regret along one setting."""
    picks = {value: analysis.pick(group.index) for value, group in rows.groupby(scale.setting)}
    samples = [analysis.final[pick.config, pick.trials] for pick in picks.values()]
    dots = {"marker": "o", "markersize": 3.5} if len(picks) <= 16 else {}
    return band(axes, scale.place(list(picks)), samples, {**look, **dots})


def gamma_over_time(analysis: Analysis) -> Figure:
    """The median over trials, with the middle half as a band."""
    shown = some(list(analysis.picks))
    figure, panels = style.panels(len(shown))
    looks, entries = label_looks(analysis), {}
    for axes, environment in zip(panels, shown, strict=True):
        curves = {}
        for label, pick in analysis.picks[environment].items():
            gamma = analysis.data["recorded_gamma"].isel(config=pick.config).dropna("t", how="all")
            if gamma.size:
                gamma = gamma.isel(t=slice(None, None, max(gamma.sizes["t"] // 500, 1)))
                curves[label] = (
                    gamma["t"],
                    np.quantile(gamma, [0.25, 0.5, 0.75], axis=0, method="nearest"),
                )
        scale = Scale("gamma", np.concatenate([values.ravel() for _, values in curves.values()]))
        for label, (t, values) in curves.items():
            low, median, high = scale.place(values)
            axes.fill_between(t, low, high, color=looks[label]["color"], alpha=0.18, linewidth=0)
            entries[style.literal(label)] = axes.plot(t, median, **looks[label])[0]
        scale.apply(axes, "y")
        axes.set(xlabel="Round", xmargin=0, title=title(analysis, environment))
    style.legend(figure, entries)
    return figure


def _differences(analysis: Analysis) -> Figure:
    reference, *labels = analysis.policy_axes
    table, looks = analysis.differences(), label_looks(analysis)
    shown = some(list(analysis.picks))
    figure, panels = style.panels(len(shown), size=(5.6, 0.8 + 0.34 * len(labels)))
    for axes, environment in zip(panels, shown, strict=True):
        rows = table[(table["other"] == reference) & (table["environment"] == environment)]
        for place, row in enumerate(rows.itertuples()):
            colour = looks[str(row.label)]["color"]
            axes.plot(np.array([row.ci_low, row.ci_high]), [place] * 2, "|-", color=colour)
            axes.plot(np.array(row.difference), place, "o", color=colour, markersize=4)
        axes.axvline(0, color="black", linewidth=0.8)
        axes.set_yticks(range(len(labels)), [style.literal(label, 28) for label in labels])
        axes.set(title=title(analysis, environment), ylim=(len(labels) - 0.5, -0.5))
    figure.supxlabel(
        f"Final regret less that of {style.literal(reference)}\n(paired, with 95% intervals)",
        fontsize=10,
    )
    return figure


def title(analysis: Analysis, environment: int) -> str:
    pick = next(iter(analysis.picks[environment].values()))
    return _caption(analysis, pick.config, analysis.environment_axes)


def _caption(analysis: Analysis, config: int, settings: Sequence[str]) -> str:
    return style.caption({name: analysis.summary.at[config, name] for name in settings})
