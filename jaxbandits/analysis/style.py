"""How figures look, and how they are saved."""

import base64
import html
import io
import itertools
import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from jaxbandits.analysis.formatting import number
from jaxbandits.store.files import replacing

# Okabe and Ito's palette and two of Paul Tol's colours, all told apart under colour blindness.
_RED, _BLUE, _GREEN, _ORANGE, _SKY = "#D55E00", "#0072B2", "#009E73", "#E69F00", "#56B4E9"
_PINK, _BLACK, _GREY, _INDIGO = "#CC79A7", "#000000", "#888888", "#332288"
_PALETTE = (_BLUE, _RED, _GREEN, _ORANGE, _PINK, _SKY, _INDIGO, _BLACK, _GREY)
_DASHES = ("-", "--", "-.", ":")

# The dash shows the strategy: weights, a window or restarts, an adaptive wrapper, or none.
_LOOKS = {
    "lb-weight-ucb": (_RED, "-"),
    "d-lin-ucb": (_BLUE, "-"),
    "sw-ucb": (_GREEN, "--"),
    "restart-ucb": (_ORANGE, "--"),
    "master-oful": (_PINK, "-."),
    "oful": (_BLACK, ":"),
    "glb-weight-ucb": (_RED, "-"),
    "scb-weight-ucb": (_BLUE, "-"),
    "bvd-glm-ucb": (_GREEN, "-"),
    "glb-restart-ucb": (_ORANGE, "--"),
    "scb-restart-ucb": (_SKY, "--"),
    "master-glm-ucb": (_PINK, "-."),
    "master-log-ucb1": (_INDIGO, "-."),
    "glm-ucb": (_BLACK, ":"),
    "log-ucb1": (_GREY, ":"),
    "scb-pw-weight-ucb": (_INDIGO, "-"),
    "sc-d-glucb": (_ORANGE, "-"),
    "sc-sw-glucb": (_SKY, "--"),
    "auto-weight-ucb": (_BLACK, "-"),
    "d-lin-ts": (_SKY, "-"),
    "d-rand-lin-ucb": (_GREEN, "-"),
    "domd-glb": (_ORANGE, "-"),
    "sw-glm-ucb": (_GREEN, "--"),
    "bob-weight-ucb": (_RED, "-."),
    "bob-sw-ucb": (_GREEN, "-."),
    "bob-glb-weight-ucb": (_RED, "-."),
    "bob-scb-weight-ucb": (_BLUE, "-."),
    "dal-oful": (_SKY, "-."),
    "dal-glm-ucb": (_SKY, "-."),
    "uniform": (_GREY, "-"),
}

_SYMBOLS = {
    "gamma": ("Discount", "γ"),
    "path_length": ("Path length", "$P_T$"),
    "changes": ("Changes", r"$\Gamma_T$"),
    "horizon": ("Horizon", "$T$"),
    "dim": ("Dimension", "$d$"),
    "radius": ("Radius", "$S$"),
    "ridge": ("Ridge", "λ"),
    "inverse_c_mu": ("Non-linearity", r"$1/c_\mu$"),
    "assumed_path_length_times": ("Assumed over true path length,", r"$\hat{P}_T/P_T$"),
}


def looks(policies: Mapping[str, str]) -> dict[str, dict[str, Any]]:
    """A line's colour and dash for each label, given its policy. A built-in policy keeps its colour
    under any label; a look that is taken gets another dash."""
    found: dict[str, tuple[str, str]] = {}
    known = {name.replace("-", ""): look for name, look in _LOOKS.items()}  # as their classes are
    usuals = {label: known.get(name.replace("-", "").lower()) for label, name in policies.items()}
    for label in sorted(policies, key=lambda label: usuals[label] is None):
        colours = {colour for colour, _ in found.values()}
        wishes = [(colour, "-") for colour in _PALETTE if colour not in colours]
        if usual := usuals[label]:
            wishes = [usual, *((usual[0], dash) for dash in _DASHES)]
        wishes += [(colour, dash) for dash, colour in itertools.product(_DASHES, _PALETTE)]
        found[label] = next((wish for wish in wishes if wish not in found.values()), wishes[0])
    return {label: {"color": found[label][0], "linestyle": found[label][1]} for label in policies}


def literal(text: str, width: int = 48) -> str:
    """Users' text, wrapped, and safe from being read as mathematics."""
    return textwrap.fill(text, width, max_lines=3, placeholder="…").replace("$", r"\$")


def axis_name(setting: str) -> str:
    return " ".join(_SYMBOLS.get(setting, (literal(setting),)))


def caption(settings: Mapping[str, Any]) -> str:
    """Such as `γ = 0.99, S = 5`."""
    return ", ".join(
        f"{_SYMBOLS.get(name, ('', literal(name)))[1]} = {number(name, value)}"
        for name, value in settings.items()
    )


