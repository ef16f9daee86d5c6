"""An output folder: which experiment it belongs to, and who may write to it."""

import json
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr
from filelock import FileLock, Timeout

from jaxbandits.errors import InputError
from jaxbandits.store import files
from jaxbandits.store.ledger import Ledger
from jaxbandits.store.parts import Parts

FORMAT_VERSION = 1

FIGURES, LATEX = "figures", "latex"
"""Subfolders."""

EAGER_BYTES = 256 * 10**6
"""A larger dataset stays in its file, and is read as it is used."""

_ADVICE = "Choose another folder, or replace its results with --replace (replace=True in Python)"
_ABANDONED_SECONDS = 3600


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.results = path / "results.nc"
        self.parts = Parts(path / "parts")
        self.ledger = Ledger(path)
        self._manifest = path / "experiment.json"

    def check(self, description: Mapping[str, Any] | None, replace: bool) -> None:
        """Raise `InputError` unless it is empty, or holds a run that `description` extends."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file, not a folder")
        if replace or not self.path.exists():
            return
        # Listed before the manifest is read: another shard writes its manifest before all else.
        others = sorted(file.name for file in self.path.iterdir() if not file.name.startswith("."))
        manifest = self._read_manifest()
        if manifest is None or description is None:
            if others:
                shown = ", ".join(others[:5]) + (", ..." if len(others) > 5 else "")
                raise InputError(f"{self.path} holds other files ({shown}). {_ADVICE}")
        elif found := _differences(manifest["experiment"], description):
            raise InputError(f"{self.path} holds another experiment. {_ADVICE}", *found)

    @contextmanager
    def exclusive(self, description: Mapping[str, Any] | None, replace: bool) -> Iterator[None]:
        """Be the one process that gathers results here. The system frees the lock of a dead one."""
        self.check(description, replace)
        lock = self._lock("run")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise InputError(f"another run is writing to {self.path}; wait for it to end") from None
        try:
            yield
        finally:
            lock.release()

    def claim(
        self, description: Mapping[str, Any], layout: dict[str, int], replace: bool
    ) -> tuple[list[int], dict[str, int]]:
        """Make this the experiment's folder. Returns the numbers of trials that it has had, and
        the layout of its chunks: that of the first run, so that any machine can carry on."""
        self.check(description, replace)
        with self._lock("manifest"):
            self.check(description, replace)
            if replace:
                self.clear()
            old = self._read_manifest() or {"stages": [], "layout": layout}
            stages = sorted({*old["stages"], description["trials"]})
            new = {
                "format_version": FORMAT_VERSION,
                "experiment": description,
                "stages": stages,
                "layout": old["layout"],
            }
            if new != old:
                files.write_text(self._manifest, json.dumps(new, indent=2) + "\n")
        return stages, old["layout"]

    def open(self) -> xr.Dataset:
        """The results of the last run that finished."""
        if not self.results.is_file():
            advice = ". The run is not finished: repeat its command, without --shard"
            raise InputError(f"{self.results} does not exist{advice * self.parts.path.is_dir()}")
        data = open_dataset(self.results)
        if data.nbytes < EAGER_BYTES:
            data.load().close()
        return data

    def record(self, written: Iterable[Path]) -> None:
        """Note files that were made from the results, so that they go when the results change."""
        if self.results.is_file():
            self.ledger.add(written)

    def write_tables(self, tables: Mapping[str, pd.DataFrame]) -> None:
        for name, table in tables.items():
            files.write_csv(self.path / f"{name}.csv", table)
            self.record([self.path / f"{name}.csv"])

    def finish(self, tables: Mapping[str, pd.DataFrame]) -> None:
        """Remove what was made from the old results, and write the tables of the new ones."""

        def is_wanted(file: Path) -> bool:
            if file.name.startswith(files.UNFINISHED):  # a live shard's draft is young
                return time.time() - file.stat().st_mtime < _ABANDONED_SECONDS
            return file.parent == self.parts.path

        self.ledger.remove(is_wanted)
        self.write_tables(tables)

    def clear(self) -> None:
        """Remove what a run wrote, and nothing else."""
        self.ledger.remove()
        self.parts.clear()
        self._manifest.unlink(missing_ok=True)

    def _lock(self, name: str) -> FileLock:
        self.path.mkdir(parents=True, exist_ok=True)
        return FileLock(self.path / f".{name}.lock")

    def _read_manifest(self) -> dict[str, Any] | None:
        try:
            manifest: dict[str, Any] = json.loads(
                self._manifest.read_text(encoding="utf-8"), object_hook=_without_source
            )
            check_format(manifest["format_version"], self._manifest)
            return {
                key: manifest[key] for key in ("format_version", "experiment", "stages", "layout")
            }
        except FileNotFoundError:
            return None
        except InputError:
            raise
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{self._manifest} is damaged, or is not ours. {_ADVICE}") from None


def check_study(out: Path, runs: Sequence[tuple[Folder, Mapping[str, Any]]], replace: bool) -> None:
    """`Folder.check` for a study, which keeps several runs and its own files in `out`."""
    if not any(folder.path.is_dir() for folder, _ in runs):
        Folder(out).check(None, replace)
    for folder, description in runs:
        folder.check(description, replace)


def open_dataset(file: Path) -> xr.Dataset:
    try:
        data = xr.open_dataset(file, engine="h5netcdf", cache=False)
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


def _without_source(table: dict[str, Any]) -> dict[str, Any]:
    """Older folders describe a user's class by a digest of its source, as well as by its name."""
    return _without(table, "source") if set(table) == {"class", "source"} else table


