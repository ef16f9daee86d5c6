"""Power laws: regret on log-log scales, its local slopes, and what was chosen at each point."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxbandits.analysis.figures import marks, palette, style
from jaxbandits.analysis.figures.canvas import Canvas, figure_of, legend_text
from jaxbandits.analysis.figures.palette import Look
from jaxbandits.analysis.figures.saving import Figures
from jaxbandits.analysis.figures.view import View, some
from jaxbandits.analysis.scaling import MAX_LAWS
from jaxbandits.analysis.statistics.law import Law
from jaxbandits.analysis.statistics.regret import Analysis

_THEORY: Look = {"linewidth": 1, "linestyle": (0, (1, 3))}
_MINIMAX: Look = {"color": "black", "linewidth": 0.6, "linestyle": (0, (12, 3))}
_AT_EDGE: Look = {"color": "black", "marker": "o", "markersize": 11, "markerfacecolor": "none"}
_AT_EDGE |= {"markeredgewidth": 0.8, "linestyle": ""}


class _Line(NamedTuple):
    """A law in a panel that all the policies of its environment share."""

    law: Law
    look: Look
    name: str
    world: str
    """The title of that panel."""


def draw(analysis: Analysis, laws: Sequence[Law], canvas: Canvas) -> Figures:
    """Draw for each axis the regret, any choices, and any regret over uniform play's."""
    view, figures = View(analysis), Figures()
    for axis in dict.fromkeys(law.axis for law in laws):
        own = [law for law in laws if law.axis == axis]
        figures[f"scaling_{axis}"] = _figure(view, _rows(view, own), canvas)
        lines = list(_lines(view, own))
        if choosing := [line for line in lines if line.law.trends]:
            figures[f"scaling_{axis}_choices"] = _choices(choosing, canvas)
        if compared := [line for line in lines if line.law.over_uniform is not None]:
            figures[f"scaling_{axis}_over_uniform"] = _over_uniform(compared, canvas)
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
        title = style.heading(view.titles[laws[0].label] if shared else "", _world(view, laws[0]))

        xs = np.concatenate([law.points["x"] for law in laws])
        for axes, ylabel in ((left, view.analysis.measure.title), (right, "Local slope")):
            style.log_axis(axes, "x", [xs.min(), xs.max()])
            axes.set(xlabel=_axis_name(laws[0].axis), ylabel=ylabel, title=title)
        if all(law.worst for law in laws):
            left.set_ylabel("Worst final regret")
        right.set_xlim(left.get_xlim())
        style.log_axis(left, "y", [left.dataLim.minposy, left.dataLim.ymax])
        canvas.finish_pair(left, right, strip, keys)
    return figure_of(left)


def _world(view: View[Analysis], law: Law) -> dict[str, str]:
    return {"world": view.analysis.printed(law.fixed["world"])} if "world" in law.fixed else {}


def _settings(law: Law) -> dict[str, Any]:
    return {name: value for name, value in law.fixed.items() if name != "world"}


def _axis_name(axis: str) -> str:
    return "Memory 1/(1 − γ)" if axis == "gamma" else style.axis_name(axis)


def _lines(view: View[Analysis], laws: Sequence[Law]) -> Iterator[_Line]:
    """Give the environments panels, and each setting of a policy one look in all of them."""

    def caption(law: Law, is_of_world: bool) -> str:
        held = _world(view, law) | _settings(law)
        names = (name for name in held if (name in view.analysis.place) == is_of_world)
        return style.caption({name: held[name] for name in names})

    places = some(list(dict.fromkeys(caption(law, True) for law in laws)))
    for label in dict.fromkeys(law.label for law in laws):
        own = [law for law in laws if law.label == label and caption(law, True) in places]
        kinds = dict(some(list({caption(law, False): law for law in own}.items()), MAX_LAWS))
        shades = _shades(view, list(kinds.values())) if len(kinds) > 1 else [view.looks[label]]
        looks = dict(zip(kinds, shades, strict=False))
        for law in (law for law in own if caption(law, False) in looks):
            name = ", ".join(filter(None, [legend_text(view.titles[label]), caption(law, False)]))
            yield _Line(law, looks[caption(law, False)], name, caption(law, True))


def _choices(lines: Sequence[_Line], canvas: Canvas) -> Figure:
    """Draw a panel for each environment and each thing that is chosen, such as the best memory."""
    places = dict.fromkeys((line.world, name) for line in lines for name in line.law.trends)
    panels, keys = canvas.panels(len(places)), dict[str, Look]()
    for axes, (world, name) in zip(panels, places, strict=True):
        own = [line for line in lines if line.world == world and name in line.law.trends]
        for law, look, text, _ in own:
            trend = law.trends[name]
            marks.line(axes, law.x, trend.values, look, text)
            at_edge = [any(edge.setting in trend.settings for edge in at) for at in law.edges]
            if any(at_edge):
                axes.plot(law.x[at_edge], trend.values[at_edge], **_AT_EDGE)
                keys["at the edge of its grid"] = _AT_EDGE
        _label(axes, own, f"{'Worst' if trend.is_worst else 'Best'} {style.literal(name)}")
        if axes.dataLim.ymin > 0:
            style.log_axis(axes, "y", [axes.dataLim.ymin, axes.dataLim.ymax])
    return canvas.finish(panels, keys)


def _over_uniform(lines: Sequence[_Line], canvas: Canvas) -> Figure:
    """Draw a panel for each environment, in which every policy meets the same uniform play."""
    by_place: dict[str, list[_Line]] = {}
    for line in lines:
        by_place.setdefault(line.world, []).append(line)
    panels = canvas.panels(len(by_place))
    for axes, own in zip(panels, by_place.values(), strict=True):
        for law, look, text, _ in own:
            assert law.over_uniform is not None
            marks.band(axes, law.x, law.over_uniform, look, text)
        _label(axes, own, "Regret over uniform play's")
        axes.set_ylim(0, 1.06 * axes.dataLim.ymax)
    return canvas.finish(panels)


def _label(axes: Axes, lines: Sequence[_Line], ylabel: str) -> None:
    xs = np.concatenate([line.law.x for line in lines])
    style.log_axis(axes, "x", [xs.min(), xs.max()])
    axes.set(xlabel=_axis_name(lines[0].law.axis), ylabel=ylabel, title=lines[0].world)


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
    text = f"{name}: {law.exponent:.2f} [{law.interval[0]:.2f}, {law.interval[1]:.2f}]"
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
