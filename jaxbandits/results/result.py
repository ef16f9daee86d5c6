"""The result of an experiment."""

import functools
from os import PathLike
from pathlib import Path

import pandas as pd
import xarray as xr

from jaxbandits.errors import InputError
from jaxbandits.results import plots
from jaxbandits.results.files import replacing
from jaxbandits.results.folder import FIGURES, Folder, check_format
from jaxbandits.results.statistics import Analysis
from jaxbandits.results.style import Figures

EAGER_BYTES = 256 * 10**6
"""A larger dataset stays in its file, and is read as it is used."""


class Result:
    """`data` holds every run; the methods are views of it."""

    def __init__(self, data: xr.Dataset) -> None:
        self.data = data

    @functools.cached_property
    def analysis(self) -> Analysis:
        return Analysis(self.data)

    def summary(self) -> pd.DataFrame:
        """A row for each config: its settings, and its final regret with a 95% interval."""
        return self.analysis.summary.copy()

    def best(self) -> pd.DataFrame:
        """Each policy's best setting in each environment. Where there was a choice, even trials
        make it, and the regret is that of the odd ones."""
        return self.analysis.best()

    def differences(self) -> pd.DataFrame:
        """Paired differences in final regret between policies, each at its best setting."""
        return self.analysis.differences()

    def plot(self) -> Figures:
        """The figures that suit what was swept, by name. A notebook shows them all."""
        return plots.draw(self.analysis)

    def save(self, directory: str | PathLike[str], *, replace: bool = False) -> None:
        """Write the dataset, the tables and the figures to a folder that `load` opens."""
        folder = Folder(Path(directory))
        with folder.exclusive(None, replace):
            with replacing(folder.results) as draft:
                self.data.drop_encoding().to_netcdf(draft, engine="h5netcdf")
                folder.clear()
            folder.finish(self.tables())
            self.plot().save(folder.path / FIGURES)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Those that say something, by file name."""
        tables = {"summary": self.analysis.summary}
        if any(self.analysis.policy_axes.values()):
            tables["best"] = self.best()
        if len(self.analysis.policy_axes) > 1:
            tables["differences"] = self.differences()
        return tables

    def __repr__(self) -> str:
        sizes = self.data.sizes
        return f"<Result of {sizes['config']} configs × {sizes['trial']} trials>"


def load(directory: str | PathLike[str]) -> Result:
    """Open the output folder of a finished run."""
    folder = Folder(Path(directory))
    if not folder.results.is_file():
        begun = folder.parts.path.is_dir()
        advice = ". The run is not finished: repeat its command, without --shard" if begun else ""
        raise InputError(f"{folder.results} does not exist{advice}")
    try:
        data = xr.open_dataset(folder.results, engine="h5netcdf", cache=False)
        version = data.attrs["format_version"]
    except (OSError, ValueError, KeyError) as error:
        raise InputError(
            f"{folder.results} is damaged, or is not ours ({error}). "
            "Repeating the run rebuilds it from parts/"
        ) from None
    check_format(version, folder.results)
    if data.nbytes < EAGER_BYTES:
        data.load().close()
    return Result(data)
