"""Reading what is already in memory into a grid: data frames, arrays and mappings of columns."""

from collections.abc import Iterable, Iterator, Mapping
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
    return from_columns([*named, *frame.items()], np.flatnonzero(is_filled), source)


def from_arrow(table: Any, source: str) -> Grid:
    """Read anything that offers Arrow's stream interface, such as a polars frame."""
    table = pa.table(table)
    return from_columns(_flat(table.column_names, table.columns), np.arange(len(table)), source)


def from_array(array: NDArray[Any], source: str) -> Grid:
    if array.dtype.names and array.ndim == 1:
        return from_mapping({name: array[name] for name in array.dtype.names}, source)
    if array.ndim not in (1, 2):
        raise InputError(f"{source} must have rows and columns, not the shape {array.shape}")
    if np.ma.is_masked(array):
        array = pd.DataFrame(array).to_numpy()
    return from_columns(
        enumerate(np.atleast_2d(np.asarray(array).T)), np.arange(len(array)), source
    )


def from_mapping(columns: Mapping[Any, Any], source: str) -> Grid:
    shapes = {name: np.shape(values) for name, values in columns.items()}
    if len(set(shapes.values())) != 1 or len(shape := next(iter(shapes.values()))) != 1:
        raise InputError(f"{source} must hold columns of one length, not the shapes {shapes}")
    return from_columns(columns.items(), np.arange(shape[0]), source)


def from_columns(named: Iterable[tuple[Any, Any]], rows: NDArray[np.int64], source: str) -> Grid:
    """Keep these rows of each named column."""
    header, columns, categories = [], [], set()
    for position, (name, values) in enumerate(named):
        cells = values if isinstance(values, pa.ChunkedArray) else _from_pandas(values)
        if pa.types.is_dictionary(cells.type):
            categories.add(position)
        header.append(str(name).strip())
        columns.append(_plain(cells) if len(cells) == len(rows) else _plain(cells).take(rows))
    decimal_comma = any(shows_decimal_comma(spread(cells)) for cells in columns if is_text(cells))
    return Grid(source, header, columns, rows + 1, decimal_comma, frozenset(categories))


def _flat(names: Iterable[str], columns: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    """Give each field of a record, and each place of lists of one length, a column of its own."""
    for name, cells in zip(names, columns, strict=True):
        is_list = hasattr(cells.type, "value_field")
        if pa.types.is_struct(cells.type):
            yield from _flat((f"{name}.{field.name}" for field in cells.type), cells.flatten())
        elif is_list and len(lengths := pc.list_value_length(cells).drop_null().unique()) == 1:
            for place in range(lengths[0].as_py()):
                yield from _flat([f"{name}.{place}"], [pc.list_element(cells, place)])
        else:
            yield name, cells


def _from_pandas(values: Any) -> Any:
    series = pd.Series(values, copy=False)
    if isinstance(series.dtype, pd.PeriodDtype):
        series = pd.Series(series.dt.to_timestamp())
    try:
        return pa.array(series)
    except (pa.ArrowException, OverflowError):  # The objects are mixed or unusual.
        return pa.array(series.astype(object).map(str, na_action="ignore"), pa.string())


def _plain(cells: Any) -> Cells:
    """Turn any Arrow array into numbers, times or text."""
    if pa.types.is_dictionary(cells.type):
        is_viewed = pa.types.is_string_view(cells.type.value_type)  # Arrow cannot index these.
        values = pa.string() if is_viewed else cells.type.value_type
        cells = cells.cast(pa.dictionary(pa.int32(), values)).cast(values)
    if pa.types.is_date(cells.type):
        return cells.cast(pa.timestamp("us"))
    if pa.types.is_boolean(cells.type):
        return cells.cast(pa.int8())
    if pa.types.is_duration(cells.type):
        return pa.array(cells.to_pandas().dt.total_seconds())
    is_number = pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)
    if is_number or pa.types.is_timestamp(cells.type):
        return cells
    try:
        cells = cells.cast(pa.string())
    except pa.ArrowException:
        cells = pa.array(cells.to_pandas().map(str, na_action="ignore"), pa.string())
    return pc.utf8_trim_whitespace(cells).fill_null("")
