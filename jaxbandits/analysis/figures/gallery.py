"""All the figures that a run has, by name."""

from typing import Any

from jaxbandits.analysis.figures import (
    diagnostic_plots,
    plots,
    race_plot,
    stream_plots,
    theory_plots,
)
from jaxbandits.analysis.figures.canvas import Drawing
from jaxbandits.analysis.figures.view import View
from jaxbandits.analysis.statistics import diagnostics
from jaxbandits.analysis.statistics.regret import Analysis
from jaxbandits.analysis.statistics.stream import StreamAnalysis


def drawings(
    analysis: Analysis, world: str | None, bounds: bool, quantiles: Any = None
) -> dict[str, Drawing]:
    """Return the figures that suit what was swept and recorded. Each is drawn when it is called."""
    if isinstance(analysis, StreamAnalysis):
        return stream_plots.drawings(View(analysis, world, quantiles))
    view = View(analysis, world, quantiles)
    by_name = plots.drawings(view) | race_plot.drawings(view)
    if bounds:
        by_name |= theory_plots.drawings(view)
    if diagnostics.is_recorded(analysis):
        by_name |= diagnostic_plots.drawings(view)
    return by_name
