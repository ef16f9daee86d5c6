"""Labels in print: the titles of policies, and the formulas that a user asks for."""

import collections
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from jaxbandits.errors import InputError, Mistakes

DOLLAR = r"\$"
_SPECIAL = re.compile(r"(\\\$|\$(?:\\.|[^$\\])+\$)", re.DOTALL)
"""An escaped dollar, or a formula."""


class Maths(str):
    r"""Text in which `$…$` is a formula and `\$` is a dollar. In any other `str`, both are text."""

    __slots__ = ()


def titles(policies: Mapping[str, Mapping[str, Any]], given: Collection[str]) -> dict[str, str]:
    """Return the name in print of each label: its policy's title, unless the user `given` it.

    The settings that tell two entries of a policy apart stay. If two would still have one title,
    they keep their labels.
    """
    named = {
        label: label
        if label in given or label == policy["title"]
        else policy["title"] + "".join(label.partition(" (")[1:])
        for label, policy in policies.items()
    }
    counts = collections.Counter(named.values())
    return {
        label: label if counts[title] > 1 or title in policies else title
        for label, title in named.items()
    }


def pieces(text: str) -> list[str]:
    """Split the text, so that its formulas and escaped dollars are at the odd places."""
    return _SPECIAL.split(text) if isinstance(text, Maths) else [text]


def formulas(labels: Iterable[str]) -> set[str]:
    """Return the formulas and the escaped dollars of these labels."""
    return {formula for label in labels for formula in pieces(Maths(label))[1::2]}


def with_maths(text: str, known: Collection[str]) -> str:
    """Mark the `known` formulas in a text that quotes labels. Any other dollar stays a dollar."""
    if not any(formula in text for formula in known):
        return text
    pattern = "|".join([*map(re.escape, sorted(known, key=len, reverse=True)), r"\$"])
    return Maths(re.sub(pattern, lambda match: DOLLAR if match[0] == "$" else match[0], text))


def words(text: str) -> list[str]:
    """Split the text at the spaces that are outside its formulas. `γ = 0.9` is one word."""
    found = [""]
    for place, piece in enumerate(pieces(text)):
        first, *rest = [piece] if place % 2 else re.split(r"(?<!=)\s+(?!=)", piece)
        found[-1] += first
        found += rest
    return list(filter(None, found))


def letters(text: str) -> str:
    """Return plain text of about the same width. A command in a formula counts as one letter."""

    def plain(formula: str) -> str:
        return re.sub(r"[$_^{}]", "", re.sub(r"\\[a-zA-Z]+", "M", formula))

    return "".join(plain(piece) if place % 2 else piece for place, piece in enumerate(pieces(text)))


def check_maths(labels: Iterable[str]) -> None:
    """Raise `InputError` for each label with a formula that cannot be typeset."""
    from matplotlib.mathtext import MathTextParser  # slow to import

    parser, mistakes = MathTextParser("path"), Mistakes()
    for label in labels:
        split = pieces(Maths(label))
        with mistakes.collect(f"the label '{label}' has bad maths: "):
            if any("$" in text for text in split[::2]):
                raise InputError(f"a $ opens no formula. For a dollar sign, write {DOLLAR}")
            for formula in split[1::2]:
                if not formula.isprintable():
                    raise InputError(
                        "it holds a control character. To keep its backslashes, write it in "
                        "single quotes in TOML, or as a raw string in Python"
                    )
                try:
                    parser.parse(formula)
                except (ValueError, RecursionError) as error:
                    raise InputError(_reason(error)) from None
    mistakes.raise_any()


def _reason(error: Exception) -> str:
    """The parser's last line, without the name of its exception and the place."""
    return re.sub(r"^\w+Exception: |\s*\(at char.*", "", str(error).strip().splitlines()[-1])
