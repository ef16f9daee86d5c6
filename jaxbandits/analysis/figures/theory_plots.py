"""Measured regret beside the explicit bounds of the theorems."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from jaxbandits.analysis.figures import marks, style
from jaxbandits.analysis.figures.canvas import Canvas, Drawing, note
from jaxbandits.analysis.figures.palette import Look
from jaxbandits.analysis.figures.view import View, groups
from jaxbandits.analysis.statistics.regret import Analysis

_VACUOUS: Look = {"color": "#D55E00", "marker": "x", "markersize": 5, "linestyle": ""}
_VACUOUS |= {"label": "bound above the trivial one"}
_HOLLOW: Look = {"markersize": 8, "fillstyle": "none", "linestyle": ""}
_PARTS: dict[str, Look] = {
    "bound": {"label": "the theorem's bound", "color": "#D55E00"},
    "bound_bias": {"label": "its bias term", "color": "#0072B2", "linestyle": "--"},
    "bound_variance": {"label": "its variance term", "color": "#009E73", "linestyle": "-."},
    "trivial_bound": {"label": "the trivial bound", "color": "#888888", "linestyle": ":"},
}


def drawings(view: View[Analysis]) -> dict[str, Drawing]:
    """Regret under the bound that covers it: along each swept setting, or else for each policy."""
    if "bound" not in view.rows or view.rows["bound"].isna().all():
        return {}
    by_name: dict[str, Drawing] = {}
    drawn: set[int] = set()
    for setting in dict.fromkeys([*view.policy_settings, *view.world_settings]):
        if shown := view.thinned([_series(view, *world, setting) for world in view.worlds]):
            by_name[f"bounds_by_{setting}"] = partial(_along, view, shown, setting)
            drawn.update(*(rows.index for rows in shown))
    rest = [rows for rows, _ in view.worlds if drawn.isdisjoint(rows.index)]
    if any(rows["bound"].notna().any() for rows in rest):
        by_name["bounds"] = partial(_by_label, view, rest)
    return by_name


def _series(
    view: View[Analysis], world: pd.DataFrame, swept: Sequence[str], setting: str
) -> list[pd.DataFrame]:
    """The covered rows of a world along a setting, by policy and by its other settings."""
    others = [axis for axis in swept if axis != setting]
    return [
        rows
        for rows in groups(world[world["bound"].notna()], ["label", *others])
        if setting in (*swept, *view.policy_axes[rows["label"].iloc[0]])
        and rows[setting].nunique() > 1
    ]


def _along(
    view: View[Analysis], shown: Sequence[pd.DataFrame], setting: str, canvas: Canvas
) -> Figure:
    analysis, panels = view.analysis, canvas.panels(len(shown))
    for axes, rows in zip(panels, shown, strict=True):
        picks = [analysis.pick(configs) for configs in rows.groupby(setting).groups.values()]
        points = rows.loc[[pick.config for pick in picks]]
        scale = style.Scale(setting, points[setting])
        x = scale.place(points[setting])
        marks.profile(axes, x, analysis, picks, {"color": "black", "marker": "."}, "measured")
        for column, look in _PARTS.items():
            axes.plot(x, points[column].where(points[column] > 0), linewidth=1.3, **look)
        above = (points["bound"] > points["trivial_bound"]).to_numpy()
        axes.plot(x[above], points["bound"][above], **_VACUOUS)
        scale.apply(axes)
        style.log_axis(axes, "y", [axes.dataLim.minposy, axes.dataLim.ymax])
        name = view.titles[points["label"].iloc[0]]
        title = style.heading(name, view.place(picks[0].config, [setting]))
        axes.set(ylabel=analysis.measure.title, title=title)
    return canvas.finish(panels)


def _titles(view: View[Analysis], rows: pd.DataFrame) -> list[str]:
    return [view.titles[label] for label in rows["label"]]


def _by_label(view: View[Analysis], worlds: Sequence[pd.DataFrame], canvas: Canvas) -> Figure:
    """A panel for each world, with a row for each config that a theorem covers."""
    covered = [rows[rows["bound"].notna()] for rows in worlds]
    lines = max(canvas.lines_of(_titles(view, rows)) for rows in covered if len(rows))
    size = 7 if len(worlds) == 1 else 5.6, 0
    panels = canvas.panels(len(worlds), size=size, lines=lines + 1, narrowest=3)
    for axes, world, rows in zip(panels, worlds, covered, strict=True):
        marks.name(axes, style.caption(view.place(world.index[0], view.world_settings)))
        if rows.empty:
            note(axes, "No theorem applies here")
            continue
        places = np.arange(len(rows))
        picks = [view.analysis.pick([config]) for config in rows.index]
        measured = [view.analysis.final[pick.config, pick.trials].mean() for pick in picks]
        axes.plot(measured, places, "o", color="black", label="measured")
        for (column, look), marker in zip(_PARTS.items(), "Dv^|", strict=True):
            axes.plot(rows[column].where(rows[column] > 0), places, marker, **look | _HOLLOW)
        above = (rows["bound"] > rows["trivial_bound"]).to_numpy()
        axes.plot(rows["bound"][above], places[above], **_VACUOUS)
        canvas.names(axes, _titles(view, rows))
        style.log_axis(axes, "x", [axes.dataLim.minposx, axes.dataLim.xmax])
        axes.set_xlabel(view.analysis.measure.title)
    return canvas.finish(panels)
