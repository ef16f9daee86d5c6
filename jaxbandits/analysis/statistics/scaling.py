"""Finding the power laws that a sweep allows, and setting them out in tables."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxbandits.analysis.formatting import equations
from jaxbandits.analysis.statistics import edges
from jaxbandits.analysis.statistics.inference import Floats, interval
from jaxbandits.analysis.statistics.law import Law, Trend
from jaxbandits.analysis.statistics.minimax import Trials, worst_worlds
from jaxbandits.analysis.statistics.regret import Analysis, outcome_columns
from jaxbandits.analysis.statistics.scaling_axes import Family, families, values_of
from jaxbandits.analysis.statistics.scaling_request import Request
from jaxbandits.errors import InputError

MIN_POINTS = 3

_MOST_NAMED = 4
_GUARANTEES = ("theory_rate", "minimax_rate", "bound", "trivial_bound")


@dataclasses.dataclass(frozen=True)
class _Point:
    x: float
    configs: NDArray[np.intp]
    """(setting, world): all that compete there."""
    setting: int
    world: int

    @property
    def config(self) -> int:
        return int(self.configs[self.setting, self.world])


def find_laws(analysis: Analysis, request: Request) -> tuple[list[Law], list[str]]:
    """All that the sweep allows, and why any other was left out. Raises if there is none."""
    laws, skipped = [], dict[str, None]()
    for policies in families(analysis, request):
        # Fits that share a world share their trials. Only a choice takes trials away from them.
        swept = [name for family in policies for name in (*family.of_world, *family.of_policy)]
        is_split = any(name in swept for name in (*request.tune, *request.worst))
        trials = Trials(analysis.final.shape[1], is_split)
        fits = [_Fit(one, *pair, request, trials) for one in policies for pair in one.axes(request)]
        for fit in sorted(fits, key=lambda fit: swept.index(fit.setting)):
            for outcome in fit.laws():
                if isinstance(outcome, Law):
                    laws.append(outcome)
                else:
                    skipped[outcome] = None
        for axis in (name for name in request.along if name not in [fit.axis for fit in fits]):
            where = f" in {policies[0].world}" if policies[0].world else ""
            skipped[f"along: nothing that is swept{where} moves {axis}"] = None
    if not laws and not skipped:
        raise InputError(
            "there is no exponent to fit: sweep horizon, dim, radius under a curved link (for "
            f"1/c_mu), or what sets the drift's path_length or changes, over at least {MIN_POINTS} "
            "values. For any other swept setting, name it with along"
        )
    if not laws:
        raise InputError(*skipped)
    return laws, list(skipped)


@dataclasses.dataclass(frozen=True)
class _Fit:
    """The laws of one policy along one swept setting, which moves the axis."""

    family: Family
    setting: str
    axis: str
    request: Request
    trials: Trials

    @property
    def analysis(self) -> Analysis:
        return self.family.analysis

    @property
    def tuned(self) -> tuple[str, ...]:
        return tuple(name for name in self.family.of_policy if name in self.request.tune)

    @property
    def worst(self) -> tuple[str, ...]:
        return tuple(name for name in self.family.of_world if name in self.request.worst)

    def laws(self) -> Iterator[Law | str]:
        """Yield a law for each value of the held settings, or a sentence about unusable points."""
        family, axis, moving = self.family, self.axis, (self.setting, *self.tuned, *self.worst)
        held = [name for name in (*family.of_world, *family.of_policy) if name not in moving]
        world = {} if family.world is None else {"world": family.world}
        groups: Any = list(family.rows.groupby(held, dropna=False)) if held else [((), family.rows)]
        faults: dict[str, list[dict[str, Any]]] = {}
        tracked = self._tracked()
        for values, group in groups:
            fixed = dict(zip(held, values, strict=True))
            found = [self._point(rows) for _, rows in group.groupby(self.setting)]
            usable = [point for point in found if point is not None]
            points = sorted({p.x: p for p in reversed(usable)}.values(), key=lambda p: p.x)
            if len(points) < MIN_POINTS:
                fault = (
                    f"too few points to fit an exponent in {axis}. Sweeping {self.setting} gave "
                    f"{len(points)} with distinct positive {axis} and positive regret, and it "
                    f"takes {MIN_POINTS}"
                )
                faults.setdefault(fault, []).append(fixed)
                continue
            if len(usable) < len(found):
                fault = f"points whose {axis} or regret is 0 or NaN are left out of its fit"
                faults.setdefault(fault, []).append(fixed)
            yield self._law(world | fixed, points, tracked)
        name = f"{family.label} in {family.world}" if world else family.label
        for fault, places in faults.items():
            yield f"{name}{_at(places) if len(places) < len(groups) else ''}: {fault}"

    def _point(self, rows: pd.DataFrame) -> _Point | None:
        """Choose among the configs at one value of the setting. None if it has no logarithm."""
        by_setting = [rows[name] for name in self.tuned] or np.zeros(len(rows))
        settings = rows.groupby(by_setting, dropna=False).ngroup().to_numpy()
        worlds = pd.factorize(rows["environment"])[0]
        configs = np.full((settings.max() + 1, worlds.max() + 1), -1)
        configs[settings, worlds] = rows.index
        if (configs < 0).any():
            raise InputError(
                f"worst: {self.family.label} does not try the same {', '.join(self.tuned)} in "
                "every world, so its settings have no worst cases to compare"
            )
        # A measured axis takes its greatest value: the budget within which all the worlds keep.
        x = values_of(rows, self.axis).max()
        point = _Point(x, configs, *self.trials.choose(self.analysis.final[configs]))
        regrets = self.analysis.final[point.config]
        is_usable = np.isfinite(regrets).all() and regrets[self.trials.measuring].mean() > 0
        return point if is_usable and 0 < x < np.inf else None

    def _tracked(self) -> dict[str, tuple[str, list[str]]]:
        """What is reported of the choices: by name, its column and the settings that move it."""
        tracked: dict[str, tuple[str, list[str]]] = {}
        for setting in self.tuned:
            memory = self.family.memory_moved_by(setting)
            name, column = ("memory", memory) if memory else (setting, setting)
            tracked.setdefault(name, (column, []))[1].append(setting)
        for setting in (name for name in self.worst if name != "world"):
            for name in dict.fromkeys([setting, self.family.constant_moved_by(setting) or setting]):
                tracked.setdefault(name, (name, []))[1].append(setting)
        return tracked

    def _law(
        self,
        fixed: dict[str, Any],
        points: Sequence[_Point],
        tracked: Mapping[str, tuple[str, list[str]]],
    ) -> Law:
        summary, final = self.analysis.summary, self.analysis.final
        rows = summary.loc[[point.config for point in points]]
        guarantees = {
            name: [summary[name].to_numpy()[point.configs[point.setting]].max() for point in points]
            for name in _GUARANTEES
            if name in summary
        }
        regrets = final[rows.index, self.trials.measuring]
        trends = {
            name: Trend(
                np.asarray(values_of(rows, column), float), tuple(own), own[0] in self.worst
            )
            for name, (column, own) in tracked.items()
        }
        return Law(
            label=self.family.label,
            axis=self.axis,
            fixed=fixed,
            tuned=self.tuned,
            worst=self.worst,
            points=rows.assign(x=[point.x for point in points], **guarantees),
            regrets=regrets,
            resampled=np.stack([self.trials.resample(final[point.configs]) for point in points]),
            edges=[list(self._edges(point)) for point in points],
            trends=trends,
            over_uniform=self._over_uniform(rows, regrets),
        )

    def _edges(self, point: _Point) -> Iterator[edges.Edge]:
        """Compare the best setting's worst case with the others', and its worst world likewise."""
        summary, final = self.analysis.summary, self.analysis.final
        settings = point.configs[np.arange(len(point.configs)), worst_worlds(final[point.configs])]
        worlds = point.configs[point.setting]
        if "world" in self.worst:
            labels = summary["world"].to_numpy()
            worlds = worlds[labels[worlds] == labels[point.config]]
        horizon = summary["horizon"].to_numpy()[point.config]
        declared = self.analysis.policies[self.family.label].get("limits", {})
        for names, configs, limits in ((self.tuned, settings, declared), (self.worst, worlds, {})):
            columns = {name: summary[name].to_numpy()[configs] for name in names}
            columns = {name: values for name, values in columns.items() if pd.notna(values).all()}
            chosen = configs.tolist().index(point.config)
            yield from edges.find(columns, final[configs], chosen, limits, horizon)

    def _over_uniform(self, rows: pd.DataFrame, regrets: Floats) -> Floats | None:
        """Expand the ratio of the two mean regrets to first order, so that trials stay paired."""
        summary = self.analysis.summary
        uniform = summary[summary["policy"] == "uniform"].drop_duplicates("environment")
        places = pd.Index(uniform["environment"]).get_indexer(pd.Index(rows["environment"]))
        if (places < 0).any():
            return None
        floor = self.analysis.final[uniform.index[places], self.trials.measuring]
        scale = floor.mean(axis=1, keepdims=True)
        ratios = regrets.mean(axis=1, keepdims=True) / scale
        by_trial: Floats = ratios + (regrets - ratios * floor) / scale
        return by_trial


def _at(places: Sequence[Mapping[str, Any]]) -> str:
    """Name the held settings of those of a policy's fits that a sentence is about."""
    named = [", ".join(equations(place)) for place in places[:_MOST_NAMED]]
    more = f" and {len(places) - _MOST_NAMED:,} more" if len(places) > _MOST_NAMED else ""
    return f", at {'; '.join(named)}{more}"


