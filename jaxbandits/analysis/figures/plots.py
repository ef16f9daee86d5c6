"""The figures of a run, chosen by what was swept.

However many configs there are, a figure has a few panels for each world, and one line for each
policy in each. Settings that a figure does not show are at their best, as `Analysis.pick` finds it.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxbandits.analysis.figures import heatmap, marks, style
from jaxbandits.analysis.figures.canvas import Canvas, Drawing, legend_text, note
from jaxbandits.analysis.figures.style import Scale
from jaxbandits.analysis.figures.view import View, groups
from jaxbandits.analysis.statistics.inference import spread
from jaxbandits.analysis.statistics.regret import Analysis

_AT_ITS_BEST = ", at its best setting"


def drawings(view: View[Analysis]) -> dict[str, Drawing]:
    name = view.analysis.measure.name
    by_name: dict[str, Drawing] = {name: partial(_curves, view, view.environments)}
    if view.analysis.measure.curve is None:
        by_name[name] = partial(_outcomes, view)
    for axis in view.policy_settings:
        by_name[f"{name}_by_{axis}"] = partial(_by_policy_setting, view, axis)
    for axis in view.world_settings:
        by_name[f"{name}_by_{axis}"] = partial(_by_world_setting, view, axis)
    by_name |= heatmap.drawings(view)
    if "recorded_gamma" in view.analysis.data:
        by_name["gamma_over_time"] = partial(gamma_over_time, view)
    if len(view.policy_axes) > 1:
        by_name["differences"] = partial(_differences, view)
    return by_name


def curves(analysis: Analysis, environments: Sequence[int] | None = None) -> Figure:
    """The figure `regret` for the screen, in these environments."""
    view = View(analysis)
    return _curves(view, view.environments if environments is None else environments, Canvas())


def at_its_best(view: View[Analysis], label: str) -> str:
    """The legend's text for a policy whose other settings are chosen."""
    return legend_text(view.titles[label]) + (_AT_ITS_BEST if view.policy_axes[label] else "")


def round_axis(axes: Axes, is_log: bool, name: str = "Round") -> None:
    """Label the time axis of the panel's curves. Log-spaced checkpoints get a log scale."""
    axes.set(xlabel=name, xmargin=0)
    if is_log:
        style.log_axis(axes, "x", [1, max(axes.dataLim.xmax, 1)])


def from_the_start(values: Any, is_log: bool) -> Any:
    """Put round 0 before the checkpoints on the last axis. A log scale has no room for it."""
    values = np.asarray(values, float)
    return values if is_log else np.insert(values, 0, 0, axis=-1)


def _curves(view: View[Analysis], shown: Sequence[int], canvas: Canvas) -> Figure:
    """Cumulative regret or reward over time, with bands."""
    analysis, panels = view.analysis, canvas.panels(len(shown))
    totals, rounds = (analysis.data.variables[name] for name in (analysis.measure.curve, "rounds"))
    for axes, environment in zip(panels, shown, strict=True):
        for label, pick in analysis.picks[environment].items():
            trials = pick.trials if analysis.final.shape[1] > 1 else slice(None)
            x, y = (
                from_the_start(values, view.is_log_spaced)
                for values in (rounds[pick.config], totals[pick.config, trials])
            )
            text = legend_text(view.titles[label])
            if pick.was_chosen and len(shown) == 1:
                text += f", best: {style.caption(view.setting(pick.config))}"
            elif pick.was_chosen:
                text += _AT_ITS_BEST
            marks.band(axes, x, y.T, view.looks[label], text, view.quantiles)
        round_axis(axes, view.is_log_spaced)
        ys = [np.asarray(line.get_ydata()) for line in axes.lines if np.size(line.get_ydata())]
        is_regret = not analysis.measure.higher_is_better
        if view.is_log_spaced and is_regret and all(y[-1] > 0 for y in ys):
            _log_regret(axes, min(y[y > 0].min() for y in ys))
        _name(view, axes, view.title(environment), totals.attrs["title"])
    return canvas.finish(panels, view.band_key)


def _log_regret(axes: Axes, least: float) -> None:
    """A log scale that holds the lines. A band may reach 0, and so leaves the panel."""
    style.log_axis(axes, "y", [least, axes.dataLim.ymax])
    axes.set_ylim(least / 1.5, axes.dataLim.ymax * 1.5)


def _outcomes(view: View[Analysis], canvas: Canvas) -> Figure:
    """Each policy's outcome at the horizon, for a measure whose curve was not kept."""
    analysis, shown = view.analysis, view.environments
    titles = [[view.titles[label] for label in analysis.picks[place]] for place in shown]
    lines = max(map(canvas.lines_of, titles))
    panels = canvas.panels(len(shown), size=(5.6, 0), lines=lines, narrowest=3)
    for axes, environment, names in zip(panels, shown, titles, strict=True):
        for place, label in enumerate(analysis.picks[environment]):
            ends = spread(analysis.sample(environment, label), view.quantiles)
            marks.whisker(axes, place, *ends, view.looks[label])
        canvas.names(axes, names)
        marks.name(axes, view.title(environment), xlabel=analysis.measure.title)
    (key,) = view.band_key or ["mean, and its 95% interval"]
    return canvas.finish(panels, {key: {"color": "grey"}})


