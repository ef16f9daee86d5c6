"""The values that are tried of one setting, and those that lie beyond and between them."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from jaxbandits.experiments import sweep
from jaxbandits.experiments.policy_table import PolicyTable
from jaxbandits.numerics.settings import ANYTHING, Setting, is_whole
from jaxbandits.numerics.spans import Scale, position, value_at

_STEPS_BEYOND = 3
"""An extension adds this many values."""
_MOST_DOUBLINGS = 100
"""float32 holds no number that is much further from 1."""


@dataclasses.dataclass
class Axis:
    path: sweep.Path
    values: list[float]
    setting: Setting
    scale: Scale | None
    """None for a list, which means just those values. A range may be extended."""
    is_declared: bool
    """Whether its range is the setting's own, whose steps are coarse."""

    def beyond(self, is_upper: bool, horizon: int) -> list[float]:
        """Return the next few values past one end, in steps like the last, up to the limit."""
        if self.scale is None:
            return []
        end, before = sorted(self.values, reverse=is_upper)[:2]
        start = position(end, self.scale)
        step = start - position(before, self.scale)
        if not math.isfinite(step):
            return []
        places = [start + count * step for count in range(1, _STEPS_BEYOND + 1)]
        values = dict.fromkeys(self._value(place, horizon) for place in places)
        return [value for value in values if (value > end if is_upper else value < end)]

    def around(self, value: float, horizon: int) -> list[float]:
        """Return a value of a declared range, and those halfway to its neighbours."""
        if not self.is_declared or self.scale is None:
            return [value]
        ordered = sorted(self.values)
        at = ordered.index(value)
        sums = [
            position(value, self.scale) + position(other, self.scale)
            for other in ordered[max(at - 1, 0) : at + 2]
            if other != value
        ]
        halfway = [self._value(total / 2, horizon) for total in sums if math.isfinite(total)]
        return list(dict.fromkeys([value, *halfway]))

    def _value(self, place: float, horizon: int) -> float:
        """The value at a place on the scale, within the limits. A memory past T is endless."""
        assert self.scale is not None
        if self.scale != "linear" and abs(place) > _MOST_DOUBLINGS:
            place = math.copysign(_MOST_DOUBLINGS, place)
        is_endless = self.scale == "discount" and place > math.log2(horizon) + 1 / 2
        least, most = self.setting.limits()
        value = 1.0 if is_endless else value_at(place, self.scale)
        if least == -math.inf and min(self.values) >= 0:
            least = 0  # a setting that declares no limit is not sent across zero
        value = min(max(value, least), horizon if most == "horizon" else most)
        return round(value) if is_whole(self.setting) else float(value)


def axes_of(table: PolicyTable) -> list[Axis]:
    """Return an axis for each setting that a table sweeps."""
    given, axes = dict(sweep.leaves(table.table)), []
    for path in table.sweep.swept:
        span = table.spans.get(path[0]) if len(path) == 1 else None
        scale: Any = (
            given[path].get("scale", "linear") if isinstance(given[path], Mapping) else None
        )
        setting = table.setting(path) or Setting(path[-1], ANYTHING)
        values = table.sweep.values(path)
        axes.append(Axis(path, values, setting, span.scale if span else scale, span is not None))
    return axes
