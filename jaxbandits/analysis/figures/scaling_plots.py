"""Power laws: regret on log-log scales, and the slopes between neighbouring points."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxbandits.analysis.figures import marks, palette, style
from jaxbandits.analysis.figures.canvas import Canvas, figure_of, legend_text
from jaxbandits.analysis.figures.palette import Look
from jaxbandits.analysis.figures.saving import Figures
from jaxbandits.analysis.figures.view import View, some
from jaxbandits.analysis.statistics.regret import Analysis
from jaxbandits.analysis.statistics.scaling import Law

MAX_LAWS = 8
"""The most laws of one policy that share a panel."""

_THEORY: Look = {"linewidth": 1, "linestyle": (0, (1, 3))}
_MINIMAX: Look = {"color": "black", "linewidth": 0.6, "linestyle": (0, (12, 3))}


def draw(analysis: Analysis, laws: Sequence[Law], canvas: Canvas) -> Figures:
    """A figure for each axis."""
    view, figures = View(analysis), Figures()
    for axis in dict.fromkeys(law.axis for law in laws):
        rows = _rows(view, [law for law in laws if law.axis == axis])
        figures[f"scaling_{axis}"] = _figure(view, rows, canvas)
    return figures


def _rows(view: View[Analysis], laws: Sequence[Law]) -> list[list[Law]]:
    """In each world, the policies with one law share a row, and every other has its own."""
    worlds: dict[Any, dict[str, list[Law]]] = {}
    for law in laws:
        worlds.setdefault(law.fixed.get("world"), {}).setdefault(law.label, []).append(law)
    by_world = []
    for by_label in worlds.values():
        single = [own[0] for own in by_label.values() if len(own) == 1]
        several = [some(own, MAX_LAWS) for own in by_label.values() if len(own) > 1]
        by_world.append([single, *several] if single else several)
    return view.thinned(by_world)


def _figure(view: View[Analysis], rows: Sequence[Sequence[Law]], canvas: Canvas) -> Figure:
    pairs = canvas.pairs(len(rows))
    for (left, right, strip), laws in zip(pairs, rows, strict=True):
        shared = len(laws) > 1 and laws[0].label == laws[1].label
        looks = _shades(view, laws) if shared else [view.looks[law.label] for law in laws]
        for law, look in zip(laws, looks, strict=True):
            name = style.caption(_settings(law)) if shared else legend_text(view.titles[law.label])
            _measured(left, right, law, look, name)
        keys = _theory(view, left, right, laws)
        world = (
            {"world": view.analysis.printed(laws[0].fixed["world"])}
            if "world" in laws[0].fixed
            else {}
        )
        title = style.heading(view.titles[laws[0].label] if shared else "", world)

        xs = np.concatenate([law.points["x"] for law in laws])
        for axes, ylabel in ((left, view.analysis.measure.title), (right, "Local slope")):
            style.log_axis(axes, "x", [xs.min(), xs.max()])
            axes.set(xlabel=style.axis_name(laws[0].axis), ylabel=ylabel, title=title)
        right.set_xlim(left.get_xlim())
        style.log_axis(left, "y", [left.dataLim.minposy, left.dataLim.ymax])
        canvas.finish_pair(left, right, strip, keys)
    return figure_of(left)


def _settings(law: Law) -> dict[str, Any]:
    return {name: value for name, value in law.fixed.items() if name != "world"}


def _shades(view: View[Analysis], laws: Sequence[Law]) -> list[Look]:
    """Give the laws of one policy shades of its colour, with markers and dashes that tell them from
    each other and from the other policies."""
    own = view.looks[laws[0].label]
    taken = [(look["linestyle"], look["marker"]) for look in view.looks.values() if look != own]
    dashes, looks = itertools.cycle(palette.DASHES), []
    colours = palette.shades(own["color"], len(laws))
    for colour, marker in zip(colours, palette.MARKERS.values(), strict=False):
        tries = itertools.islice(dashes, len(palette.DASHES))
        dash = next((dash for dash in tries if (dash, marker) not in taken), "-")
        looks.append(own | {"color": colour, "linestyle": dash, "marker": marker})
    return looks


def _measured(left: Axes, right: Axes, law: Law, look: Look, name: str) -> None:
    x, slopes = law.points["x"].to_numpy(), law.local_slopes()
    text = f"{name}: {law.exponent:.2f} [{law.low:.2f}, {law.high:.2f}]"
    if not law.is_power_law:
        look, text = look | {"markerfacecolor": "white"}, f"{name}: no power law"
    marks.band(left, x, law.regrets, look, text)
    middles = np.sqrt(x[1:] * x[:-1])
    marks.shade(right, middles, slopes[:, 1], slopes[:, 2], look)
    marks.line(right, middles, slopes[:, 0], look)


def _theory(view: View[Analysis], left: Axes, right: Axes, laws: Sequence[Law]) -> dict[str, Look]:
    """Draw each distinct rate once, from the first point of its law. Returns their keys."""
    keys: dict[str, Look] = {}
    for law in laws:
        exponent = law.exponent_of("theory_rate")
        text = f"theory for {style.literal(view.titles[law.label])}: {exponent:.2f}"
        if np.isfinite(exponent) and text not in keys:
            keys[text] = view.looks[law.label] | _THEORY | {"markersize": 2.5}
            rate, x = law.points["theory_rate"].to_numpy(), law.points["x"].to_numpy()
            left.plot(x, rate / rate[0] * law.regrets[0].mean(), **keys[text])
            right.plot(x, np.full(len(x), exponent), **keys[text])
    minimax = [law.exponent_of("minimax_rate") for law in laws]
    if np.ptp(minimax) < 1e-3:
        right.axhline(minimax[0], **_MINIMAX)
        keys[f"the minimax lower rate: {minimax[0]:.2f}"] = _MINIMAX
    return keys