def _by_settings(table: Mapping[str, Any]) -> dict[str, Any]:
    """Older folders describe an instance of a built-in policy by its private fields. So that those
    can be carried on, this keeps of an instance only the settings that both forms have."""
    name = table["name"]
    if not isinstance(name, Mapping) or not ("instance" in name or "rate" in name):
        return dict(table)
    fields, settings = name.get("instance", name), dict[str, Any]()
    while fields:
        factors = {key: {"times": one} for key, one in fields.get("factors", {}).items()}
        settings |= {"assume": fields["values"] | factors} if "values" in fields else {}
        settings |= {"assume": fields["assume"]} if "assume" in fields else {}
        settings |= {key: one for key, one in fields.items() if type(one) in (int, float)}
        fields = fields.get("base")
    if "forgetting" in settings:
        settings["gamma"] = 1 - settings["forgetting"]
    return {**table, "name": _without(settings, "forgetting", "refit_every")}


def _differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """All but more trials, more policies, and new labels."""
    found = _changes(_without(old, "trials", "policy"), _without(new, "trials", "policy"))
    if new["trials"] < old["trials"]:
        found.append(
            f"trials was {old['trials']}, and is now {new['trials']}; it may only be raised"
        )

    before, after = ([_without(policy, "label") for policy in one["policy"]] for one in (old, new))
    if '"stationary": ' in json.dumps(before):
        before, after = ([_by_settings(policy) for policy in some] for some in (before, after))
    added = [policy for policy in after if policy not in before]
    for number, policy in enumerate(before, 1):
        if policy not in after:
            edits = [_changes(policy, other, f"policy {number}: ") for other in added]
            gone = [f"policy {number}, {json.dumps(policy)}, is gone"]
            found.extend(sorted(edits, key=len)[0] if edits else gone)
    return found


def _without(table: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in table.items() if key not in keys}


def _changes(old: Mapping[str, Any], new: Mapping[str, Any], prefix: str = "") -> list[str]:
    found = []
    for key in {**old, **new}:
        before, after = old.get(key), new.get(key)
        if isinstance(before, Mapping) and isinstance(after, Mapping):
            found += _changes(before, after, f"{prefix}{key}.")
        elif before != after and key == "sha256":
            found.append(f"{prefix.rstrip('.')}: the data was edited")
        elif before != after:
            was, now = ("not set" if one is None else json.dumps(one) for one in (before, after))
            found.append(f"{prefix}{key} was {was}, and is now {now}")
    return found
