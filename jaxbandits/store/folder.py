"""An output folder: which experiment it belongs to, and who may write to it."""

import json
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import xarray as xr

from jaxbandits.errors import InputError
from jaxbandits.store import files, hdf5
from jaxbandits.store.description import FORMAT_VERSION
from jaxbandits.store.differences import differences
from jaxbandits.store.ledger import Ledger
from jaxbandits.store.locking import Lease, is_held, locked
from jaxbandits.store.parts import Parts

FIGURES, LATEX = "figures", "latex"
"""Subfolders."""

EAGER_BYTES = 256 * 10**6
"""A larger dataset stays in its file, and is read as it is used."""

_ADVICE = "Choose another folder, or replace its results with --replace (replace=True in Python)"
_ABANDONED_SECONDS = 3600


class _Finished(NamedTuple):
    description: dict[str, Any]
    version: int
    has_failed: bool

    def obstacles(self, description: Mapping[str, Any]) -> list[str]:
        return [] if self.has_failed else differences(self.description, description)


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.results = path / "results.nc"
        self.tuned = path / "tuned.toml"
        """The experiment of `tune`'s winners. Running it into this folder does not remove it."""
        self.ledger = Ledger(path)
        self.parts = Parts(path / "parts", self.ledger)
        self.old_results = {n: self.parts.path / f"format-{n}.nc" for n in (2, 1)}
        """Copies of the results of earlier formats, whose runs no part identifies any longer."""
        self._manifest = path / "experiment.json"
        self._lease: Lease | None = None

    def check(self, description: Mapping[str, Any] | None, replace: bool) -> None:
        """Raise `InputError` if it holds other files, or the results of another experiment.

        A run that was stopped, or that went non-finite, does not hold the folder to its experiment.
        """
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file, not a folder")
        if replace or not self.path.exists():
            return
        # Listed before the manifest is read: another shard writes its manifest before all else.
        others = sorted(file.name for file in self.path.iterdir() if not file.name.startswith("."))
        if not self._has_manifest() or description is None:
            if others:
                shown = ", ".join(others[:5]) + (", ..." if len(others) > 5 else "")
                raise InputError(f"{self.path} holds other files ({shown}). {_ADVICE}")
        elif (finished := self._finished()) and (obstacles := finished.obstacles(description)):
            raise InputError(f"{self.path} holds another experiment. {_ADVICE}", *obstacles)

    @contextmanager
    def exclusive(self, description: Mapping[str, Any] | None, replace: bool) -> Iterator[None]:
        """Be the one process that gathers results here. The lock of a dead one is taken over."""
        self.check(description, replace)
        with locked(self.path, "run", wait=False) as self._lease:
            try:
                yield
            finally:
                self._lease = None

    def claim(self, description: Mapping[str, Any], replace: bool) -> None:
        """Make this the experiment's folder."""
        self.check(description, replace)
        with locked(self.path, "manifest", wait=True):
            if replace:
                self.clear()
            else:
                self._keep_old_results()
            self._write_manifest(description)

    def open(self) -> xr.Dataset:
        """The results of the last run that finished."""
        if not self.results.is_file():
            advice = ". The run is not finished: repeat its command, without --shard"
            is_begun = self.parts.path.is_dir()
            raise InputError(f"{self.results} does not exist{advice if is_begun else ''}")
        data = open_dataset(self.results)
        if data.nbytes < EAGER_BYTES:
            data.load().close()
        return data

    def last_written(self, name: str) -> Path:
        """Our file of this name. It lies beside the user's, if they have edited an earlier one."""
        place = self.ledger.place(self.path / name)
        return place if place.exists() else self.path / name

    def has_format_1(self) -> bool:
        return (finished := self._finished()) is not None and finished.version == 1

    @contextmanager
    def replacing_results(self, replace: bool = False) -> Iterator[Path]:
        """Yields a path to write new results to. Once they are whole, what was made from the old
        ones is removed. With `replace`, so are the stored runs."""
        with self.ledger.replacing(self.results) as draft:
            yield draft
            self._check_lock()
            if replace:
                self._discard_runs()
            self.ledger.vacate(self.results, looks_ours=self._finished() is not None)
            self.ledger.remove(lambda file: file == draft or self._outlasts_results(file))
            self.ledger.add(self.results, draft)

    def write_results(self, data: xr.Dataset, replace: bool = False) -> None:
        """Write results that were gathered elsewhere."""
        self.path.mkdir(exist_ok=True)
        with self.replacing_results(replace) as draft:
            hdf5.write(draft, data)

    def write_tables(self, tables: Mapping[str, pd.DataFrame]) -> list[Path]:
        """Write each table as CSV, and return the files."""
        self._check_lock()
        contents = {f"{name}.csv": files.csv(table) for name, table in tables.items()}
        return self.ledger.write_all(self.path, contents)

    def clear(self) -> None:
        """Remove what a run wrote, and nothing else."""
        self._discard_runs()
        self.ledger.vacate(self.results, looks_ours=self._finished() is not None)
        self.results.unlink(missing_ok=True)
        self.ledger.remove(lambda file: file == self.tuned)

    def _check_lock(self) -> None:
        if self._lease is not None and not is_held(self._lease):
            raise InputError(f"another run took over {self.path} while this one was suspended")

    def _discard_runs(self) -> None:
        self.parts.clear()
        self.ledger.remove(lambda file: file not in self.old_results.values())
        self._vacate_manifest()
        self._manifest.unlink(missing_ok=True)

    def _outlasts_results(self, file: Path) -> bool:
        if file.name.startswith(files.UNFINISHED):  # a live shard's draft is young
            return time.time() - file.stat().st_mtime < _ABANDONED_SECONDS
        return file in (self.results, self._manifest, self.tuned) or file.parent == self.parts.path

    def _write_manifest(self, description: Mapping[str, Any]) -> None:
        manifest = {"format_version": FORMAT_VERSION, "experiment": description}
        with self.ledger.replacing(self._manifest) as draft:
            draft.write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")
            self._vacate_manifest()
            self.ledger.add(self._manifest, draft)

    def _vacate_manifest(self) -> None:
        looks_ours = False
        with suppress(InputError):
            looks_ours = self._has_manifest()
        self.ledger.vacate(self._manifest, looks_ours)

    def _keep_old_results(self) -> None:
        copy = self.old_results.get(finished.version) if (finished := self._finished()) else None
        if copy and not copy.exists():
            self.parts.path.mkdir(exist_ok=True)
            with self.ledger.replacing(copy) as draft:
                shutil.copyfile(self.results, draft)
                self.ledger.add(copy, draft)

    def _finished(self) -> _Finished | None:
        """None unless there are results of ours that can be read."""
        import h5py  # it reads these three in a hundredth of xarray's time

        try:
            with self.results.open("rb") as stream, h5py.File(stream) as file:
                description = json.loads(file.attrs["experiment"])
                has_failed = bool(file["nonfinite"][:].any())
                return _Finished(description, file.attrs["format_version"].item(), has_failed)
        except (OSError, ValueError, KeyError):
            return None

    def _has_manifest(self) -> bool:
        try:
            version = json.loads(self._manifest.read_text(encoding="utf-8"))["format_version"]
            check_format(version, self._manifest)
        except FileNotFoundError:
            return False
        except InputError:
            raise
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{self._manifest} is damaged, or is not ours. {_ADVICE}") from None
        return True


def check_study(out: Path, runs: Sequence[tuple[Folder, Mapping[str, Any]]], replace: bool) -> None:
    """`Folder.check` for a study, which keeps several runs and its own files in `out`."""
    if not any(folder.path.is_dir() for folder, _ in runs):
        Folder(out).check(None, replace)
    for folder, description in runs:
        folder.check(description, replace)


def open_dataset(file: Path) -> xr.Dataset:
    try:
        data = hdf5.read(file)
        version = data.attrs["format_version"]
    except (OSError, ValueError, KeyError) as error:
        raise InputError(
            f"{file} is damaged, or is not ours ({error}). "
            "Repeating the run rebuilds it from parts/"
        ) from None
    check_format(version, file)
    return data


def check_format(version: int, file: Path) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{file} has format version {version}, and this release reads up to {FORMAT_VERSION}: "
            "upgrade jaxbandits"
        )
