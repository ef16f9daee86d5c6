"""The result of an experiment.

Methods that draw or fit import what they need, so that a run does not wait for Matplotlib.
"""

import functools
from collections.abc import Mapping, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, overload

import pandas as pd
import xarray as xr

from jaxbandits.analysis import diagnostics
from jaxbandits.analysis.statistics import Analysis, Floats
from jaxbandits.analysis.stream_statistics import StreamAnalysis
from jaxbandits.errors import InputError, suggest
from jaxbandits.store.files import replacing, write_text
from jaxbandits.store.folder import FIGURES, LATEX, Folder

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from jaxbandits.analysis.animation import Animation
    from jaxbandits.analysis.report import Section
    from jaxbandits.analysis.saving import Figures

Panels = TypeVar("Panels")


class Scaling:
    """Fitted power laws."""

    def __init__(self, analysis: Analysis, tune: Sequence[str]) -> None:
        from jaxbandits.analysis import scaling

        self._analysis = analysis
        self._laws, skipped = scaling.find_laws(analysis, tune)
        self.table = scaling.table(self._laws)
        """A row for each fit: its exponent and bootstrap interval, beside the theory's."""
        self.notes = scaling.notes(self._laws, skipped)
        """How the fits stand to the theory, and which points were left out."""

    def plot(self, *, width: str | float | None = None) -> "Figures":
        """For each axis, regret on log-log scales and the local slopes. `width` is as in
        `Result.plot`."""
        from jaxbandits.analysis import scaling_plots, sheet

        return scaling_plots.draw(self._analysis, self._laws, sheet.Sheet.of(width))

    def __repr__(self) -> str:
        return self.table.to_string(index=False)


