"""The power laws of a result, and how they are fitted when the user does not say.

Methods import what they need, so that a run does not wait for SciPy or Matplotlib.
"""

import warnings
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from jaxbandits.analysis.statistics.regret import Analysis
from jaxbandits.analysis.statistics.scaling_request import Request
from jaxbandits.errors import DataWarning, InputError
from jaxbandits.store.folder import Folder

if TYPE_CHECKING:
    from jaxbandits.analysis.figures.saving import Figures

MAX_LAWS = 8
"""The most laws of one policy that share a panel. A setting with more values is tuned unasked."""


class Scaling:
    """Power laws that were fitted to the regret. `Result.scaling` makes them.

    Attributes:
        table: a DataFrame with a row for each fit. It has the exponent and its bootstrap interval,
            beside the theory's exponent.
        points: a DataFrame with a row for each point of each fit. It has the setting and the world
            that were chosen there, and their regret.
        notes: sentences that compare the fits with the theory, and name any points left out.
    """

    def __init__(self, analysis: Analysis, request: Request) -> None:
        from jaxbandits.analysis.report import scaling_notes
        from jaxbandits.analysis.statistics import scaling

        if analysis.measure.replicate == "block":
            raise InputError("scaling laws need simulated worlds, and this run is on data")
        if analysis.measure.name != "regret":
            raise InputError(
                "scaling laws need a world with an oracle, and this run has only reward"
            )
        request = request or _of_file(analysis)
        self._analysis = analysis
        self._laws, skipped = scaling.find_laws(analysis, request)
        self.table = scaling.table(self._laws, request)
        self.points = scaling.points(self._laws)
        self.notes = scaling_notes.notes(self._laws, skipped)

    def plot(self, *, width: str | float | None = None) -> "Figures":
        """Draw the regret on log-log scales, and its local slopes, along each axis.

        Further figures show what was chosen at each point, and the regret over uniform play's.

        Args:
            width: "column" (3.25 in), "page" (6.75 in) or a number of inches, for print.

        Returns:
            The figures by name, as `Result.plot` returns them.
        """
        from jaxbandits.analysis.figures import canvas, scaling_plots

        return scaling_plots.draw(self._analysis, self._laws, canvas.Canvas.of(width))

    def __repr__(self) -> str:
        return self.table.to_string(index=False)


def default_scaling(analysis: Analysis, directory: Path) -> Scaling | None:
    """Fit as `directory` last was, or else as the experiment file asks, or else with every setting
    tuned that has many values. None if there is nothing to fit."""
    asked = _of_file(analysis)
    request = asked or _with_many_values(analysis)
    with suppress(OSError, ValueError, KeyError):
        request = _within(analysis, _as_last_fitted(directory))
    try:
        return Scaling(analysis, request)
    except InputError as error:
        if asked and analysis.measure.name == "regret":
            warnings.warn(f"no exponent was fitted: {error}", DataWarning, stacklevel=1)
        return None


def _of_file(analysis: Analysis) -> Request:
    return _within(analysis, Request.read(analysis.experiment.get("scaling", {})))


def _within(analysis: Analysis, request: Request) -> Request:
    """Leave out the settings that went with the policies which `Result.select` left out."""
    swept = analysis.coordinates if len(analysis.worlds) > 1 else analysis.axes
    tune, worst = (tuple(n for n in own if n in swept) for own in (request.tune, request.worst))
    return Request(tune, worst, request.along)


def _with_many_values(analysis: Analysis) -> Request:
    tune = [
        axis
        for label, rows in analysis.summary.groupby("label")
        for axis in analysis.policy_axes[str(label)]
        if rows[axis].nunique() > MAX_LAWS
    ]
    return Request.read({"tune": tune})


def _as_last_fitted(directory: Path) -> Request:
    last = Folder(directory).last_written("scaling.csv")
    table = pd.read_csv(last, dtype=str, keep_default_na=False)
    columns = {"tune": table["tuned"]} | {key: table.get(key, ()) for key in ("worst", "along")}
    return Request.read({key: " ".join(cells).split() for key, cells in columns.items()})
