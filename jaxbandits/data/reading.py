"""Opening a user's table or matrix, whatever it was saved as."""

import codecs
import gzip
import io
import zipfile
import zlib
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from jaxbandits.data.delimited import read_delimited
from jaxbandits.data.frames import from_array, from_frame, from_mapping
from jaxbandits.data.grid import Grid, is_text, matches
from jaxbandits.data.numbers import MISSING, NUMERIC, to_numbers
from jaxbandits.data.sheet import Sheet
from jaxbandits.errors import InputError

Matrix = NDArray[np.float64]

_UNREADABLE = (OSError, EOFError, RuntimeError, zlib.error, zipfile.BadZipFile, pa.ArrowException)
_INDEX_NAMES = {"", "#", "index", "id", "arm", "name", "row", "round", "t", "unnamed: 0"}


def read_sheet(source: Path | str | pd.DataFrame | NDArray[Any] | Mapping[Any, Any]) -> Sheet:
    """Delimited text (which may be zipped), Parquet, `.npy`, or a table in memory."""
    if isinstance(source, pd.DataFrame):
        return Sheet(from_frame(source, "the DataFrame"))
    if isinstance(source, Mapping):
        return Sheet(from_mapping(source, "the mapping"))
    if isinstance(source, Path | str):
        found = _read(Path(source), numbers_only=False)
        return Sheet(found if isinstance(found, Grid) else from_array(found, str(source)))
    if isinstance(source, np.ndarray):
        return Sheet(from_array(source, "the array"))
    raise InputError(
        "a table must be a path, a pandas DataFrame, a NumPy array or a dict of columns, "
        f"not {type(source).__name__}"
    )


def read_matrix(path: Path) -> Matrix:
    """Finite numbers from any file that `read_sheet` takes. It may have a header and row names."""
    grid = _read(path, numbers_only=True)
    if not isinstance(grid, Grid):
        return as_matrix(grid, str(path))
    if not len(grid.rows) or not grid.columns:
        raise InputError(f"{path} holds no row of numbers")
    first = grid.columns[0]
    has_names = is_text(first) and not matches(first, f"{NUMERIC}|{MISSING}").any()
    has_index = len(grid.columns) > 1 and (has_names or grid.header[0].lower() in _INDEX_NAMES)
    columns = []
    for position in range(has_index, len(grid.columns)):
        with grid.placing(position + 1):
            columns.append(to_numbers(grid.columns[position], grid.decimal_comma))
    return np.column_stack(columns)


def as_matrix(values: Any, source: str) -> Matrix:
    """Finite numbers in rows. A vector is one column."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"{source} has rows of different lengths") from None
    if array.dtype.kind not in "fiub" or array.ndim not in (1, 2) or array.size == 0:
        raise InputError(
            f"{source} must hold rows of numbers, not {array.dtype} of shape {array.shape}"
        )
    matrix = array.astype(float).reshape(len(array), -1)
    for row, column in np.argwhere(~np.isfinite(matrix))[:1]:
        value = "NaN" if np.isnan(matrix[row, column]) else "infinite"
        raise InputError(f"{source}, row {row + 1}, column {column + 1} is {value}")
    return matrix


def _read(path: Path, numbers_only: bool) -> Grid | NDArray[Any]:
    """The format is told by the first bytes, as names often mislead."""
    try:
        with ExitStack() as stack:
            file = _unpack(stack.enter_context(path.open("rb")), stack)
            start = file.read(4096)
            file.seek(0)
            if start.startswith(np.lib.format.MAGIC_PREFIX) or path.suffix.lower() == ".npy":
                return _read_array(file, path)
            if start.startswith(b"PAR1") and b"\0" in start:
                return from_frame(pd.read_parquet(file), str(path))
            return _read_text(file, start, path, numbers_only)
    except _UNREADABLE as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', '') or error}") from None


def _unpack(file: IO[bytes], stack: ExitStack) -> IO[bytes]:
    """What a gzip file holds, or a zip file of one member. A workbook is a zip file of many."""
    start = file.read(2)
    if start == b"PK" and zipfile.is_zipfile(file):
        archive = stack.enter_context(zipfile.ZipFile(file))
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
        if len(names := [name for name in names if not name.endswith("/")]) == 1:
            return stack.enter_context(archive.open(names[0]))
    file.seek(0)
    return cast(IO[bytes], stack.enter_context(gzip.open(file))) if start == b"\x1f\x8b" else file


def _read_array(file: IO[bytes], path: Path) -> NDArray[Any]:
    try:
        return np.lib.format.read_array(file, allow_pickle=False)
    except ValueError as error:
        raise InputError(f"{path} is not a NumPy array of numbers ({error})") from None


def _read_text(file: IO[bytes], start: bytes, path: Path, numbers_only: bool) -> Grid:
    def read(encoding: str, errors: str) -> Grid:
        file.seek(0)
        text = io.TextIOWrapper(file, encoding, errors)
        try:
            return read_delimited(text, str(path), numbers_only)
        finally:
            text.detach()

    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return read("utf-16", "replace")
    if b"\0" in start:
        raise InputError(
            f"{path} is not text, Parquet or .npy. If it is an Excel workbook, save it as CSV"
        )
    try:
        return read("utf-8-sig", "strict")
    except UnicodeDecodeError:
        return read("cp1252", "replace")
