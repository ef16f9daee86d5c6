"""Making text fit the room that it has."""

import functools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.ticker import FixedLocator, Locator

from jaxbandits.analysis.labels import Maths, letters, words

_SYMBOL = re.compile(r"\\\$|\$(?:\\.|[^$\\])*\$|.")
"""What no line may break: an escaped dollar, a formula, or a character."""


def text_inches(text: str, size: float, font: str | None = None) -> float:
    """About the width of the longest line, at `size` points. A formula counts by its letters."""
    font = font or findfont(FontProperties())
    lines = letters(Maths(text)).split("\n")
    ems = max(sum(_advance(font, letter) for letter in line) for line in lines)
    return 1.03 * ems * size / 72


def wrapped(text: str, inches: float, size: float) -> str:
    """The text in lines of at most this width. Only a word that is too long by itself is broken."""
    if text_inches(text, size) <= inches:
        return text
    lines = [""]
    for word in words(Maths(text)):
        fits = text_inches(word, size) <= inches
        for place, piece in enumerate([word] if fits else _SYMBOL.findall(word)):
            longer = lines[-1] + (" " if place == 0 and lines[-1] else "") + piece
            if text_inches(longer, size) <= inches or not lines[-1]:
                lines[-1] = longer
            else:
                lines.append(piece)
    return "\n".join(lines)


@functools.cache
def _advance(path: str, letter: str) -> float:
    """The width of a letter, in ems."""
    font = get_font(path)
    font.set_size(100, 72)
    return font.load_glyph(font.get_char_index(ord(letter))).linearHoriAdvance / 65536 / 100


class Legible(Locator):
    """The ticks of another locator, thinned until their labels have room, at any size of panel."""

    axis: Any

    def __init__(self, full: Locator) -> None:
        self._full = full

    def set_axis(self, axis: Any) -> None:
        super().set_axis(axis)
        self._full.set_axis(axis)

    def set_params(self, **params: Any) -> None:
        self._full.set_params(**params)

    def nonsingular(self, v0: float, v1: float) -> tuple[float, float]:
        return self._full.nonsingular(v0, v1)

    def tick_values(self, vmin: float, vmax: float) -> Sequence[float]:
        return self._full.tick_values(vmin, vmax)

    def __call__(self) -> Any:
        ticks, (low, high) = np.asarray(self._full()), sorted(self.axis.get_view_interval())
        ticks = ticks[(ticks >= low - 1e-9 * abs(low)) & (ticks <= high + 1e-9 * abs(high))]
        return next(filter(self._has_room, self._choices(ticks)), ticks)

    def _choices(self, ticks: Any) -> Iterator[Any]:
        """Offer ever fewer ticks. The last of a fixed list is kept, since it may be γ = 1."""
        yield ticks
        keeps_last = isinstance(self._full, FixedLocator)
        if self.axis.get_scale() == "log":
            is_round = np.isclose(np.log10(ticks), np.log10(ticks).round())
            is_round[-1] |= keeps_last
            ticks = ticks[is_round] if is_round.sum() > 1 else ticks
            if keeps_last and len(ticks) > 2:
                yield from (ticks, np.delete(ticks, -2))
        for step in range(1, len(ticks) + 1):
            yield ticks[(len(ticks) - 1) % step * keeps_last :: step]

    def _has_room(self, ticks: Any) -> bool:
        axis, axes = self.axis, self.axis.axes
        size, scale = axis.majorTicks[0].label1.get_fontsize(), axis.get_transform()
        ends, inches = scale.transform(axis.get_view_interval()), axes.bbox.size / axes.figure.dpi
        shares = np.abs(np.diff(scale.transform(ticks)) / (ends[1] - ends[0]))
        if axis.axis_name == "y":
            return bool((shares * inches[1] >= 1.5 * size / 72).all())
        labels = axis.get_major_formatter().format_ticks(ticks)
        font = findfont(FontProperties())
        widths = np.array([text_inches(f"{label}  ", size, font) for label in labels])
        return bool((shares * inches[0] >= (widths[1:] + widths[:-1]) / 2).all())
