"""Tables for a paper. They need the `booktabs` package."""

import pandas as pd

from jaxbandits.analysis.formatting import cell

_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " "}
    | {"[": "{[}", "*": "{*}"}  # which the line break before them would take as its options
    | {"γ": r"$\gamma$", "λ": r"$\lambda$", "θ": r"$\theta$", "δ": r"$\delta$", "μ": r"$\mu$"}
)


def tabular(table: pd.DataFrame) -> str:
    def line(cells: list[str]) -> str:
        return " & ".join(text.translate(_ESCAPES) for text in cells) + r" \\"

    alignment = "".join(
        "r" if pd.api.types.is_numeric_dtype(kind) else "l" for kind in table.dtypes
    )
    rows = [
        line([cell(str(name), value) for name, value in row.items()])
        for row in table.to_dict("records")
    ]
    head = [
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        line(list(table.columns)),
        r"\midrule",
    ]
    return "\n".join([*head, *rows, r"\bottomrule", r"\end{tabular}", ""])
