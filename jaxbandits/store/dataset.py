"""Putting parts together into the dataset that docs/results.md describes."""

import dataclasses
import functools
import json
import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from jaxbandits.store import hdf5
from jaxbandits.store.description import FORMAT_VERSION, title_of, titled
from jaxbandits.store.parts import RECORD, SETTING, Part
from jaxbandits.variables import Variable

Placed: TypeAlias = tuple[NDArray[np.int64], slice, Part]
"""A part, with the configs and the trials that it holds."""

RUN = ("config", "trial")


@dataclasses.dataclass(frozen=True)
class Field:
    """What one run holds of a variable."""

    dims: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @classmethod
    def covering(cls, fields: Sequence["Field"]) -> Self:
        shape = tuple(map(max, zip(*(field.shape for field in fields), strict=True)))
        return cls(fields[0].dims, shape, np.result_type(*(field.dtype for field in fields)))

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def padding(self) -> float:
        return np.nan if self.dtype.kind == "f" else -1


@dataclasses.dataclass(frozen=True)
class Outline:
    """What is known of the dataset before any run."""

    configs: Sequence[Mapping[str, Any]]
    """The settings that the user gave each config, by column of the summary."""
    trials: int
    known: dict[str, tuple[tuple[str, ...], NDArray[Any]]]
    """The variables that need no run, each with its dimensions."""
    fields: dict[str, Field]
    """What a run gives, by its name in a part."""
    settings: Mapping[str, Variable]
    """The declarations of the usual settings in force."""
    attributes: dict[str, Any]

    @functools.cached_property
    def columns(self) -> dict[str, list[Any]]:
        """`configs` by name, with None where a config has no such setting."""
        names = dict.fromkeys(name for config in self.configs for name in config)
        return {name: [config.get(name) for config in self.configs] for name in names}

    @property
    def large(self) -> dict[str, Field]:
        """The fields with an axis beyond (config, trial)."""
        return {name: field for name, field in self.fields.items() if field.dims}

    def sizes(self) -> dict[str, int]:
        sizes = {"config": len(self.configs), "trial": self.trials}
        for field in self.fields.values():
            for dim, size in zip(field.dims, field.shape, strict=True):
                sizes[dim] = max(size, sizes.get(dim, 0))
        return sizes

    def stored_name(self, name: str) -> str:
        """Recorded detail yields its name to a setting, as `gamma` does."""
        bare = name.removeprefix(RECORD)
        taken = {*self.columns, *self.settings, *self.fields, *self.known, "backend"}
        return f"recorded_{bare}" if bare != name and bare in taken else bare


def assemble(outline: Outline, parts: Iterable[Placed]) -> xr.Dataset:
    sizes = outline.sizes()
    large = {
        name: np.full([sizes[dim] for dim in RUN + field.dims], field.padding, field.dtype)
        for name, field in outline.large.items()
    }
    small, attributes = _gather(outline, parts, large)
    named = {
        outline.stored_name(name): _variable(RUN + outline.fields[name].dims, values)
        for name, values in large.items()
    }
    return _dataset(outline, small | named, attributes)


def assemble_into(path: Path, outline: Outline, parts: Iterable[Placed]) -> None:
    """Do what `assemble` does, but the large variables go straight to a file, and never into
    memory."""
    import h5netcdf
    import h5py

    with hdf5.writing(path) as stream, h5netcdf.File(stream, "w") as file:
        file.dimensions = outline.sizes()
        for name, field in outline.large.items():
            fill = field.padding if field.dtype.kind == "f" else None
            stored = outline.stored_name(name)
            variable = file.create_variable(stored, RUN + field.dims, field.dtype, fillvalue=fill)
            variable.attrs["title"] = title_of(stored)
    # The writes of h5py cost a twentieth of h5netcdf's.
    with hdf5.writing(path) as stream, h5py.File(stream, "r+") as file:
        large = {name: file[outline.stored_name(name)] for name in outline.large}
        for name, field in outline.large.items():
            if field.dtype.kind != "f":  # as a _FillValue, -1 would make xarray read floats
                for config in range(len(outline.configs)):
                    large[name][config] = field.padding
        small = _dataset(outline, *_gather(outline, parts, large))
    hdf5.write(path, small)