def heading(label: str, settings: Mapping[str, Any]) -> str:
    return ", ".join(filter(None, [literal(label), caption(settings)]))


def data_address(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


def panels(
    count: int, columns: int = 3, size: tuple[float, float] = (4.6, 3.5)
) -> tuple[Figure, list[Axes]]:
    columns = 2 if count == 4 else min(count, columns)
    rows = math.ceil(count / columns)
    figure = Figure((size[0] * columns + 0.6, size[1] * rows + 0.7), layout="constrained")
    axes = [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
    for one in axes:
        one.spines[["top", "right"]].set_visible(False)
        one.grid(alpha=0.25, linewidth=0.6)
        one.set_axisbelow(True)
    return figure, axes


def legend(figure: Figure, entries: Mapping[str, Artist]) -> None:
    """Below the panels, where it hides nothing. The keys are ready for display."""
    longest = max(len(line) for text in entries for line in text.split("\n") or [""])
    columns = max(1, min(len(entries), int(figure.get_figwidth() / (0.075 * longest + 0.7))))
    lines = math.ceil(len(entries) / columns) * max(text.count("\n") + 1 for text in entries)
    figure.set_figheight(figure.get_figheight() + 0.2 * (lines - 1))
    options: dict[str, Any] = {"frameon": False, "handlelength": 2.6, "fontsize": 9}
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns, **options)


class Scale:
    """Where the values of a setting lie along an axis.

    γ is placed by its memory 1/(1 - γ), on a log scale on which γ = 1 is one step past the rest.
    Another setting gets a log scale if it is positive and spans a factor of 8 or more.
    """

    def __init__(self, setting: str, values: Iterable[float]) -> None:
        self.setting, sorted_ = setting, np.unique(list(values))
        self._one = 3 / (1 - sorted_[sorted_ < 1].max(initial=0)) if 1 in sorted_ else np.inf
        self.log = setting == "gamma" or (sorted_[0] > 0 and sorted_[-1] >= 8 * sorted_[0])
        self._span = self.place(sorted_[[0, -1]])

    def place(self, values: Any) -> Any:
        values = np.asarray(values, float)
        return (
            1 / np.maximum(1 - values, max(1 / self._one, 1e-16))
            if self.setting == "gamma"
            else values
        )

    def apply(self, axes: Axes, which: str = "x") -> None:
        axis: Axis = getattr(axes, f"{which}axis")
        axis.set_label_text(axis_name(self.setting))
        if self.log:
            axes.update_datalim(
                np.c_[self._span, self._span], which == "x", which == "y"
            )  # if all is NaN
            log_axis(axes, which, self._span)
        if self.setting == "gamma":
            axis.set_major_formatter(FuncFormatter(lambda memory, _: self._gamma(memory)))
            if np.isfinite(self._one):
                ticks: Any = axis.get_major_locator().tick_values(*self._span)
                inside = (ticks >= self._span[0] * 0.99) & (ticks < self._one / 2)
                first = (
                    self._span[:1] if ticks[inside].min(initial=np.inf) > 2 * self._span[0] else []
                )
                axis.set_ticks([*first, *ticks[inside], self._one])

    def _gamma(self, memory: float) -> str:
        return "1" if memory >= self._one else number("gamma", 1 - 1 / memory)


def log_axis(axes: Axes, which: str, span: Sequence[float]) -> None:
    """A log scale with plain numbers, and enough of them for the `span` of its values."""
    getattr(axes, f"set_{which}scale")("log")
    axis: Axis = getattr(axes, f"{which}axis")
    ratio = span[-1] / span[0]
    axis.set_major_locator(
        LogLocator(subs=(1,) if ratio > 200 else (1, 2, 5) if ratio > 4 else "all")
    )
    axis.set_major_formatter(FuncFormatter(lambda value, _: number("", value)))
    axis.set_minor_formatter(NullFormatter())


class Figures(dict[str, Figure]):
    """Matplotlib figures by name."""

    def save(self, directory: str | PathLike[str]) -> list[Path]:
        """Write each as PNG and as PDF, and return the files."""
        Path(directory).mkdir(parents=True, exist_ok=True)
        written = []
        for (name, figure), suffix in itertools.product(self.items(), ("png", "pdf")):
            written.append(Path(directory, f"{name}.{suffix}"))
            # Publishers refuse Type 3 fonts.
            with replacing(written[-1]) as draft, mpl.rc_context({"pdf.fonttype": 42}):
                figure.savefig(draft, dpi=200)
        return written

    def _repr_html_(self) -> str:
        images = []
        for name, figure in self.items():
            figure.savefig(buffer := io.BytesIO(), format="png", dpi=110)
            source = data_address(buffer.getvalue())
            images.append(f'<img src="{source}" alt="{html.escape(name)}" style="max-width:100%">')
        return "\n".join(images)
