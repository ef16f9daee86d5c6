"""Power laws: the exponent with which regret grows along each swept constant of the problem."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtrit

from jaxbandits.analysis.statistics import CONFIDENCE, Analysis, Floats
from jaxbandits.errors import InputError, suggest

MIN_POINTS = 3
RESAMPLES = 2000

_AXES = {
    "horizon": "horizon",
    "path_length": "path_length",
    "path_length_times": "path_length",
    "turns": "path_length",
    "changes": "changes",
    "changes_times": "changes",
    "dim": "dim",
    "radius": "inverse_c_mu",
}
"""The constant that each swept setting moves."""


@dataclasses.dataclass(frozen=True)
class Law:
    """One policy along one axis, with the other swept settings fixed or tuned."""

    label: str
    axis: str
    fixed: dict[str, float]
    tuned: tuple[str, ...]
    points: pd.DataFrame
    """The rows of the summary, in the order of the column `x`."""
    regrets: Floats
    """(points, trials)."""
    exponent: float
    low: float
    high: float

    def exponent_of(self, column: str) -> float:
        """Of a column of the summary, over the same points. NaN unless all of them have it."""
        values: Any = self.points.get(column, pd.Series([np.nan])).to_numpy(float)
        return float(slope(self.points["x"].to_numpy(), values)) if (values > 0).all() else np.nan

    def local_slopes(self) -> Floats:
        """(points - 1, 3): between neighbours, each with its interval."""
        x = self.points["x"].to_numpy()
        return np.array([fit(x[i : i + 2], self.regrets[i : i + 2]) for i in range(len(x) - 1)])


def slope(x: Floats, y: Floats) -> Floats:
    """Of the least-squares line through (ln x, ln y). The points are the first axis of `y`."""
    centred = np.log(x) - np.log(x).mean()
    with np.errstate(divide="ignore", invalid="ignore"):
        slopes: Floats = centred @ np.log(y) / (centred @ centred)
    return slopes


def fit(x: Floats, regrets: Floats) -> tuple[float, float, float]:
    """The exponent of the mean of `regrets` (points, trials), and its bootstrap interval.

    A trial shares its random draws across the points, so whole trials are resampled. Plain
    percentiles are too narrow for a few dozen trials, so they are widened as Student's t would.
    """
    trials, exponent = regrets.shape[1], float(slope(x, regrets.mean(axis=1)))
    if trials < 2:
        return exponent, np.nan, np.nan
    counts = np.random.default_rng(0).multinomial(trials, np.full(trials, 1 / trials), RESAMPLES)
    tail = ndtr(np.sqrt(trials / (trials - 1)) * stdtrit(trials - 1, (1 - CONFIDENCE) / 2))
    low, high = np.quantile(slope(x, regrets @ counts.T), [tail, 1 - tail])
    return exponent, float(low), float(high)


def find_laws(analysis: Analysis, tune: Sequence[str] = ()) -> tuple[list[Law], list[str]]:
    """All that the sweep allows, and why any other was left out. Raises if there is none."""
    tunable = dict.fromkeys(axis for axes in analysis.policy_axes.values() for axis in axes)
    for name in tune:
        if name not in tunable:
            raise InputError(f"tune: no policy sweeps {name!r}. {suggest(name, tunable)}")
    if tune and analysis.final.shape[1] < 2:
        raise InputError("tune needs at least 2 trials: half choose a setting, and half measure it")
    swept = [setting for setting in analysis.environment_axes if setting in _AXES]
    if not swept:
        raise InputError(
            "there is no exponent to fit: sweep horizon, dim, radius (for 1/c_mu), or the drift's "
            f"path_length, turns or changes over at least {MIN_POINTS} values"
        )
    laws, skipped = [], dict[str, None]()
    for setting in swept:
        for label in analysis.policy_axes:
            for found in _laws_along(analysis, label, setting, tune):
                if isinstance(found, Law):
                    laws.append(found)
                else:
                    skipped[found] = None
    if not laws:
        raise InputError(*skipped)
    return laws, list(skipped)


def _laws_along(
    analysis: Analysis, label: str, setting: str, tune: Sequence[str]
) -> Iterator[Law | str]:
    """Each law, or a sentence about points that cannot be used."""
    own, axis = analysis.policy_axes[label], _AXES[setting]
    tuned = tuple(name for name in own if name in tune)
    held = [name for name in (*analysis.environment_axes, *own) if name not in (setting, *tuned)]
    rows = analysis.summary[analysis.summary["label"] == label]
    groups: Any = rows.groupby(held) if held else [((), rows)]
    for values, group in groups:
        picks = [analysis.pick(one.index) for _, one in group.groupby(setting)]
        points = analysis.summary.loc[[pick.config for pick in picks]]
        x = 1 / points["c_mu"] if axis == "inverse_c_mu" else points[axis]
        regrets = np.stack([analysis.final[pick.config, pick.trials] for pick in picks])
        usable = (x.to_numpy() > 0) & (regrets.mean(axis=1) > 0)
        if (count := x[usable].nunique()) < MIN_POINTS:
            yield (
                f"{label}: too few points to fit an exponent in {axis}. Sweeping {setting} gave "
                f"{count} with distinct positive {axis} and positive regret, "
                f"and it takes {MIN_POINTS}"
            )
            continue
        if not usable.all():
            yield f"{label}: points whose {axis} or regret is 0 or NaN are left out of its fit"
        order = np.flatnonzero(usable)[np.unique(x[usable], return_index=True)[1]]
        points, regrets = points.assign(x=x).iloc[order], regrets[order]
        fixed = dict(zip(held, values, strict=True))
        yield Law(label, axis, fixed, tuned, points, regrets, *fit(points["x"].to_numpy(), regrets))


def table(laws: Sequence[Law]) -> pd.DataFrame:
    fixed = pd.DataFrame([{"label": law.label, "axis": law.axis} | law.fixed for law in laws])
    return fixed.assign(
        exponent=[law.exponent for law in laws],
        ci_low=[law.low for law in laws],
        ci_high=[law.high for law in laws],
        theory=[round(law.exponent_of("theory_rate"), 4) + 0 for law in laws],
        bound_exponent=[law.exponent_of("bound") for law in laws],
        points=[len(law.points) for law in laws],
        trials=[law.regrets.shape[1] for law in laws],
        tuned=[" ".join(law.tuned) for law in laws],
    )


def explain(law: Law) -> str:
    """How the measured exponent stands to the theory's, from this law's own numbers."""
    fixed = "".join(f", {name} = {value:.6g}" for name, value in law.fixed.items())
    theory, bound, points = law.exponent_of("theory_rate"), law.exponent_of("bound"), law.points
    said = [f"{law.label}{fixed}, in {law.axis}: measured {law.exponent:.2f}"]
    if np.isnan(theory):
        said[0] += "; no rate is known for it here."
    elif law.low <= theory <= law.high:
        said[0] += f", in line with the theory's {theory:.2f}."
    else:
        said[0] += f", {'above' if law.exponent > theory else 'below'} the theory's {theory:.2f}."
    if not np.isnan(bound):
        slack = points["bound"] / law.regrets.mean(axis=1)
        vacuous = int((points["bound"] > points["trivial_bound"]).sum())
        said.append(
            f"With its logarithms and constants the bound has the exponent {bound:.2f}. It is "
            f"{slack.min():,.3g} to {slack.max():,.0f} times the regret, and above the "
            f"trivial bound at {vacuous} of {len(points)} points."
        )
    first, last = law.local_slopes()[[0, -1]]
    if first[1] > last[2] or first[2] < last[1]:
        said.append(
            f"The local slope goes from {first[0]:.2f} to {last[0]:.2f}, "
            "so no one exponent is exact."
        )
    if "theorem_gamma" in points and (abs(points["gamma"] - points["theorem_gamma"]) > 1e-9).any():
        said.append("The theory's rate is for the theorem's γ, which was not played.")
    if law.axis == "inverse_c_mu":
        said.append(
            "The radius S sets 1/c_mu, but it also moves the gaps between arms, "
            "so the two are confounded."
        )
    if law.axis == "dim":
        said.append("With the number of arms fixed, the gaps between them also shrink as d grows.")
    return " ".join(said)


PREAMBLE = (
    "The theory's exponent belongs to a worst-case upper bound, with its logarithms dropped. A "
    "measured one belongs to one family of worlds over a finite range. While regret is below the "
    "bound, an exponent on either side of the theory's contradicts nothing."
)
