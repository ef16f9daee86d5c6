"""Reading a matrix of numbers from a file, as people and spreadsheets save them."""

import codecs
import csv
import io
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxbandits.errors import InputError

Matrix = NDArray[np.float64]
_Row = tuple[int, list[str]]
"""A line's number in the file, and its cells."""

_NUMBER = re.compile(
    r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|[+-]?(nan|inf|infinity)", re.IGNORECASE
)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_INDEX_NAMES = {"", "#", "index", "id", "arm", "name", "row", "round", "t", "unnamed: 0"}


def read_matrix(path: Path) -> Matrix:
    """A `.npy` file, or delimited text. Text may have a title, a header and row names."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if not raw.startswith(np.lib.format.MAGIC_PREFIX) and path.suffix.lower() != ".npy":
        return _parse(_decode(raw, path), path)
    try:
        values = np.lib.format.read_array(io.BytesIO(raw), allow_pickle=False)
    except ValueError as error:
        raise InputError(f"{path} is not a NumPy array of numbers ({error})") from None
    return as_matrix(values, str(path))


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


def _decode(raw: bytes, path: Path) -> str:
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return raw.decode("utf-16", errors="replace")
    if b"\0" in raw:
        raise InputError(f"{path} is not text. Save it as CSV or .npy")
    try:
        return raw.decode("utf-8-sig")
    except UnicodeDecodeError:
        return raw.decode("cp1252", errors="replace")


def _parse(text: str, path: Path) -> Matrix:
    rows = _rows(text.replace("\N{MINUS SIGN}", "-").rstrip("\x1a"), path)
    width = len(rows[-1][1]) if rows else 0
    # Titles and headers are the rows above the first with a number in each of its last cells.
    first = next((i for i, (_, cells) in enumerate(rows) if _is_data(cells, width)), None)
    if first is None:
        raise InputError(f"{path} holds no row of numbers")
    header, body = rows[first - 1][1] if first else [], rows[first:]
    _refuse_numbered_header(body, has_header=len(header) >= width, path=path)

    _refuse_thousands(body, path)

    has_index = width > 1 and len(header) == width and header[0].lower() in _INDEX_NAMES
    has_index |= width > 1 and not any(_NUMBER.fullmatch(cells[0]) for _, cells in body)
    width = len(body[0][1]) if len(header) < 2 else max(len(header), len(body[0][1]))
    matrix = np.empty((len(body), width - has_index))
    for row, (line, cells) in enumerate(body):
        if len(cells) > width:
            raise InputError(
                f"{path}, row {line} has {len(cells)} cells, and those above it {width}"
            )
        for column in range(has_index, width):
            cell = cells[column] if column < len(cells) else ""
            value = float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else np.nan
            if not np.isfinite(value):
                fault = (
                    "is empty"
                    if not cell
                    else "is NaN"
                    if cell.lower() == "nan"
                    else f"is {cell!r}"
                )
                raise InputError(
                    f"{path}, row {line}, column {column + 1} {fault}, not a finite number"
                )
            matrix[row, column - has_index] = value
    return matrix


def _rows(text: str, path: Path) -> list[_Row]:
    """Without blank rows, comments, and the empty cells at the end of a row."""
    lines = ["" if line.lstrip().startswith("# ") else line for line in text.splitlines()]
    last = next((line for line in reversed(lines) if re.search(r"\d", line)), "")
    delimiter = next((mark for mark in "\t;|," if mark in last), " ")
    if delimiter == " ":
        lines = [line.strip() for line in lines]
    try:
        table = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise InputError(f"{path} is not delimited text ({error})") from None
    rows = []
    for line, cells in enumerate(table, 1):
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append((line, cells))
    margin = min((next(i for i, cell in enumerate(cells) if cell) for _, cells in rows), default=0)
    return [(line, cells[margin:]) for line, cells in rows]


def _is_data(cells: list[str], width: int) -> bool:
    """A row with any number is data, so that a mistake in the first row is not taken for a header.
    Only pandas' own header, `,0,1`, is numbers."""
    is_pandas_header = cells == ["", *map(str, range(width - 1))] and width > 1
    return any(map(_NUMBER.fullmatch, cells)) and not is_pandas_header


def _refuse_thousands(body: list[_Row], path: Path) -> None:
    """1,234 is a decimal only where other cells show that the comma is the decimal mark; and 1.234
    is one unless they do."""
    numbers = [(line, cell) for line, cells in body for cell in cells if _NUMBER.fullmatch(cell)]
    has_decimal_commas = any("," in cell and not _GROUPED.fullmatch(cell) for _, cell in numbers)
    for line, cell in numbers:
        if _GROUPED.fullmatch(cell) and ("," in cell) != has_decimal_commas:
            raise InputError(
                f"{path}, row {line}: {cell!r} could be a decimal or a number of thousands. "
                "Save the file with decimal points and no thousands separators"
            )


def _refuse_numbered_header(body: list[_Row], has_header: bool, path: Path) -> None:
    (line, cells), rest = body[0], [cell for _, cells in body[1:] for cell in cells]
    numbered = cells == [str(column) for column in range(len(cells))]
    if (
        numbered
        and not has_header
        and rest
        and not any(cell.lstrip("+-").isdigit() for cell in rest)
    ):
        raise InputError(
            f"{path}, row {line}: {','.join(cells)} could be data or the numbers of the columns. "
            "Delete it if it is a header; if it is data, put a header of names above it"
        )
