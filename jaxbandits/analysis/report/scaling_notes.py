"""Power laws in words. Each sentence is true of the fits that it names."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd

from jaxbandits.analysis.formatting import equations, number
from jaxbandits.analysis.statistics.law import Law

_MOST_PARAGRAPHS = 12
_ROUNDING = 1e-6


def notes(laws: Sequence[Law], skipped: Sequence[str]) -> list[str]:
    """A paragraph for each policy, world and axis, and then what holds for all of them."""
    groups: dict[tuple[str, str, str], list[Law]] = {}
    for law in laws:
        groups.setdefault((law.label, law.fixed.get("world", ""), law.axis), []).append(law)
    paragraphs = [explain(group) for group in list(groups.values())[:_MOST_PARAGRAPHS]]
    if len(groups) > _MOST_PARAGRAPHS:
        paragraphs.append("The other fits are in the table.")
    return [PREAMBLE, *paragraphs, *_caveats(laws), *skipped]


def explain(laws: Sequence[Law]) -> str:
    """How one policy's exponents along one axis stand to the theory's, from their own numbers."""
    first = laws[0]
    shared = {
        name: value
        for name, value in first.fixed.items()
        if all(law.fixed.get(name) == value for law in laws)
    }

    def where(law: Law) -> str:
        return ", ".join(equations({k: v for k, v in law.fixed.items() if k not in shared}))

    measured = f"{first.exponent:.2f}"
    if len(laws) > 1:
        low, *_, high = sorted(laws, key=lambda law: law.exponent)
        measured = f"from {low.exponent:.2f} ({where(low)}) to {high.exponent:.2f} ({where(high)})"
    name = ", ".join([first.label, *equations(shared)])
    case = f", at the worst {' and '.join(first.worst)}" if first.worst else ""
    said = [f"{name}, in {first.axis}{case}: measured {measured}{_against_theory(laws)}."]
    lower = [rate for law in laws if not np.isnan(rate := law.exponent_of("minimax_rate"))]
    if first.worst and lower:
        said.append(f"The minimax lower bound has {_span(lower)}.")
    said += _trends(laws)
    said += _edges(laws, where)
    if ratios := [law.over_uniform.mean(axis=1) for law in laws if law.over_uniform is not None]:
        shares = np.concatenate(ratios)
        if not (shares == 1).all():
            said.append(f"Its regret is {_span(shares.tolist())} of uniform play's.")
    if bends := [(where(law), *law.bend) for law in laws if law.bend]:
        place, before, after = max(bends, key=lambda bend: abs(bend[1] - bend[2]))
        subject = "This is no power law:"
        if len(laws) > 1:
            subject = f"There is no power law in {len(bends)} of these {len(laws)} fits: at {place}"
        said.append(f"{subject} the local slope goes from {before:.2f} to {after:.2f}.")
    if bounded := [law for law in laws if not np.isnan(law.exponent_of("bound"))]:
        if len(bounded) < len(laws):
            said.append(f"A theorem covers {len(bounded)} of these {len(laws)} fits.")
        said.append(_against_bound(bounded))
    return " ".join(said)


def _trends(laws: Sequence[Law]) -> Iterator[str]:
    """Say how the best setting and the worst world move along the axis."""
    for name, trend in laws[0].trends.items():
        subject = f"The {'worst' if trend.is_worst else 'best'} {name}"
        exponents = [law.exponent_of(law.trends[name].values) for law in laws]
        power = "" if np.isnan(exponents).any() else f"the exponent {_span(exponents)}"
        first, last = (number(name, value) for value in trend.values[[0, -1]])
        if len(laws) > 1:
            yield from [f"{subject} has {power}."] if power else []
        elif (trend.values == trend.values[0]).all():
            yield f"{subject} stays at {first}."
        elif np.isfinite(trend.values).all():
            yield f"{subject} goes from {first} to {last}{power and ', with '}{power}."


def _edges(laws: Sequence[Law], where: Callable[[Law], str]) -> Iterator[str]:
    """Say at how many points a choice lies at an end of its grid."""
    flagged: dict[tuple[str, bool], list[Law]] = {}
    for law in laws:
        for edge in itertools.chain(*law.edges):
            flagged.setdefault((edge.setting, edge.is_upper), []).append(law)
    for (setting, is_upper), own in flagged.items():
        is_tuned = setting in own[0].tuned
        choice, beyond = ("best", "a better one") if is_tuned else ("worst", "a worse world")
        place, total = "", sum(len(law.points) for law in laws)
        if all(law is own[0] for law in own):
            place, total = where(own[0]), len(own[0].points)
        yield (
            f"The {choice} {setting} is the {'largest' if is_upper else 'smallest'} tried at "
            f"{len(own)} of {total} points{place and ' with '}{place}, so {beyond} may lie beyond."
        )


def _against_theory(laws: Sequence[Law]) -> str:
    rates = [(law, rate) for law in laws if not np.isnan(rate := law.exponent_of("theory_rate"))]
    if not rates:
        rated = (law.points["theory_rate"] for law in laws if "theory_rate" in law.points)
        if any(column.notna().any() for column in rated):
            return "; its rate is 0 or unknown at some points"
        return "; no rate is known for it here"
    theory = f"the theory's {_span([rate for _, rate in rates])}"
    sides = Counter(_side(law, rate) for law, rate in rates if not np.isnan(law.interval[0]))
    if not sides:  # without an interval, nothing tells the two apart
        return f", beside {theory}"
    if len(laws) == 1:
        return f", {next(iter(sides))} {theory}"
    return f". Against {theory}: " + ", ".join(f"{n} {side} it" for side, n in sides.items())


def _side(law: Law, rate: float) -> str:
    low, high = law.interval
    if low - _ROUNDING <= rate <= high + _ROUNDING:
        return "in line with"
    return "above" if low > rate else "below"


def _against_bound(laws: Sequence[Law]) -> str:
    points = pd.concat([law.points for law in laws])
    slack = points["bound"] / np.concatenate([law.regrets.mean(axis=1) for law in laws])
    vacuous = int((points["bound"] > points["trivial_bound"]).sum())
    return (
        "With its logarithms and constants the bound has the exponent "
        f"{_span([law.exponent_of('bound') for law in laws])}. It is "
        f"{number('', slack.min())} to {number('', slack.max())} times the regret, and above the "
        f"trivial bound at {vacuous} of {len(points)} points."
    )


def _caveats(laws: Sequence[Law]) -> Iterator[str]:
    if any(law.regrets.shape[1] < 2 for law in laws):
        yield "A fit to one trial has no interval, and cannot show that there is no power law."
    if not all(law.is_power_law for law in laws):
        yield "Where there is no power law, the exponent is only the mean slope over this range."
    if labels := dict.fromkeys(law.label for law in laws if _plays_another_gamma(law)):
        yield (
            "The theory's rate is for the theorem's γ, and another γ was played in fits of "
            f"{', '.join(labels)}."
        )
    if any(law.axis == "gamma" for law in laws):
        yield "Along gamma, the axis is the memory 1/(1 - γ), which is the horizon at γ = 1."
    if hard := [law for law in laws if _is_on_the_lower_bound(law)]:
        lacks = any(law.over_uniform is None for law in hard)
        yield (
            "On the lower bound's family the gaps shrink with T, so every policy shows about "
            "T^(2/3). Judge a policy by its regret over uniform play's"
            f"{', which needs the policy uniform in the experiment' if lacks else ''}."
        )
    if any(law.axis == "inverse_c_mu" for law in laws):
        yield (
            "The radius S sets 1/c_mu, but it also moves the gaps between arms, "
            "so the two are confounded."
        )
    if any(law.axis == "dim" and _has_one_count_of_arms(law) for law in laws):
        yield "With the number of arms fixed, the gaps between them can also shrink as d grows."


def _plays_another_gamma(law: Law) -> bool:
    """Whether a fit is held against a rate whose γ it did not play."""
    if np.isnan(law.exponent_of("theory_rate")) or "theorem_gamma" not in law.points:
        return False
    return bool((abs(law.points["gamma"] - law.points["theorem_gamma"]) > 1e-9).any())


def _is_on_the_lower_bound(law: Law) -> bool:
    return "drift" in law.points and bool((law.points["drift"] == "lower-bound").all())


def _has_one_count_of_arms(law: Law) -> bool:
    return "arm_count" in law.points and law.points["arm_count"].nunique() == 1


def _span(exponents: Sequence[float]) -> str:
    return " to ".join(dict.fromkeys([f"{min(exponents):z.2f}", f"{max(exponents):z.2f}"]))


PREAMBLE = (
    "The theory's exponent belongs to a worst-case upper bound, with its logarithms dropped. A "
    "measured one belongs to one family of worlds over a finite range. While regret is below the "
    "bound, an exponent on either side of the theory's contradicts nothing."
)
