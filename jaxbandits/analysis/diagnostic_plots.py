"""Figures of a policy's estimate, of its error, and of how often its bound covers that."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from jaxbandits.analysis import plots, style
from jaxbandits.analysis.diagnostics import covered, diagnosed_configs, errors
from jaxbandits.analysis.statistics import Analysis, Floats
from jaxbandits.analysis.style import Figures

_BINS = 100


def draw(analysis: Analysis) -> Figures:
    shown = plots.some(diagnosed_configs(analysis))
    return Figures({f"diagnostics_{config}": _figure(analysis, config) for config in shown})


def _figure(analysis: Analysis, config: int) -> Figure:
    row: Any = analysis.summary.loc[config]
    found = errors(analysis, config)
    figure, (path, size, share) = style.panels(3, size=(4.2, 3.2))
    t, entries = np.arange(1, found.error.shape[1] + 1), dict[str, Artist]()

    first = analysis.data.isel(config=config, trial=0, t=slice(len(t)))
    for feature, colour in zip(
        range(int(row["dim"])), ("#332288", "#E69F00", "#56B4E9"), strict=False
    ):
        text = f"estimate of $\\theta_{feature + 1}$"
        entries[text] = path.plot(t, first["estimate"][:, feature], color=colour, linewidth=0.7)[0]
        entries["true θ"] = path.plot(t, first["theta"][:, feature], "k--", linewidth=1)[0]
    path.set(ylabel="Coordinate", title="Estimate in the first trial")

    bins = np.array_split(np.arange(len(t)), min(_BINS, len(t)))
    middles = [t[one].mean() for one in bins]

    def smooth(values: Floats) -> list[float]:
        return [float(values[:, one].mean()) for one in bins]

    entries["error of the worst arm"] = size.plot(middles, smooth(found.error), color="#009E73")[0]
    allowances = {"bonus": (0 * found.error, "#0072B2", "-")}
    if np.isfinite(found.drift).any():
        allowances["bonus + the lemma's drift term"] = found.drift, "#D55E00", "--"
    for text, (allowance, colour, dash) in allowances.items():
        entries[text] = size.plot(middles, smooth(found.bonus + allowance), dash, color=colour)[0]
        share.plot(middles, smooth(covered(found.excess, allowance)), dash, color=colour)
    style.log_axis(size, "y", [max(size.dataLim.ymin, 1e-9), size.dataLim.ymax])
    size.set(ylabel="Mean over trials", title="Error and its bounds")
    share.set(ylim=(-0.03, 1.03), ylabel="Share of trials", title="All arms within the bound")
    for axes in (path, size, share):
        axes.set(xlabel="Round", xmargin=0)
        axes.title.set_fontsize(10)

    swept = [*analysis.environment_axes, *analysis.policy_axes[str(row["label"])]]
    figure.suptitle(style.heading(str(row["label"]), {name: row[name] for name in swept}))
    style.legend(figure, entries)
    return figure
