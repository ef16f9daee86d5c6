"""Tables on standard output, and notes on standard error."""

import shutil
import sys
import textwrap
from collections.abc import Iterable
from typing import TYPE_CHECKING

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from jaxbandits.analysis.formatting import cell

if TYPE_CHECKING:
    from jaxbandits.analysis.result import Result, Scaling
    from jaxbandits.experiments.reproduce import Reproduction

_MOST_ROWS = 60
_REGRET = ["trials", "regret_mean", "regret_sd", "ci_low", "ci_high"]


def note(message: str) -> None:
    print(message, file=sys.stderr)


def warn(messages: Iterable[Warning | str]) -> None:
    for message in messages:
        note(f"warning: {message}")


def show(title: str, frame: pd.DataFrame, rest: str = "") -> None:
    """`rest` names the file that has the rows which do not fit."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name in frame.columns:
        is_number = pd.api.types.is_numeric_dtype(frame[name])
        table.add_column(Text(name), justify="right" if is_number else "left", overflow="fold")
    for row in frame.head(_MOST_ROWS if rest else len(frame)).to_dict("records"):
        table.add_row(*(Text(cell(str(name), value)) for name, value in row.items()))
    console = Console(width=None if sys.stdout.isatty() else 200, highlight=False)
    console.print(Text(title, style="bold"))
    console.print(table)
    if rest and len(frame) > _MOST_ROWS:
        console.print(Text(f"... and {len(frame) - _MOST_ROWS:,} more rows in {rest}"))
    console.print()


def show_result(result: "Result") -> None:
    sections = {one.name: one for one in result.sections()}
    sections.pop("differences", None)
    if "best" in sections and len(sections["summary"].table) > _MOST_ROWS:
        del sections["summary"]
    for name, section in sections.items():
        show(section.title, section.table, f"{name}.csv")
        _paragraphs(section.notes)
    warn(result.analysis.warnings())


def show_scaling(fits: "Scaling") -> None:
    show("Exponents, with 95% bootstrap intervals", fits.table, "scaling.csv")
    _paragraphs(fits.notes)


def show_reproduction(outcome: "Reproduction") -> None:
    show(
        "Final regret, with 95% intervals", outcome.regrets[["reward", "radius", "label", *_REGRET]]
    )
    show("The claims of section 7, by paired 95% intervals", outcome.claims)
    warn(outcome.warnings)


def show_standings(rows: pd.DataFrame) -> None:
    from jaxbandits.analysis import standings

    for title, grid in standings.grids(rows):
        show(f"Regret over the best fixed γ's: {title}", grid.reset_index())


def _paragraphs(texts: Iterable[str]) -> None:
    for text in texts:
        print(textwrap.fill(text, min(shutil.get_terminal_size().columns, 100)), end="\n\n")
