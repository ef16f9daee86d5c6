"""Reading what is already in memory into a grid: data frames, arrays and mappings of columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from jaxbandits.data.grid import Cells, Grid, is_text, spread
from jaxbandits.data.numbers import shows_decimal_comma
from jaxbandits.errors import InputError


def from_frame(frame: pd.DataFrame, source: str) -> Grid:
    """The index comes first, unless it is unnamed integers or repeats a column."""
    levels = [frame.index.get_level_values(i) for i in range(frame.index.nlevels)]
    named: list[tuple[Any, Any]] = [
        ("" if level.name is None else level.name, level)
        for level in levels
        if (level.dtype.kind not in "iu" if level.name is None else level.name not in frame)
    ]
    is_filled = frame.notna().any(axis=1).to_numpy() | bool(named)
    return _grid([*named, *frame.items()], np.flatnonzero(is_filled), source)


def from_array(array: NDArray[Any], source: str) -> Grid:
    if array.dtype.names and array.ndim == 1:
        return from_mapping({name: array[name] for name in array.dtype.names}, source)
    if array.ndim not in (1, 2):
        raise InputError(f"{source} must have rows and columns, not the shape {array.shape}")
    if np.ma.is_masked(array):
        array = pd.DataFrame(array).to_numpy()
    columns = np.atleast_2d(np.asarray(array).T)
    return _grid(list(enumerate(columns)), np.arange(len(array)), source)


def from_mapping(columns: Mapping[Any, Any], source: str) -> Grid:
    shapes = {name: np.shape(values) for name, values in columns.items()}
    if len(set(shapes.values())) != 1 or len(shape := next(iter(shapes.values()))) != 1:
        raise InputError(f"{source} must hold columns of one length, not the shapes {shapes}")
    return _grid(list(columns.items()), np.arange(shape[0]), source)


def _grid(named: list[tuple[Any, Any]], rows: NDArray[np.int64], source: str) -> Grid:
    columns = [_cells(values) for _, values in named]
    columns = [cells if len(cells) == len(rows) else cells.take(rows) for cells in columns]
    decimal_comma = any(shows_decimal_comma(spread(cells)) for cells in columns if is_text(cells))
    return Grid(source, [str(name).strip() for name, _ in named], columns, rows + 1, decimal_comma)


def _cells(values: Any) -> Cells:
    series = pd.Series(values, copy=False)
    if isinstance(series.dtype, pd.PeriodDtype):
        series = pd.Series(series.dt.to_timestamp())
    elif series.dtype.kind == "m":
        series = series.dt.total_seconds()
    try:
        cells = pa.array(series)
        cells = cells.cast(cells.type.value_type) if pa.types.is_dictionary(cells.type) else cells
        if pa.types.is_date(cells.type):
            return cells.cast(pa.timestamp("us"))
        if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
            return cells
        if pa.types.is_timestamp(cells.type):
            return cells
        cells = cells.cast(pa.int8() if pa.types.is_boolean(cells.type) else pa.string())
    except (pa.ArrowException, OverflowError):  # mixed or unusual objects
        cells = pa.array(series.astype(object).map(str, na_action="ignore"), pa.string())
    return pc.utf8_trim_whitespace(cells).fill_null("") if is_text(cells) else cells
