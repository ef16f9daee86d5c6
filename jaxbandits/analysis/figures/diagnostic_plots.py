"""Figures of a policy's estimate, of its error, and of how often its bound covers that."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from jaxbandits.analysis.figures import marks, style
from jaxbandits.analysis.figures.canvas import Canvas, Drawing
from jaxbandits.analysis.figures.palette import Look
from jaxbandits.analysis.figures.view import View
from jaxbandits.analysis.statistics.diagnostics import covered, diagnosed_configs, errors
from jaxbandits.analysis.statistics.inference import Floats
from jaxbandits.analysis.statistics.regret import Analysis

_BINS = 100
_COORDINATES = {"₁": ("#332288", "o"), "₂": ("#E69F00", "s"), "₃": ("#56B4E9", "^")}
_BONUS: Look = {"color": "#0072B2", "linestyle": "-."}
_LEMMA: Look = {"color": "#D55E00", "linestyle": ":"}


def drawings(view: View[Analysis]) -> dict[str, Drawing]:
    diagnosed = diagnosed_configs(view.analysis)
    shown = view.thinned([rows.index.intersection(diagnosed).tolist() for rows, _ in view.worlds])
    return {f"diagnostics_{config}": partial(_figure, view, config) for config in shown}


def _figure(view: View[Analysis], config: int, canvas: Canvas) -> Figure:
    row: Any = view.rows.loc[config]
    estimation = errors(view.analysis, config)
    path, size, share = panels = canvas.panels(3, size=(4.2, 3.2))
    t = np.arange(1, estimation.error.shape[1] + 1)

    first = view.analysis.data.isel(config=config, trial=0, t=slice(len(t)))
    for feature, (index, (colour, marker)) in enumerate(list(_COORDINATES.items())[: row["dim"]]):
        look: Look = {"color": colour, "marker": marker, "markersize": 4.5, "linewidth": 0.7}
        marks.line(path, t, first["estimate"][:, feature], look, f"estimate of θ{index}")
    truth = path.plot(t, first["theta"][:, : min(row["dim"], 3)], "k--", linewidth=1)
    truth[0].set_label("true θ")
    path.set(ylabel="Coordinate", title="Estimate in the first trial")

    bins = np.array_split(np.arange(len(t)), min(_BINS, len(t)))
    middles = [t[span].mean() for span in bins]

    def smooth(values: Floats) -> list[float]:
        return [float(values[:, span].mean()) for span in bins]

    size.plot(middles, smooth(estimation.error), color="#009E73", label="error of the worst arm")
    allowances: dict[str, tuple[Floats, Look]] = {"bonus": (0 * estimation.error, _BONUS)}
    if np.isfinite(estimation.drift).any():
        allowances["bonus + the lemma's drift term"] = estimation.drift, _LEMMA
    for text, (allowance, look) in allowances.items():
        size.plot(middles, smooth(estimation.bonus + allowance), label=text, **look)
        share.plot(middles, smooth(covered(estimation.excess, allowance)), label=text, **look)
    style.log_axis(size, "y", [max(size.dataLim.ymin, 1e-9), size.dataLim.ymax])
    size.set(ylabel="Mean over trials", title="Error and its bounds")
    share.set(ylim=(-0.03, 1.03), ylabel="Share of trials", title="All arms within the bound")
    for axes in panels:
        axes.set(xlabel="Round", xmargin=0)
    title = style.heading(view.titles[row["label"]], view.place(config) | view.setting(config))
    return canvas.finish(panels, title=title)
