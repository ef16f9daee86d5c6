"""Telling identifiers from numbers, by a column's name and by how its cells are written."""

import re

import numpy as np
import pyarrow as pa

from jaxbandits.data.grid import CellError, Cells, is_text, matches, spread
from jaxbandits.data.numbers import to_numbers

_ID = re.compile(
    r"id [a-z]+|(.* )?(id|uid|uuid|guid|sku|zip ?code|post(al )?code|(user|item)id)|zip"
)
_ENDS_IN_ZERO = r"\d+\.\d*[1-9]0+"
_MOST_CODES = 100


def words(name: str) -> str:
    """Return a name as lower-case words, so that `itemID` and `Item_id` are both "item id"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced)).casefold()


def is_id(name: str) -> bool:
    """Whether a column of this name holds identifiers, even if they are written as numbers."""
    return bool(_ID.fullmatch(words(name)))


def is_padded(cells: Cells) -> bool:
    """Whether some cell is written like 004. Two digits do not count, since an hour has them."""
    return is_text(cells) and bool(matches(spread(cells), r"0\d\d+").any())


def is_codes(cells: Cells) -> bool:
    """Whether the cells are a few padded codes, which nobody would add or multiply."""
    return is_padded(cells) and len(cells.unique()) <= _MOST_CODES


def spells_ids(cells: Cells) -> bool:
    """Whether the cells are padded, or are a few versions such as 2.1 beside 2.10."""
    if not is_text(cells) or is_padded(cells):
        return is_text(cells)
    distinct = spread(cells).unique()
    shortened = {
        cell.rstrip("0") for cell in distinct.filter(matches(distinct, _ENDS_IN_ZERO)).tolist()
    }
    return len(distinct) <= _MOST_CODES and not shortened.isdisjoint(distinct.tolist())


def labels(spellings: list[str], decimal_comma: bool) -> list[str]:
    """Return the category of each spelling, or "" for an empty cell.

    Among numbers, 1, 1.0 and true are one category, so that every format gives the same. But 004
    stays 004, and 2.10 stays 2.10 unless all the cells have as many decimals.
    """
    cells = pa.array(spellings, pa.string())
    try:
        values = to_numbers(cells, decimal_comma, allow_empty=True)
    except CellError:
        return spellings
    if np.isnan(values).all():
        return spellings
    decimals = {len(cell.partition(".")[2]) for cell in spellings if "." in cell}
    are_versions = len(decimals) > 1 and matches(cells, _ENDS_IN_ZERO).any()
    return [
        "" if np.isnan(value) else cell if are_versions or cell.isdecimal() else _spelling(value)
        for cell, value in zip(spellings, values, strict=True)
    ]


def _spelling(value: float) -> str:
    return np.format_float_positional(value + 0.0, trim="-")
