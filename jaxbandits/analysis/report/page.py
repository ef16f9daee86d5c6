"""One self-contained page about a run."""

import functools
import io
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import matplotlib as mpl
import pandas as pd
from markupsafe import Markup
from matplotlib import mathtext
from matplotlib.font_manager import FontProperties

from jaxbandits.analysis.figures.saving import data_address
from jaxbandits.analysis.formatting import cell
from jaxbandits.analysis.labels import DOLLAR, pieces
from jaxbandits.analysis.report.sections import Section
from jaxbandits.analysis.statistics.regret import Analysis

MAX_ROWS = 200


def page(analysis: Analysis, sections: Sequence[Section], images: Mapping[str, bytes]) -> str:
    """`images` are PNG files by name. All text is escaped."""
    attributes = analysis.data.attrs
    experiment = json.loads(attributes["experiment"])
    policies = experiment.pop("policy")
    settings = dict(_flattened(experiment))
    for (label, policy), table in zip(analysis.policies.items(), policies, strict=True):
        settings[f"policy {label}"] = f"{policy['title']}: {_text(table)}"
    versions = json.loads(attributes["versions"]) | {
        "format": attributes["format_version"],
        "device": attributes["device"],
        "seconds compiling": f"{attributes['compile_seconds']:.1f}",
        "seconds running": f"{attributes['run_seconds']:.1f}",
    }
    source = Path(__file__).with_name("page.html.jinja").read_text(encoding="utf-8")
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
        typeset=lambda text: _typeset(analysis.printed(str(text))),
        is_number=pd.api.types.is_numeric_dtype,
        max_rows=MAX_ROWS,
    )


def _typeset(text: str) -> Markup:
    """Escape the text, and put an image in place of each formula."""
    parts = (_formula(piece) if place % 2 else piece for place, piece in enumerate(pieces(text)))
    return Markup().join(parts)


@functools.lru_cache
def _formula(formula: str) -> str:
    if formula == DOLLAR:
        return "$"
    with mpl.rc_context({"svg.fonttype": "path", "savefig.transparent": True}):
        font = FontProperties(size=10)  # about the 14 pixels of a table
        depth = mathtext.math_to_image(formula, svg := io.BytesIO(), font, format="svg")
    element = Markup('<img class="maths" src="{}" alt="{}" style="vertical-align:{:.0f}pt">')
    return element.format(data_address(svg.getvalue(), "svg+xml"), formula, -depth)


def _flattened(experiment: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """A row for each key, and for each key of each world."""
    for key, value in experiment.items():
        if key != "environment":
            yield key, _text(value)
        elif isinstance(value, Mapping):
            yield from ((f"{key}.{name}", _text(entry)) for name, entry in value.items())
        else:
            for number, world in enumerate(value, 1):
                for name, entry in world.items():
                    yield f"{key} {number}.{name}", _text(entry)


def _text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
