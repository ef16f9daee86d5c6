"""Who was dropped when: the candidates of `tune`, by the trials that they played."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxbandits.analysis.figures import style
from jaxbandits.analysis.figures.canvas import Canvas, Drawing
from jaxbandits.analysis.figures.view import View, some
from jaxbandits.analysis.statistics.race import Standing
from jaxbandits.analysis.statistics.regret import Analysis

_MOST_PANELS = 12
_WINNER: dict[str, Any] = {"marker": "*", "markersize": 13, "color": "#d62728"}
_WINNER |= {"markeredgecolor": "white", "markeredgewidth": 0.6, "linestyle": "none"}


def drawings(view: View[Analysis]) -> dict[str, Drawing]:
    race = view.analysis.race
    if race is None or not race.was_run:
        return {}
    in_view = set(zip(view.rows["environment"], view.rows["label"], strict=True))
    shown = [
        standing
        for standing in race.standings
        if standing.settings and any((n, standing.label) in in_view for n in standing.environments)
    ]
    return {"race": partial(_figure, view, some(shown, _MOST_PANELS))} if shown else {}


def _figure(view: View[Analysis], standings: Sequence[Standing], canvas: Canvas) -> Figure:
    """A panel for each race, with a dot for each candidate that grows as it survives."""
    counts = sorted({count for standing in standings for count in standing.trials})
    looks = dict(zip(counts, map(_look, np.linspace(0, 1, len(counts))), strict=True))
    panels = canvas.panels(len(standings))
    for axes, standing in zip(panels, standings, strict=True):
        _panel(axes, standing, looks)
        environment, *others = standing.environments
        config = view.analysis.picks[environment][standing.label].config
        axes.set_title(
            style.heading(view.titles[standing.label], {} if others else view.place(config))
        )
    keys = {f"out after {count} trials": look for count, look in looks.items()}
    return canvas.finish(panels, keys | {"the winner": _WINNER})


def _panel(axes: Axes, standing: Standing, looks: dict[int, dict[str, Any]]) -> None:
    """Show the two settings with the most values, and the longest survivor over any others. A lone
    setting stands against the trials."""
    rows = pd.DataFrame(list(standing.candidates), columns=list(standing.settings))
    names = sorted(standing.settings, key=lambda name: -rows[name].nunique())[:2]
    rows["trials"] = standing.trials
    x, y = names if len(names) == 2 else (names[0], "trials")
    across, up = (style.Scale(name, rows[name]) for name in (x, y))
    across.apply(axes)
    if y == "trials":
        axes.set_yscale("log", base=2)
        axes.set_yticks(list(looks), map(str, looks))
        axes.set(ylabel="Trials played", ylim=(min(looks) / 1.4, max(looks) * 1.4))
        axes.minorticks_off()
    else:
        up.apply(axes, "y")
    winner = rows.iloc[standing.winner]
    others = rows[(rows[names] != winner[names]).any(axis=1)]
    longest = others.sort_values("trials").drop_duplicates(names, keep="last")
    for count, look in looks.items():
        out = longest[longest["trials"] == count]
        axes.plot(across.place(out[x]), up.place(out[y]), **look)
    axes.plot(across.place(winner[x]), up.place(winner[y]), **_WINNER)


def _look(share: float) -> dict[str, Any]:
    """The mark of a candidate that lasted this share of the stages."""
    colour = colormaps["viridis_r"](0.15 + 0.85 * share)
    return {"marker": "o", "linestyle": "none", "markersize": 3 + 4.5 * share, "color": colour}
