"""The figure of a worst case: its path, its regret, and how the known families compare."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxbandits.analysis.figures import marks, plots
from jaxbandits.analysis.figures.canvas import Canvas
from jaxbandits.analysis.figures.palette import Look
from jaxbandits.analysis.figures.view import View
from jaxbandits.analysis.statistics.inference import Floats
from jaxbandits.analysis.statistics.regret import Analysis

_MOST_COORDINATES = 4
_COLOURS = "#332288", "#56B4E9", "#009E73", "#CC79A7", "#999933", "#882255"
"""Those of the coordinates, with two to spare for any that a policy has."""
_ESTIMATE: Look = {"linewidth": 0.9, "linestyle": (0, (2.5, 1)), "alpha": 0.7, "zorder": 1.9}


def draw(
    analysis: Analysis, path: Floats, estimate: Floats | None, scores: pd.DataFrame, canvas: Canvas
) -> Figure:
    view = View(analysis)
    left, middle, right = panels = canvas.panels(3, size=(4.2, 3.2), narrowest=2.2)
    taken = {look["color"] for look in view.looks.values()}
    _path(left, path, estimate, [colour for colour in _COLOURS if colour not in taken])
    plots.drawings(view)["regret"](Canvas(given=[middle]))
    middle.set_title("Regret on that path")
    _families(right, scores, canvas)
    keys = (
        {} if estimate is None else {r"$\hat\theta$, mean over trials": _ESTIMATE | {"color": "k"}}
    )
    return canvas.finish(panels, keys)


def _path(axes: Axes, path: Floats, estimate: Floats | None, colours: list[str]) -> None:
    """Show the coordinates that are largest or that move most."""
    rounds, dim = np.arange(1, len(path) + 1), path.shape[1]
    sizes = np.abs(path).mean(axis=0) + 2 * path.std(axis=0)
    shown = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_COORDINATES])
    for feature, colour in zip(shown, colours, strict=False):
        label = rf"$\theta_{{{feature + 1}}}$"
        axes.plot(rounds, path[:, feature], color=colour, linewidth=1.7, label=label)
        if estimate is not None:
            axes.plot(rounds, estimate[:, feature], color=colour, **_ESTIMATE)
    ylabel = "Coordinate" if len(shown) == dim else f"Largest {len(shown)} of {dim} coordinates"
    marks.name(axes, "The worst path found", xlabel="Round", ylabel=ylabel, xmargin=0)


def _families(axes: Axes, scores: pd.DataFrame, canvas: Canvas) -> None:
    is_relative = "excess_mean" in scores
    means = scores["excess_mean" if is_relative else "regret_mean"]
    errors = means - scores["ci_low"], scores["ci_high"] - means
    colours = ["#444444"] + ["#BBBBBB"] * (len(scores) - 1)
    axes.barh(range(len(scores)), means, 0.65, xerr=errors, color=colours, error_kw={"lw": 0.9})
    canvas.names(axes, list(scores["path"]))
    axes.grid(visible=False, axis="y")
    xlabel = "Final regret, minus the other's" if is_relative else "Final regret"
    marks.name(axes, "Each family's worst", xlabel=xlabel)