def _by_policy_setting(view: View[Analysis], axis: str, canvas: Canvas) -> Figure:
    analysis, scale, panels = view.analysis, view.scale(axis), canvas.panels(len(view.environments))
    keys = {"best setting, scored on held-out trials": marks.STAR | {"color": "grey"}}
    for axes, environment in zip(panels, view.environments, strict=True):
        here = view.rows[view.rows["environment"] == environment]
        for label, pick in analysis.picks[environment].items():
            look, text = view.looks[label], legend_text(view.titles[label])
            best = spread(analysis.final[pick.config, pick.trials], view.quantiles)[0]
            if axis not in analysis.swept_by(pick.config):
                marks.level(axes, float(best), look, text)
                continue
            rows = here[here["label"] == label]
            _profile(view, axes, rows, scale, text)
            axes.plot(scale.place(rows.at[pick.config, axis]), best, c=look["color"], **marks.STAR)
            theorem = rows.iloc[0].get("theorem_gamma", np.nan)
            if axis == "gamma" and np.isfinite(theorem):
                axes.axvline(scale.place(theorem), color=look["color"], linestyle=":", lw=1.3)
                keys["the theorem's γ"] = {"color": "grey", "linestyle": ":"}
        scale.apply(axes)
        _name(view, axes, view.title(environment))
    return canvas.finish(panels, keys | view.band_key)


def _by_world_setting(view: View[Analysis], axis: str, canvas: Canvas) -> Figure:
    """A panel for each world that sweeps the setting, at a few values of its other settings."""
    worlds = [(rows, swept) for rows, swept in view.worlds if axis in swept]
    by_world = [groups(rows, [other for other in swept if other != axis]) for rows, swept in worlds]
    shown = view.thinned(by_world)
    panels = canvas.panels(len(shown))
    for axes, group in zip(panels, shown, strict=True):
        scale = Scale(axis, group[axis])
        for rows in groups(group, ["label"]):
            _profile(view, axes, rows, scale, at_its_best(view, rows["label"].iloc[0]))
        scale.apply(axes)
        _name(view, axes, style.caption(view.place(group.index[0], [axis])))
    return canvas.finish(panels, view.band_key)


def _name(view: View[Analysis], axes: Axes, title: str, ylabel: str = "") -> None:
    """Label a panel of the measure. Regret is drawn from 0 unless a policy beat its oracle."""
    marks.name(axes, title, ylabel=ylabel or view.analysis.measure.title)
    is_negative = any((np.asarray(line.get_ydata()) < 0).any() for line in axes.lines)
    if not (view.analysis.measure.higher_is_better or is_negative or axes.get_yscale() == "log"):
        marks.from_zero(axes)


def _profile(view: View[Analysis], axes: Axes, rows: pd.DataFrame, scale: Scale, text: str) -> None:
    """One policy's outcome along one setting."""
    configs = rows.groupby(scale.setting).groups
    picks, look = list(map(view.analysis.pick, configs.values())), view.looks[rows["label"].iloc[0]]
    marks.profile(
        axes, scale.place(list(configs)), view.analysis, picks, look, text, view.quantiles
    )


def gamma_over_time(view: View[Analysis], canvas: Canvas) -> Figure:
    """The median over trials, with the middle half as a band unless other quantiles are asked."""
    first, last = view.quantiles or (0.25, 0.75)
    analysis, panels = view.analysis, canvas.panels(len(view.environments))
    for axes, environment in zip(panels, view.environments, strict=True):
        marks.name(axes, view.title(environment), xlabel="Round", xmargin=0)
        quartiles = {}
        for label, pick in analysis.picks[environment].items():
            gamma = analysis.data["recorded_gamma"].isel(config=pick.config).dropna("t", how="all")
            if gamma.size:
                gamma = gamma.isel(t=slice(None, None, max(gamma.sizes["t"] // 500, 1)))
                values = np.quantile(gamma, [first, 0.5, last], axis=0, method="nearest")
                quartiles[label] = gamma["t"].to_numpy(), values
        if not quartiles:
            note(axes, "No policy here reports its γ")
            continue
        scale = Scale("gamma", np.concatenate([values.ravel() for _, values in quartiles.values()]))
        for label, (t, values) in quartiles.items():
            low, median, high = scale.place(values)
            marks.shade(axes, t, low, high, view.looks[label])
            marks.line(axes, t, median, view.looks[label], legend_text(view.titles[label]))
        scale.apply(axes, "y")
    return canvas.finish(panels, view.band_key)


def _differences(view: View[Analysis], canvas: Canvas) -> Figure:
    """Each policy's outcome less that of the first policy in its world."""
    table, shown = view.analysis.differences(), view.environments
    labels = [list(view.analysis.picks[environment]) for environment in shown]
    titles = [[view.titles[label] for label in here] for here in labels]
    lines = max(canvas.lines_of(here[1:] or here) for here in titles)
    panels = canvas.panels(len(shown), size=(5.6, 0), lines=lines, narrowest=3)
    for axes, environment, (first, *others) in zip(panels, shown, labels, strict=True):
        marks.name(axes, view.title(environment))
        if not others:
            note(axes, f"Only {style.literal(view.titles[first])} ran here")
            continue
        rows = table[(table["other"] == first) & (table["environment"] == environment)]
        ends = rows.set_index("label").loc[others, ["ci_low", "difference", "ci_high"]]
        for place, (label, (low, mean, high)) in enumerate(zip(others, ends.values, strict=True)):
            marks.whisker(axes, place, mean, low, high, view.looks[label])
        axes.axvline(0, color="black", linewidth=0.8)
        canvas.names(axes, [view.titles[label] for label in others])
        axes.set_xlabel(
            f"{view.analysis.measure.title} less that of {style.literal(view.titles[first])}"
        )
    return canvas.finish(panels, {"paired 95% interval": {"color": "grey"}})
