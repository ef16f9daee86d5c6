"""The colour, dash and marker of each policy's lines.

Each colour of the palette has a marker of its own, so the lines also differ in greyscale.
"""

import functools
import itertools
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from matplotlib.colors import to_hex, to_rgb

from jaxbandits.analysis.statistics.inference import Floats

Look: TypeAlias = dict[str, Any]
"""Keywords for `Axes.plot`."""

# Okabe and Ito's palette and one of Paul Tol's colours, all told apart under colour blindness.
_NAMED = {"red": "#D55E00", "blue": "#0072B2", "green": "#009E73", "orange": "#E69F00"}
_NAMED |= {"pink": "#CC79A7", "sky": "#56B4E9", "indigo": "#332288"}
_NAMED |= {"black": "#000000", "grey": "#888888"}
_BUILT_IN = tuple(_NAMED.values())
_OWN = ("#882255", "#999933", "#7B3FE4", "#8C510A", "#E7298A")
"""The colours of users' policies. No built-in policy has these, so adding one never takes a user's
colour."""

_HOURGLASS = (-1, -1), (1, -1), (-1, 1), (1, 1), (-1, -1)
_BOW_TIE = tuple((y, x) for x, y in _HOURGLASS)
_THREE_POINTS, _SIX_POINTS = (3, 1, 0), (6, 1, 0)
_SHAPES = (*"os^vD<>PdX", _HOURGLASS, _BOW_TIE, _THREE_POINTS, _SIX_POINTS)
MARKERS = dict(zip((*_BUILT_IN, *_OWN), _SHAPES, strict=True))
DASHES = ("-", "--", "-.", ":", (0, (5, 1.2, 1, 1.2, 1, 1.2)), (0, (8, 2)))

_LIGHT_TO_CONES = np.array([[0.412, 0.536, 0.051], [0.212, 0.681, 0.107], [0.088, 0.282, 0.630]])
_CONES_TO_LAB = np.array([[0.210, 0.794, -0.004], [1.978, -2.429, 0.451], [0.026, 0.783, -0.809]])
_WEIGHTS = np.array([0.15, 1, 1])
"""Thin lines are told apart by their hue more than by their lightness."""


def looks(policies: Mapping[str, Mapping[str, Any]]) -> dict[str, Look]:
    """A line's colour and dash for each label, given its policy's `name` and `look`.

    No two have one colour. A policy with a look asks for its colour under any label, and any other
    for a colour that follows from its label. One whose wish is taken gets the colour that is least
    like the others. Their order changes nothing.
    """
    wishes = {label: _wish(label, policy["look"]) for label, policy in policies.items()}

    def precedence(label: str) -> tuple[bool, bool, str]:
        return label != policies[label]["name"], wishes[label][1] != "-", label

    chosen: dict[str, Look] = {}
    for label in (ranked := sorted(policies, key=precedence)):
        colour, dash = wishes[label]
        if all(look["color"] != colour for look in chosen.values()):
            chosen[label] = {"color": colour, "linestyle": dash}
    for label in [label for label in ranked if label not in chosen]:
        chosen[label] = _unlike(list(chosen.values()), wishes[label][1])
    return {label: chosen[label] for label in policies}


def marked(look: Look) -> Look:
    """The look with the marker of its colour."""
    marker = _marker(look["color"])
    size = 6.5 if marker in (*"PdX", _THREE_POINTS, _SIX_POINTS) else 5  # These have less area.
    return {"marker": marker, "markersize": size, "markeredgewidth": 0.7} | look


def shades(colour: str, count: int) -> list[str]:
    """Return shades from light to dark, with the colour itself in the middle. Black has only
    lighter ones."""
    rgb = np.array(to_rgb(colour))
    middle = count // 2 if rgb.any() else count - 1
    steps = 0.6 * (middle - np.arange(count)) / max(middle, 1)
    return [to_hex(tuple(rgb + step * (1 - rgb if step > 0 else rgb))).upper() for step in steps]


def _wish(label: str, look: str | None) -> tuple[str, str]:
    """The colour and the dash that a label would have."""
    name, _, dash = (look or "").partition(" ")
    if name in _NAMED:
        return _NAMED[name], dash if dash in DASHES else "-"
    return _OWN[zlib.crc32(label.encode(errors="replace")) % len(_OWN)], "-"


def _unlike(others: Sequence[Look], dash: str) -> Look:
    """Return the free colour that is farthest from the others', from the palette while it lasts.

    Beyond the palette markers repeat, so the dash is one that the colour's marker has not had.
    """
    taken = dict.fromkeys(look["color"] for look in others)
    used = {(_marker(look["color"]), look["linestyle"]) for look in others}
    dashes = {
        shape: [own for own in (dash, *DASHES) if (shape, own) not in used] for shape in _SHAPES
    }
    free = [colour for colour in MARKERS if colour not in taken]
    if not free:
        free = [colour for colour in _further(len(others) // 256) if colour not in taken]
        most = max(len(dashes[_marker(colour)]) for colour in free)
        free = [colour for colour in free if len(dashes[_marker(colour)]) == most]
    gaps = np.array(list(map(_seen, free)))[:, None] - np.array(list(map(_seen, taken)))
    colour = free[(np.square(gaps) @ _WEIGHTS).min(axis=1).argmax()]
    return {"color": colour, "linestyle": next(iter(dashes[_marker(colour)]), dash)}


def _marker(colour: str) -> Any:
    return MARKERS.get(colour) or _SHAPES[zlib.crc32(colour.encode()) % len(_SHAPES)]


@functools.cache
def _further(fineness: int) -> list[str]:
    """Colours on a grid that show on white paper, and are not taken for black."""
    levels = np.linspace(0, 0.9, 8 + 2 * fineness)
    colours = [to_hex(rgb).upper() for rgb in itertools.product(levels, levels, levels)]
    return [colour for colour in colours if 0.3 < _seen(colour)[0] < 0.75]


@functools.cache
def _seen(colour: str) -> Floats:
    """A colour's lightness and hue in Oklab, where distance is about what the eye sees."""
    return np.asarray(_CONES_TO_LAB @ np.cbrt(_LIGHT_TO_CONES @ np.power(to_rgb(colour), 2.2)))
