"""Tables for a paper. They need the packages `booktabs` and `graphicx`."""

import dataclasses
import math
import textwrap
from collections.abc import Callable, Iterable, Sequence

import pandas as pd

from jaxbandits.analysis.formatting import cell
from jaxbandits.analysis.labels import Maths, letters, words
from jaxbandits.analysis.report.escaping import escape
from jaxbandits.analysis.statistics.comparison import Cell, Comparison
from jaxbandits.analysis.statistics.regret import Analysis
from jaxbandits.errors import InputError, suggest

_WIDTHS = {"column": 60, "page": 122}
"""The width of a column and of a page, in digits of 9-point type: 3.25 and 6.75 inches, for a table
that shrinks by about 15%."""
_PADDING = 2
_LONGEST_LABEL = 22
_LONGEST_WORD = 16


def tabular(table: pd.DataFrame, printed: Callable[[str], str] = str) -> str:
    """Any table, as it is. `printed` marks the formulas in a text."""
    alignment = "".join(
        "r" if pd.api.types.is_numeric_dtype(kind) else "l" for kind in table.dtypes
    )
    rows = [
        _row(map(escape, map(printed, map(cell, table.columns, row))))
        for row in table.itertuples(index=False, name=None)
    ]
    lines = [_row(map(escape, map(printed, table.columns))), r"\midrule", *rows]
    return "\n".join([*_ruled(alignment, lines), ""])


def comparison(analysis: Analysis, *, width: str = "column", time: bool = False) -> str:
    """Policies × environments, with a note on how to read it, for a `table` or a `table*`.

    Environments that do not fit side by side continue in a block below, or become the rows if that
    is shorter. What still exceeds the line is scaled down to it.

    Args:
        width: "column" or "page", of a paper in two columns.
        time: whether to add a column of running time.
    """
    if not isinstance(width, str) or width not in _WIDTHS:
        raise InputError(f"width = {width!r} is not known. {suggest(width, _WIDTHS)}")
    table = Comparison(analysis, time)
    grid = _Grid(table.titles, table.headings, table.cells, _WIDTHS[width])
    if len(grid.blocks()) > 1:
        grid = min(grid, grid.transposed(), key=_Grid.height)
    *lines, last = grid.lines()
    has_maths = any(isinstance(name, Maths) for name in (*grid.rows, *grid.columns))
    return "\n".join(
        [
            rf"% Needs \usepackage{{booktabs,graphicx{',amsmath,amssymb' if has_maths else ''}}}.",
            r"\noindent\begin{minipage}{\linewidth}",
            r"\smallskip\centering\small\setlength{\tabcolsep}{4.5pt}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            *lines,
            last + "}",
            r"\par\smallskip\footnotesize\raggedright",
            escape(table.legend("Bold")),
            r"\end{minipage}",
            "",
        ]
    )


@dataclasses.dataclass(frozen=True)
class _Grid:
    """Cells with the names of their rows and columns, to be set in `width` digits."""

    rows: Sequence[str]
    columns: Sequence[str]
    cells: Sequence[Sequence[Cell | None]]
    width: int

    def transposed(self) -> "_Grid":
        return _Grid(self.columns, self.rows, list(zip(*self.cells, strict=True)), self.width)

    def blocks(self) -> list[range]:
        """The fewest equal runs of columns that each fit beside the rows' names."""
        count = len(self.columns)
        room = self.width - max(_longest(_wrap(row, _LONGEST_LABEL)) for row in self.rows)
        widths = [self._width(column) + _PADDING for column in range(count)]
        size = count
        while size > 1 and sum(max(widths[place::size]) for place in range(size)) > room - _PADDING:
            size = math.ceil(count / math.ceil(count / (size - 1)))
        return [range(start, min(start + size, count)) for start in range(0, count, size)]

    def height(self) -> int:
        """The table's height in lines of text, of which a block's rules take about one."""
        body = sum(len(_wrap(row, _LONGEST_LABEL)) for row in self.rows)
        return sum(1 + max(len(self._heading(c)) for c in block) + body for block in self.blocks())

    def lines(self) -> list[str]:
        blocks, lines = self.blocks(), []
        digits = [
            max((len(cell.error) for row in self.cells if (cell := row[column])), default=0)
            for column in range(len(self.columns))
        ]
        for block in blocks:
            headings = [_stack(self._heading(column), "b", "r") for column in block]
            lines += [r"\midrule", _row(["", *headings]), r"\midrule"]
            for name, cells in zip(self.rows, self.cells, strict=True):
                entries = [_entry(cells[column], digits[column]) for column in block]
                lines.append(_row([_stack(_wrap(name, _LONGEST_LABEL), "t", "l"), *entries]))
        return _ruled("l" + "r" * len(blocks[0]), lines[1:])

    def _width(self, column: int) -> int:
        """Return the width of the column's numbers, or of the longest word in its heading."""
        cells = [cell for row in self.cells if (cell := row[column])]
        numbers = _longest(cell.mean for cell in cells) + 2 + _longest(cell.error for cell in cells)
        parts = textwrap.wrap(letters(self.columns[column]), 1, break_long_words=False)
        return max(numbers, min(_longest(parts), _LONGEST_WORD))

    def _heading(self, column: int) -> list[str]:
        spare = (self.width - _LONGEST_LABEL) // len(self.columns) - _PADDING
        return _wrap(self.columns[column], max(self._width(column), spare))


def _entry(cell: Cell | None, digits: int) -> str:
    """The error is padded to `digits` characters, so that a column's ± signs are in line."""
    if cell is None:
        return "--"
    text = cell.mean.replace("-", "$-$")
    text = rf"\textbf{{{text}}}" if cell.is_top else text
    text += rf"\,$\pm$\,{cell.error}" if cell.error else ""
    text += r"\rlap{$^\dagger$}" if cell.is_at_edge else ""
    padding = "0" * (digits - len(cell.error)) if cell.error else ""
    return text + (rf"\phantom{{{padding}}}" if padding else "")


def _wrap(text: str, width: int) -> list[str]:
    """Lines that break after commas if that is enough, so that `name = value` stays whole."""
    if isinstance(text, Maths):
        return _wrap_maths(text, width)
    phrases = text.replace(", ", ",\n").split("\n") if len(text) > width else [text]
    return [line for phrase in phrases for line in textwrap.wrap(phrase, width)]


def _wrap_maths(text: Maths, width: int) -> list[str]:
    lines: list[str] = []
    for word in words(text):
        if lines and len(letters(longer := Maths(f"{lines[-1]} {word}"))) <= width:
            lines[-1] = longer
        else:
            lines.append(Maths(word))
    return lines


def _longest(texts: Iterable[str]) -> int:
    return max((len(letters(text)) for text in texts), default=0)


def _stack(lines: Sequence[str], baseline: str, alignment: str) -> str:
    text = r"\\".join(map(escape, lines))
    if len(lines) < 2:
        return text
    return rf"\begin{{tabular}}[{baseline}]{{@{{}}{alignment}@{{}}}}{text}\end{{tabular}}"


def _row(entries: Iterable[str]) -> str:
    return " & ".join(entries) + r" \\"


def _ruled(alignment: str, lines: Sequence[str]) -> list[str]:
    top = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule"]
    return [*top, *lines, r"\bottomrule", r"\end{tabular}"]
