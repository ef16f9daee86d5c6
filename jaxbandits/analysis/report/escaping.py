"""Users' text, spelt so that LaTeX prints it as text without any package."""

import re
import unicodedata

from jaxbandits.analysis.labels import pieces

_ASCII = (
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {'"': r"\texttt{\char34}", "`": "{`}"}
    | {"[": "{[}", "*": "{*}"}  # which the line break before them would take as its options
)
_LOWER_GREEK = (
    r"\alpha \beta \gamma \delta \varepsilon \zeta \eta \theta \iota \kappa \lambda \mu \nu \xi o "
    r"\pi \rho \varsigma \sigma \tau \upsilon \varphi \chi \psi \omega"
)
_MATHS = (
    dict(zip("αβγδεζηθικλμνξοπρςστυφχψω", _LOWER_GREEK.split(), strict=True))
    | {"Γ": r"\Gamma", "Δ": r"\Delta", "Θ": r"\Theta", "Λ": r"\Lambda", "Ξ": r"\Xi", "Π": r"\Pi"}
    | {"Σ": r"\Sigma", "Υ": r"\Upsilon", "Φ": r"\Phi", "Ψ": r"\Psi", "Ω": r"\Omega"}
    | {"ϵ": r"\epsilon", "ϕ": r"\phi", "µ": r"\mu", "ℓ": r"\ell", "∞": r"\infty", "√": r"\surd"}
    | {"±": r"\pm", "×": r"\times", "·": r"\cdot", "−": "-", "≤": r"\leq", "≥": r"\geq"}
    | {"≈": r"\approx", "≠": r"\neq", "∝": r"\propto", "→": r"\rightarrow", "←": r"\leftarrow"}
    | {"†": r"\dagger", "°": r"^\circ", "∈": r"\in", "′": "'"}
    | {character: f"^{digit}" for digit, character in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")}
    | {character: f"_{digit}" for digit, character in enumerate("₀₁₂₃₄₅₆₇₈₉")}
)
_TEXT = (
    dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧ", "ABEZHIKMNOPTX", strict=True))
    | {"–": r"{\textendash}", "—": r"{\textemdash}"}
    | {"‘": "{`}", "’": "{'}", "“": "{``}", "”": "{''}"}
    | {"ß": r"{\ss}", "æ": r"{\ae}", "Æ": r"{\AE}", "œ": r"{\oe}", "Œ": r"{\OE}", "ı": r"{\i}"}
    | {"ø": r"{\o}", "Ø": r"{\O}", "ł": r"{\l}", "Ł": r"{\L}", "…": r"{\dots}"}
)
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327",
        "`'^~=u.\"rHvdc",
        strict=True,
    )
)
_MATHS_ACCENTS = {"\u0301": "acute", "\u0302": "hat", "\u0303": "tilde", "\u0304": "bar"}
_LETTER = re.compile(r".[\u0300-\u036f]*")
"""A character with its combining accents."""


def escape(text: str) -> str:
    """Spell the text for LaTeX. Only the formulas of `Maths` stay as they are."""
    return "".join(
        _formula(piece) if place % 2 else _text(piece) for place, piece in enumerate(pieces(text))
    )


def _formula(formula: str) -> str:
    """Spell the characters that Matplotlib takes in a formula and LaTeX does not."""

    def spell(match: re.Match[str]) -> str:
        symbol = match[0]
        if symbol.startswith("\\"):
            return symbol
        return f"{_MATHS[symbol]} " if symbol in _MATHS else rf"\mbox{{{_text(symbol)}}}"

    return re.sub(r"\\.|[%#&]|[^ -~]", spell, formula)


def _text(text: str) -> str:
    """A character that pdfLaTeX has no glyph for prints as its code point there, and as itself in
    XeLaTeX and LuaLaTeX."""
    letters = _LETTER.findall(unicodedata.normalize("NFD", re.sub(r"\s", " ", text)))
    return re.sub("-(?=-)", "-{}", "".join(map(_spell, letters)))  # or they would join as a dash


def _spell(letter: str) -> str:
    base, accent = letter[0], letter[1:]
    if (composed := unicodedata.normalize("NFC", letter)) in _MATHS:
        return f"${_MATHS[composed]}$"
    if base in _MATHS and accent in _MATHS_ACCENTS:
        return rf"$\{_MATHS_ACCENTS[accent]}{{{_MATHS[base]}}}$"
    if base.isascii() and base.isalpha() and accent in _ACCENTS:
        return rf"\{_ACCENTS[accent]}{{{base}}}"
    if letter in _ASCII or letter in _TEXT:
        return _ASCII.get(letter) or _TEXT[letter]
    if letter.isascii():
        return letter if letter.isprintable() else " "
    points = " ".join(f"U+{ord(character):04X}" for character in composed)
    return rf"{{\ifdefined\Umathchar {composed}\else[{points}]\fi}}"
