"""Numbers as people read them."""

import math
from typing import Any


def number(name: str, value: float) -> str:
    """Three digits that matter, which for a γ are those after the nines."""
    if name.endswith("gamma") and 0.5 < value < 1:
        return f"{value:.{2 - math.floor(math.log10(1 - value))}f}".rstrip("0")
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e12 else f"{value:.3g}"


def cell(column: str, value: Any) -> str:
    """What a table shows. NaN is left empty."""
    if not isinstance(value, float):
        return str(value)
    if math.isnan(value):
        return ""
    if column.startswith(("regret", "ci_", "difference")) and abs(value) >= 10:
        return f"{value:.1f}"
    if column.endswith("reward") or column.startswith(("reward_", "gain")):
        return f"{value:.4f}" if 0.0001 <= abs(value) < 1 else f"{value:.4g}"
    if column.endswith(("coverage", "_low", "_high", "exponent", "theory")) and abs(value) >= 1e-3:
        return f"{value:.3f}"
    return number(column, value)
