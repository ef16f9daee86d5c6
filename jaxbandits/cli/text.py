"""Tables on standard output, and notes on standard error."""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from jaxbandits.results import style
from jaxbandits.results.result import Result

if TYPE_CHECKING:
    from jaxbandits.experiments.reproduce import Reproduction

_MOST_ROWS = 60
_REGRET = ["trials", "regret_mean", "regret_sd", "ci_low", "ci_high"]


def note(message: str) -> None:
    print(message, file=sys.stderr)


def warn(messages: Iterable[str]) -> None:
    for message in messages:
        note(f"warning: {message}")


def show(title: str, frame: pd.DataFrame, rest: str = "") -> None:
    """`rest` names the file that has the rows which do not fit."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name in frame.columns:
        is_number = pd.api.types.is_numeric_dtype(frame[name])
        table.add_column(Text(name), justify="right" if is_number else "left", overflow="fold")
    for row in frame.head(_MOST_ROWS if rest else len(frame)).to_dict("records"):
        table.add_row(*(Text(_cell(str(name), value)) for name, value in row.items()))
    console = Console(width=None if sys.stdout.isatty() else 200, highlight=False)
    console.print(Text(title, style="bold"))
    console.print(table)
    if rest and len(frame) > _MOST_ROWS:
        console.print(Text(f"... and {len(frame) - _MOST_ROWS:,} more rows in {rest}"))
    console.print()


def show_result(result: Result) -> None:
    analysis = result.analysis
    axes = [
        *analysis.environment_axes,
        *(axis for axes in analysis.policy_axes.values() for axis in axes),
    ]
    tables = result.tables()
    if "best" not in tables or len(tables["summary"]) <= _MOST_ROWS:
        columns = ["label", *dict.fromkeys(axes), *_REGRET]
        show("Final regret, with 95% intervals", tables["summary"][columns], "summary.csv")
    if "best" in tables:
        best = tables["best"].drop(columns=["config", "policy", "environment"])
        show("Best settings: chosen on half of the trials, measured on the rest", best, "best.csv")
    warn(analysis.warnings())


def show_reproduction(outcome: "Reproduction") -> None:
    show(
        "Final regret, with 95% intervals", outcome.regrets[["reward", "radius", "label", *_REGRET]]
    )
    show("The claims of section 7, by paired 95% intervals", outcome.claims)
    warn(outcome.warnings)


def _cell(name: str, value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    if pd.isna(value):
        return ""
    if name in _REGRET and abs(value) >= 10:
        return f"{value:.1f}"
    return style.number("gamma" if name.endswith("gamma") else name, value)