def _gather(
    outline: Outline, parts: Iterable[Placed], large: Mapping[str, Any]
) -> tuple[dict[str, xr.Variable], dict[str, Any]]:
    """Fill the `large` arrays, and return the other variables and the attributes."""
    shape = len(outline.configs), outline.trials
    small = {
        name: np.zeros(shape, float if field.dtype.kind == "f" else np.int32)
        for name, field in outline.fields.items()
        if not field.dims
    }
    settings, timed = dict[str, NDArray[np.float64]](), np.zeros((shape[0], 2))
    devices, compile_seconds, run_seconds = set(), 0.0, 0.0
    ran_on = {backend: np.zeros(shape[0], bool) for backend in ("kernel", "xla")}
    for configs, trials, part in parts:
        for backend in part.backend.split(", "):  # runs that were carried over may have both
            ran_on[backend][configs] = True
        devices.add(part.device)
        compile_seconds += part.compile_seconds
        run_seconds += part.run_seconds
        if part.run_seconds > 0:
            timed[configs] += trials.stop - trials.start, part.run_seconds / len(configs)
        for name, values in part.arrays.items():
            if name.startswith(SETTING):
                if (name := name.removeprefix(SETTING)) not in settings:
                    settings[name] = np.full(shape, np.nan)
                settings[name][configs, trials] = values
            elif name in small:
                small[name][configs, trials] = values
            else:
                target, padding = large[name], outline.fields[name].padding
                for config, row in zip(configs, values, strict=True):
                    target[config, trials] = _padded(row, target, padding)

    backends = np.array(["", "kernel", "xla", "kernel, xla"])[ran_on["kernel"] + 2 * ran_on["xla"]]
    given = outline.columns | {"backend": backends.tolist()}
    variables = _settings(given, dict(sorted(settings.items())), outline.settings)
    variables |= {name: _variable(RUN, values) for name, values in small.items()}
    variables |= {name: _variable(*known) for name, known in outline.known.items()}
    return variables, {
        "device": ", ".join(sorted(devices)),
        "compile_seconds": compile_seconds,
        "run_seconds": run_seconds,
        "timings": json.dumps(_timings(outline, timed)),
    }


def _padded(row: NDArray[Any], target: Any, padding: float) -> NDArray[Any]:
    """Widen one config's trials to the target's shape, so that they are a single write."""
    shape = len(row), *target.shape[2:]
    if row.shape == shape:
        return row
    padded = np.full(shape, padding, target.dtype)
    padded[*map(slice, row.shape)] = row
    return padded


def _timings(outline: Outline, timed: NDArray[np.float64]) -> list[dict[str, Any]]:
    """Sum the times of each policy in each world. `timed` has each config's timed runs and their
    seconds."""
    totals: dict[tuple[Any, ...], dict[str, Any]] = {}
    for config, (runs, seconds) in zip(outline.configs, timed.tolist(), strict=True):
        place = {name: config[name] for name in ("label", "world") if name in config}
        total = totals.setdefault(tuple(place.values()), place)
        own = {"runs": int(runs), "rounds": int(runs) * config["horizon"], "seconds": seconds}
        total |= {name: total.get(name, 0) + value for name, value in own.items()}
    return list(totals.values())


def _dataset(
    outline: Outline, variables: Mapping[str, xr.Variable], attributes: dict[str, Any]
) -> xr.Dataset:
    sizes = outline.sizes()
    coordinates = _coordinates(sizes["config"], sizes["trial"], sizes.get("t"))
    attributes = {"format_version": FORMAT_VERSION} | outline.attributes | attributes
    return titled(xr.Dataset(variables, coordinates, attributes))


@functools.lru_cache(maxsize=1)
def _coordinates(configs: int, trials: int, rounds: int | None) -> xr.Coordinates:
    """Indexes cannot be changed, so datasets share them."""
    numbers = {"config": np.arange(configs), "trial": np.arange(trials)}
    if rounds is not None:
        numbers["t"] = np.arange(1, rounds + 1)
    return xr.Coordinates({dim: pd.Index(values) for dim, values in numbers.items()})


def _settings(
    given: Mapping[str, list[Any]],
    derived: dict[str, NDArray[np.float64]],
    declared: Mapping[str, Variable],
) -> dict[str, xr.Variable]:
    """A value that the user gave is kept to the last digit; the runs supply the others."""
    variables = {}
    for name in dict.fromkeys([*given, *derived]):
        if name not in derived:
            variables[name] = _variable(("config",), _column(given[name]))
            continue
        values = derived[name]
        if name in given:
            given_values = np.array(given[name], float)
            values[~np.isnan(given_values)] = given_values[~np.isnan(given_values), None]
        varies = declared.get(name, Variable()).by_trial or _varies(values)
        variables[name] = _variable(RUN, values) if varies else _variable(("config",), values[:, 0])
    return variables


def _varies(values: NDArray[np.float64]) -> bool:
    """Trials from another machine or another version of JAX may round a constant differently."""
    first = values[:, :1]
    return bool((values != first).any() and not np.allclose(values, first, 1e-6, 0, equal_nan=True))


def _column(values: list[Any]) -> NDArray[Any]:
    """Numbers with NaN for a gap, flags if there is no gap, and otherwise text."""
    present = [value for value in values if value is not None]
    flags = sum(isinstance(value, bool | np.bool_) for value in present)
    if flags == len(values) or (not flags and all(isinstance(x, numbers.Real) for x in present)):
        return np.array(values, None if len(present) == len(values) else float)
    return np.array(["" if value is None else str(value) for value in values], object)


def _variable(dims: tuple[str, ...], values: NDArray[Any]) -> xr.Variable:
    """Make a variable without xarray's search for dates and foreign arrays, which takes longer than
    a small run, and imports Dask."""
    return xr.Variable(dims, values, fastpath=True)
