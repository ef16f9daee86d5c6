"""Regret or reward over two swept settings, such as γ × P_T."""

import dataclasses
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, FuncFormatter

from jaxbandits.analysis.figures import style
from jaxbandits.analysis.figures.canvas import Canvas, Drawing, figure_of
from jaxbandits.analysis.figures.fitting import Legible
from jaxbandits.analysis.figures.view import View
from jaxbandits.analysis.formatting import number
from jaxbandits.analysis.statistics.inference import Floats
from jaxbandits.analysis.statistics.regret import Analysis

_OUTLINED: dict[str, Any] = {
    "path_effects": [patheffects.withStroke(linewidth=2.8, foreground="black")]
}


@dataclasses.dataclass(frozen=True)
class _Grid:
    """One policy in one world, over the settings `x` and `y`."""

    rows: pd.DataFrame
    x: str
    y: str


def drawings(view: View[Analysis]) -> dict[str, Drawing]:
    """A figure for each policy that sweeps a setting of its own and one more of any kind."""
    by_name: dict[str, Drawing] = {}
    for label in view.policy_axes:
        grids = []
        for world, swept in view.worlds:
            across = sorted(swept, key=lambda axis: axis != "path_length")
            rows = world[world["label"] == label]
            own = view.analysis.swept_by(rows.index[0]) if len(rows) else []
            own = sorted(own, key=lambda axis: axis != "gamma")
            if own and (others := [*across, *own[1:]]):
                # An environment cannot be chosen, so its further settings keep their first value.
                for axis in across[1:]:
                    rows = rows[rows[axis] == rows[axis].iloc[0]]
                grids.append(_Grid(rows, others[0], own[0]))
        if grids:
            name = f"heatmap_{len(by_name) + 1}" if by_name else "heatmap"
            by_name[name] = partial(_figure, view, label, grids)
    return by_name


def _figure(view: View[Analysis], label: str, grids: list[_Grid], canvas: Canvas) -> Figure:
    """Two maps for each world: the measure, and how it stands to the best in its column."""
    panels = canvas.panels(2 * len(grids), columns=2, size=(5.2, 3.8), narrowest=3)
    for grid, left, right in zip(grids, panels[::2], panels[1::2], strict=True):
        means = _means(view.analysis, grid)
        if (measure := view.analysis.measure).higher_is_better or means.min().min() < 0:
            loss = measure.loss(means) - measure.loss(means).min()  # a ratio would have no meaning
            loss_title = "Shortfall from the best in its column"
        else:
            loss = means / means.min().replace(0, np.nan)
            loss_title = "Regret over the least in its column"
        place = style.caption(view.place(grid.rows.index[0], [grid.x]))
        for axes, values, colours, title in (
            (left, means, "viridis", measure.title),
            (right, loss, "cividis", loss_title),
        ):
            _paint(axes, values, colours)
            _mark(view.analysis, axes, grid, means.index)
            _tick(axes.xaxis, grid.x, means.columns)
            _tick(axes.yaxis, grid.y, means.index)
            axes.set_title(f"{place}\n{title}".strip())
    return canvas.finish(panels, title=style.literal(view.titles[label]))


def _means(analysis: Analysis, grid: _Grid) -> pd.DataFrame:
    """Return the mean outcome on (y, x), with the policy's other settings at their best."""
    cells: Any = grid.rows.groupby([grid.y, grid.x]).indices
    configs, means = grid.rows.index.to_numpy(), {}
    for cell, places in cells.items():
        pick = analysis.pick(configs[places])
        outcomes = analysis.final[pick.config, pick.trials]
        means[cell] = outcomes.mean() if outcomes.size else np.nan
    return pd.Series(means).unstack()


def _paint(axes: Axes, values: pd.DataFrame, colours: str) -> None:
    """Cells of equal size, with the i-th swept value at i."""
    low, high = values.min().min(), values.max().max()
    log = low > 0 and high > 4 * low
    y, x = (np.arange(count + 1) - 0.5 for count in values.shape)
    norm = LogNorm() if log else Normalize()
    mesh = axes.pcolormesh(x, y, values, cmap=colours, norm=norm, edgecolors="face", lw=0.2)
    plain = FuncFormatter(lambda value, _: number("", value))
    bar = figure_of(axes).colorbar(mesh, ax=axes, format=plain)
    if log:
        style.plain_numbers(bar.ax.yaxis, high / low)
    axes.grid(False)
    axes.set(xlim=x[[0, -1]], ylim=y[[0, -1]])


def _mark(analysis: Analysis, axes: Axes, grid: _Grid, ys: pd.Index) -> None:
    """Draw the best y of each column, and the theorem's γ."""
    rows, columns = grid.rows, grid.rows.groupby(grid.x)
    best = [rows.at[analysis.pick(configs).config, grid.y] for configs in columns.groups.values()]
    axes.plot(ys.get_indexer(pd.Index(best)), ".-", color="white", label="best", **_OUTLINED)
    if grid.y == "gamma" and "theorem_gamma" in rows and rows["theorem_gamma"].notna().all():
        theorem = _between_cells(columns["theorem_gamma"].mean(), ys)
        axes.plot(theorem, "--", color="#E69F00", label="the theorem's γ", **_OUTLINED)


def _between_cells(gammas: Any, swept: pd.Index) -> Floats:
    """Where these γ lie among the swept ones, by the log of their memory."""
    scale = style.Scale("gamma", swept)
    centres = np.log(scale.place(swept))
    centres = np.pad(centres, len(swept), mode="reflect", reflect_type="odd")
    places: Floats = np.interp(np.log(scale.place(gammas)), centres, np.arange(len(centres)))
    return places - len(swept)


def _tick(axis: Axis, setting: str, swept: pd.Index) -> None:
    """Tick the swept values, or as many of them as have room."""
    labels = {place: number(setting, value) for place, value in enumerate(swept)}
    axis.set_major_locator(Legible(FixedLocator(list(labels))))
    axis.set_major_formatter(FuncFormatter(lambda place, _: labels.get(round(place), "")))
    axis.set_label_text(style.axis_name(setting))