class Result:
    """`data` holds every run; the methods are views of it."""

    def __init__(self, data: xr.Dataset) -> None:
        self.data = data

    @functools.cached_property
    def analysis(self) -> Analysis:
        return (StreamAnalysis if "stream" in self.data.attrs else Analysis)(self.data)

    def summary(self) -> pd.DataFrame:
        """A row for each config: its settings, and its final regret with a 95% interval."""
        return self.analysis.summary.copy()

    def best(self) -> pd.DataFrame:
        """Each policy's best setting in each environment. Where there was a choice, even trials
        make it, and the regret is that of the odd ones. On data, blocks of time do so."""
        return self.analysis.best()

    def differences(self) -> pd.DataFrame:
        """Paired differences in final regret between policies, each at its best setting."""
        return self.analysis.differences()

    def timings(self) -> pd.DataFrame:
        """Each policy's running time in each world, without compilation."""
        return self.analysis.timings()

    def latex(self, *, width: str = "column") -> str:
        """One LaTeX table of policies × worlds, as mean ± standard error, with the best and those
        tied with it in bold. `width` is "column" or "page"."""
        from jaxbandits.analysis import latex

        return latex.comparison(self.analysis, width=width)

    def scaling(self, tune: Sequence[str] = ()) -> Scaling:
        """The exponent of each policy's regret in each swept constant of the problem. Other swept
        settings are held fixed; those named in `tune` are at their best at each point."""
        if isinstance(self.analysis, StreamAnalysis):
            raise InputError("scaling laws need simulated worlds, and this run is on data")
        return Scaling(self.analysis, [tune] if isinstance(tune, str) else tune)

    def coverage(self) -> pd.DataFrame:
        """How often every arm's true mean was within its bonus, and within the lemma's bound."""
        return diagnostics.coverage(self.analysis)

    @property
    def arm_names(self) -> list[str]:
        """Of a run on data: the column, class or action that each index stands for."""
        return list(self._stream()["arms"])

    def arms(self, row: Mapping[str, Any] | None = None) -> Floats:
        """(arms, d): what an `Agent` takes for a new row of features, encoded as the data's last
        rows were. A table's arms need no row."""
        from jaxbandits.data.features import Encoder

        stream = self._stream()
        return Encoder(**stream["encoder"]).arms({} if row is None else row, len(stream["arms"]))

    @overload
    def plot(
        self, *, bounds: bool = ..., width: str | float | None = ..., world: str | None = ...
    ) -> "Figures": ...

    @overload
    def plot(
        self, name: str, *, width: str | float | None = ..., world: str | None = ...
    ) -> "Figure": ...

    @overload
    def plot(self, name: str, *, world: str | None = ..., ax: Panels) -> Panels: ...

    def plot(
        self,
        name: str | None = None,
        *,
        bounds: bool = False,
        width: str | float | None = None,
        world: str | None = None,
        ax: Any = None,
    ) -> Any:
        """Draw the figures that suit what was swept and recorded. A notebook shows them all.

        Args:
            name: draw only this figure, such as "regret".
            bounds: add the figures that hold regret against the theorems' bounds.
            width: "column" (3.25 in), "page" (6.75 in) or inches, for print.
            world: show only the world with this label.
            ax: draw the named figure on this Matplotlib Axes, or on one for each panel.

        Returns:
            The figures by name; or the one figure, given its `name`; or `ax`, if that is given.
        """
        from jaxbandits.analysis import gallery, saving, sheet

        where = sheet.Sheet.of(width, ax)
        drawings = gallery.drawings(self.analysis, world, bounds or name is not None)
        if name is None and ax is not None:
            raise InputError(f"ax needs the name of one figure: {', '.join(drawings)}")
        if name is None:
            return saving.Figures({key: draw(where) for key, draw in drawings.items()})
        if name not in list(drawings):
            subject = "this run" if world is None else f"the world {world!r}"
            raise InputError(f"{subject} has no figure {name!r}. {suggest(name, drawings)}")
        figure = drawings[name](where)
        return figure if ax is None else ax

    def animate(
        self, config: int | None = None, *, trial: int = 0, frames: int = 100
    ) -> "Animation":
        """θ_t, the estimate and the policy's confidence ellipse in one run at d = 2.

        It needs record = ["theta", "estimate", "bonus", "arm_features"]. A notebook plays the
        animation, and its `save` writes a GIF.

        Args:
            config: a row of `summary`. The default is the first policy that has an ellipse, at its
                best setting.
            trial: the trial to show.
            frames: the number of rounds to show, spread evenly over the horizon.
        """
        from jaxbandits.analysis.animation import Animation

        return Animation(self.analysis, config, trial, frames)

    def report(self, directory: str | PathLike[str]) -> Path:
        """Write `report.html`, its figures, and its tables as LaTeX. Returns the page's path."""
        from jaxbandits.analysis import latex, report

        directory, figures = Path(directory), self.plot(bounds=True)
        sections = self.sections()
        if (fits := self.default_scaling(directory)) is not None:
            sections.append(report.Section("scaling", "Scaling laws", fits.table, fits.notes))
            figures.update(fits.plot())
        written = figures.save(directory / FIGURES)
        images = {file.stem: file.read_bytes() for file in written if file.suffix == ".png"}
        (directory / LATEX).mkdir(exist_ok=True)
        texts = {section.name: latex.tabular(section.table) for section in sections}
        for name, text in (texts | {"comparison": self.latex()}).items():
            written.append(directory / LATEX / f"{name}.tex")
            write_text(written[-1], text)
        write_text(directory / "report.html", report.page(self.analysis, sections, images))
        Folder(directory).record([*written, directory / "report.html"])
        return directory / "report.html"

    def default_scaling(self, directory: Path) -> Scaling | None:
        """As last fitted in `directory`; or else with every setting tuned that has many values."""
        from jaxbandits.analysis import scaling_plots

        summary, axes = self.analysis.summary, self.analysis.policy_axes
        tune = [
            axis
            for label, rows in summary.groupby("label")
            for axis in axes[str(label)]
            if rows[axis].nunique() > scaling_plots.MAX_LAWS
        ]
        with suppress(OSError, ValueError, KeyError):
            tune = " ".join(
                pd.read_csv(directory / "scaling.csv", keep_default_na=False)["tuned"]
            ).split()
        with suppress(InputError):
            return self.scaling(tune)
        return None

    def save(self, directory: str | PathLike[str], *, replace: bool = False) -> None:
        """Write the dataset, the tables and the report to a folder that `load` opens."""
        folder = Folder(Path(directory))
        with folder.exclusive(None, replace):
            with replacing(folder.results) as draft:
                self.data.drop_encoding().to_netcdf(draft, engine="h5netcdf")
                folder.clear()
            folder.finish(self.tables())
            self.report(folder.path)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Those that say something, by file name."""
        tables = {"summary": self.analysis.summary}
        if any(self.analysis.policy_axes.values()):
            tables["best"] = self.best()
        if len(self.analysis.policy_axes) > 1:
            tables["differences"] = self.differences()
        if diagnostics.is_recorded(self.analysis):
            tables["coverage"] = self.coverage()
        return tables | {"timings": self.timings()}

    def sections(self) -> list["Section"]:
        """The tables as people read them."""
        from jaxbandits.analysis import report, stream_report

        if isinstance(self.analysis, StreamAnalysis):
            return stream_report.sections(self.analysis, self.tables())
        return report.sections(self.analysis, self.tables())

    def _stream(self) -> dict[str, Any]:
        if not isinstance(self.analysis, StreamAnalysis):
            raise InputError("only a run on data has named arms, and this one is simulated")
        return self.analysis.stream

    def __repr__(self) -> str:
        sizes = self.data.sizes
        return f"<Result of {sizes['config']} configs × {sizes['trial']} trials>"


def load(directory: str | PathLike[str]) -> Result:
    """Open the output folder of a finished run."""
    return Result(Folder(Path(directory)).open())
