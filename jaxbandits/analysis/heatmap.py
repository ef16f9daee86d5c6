"""Final regret over two swept settings, such as γ × P_T."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import patheffects
from matplotlib.artist import Artist
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from jaxbandits.analysis import style
from jaxbandits.analysis.formatting import number
from jaxbandits.analysis.statistics import Analysis, Floats, interval
from jaxbandits.analysis.style import Scale

_OUTLINED: dict[str, Any] = {
    "path_effects": [patheffects.withStroke(linewidth=3.4, foreground="black")]
}


def draw(analysis: Analysis) -> dict[str, Figure]:
    """One figure for each policy that sweeps a setting of its own and one more of any kind."""
    figures: dict[str, Figure] = {}
    for label, own in analysis.policy_axes.items():
        own = sorted(own, key=lambda axis: axis != "gamma")
        across = sorted(analysis.environment_axes, key=lambda axis: axis != "path_length")
        if own and (others := [*across, *own[1:]]):
            rows = analysis.summary[analysis.summary["label"] == label]
            # An environment cannot be chosen, so its further settings stay at their first value.
            fixed = {axis: rows[axis].iloc[0] for axis in across[1:]}
            for axis, value in fixed.items():
                rows = rows[rows[axis] == value]
            name = f"heatmap_{len(figures) + 1}" if figures else "heatmap"
            figures[name] = _heatmap(analysis, rows, others[0], own[0])
            figures[name].suptitle(style.heading(label, fixed))
    return figures


def _heatmap(analysis: Analysis, rows: pd.DataFrame, x: str, y: str) -> Figure:
    def cell(configs: Any) -> float:
        pick = analysis.pick(configs)
        return float(interval(analysis.final[pick.config, pick.trials])[0])

    cells: Any = rows.groupby([y, x]).groups
    regret = pd.Series({place: cell(configs) for place, configs in cells.items()}).unstack()
    across, up = Scale(x, regret.columns.to_numpy()), Scale(y, regret.index)
    xs, ys = across.place(regret.columns), up.place(regret.index)
    best = [rows.at[analysis.pick(group.index).config, y] for _, group in rows.groupby(x)]
    maps = {
        "Final dynamic regret": (regret, "viridis"),
        "Regret over the least in its column": (
            regret / regret.min().replace(0, np.nan),
            "cividis",
        ),
    }

    figure, panels = style.panels(2, size=(5.2, 3.8))
    entries: dict[str, Artist] = {}
    for axes, (title, (values, colours)) in zip(panels, maps.items(), strict=True):
        low, high = values.min().min(), values.max().max()
        log = low > 0 and high > 4 * low
        edges = _edges(xs, across.log), _edges(ys, up.log)
        norm = LogNorm() if log else Normalize()
        mesh = axes.pcolormesh(*edges, values, cmap=colours, norm=norm, rasterized=True)
        bar = figure.colorbar(mesh, ax=axes, format=FuncFormatter(lambda v, _: number("", v)))
        if log:
            bar.locator, bar.minorformatter = LogLocator(subs=(1, 2, 5)), NullFormatter()
        entries["best"] = axes.plot(xs, up.place(best), ".-", color="white", **_OUTLINED)[0]
        if y == "gamma" and "theorem_gamma" in rows and rows["theorem_gamma"].notna().all():
            theorem = up.place(rows.groupby(x)["theorem_gamma"].mean())
            entries["the theorem's γ"] = axes.plot(xs, theorem, "--", color="#E69F00", **_OUTLINED)[
                0
            ]
        across.apply(axes, "x")
        up.apply(axes, "y")
        axes.grid(False)
        axes.set(xlim=edges[0][[0, -1]], ylim=edges[1][[0, -1]])
        axes.set_title(title, fontsize=10)
    style.legend(figure, entries)
    return figure


def _edges(centres: Floats, log: bool) -> Floats:
    places = np.log(centres) if log else centres
    padded = (
        np.pad(places, 1, mode="reflect", reflect_type="odd")
        if len(places) > 1
        else places + np.array([-1, 0, 1])
    )
    edges: Floats = (padded[1:] + padded[:-1]) / 2
    return np.exp(edges) if log else edges