def table(laws: Sequence[Law], request: Request) -> pd.DataFrame:
    """A row for each law. A column that would say nothing of any of them is left out."""
    columns: dict[str, Any] = {
        "exponent": [law.exponent for law in laws],
        "ci_low": [law.interval[0] for law in laws],
        "ci_high": [law.interval[1] for law in laws],
        "theory": [round(law.exponent_of("theory_rate"), 4) + 0 for law in laws],
        "bound_exponent": [law.exponent_of("bound") for law in laws],
        "points": [len(law.points) for law in laws],
        "trials": [law.regrets.shape[1] for law in laws],
        "tuned": [" ".join(law.tuned) for law in laws],
    }
    if request.worst:
        columns["worst"] = [" ".join(law.worst) for law in laws]
    if request.along:
        columns["along"] = [law.axis for law in laws]
    columns["power_law"] = [law.is_power_law for law in laws]
    if request.tune or request.worst:
        columns["at_edge"] = [_names(edge for own in law.edges for edge in own) for law in laws]
    further = pd.DataFrame(
        {f"{name}_exponent": law.exponent_of(trend.values) for name, trend in law.trends.items()}
        | ({} if law.over_uniform is None else {"over_uniform": law.over_uniform.mean()})
        for law in laws
    )
    return pd.DataFrame(map(_place, laws)).assign(**columns).join(further.round(12) + 0)


def points(laws: Sequence[Law]) -> pd.DataFrame:
    """A row for each point of each law."""
    frames = []
    for law in laws:
        columns = _place(law) | {"x": law.x, "config": law.points.index}
        columns |= {name: law.points[name].to_numpy() for name in (*law.tuned, *law.worst)}
        columns |= {name: trend.values for name, trend in law.trends.items()}
        columns |= outcome_columns("regret", law.regrets)
        if law.over_uniform is not None:
            mean, _, low, high = interval(law.over_uniform)
            columns |= {"over_uniform": mean, "over_uniform_low": low, "over_uniform_high": high}
        frames.append(pd.DataFrame(columns | {"at_edge": [_names(own) for own in law.edges]}))
    return pd.concat(frames, ignore_index=True)


def _place(law: Law) -> dict[str, Any]:
    return {"label": law.label, "axis": law.axis} | law.fixed


def _names(flagged: Iterable[edges.Edge]) -> str:
    return " ".join(dict.fromkeys(edge.setting for edge in flagged))
