"""Measured regret beside the theorems: scaling laws, and the explicit bounds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from jaxbandits.analysis import plots, style
from jaxbandits.analysis.scaling import Law
from jaxbandits.analysis.statistics import Analysis
from jaxbandits.analysis.style import Figures, Scale

MAX_LAWS = 8
_DOTS: dict[str, Any] = {"marker": "o", "markersize": 4}
_THIN: dict[str, Any] = {"linewidth": 1, "linestyle": ":"}
_VACUOUS: dict[str, Any] = {"marker": "x", "markersize": 5, "linestyle": ""}


def scaling(analysis: Analysis, laws: Sequence[Law]) -> Figures:
    """For each axis: regret on log-log scales, and the slopes between neighbouring points."""
    axes = dict.fromkeys(law.axis for law in laws)
    return Figures(
        {
            f"scaling_{axis}": _scaling(
                analysis, plots.some([law for law in laws if law.axis == axis], MAX_LAWS)
            )
            for axis in axes
        }
    )


def bounds(analysis: Analysis) -> Figures:
    """For each swept setting, or else for each policy: regret under the bound that covers it."""
    summary = analysis.summary
    if "bound" not in summary or summary["bound"].isna().all():
        return Figures()
    covered = summary[summary["bound"].notna()]
    own = [axis for label in covered["label"].unique() for axis in analysis.policy_axes[label]]
    settings = dict.fromkeys([*own, *analysis.environment_axes])
    figures = {f"bounds_by_{name}": _bounds_along(analysis, covered, name) for name in settings}
    return Figures(
        {name: one for name, one in figures.items() if one} or {"bounds": _bounds_by_label(covered)}
    )


def _scaling(analysis: Analysis, laws: Sequence[Law]) -> Figure:
    figure, (left, right) = style.panels(2)
    names = [style.heading(law.label, law.fixed) for law in laws]
    looks = style.looks(
        {name: law.points["policy"].iloc[0] for name, law in zip(names, laws, strict=True)}
    )
    entries: dict[str, Artist] = {}
    for name, law in zip(names, laws, strict=True):
        x, look = law.points["x"].to_numpy(), looks[name] | _DOTS
        text = f"{name}: {law.exponent:.3f} [{law.low:.3f}, {law.high:.3f}]"
        line = plots.band(left, x, law.regrets, look)
        slopes = law.local_slopes()
        right.fill_between(
            np.sqrt(x[1:] * x[:-1]), *slopes.T[1:], color=look["color"], alpha=0.18, linewidth=0
        )
        right.plot(np.sqrt(x[1:] * x[:-1]), slopes[:, 0], **look)
        if not np.isnan(theory := law.exponent_of("theory_rate")):
            text += f", theory {theory:.3f}"
            rate = law.points["theory_rate"].to_numpy()
            left.plot(x, rate / rate[0] * law.regrets[0].mean(), color=look["color"], **_THIN)
            right.axhline(theory, color=look["color"], **_THIN)
        entries[text] = line
    if any(not np.isnan(law.exponent_of("theory_rate")) for law in laws):
        entries["the theory's rate, from the first point"] = Line2D([], [], color="grey", **_THIN)
    minimax = [law.exponent_of("minimax_rate") for law in laws]
    if np.ptp(minimax) < 1e-3:
        entries["the minimax lower rate"] = right.axhline(
            minimax[0], color="black", linewidth=0.8, linestyle="-."
        )

    xs = np.concatenate([law.points["x"] for law in laws])
    for axes in (left, right):
        style.log_axis(axes, "x", [xs.min(), xs.max()])
        axes.set(xlabel=style.axis_name(laws[0].axis))
    right.set_xlim(left.get_xlim())
    style.log_axis(left, "y", list(left.dataLim.intervaly))
    left.set_ylabel("Final dynamic regret")
    right.set_ylabel("Local slope")
    style.legend(figure, entries)
    return figure


def _bounds_along(analysis: Analysis, covered: pd.DataFrame, setting: str) -> Figure | None:
    """A panel for each policy, at each value of the environment's other settings."""
    others = [axis for axis in analysis.environment_axes if axis != setting]
    groups = [rows for _, rows in covered.groupby(["label", *others], sort=False)]
    shown = plots.some([rows for rows in groups if rows[setting].nunique() > 1])
    if not shown:
        return None
    figure, panels = style.panels(len(shown))
    entries: dict[str, Artist] = {}
    for axes, rows in zip(panels, shown, strict=True):
        picks = [analysis.pick(group.index) for _, group in rows.groupby(setting)]
        points = rows.loc[[pick.config for pick in picks]]
        scale = Scale(setting, points[setting])
        x, samples = (
            scale.place(points[setting]),
            [analysis.final[p.config, p.trials] for p in picks],
        )
        entries["measured"] = plots.band(axes, x, samples, {"color": "black", "marker": "."})
        for column, text, look in _PARTS:
            entries[text] = axes.plot(x, points[column].where(points[column] > 0), **look)[0]
        above = (points["bound"] > points["trivial_bound"]).to_numpy()
        entries["bound above the trivial one"] = axes.plot(
            x[above], points["bound"][above], color="#D55E00", **_VACUOUS
        )[0]
        scale.apply(axes)
        title = style.heading(
            points["label"].iloc[0], {name: points[name].iloc[0] for name in others}
        )
        axes.set(yscale="log", ylabel="Final dynamic regret", title=title)
    style.legend(figure, entries)
    return figure


_PARTS: list[tuple[str, str, dict[str, Any]]] = [
    ("bound", "the theorem's bound", {"color": "#D55E00"}),
    ("bound_bias", "its bias term", {"color": "#0072B2", "linestyle": "--", "linewidth": 1}),
    (
        "bound_variance",
        "its variance term",
        {"color": "#009E73", "linestyle": "-.", "linewidth": 1},
    ),
    ("trivial_bound", "the trivial bound", {"color": "#888888", "linestyle": ":"}),
]


def _bounds_by_label(covered: pd.DataFrame) -> Figure:
    figure, (axes,) = style.panels(1, size=(7, 1 + 0.5 * len(covered)))
    places, entries = np.arange(len(covered)), dict[str, Artist]()
    entries["measured"] = axes.plot(covered["regret_mean"], places, "o", color="black")[0]
    for (column, text, look), marker in zip(_PARTS, "Dv^|", strict=True):
        values = covered[column].where(covered[column] > 0)
        entries[text] = axes.plot(
            values, places, marker, color=look["color"], markersize=8, fillstyle="none"
        )[0]
    above = (covered["bound"] > covered["trivial_bound"]).to_numpy()
    entries["bound above the trivial one"] = axes.plot(
        covered["bound"][above], places[above], color="#D55E00", **_VACUOUS
    )[0]
    axes.set_yticks(places, [style.literal(label, 28) for label in covered["label"]])
    axes.set(xscale="log", xlabel="Final dynamic regret", ylim=(len(covered) - 0.5, -0.5))
    style.legend(figure, entries)
    return figure
