"""The lines that figures are made of."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxbandits.analysis.figures.palette import MARKERS, Look
from jaxbandits.analysis.statistics.inference import Floats, spread
from jaxbandits.analysis.statistics.regret import Analysis, Pick

STAR: Look = {"marker": "*", "markersize": 13, "markeredgecolor": "black", "zorder": 3}
STAR |= {"linestyle": ""}

_MOST_MARKERS, _SPACED_MARKERS = 16, 6
_STAGGER = {shape: 0.382 * (place + 1) % 1 for place, shape in enumerate(MARKERS.values())}
"""Where a shape's first marker lies, as a share of the spacing. The golden ratio spreads them."""


def line(axes: Axes, x: Any, y: Any, look: Look, label: str | None = None) -> None:
    """A line with a marker on each point, or on a few if there are many. Those few are staggered
    by shape, so that lines which coincide all show."""
    step = len(x) // _SPACED_MARKERS if len(x) > _MOST_MARKERS else 1
    first = int(_STAGGER.get(look.get("marker"), 0) * step)
    options: Look = {"linewidth": 1.7, "markevery": (first, step) if step > 1 else None} | look
    axes.plot(x, y, label=label, **options)


def shade(axes: Axes, x: Any, low: Any, high: Any, look: Look) -> None:
    axes.fill_between(x, low, high, color=look["color"], alpha=0.18, linewidth=0)


def band(
    axes: Axes,
    x: Any,
    samples: Floats,
    look: Look,
    label: str | None = None,
    quantiles: tuple[float, float] | None = None,
) -> None:
    """The `spread` of each row of `samples`, as a line in a band."""
    centre, low, high = spread(samples, quantiles)
    shade(axes, x, low, high, look)
    line(axes, x, centre, look, label)


def profile(
    axes: Axes,
    x: Any,
    analysis: Analysis,
    picks: Sequence[Pick],
    look: Look,
    label: str,
    quantiles: tuple[float, float] | None = None,
) -> None:
    """Draw a `band` of outcomes, each over the trials that score it."""
    spreads = [spread(analysis.final[pick.config, pick.trials], quantiles) for pick in picks]
    centre, low, high = np.transpose(spreads)
    shade(axes, x, low, high, look)
    line(axes, x, centre, look, label)


def whisker(axes: Axes, place: int, centre: Any, low: Any, high: Any, look: Look) -> None:
    """A marker on a horizontal bar, in one row of a list."""
    axes.plot([low, high], [place] * 2, "|-", color=look["color"])
    axes.plot(centre, place, **look)


def level(axes: Axes, y: float, look: Look, label: str) -> None:
    """A horizontal line with a few markers."""
    across = np.linspace(0, 1, 7)
    drawn = axes.axhline(y, label=label, linewidth=1.2, markevery=slice(1, None, 2), **look)
    drawn.set_data(across, np.full_like(across, y))


def name(axes: Axes, title: str, **labels: Any) -> None:
    """Set a panel's labels. An empty title leaves the one that it has."""
    axes.set(**labels, **({"title": title} if title else {}))


def from_zero(axes: Axes) -> None:
    """Start the y axis at 0. It still grows with whatever the user adds."""
    axes.update_datalim([(0, 0)], updatex=False)
    axes.lines[-1].sticky_edges.y.append(0)
    axes.set_ylim(0, None, auto=None)
