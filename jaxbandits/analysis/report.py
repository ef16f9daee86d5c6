"""One self-contained page about a run."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from jaxbandits.analysis.formatting import cell
from jaxbandits.analysis.statistics import Analysis
from jaxbandits.analysis.style import data_address

MAX_ROWS = 200

_OTHER_TABLES = {
    "best": (
        "Best settings",
        "Where there was a choice, half of the trials made it, and the regret is that of the rest.",
    ),
    "differences": (
        "Paired differences",
        "The regret of label less that of other, trial by trial, each at its best setting.",
    ),
    "coverage": (
        "Coverage",
        "The share of rounds in which every arm's true mean was within its bonus of the "
        "prediction, and within the bonus plus the lemma's term for the drift.",
    ),
}


@dataclasses.dataclass(frozen=True)
class Section:
    name: str
    """That of its table's files."""
    title: str
    table: pd.DataFrame
    notes: Sequence[str] = ()


def sections(analysis: Analysis, tables: Mapping[str, pd.DataFrame]) -> list[Section]:
    """The tables of a result, without the columns that only a program needs."""
    summary = tables["summary"]
    names = ["label", *analysis.axes, "trials", "regret_mean", "regret_sd", "ci_low", "ci_high"]
    notes = []
    if "bound" in summary and summary["bound"].notna().any():
        names += ["bound", "trivial_bound"]
        vacuous = (summary["bound"] > summary["trivial_bound"]).sum()
        notes.append(
            f"A theorem covers {summary['bound'].count():,} of these configs. In {vacuous:,} of "
            "them its bound is above the trivial one, the regret of always playing the worst arm."
        )
    found = [Section("summary", "Final regret", summary[names], notes)]
    for name, (title, note) in _OTHER_TABLES.items():
        if name in tables:
            shown = tables[name].drop(columns=["config", "policy", "environment"], errors="ignore")
            found.append(Section(name, title, shown, [note]))
    return found


def page(analysis: Analysis, sections: Sequence[Section], images: Mapping[str, bytes]) -> str:
    """`images` are PNG files by name. All text is escaped."""
    attributes = analysis.data.attrs
    experiment = json.loads(attributes["experiment"])
    policies = experiment.pop("policy", [])
    settings = dict(_flattened(experiment))
    settings |= {f"policy {number}": _text(policy) for number, policy in enumerate(policies, 1)}
    versions = json.loads(attributes["versions"]) | {
        "format": attributes["format_version"],
        "device": attributes["device"],
        "seconds compiling": f"{attributes['compile_seconds']:.1f}",
        "seconds running": f"{attributes['run_seconds']:.1f}",
    }
    source = Path(__file__).with_name("report.html.jinja").read_text(encoding="utf-8")
    template: jinja2.Template = jinja2.Template(
        source, autoescape=True, undefined=jinja2.StrictUndefined
    )
    return template.render(
        sizes=analysis.data.sizes,
        warnings=analysis.warnings(),
        sections=sections,
        images={name: data_address(image) for name, image in images.items()},
        settings=settings,
        versions=versions,
        cell=cell,
        is_number=pd.api.types.is_numeric_dtype,
        max_rows=MAX_ROWS,
    )


def _flattened(table: Mapping[str, Any], prefix: str = "") -> list[tuple[str, str]]:
    rows = []
    for key, value in table.items():
        if key == "environment":
            rows += _flattened(value, f"{key}.")
        else:
            rows.append((prefix + key, _text(value)))
    return rows


def _text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
