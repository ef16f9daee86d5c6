"""What a run on a user's data comes to, in tables and in words."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jaxbandits.analysis.formatting import number
from jaxbandits.analysis.sections import P_VALUES, Section, at_edge, comparison, shown, timings
from jaxbandits.analysis.stream_statistics import StreamAnalysis

_CONSTANTS = {"arm_norm": "L", "noise": "R", "radius": "S", "data_ridge": "λ"}
_MOST_ADVICE = 12


def sections(analysis: StreamAnalysis, tables: Mapping[str, pd.DataFrame]) -> list[Section]:
    outcomes = ["reward_mean", "reward_low", "reward_high"]
    outcomes += ["accepted"] if analysis.is_log else ["regret_mean", "ci_low", "ci_high"]
    summary = tables["summary"][["label", *analysis.coordinates, *outcomes]]
    found = [_data(analysis), _best(analysis), *comparison(analysis)]
    found.append(Section("summary", "Reward per round", summary))
    if "differences" in tables:
        note = "The reward of label less that of other, block by block, each at its best setting."
        table = shown(tables["differences"])
        found.append(Section("differences", "Paired differences", table, [note, P_VALUES]))
    return [*found, *timings(analysis)]


def _best(analysis: StreamAnalysis) -> Section:
    best = analysis.best()
    rows: Any = best.head(_MOST_ADVICE).to_dict("records")
    notes = [*(_advice(analysis, row) for row in rows), *at_edge(analysis)]
    notes.append(
        "Trials on one file differ only in their random draws, so the 95% intervals and the ranges "
        f"come from {analysis.rewards.shape[1]} blocks of time. For the gain, each block is scored "
        "at the setting that the others choose."
    )
    names = ["label", *analysis.coordinates, "reward_mean", "fixed_reward"]
    names += ["gain", "gain_low", "gain_high", "at_edge"]
    return Section("best", "Best settings", shown(best[names]), notes)


def _data(analysis: StreamAnalysis) -> Section:
    columns = [*["world"] * bool(analysis.worlds), "data", "horizon", "arm_count", "dim"]
    names = {"data": "kind", "horizon": "rows", "arm_count": "arms"} | _CONSTANTS
    table = analysis.summary[[*columns, *_CONSTANTS]].drop_duplicates().rename(columns=names)
    notes = [_acceptance(analysis, world) for world in analysis.streams if analysis.is_log]
    return Section("data", "The data, and the constants taken from it", table, notes)


def _acceptance(analysis: StreamAnalysis, world: str) -> str:
    accepted = analysis.rows_of(world)["accepted"]
    share = analysis.streams[world]["least_propensity"]
    return (f"{world}: " if world else "") + (
        f"Replay accepted from {accepted.min():,.0f} to {accepted.max():,.0f} rows a run. A "
        f"policy sees only those, so γ discounts about once for every {1 / share:,.1f} rows."
    )


def _advice(analysis: StreamAnalysis, row: Mapping[str, Any]) -> str:
    name = ", ".join([row["label"], *analysis.describe(row["environment"])])
    if np.isnan(row["gain"]):
        return f"{name}: there is no reward to judge it by."
    sentences = []
    if axes := analysis.policy_axes[row["label"]]:
        sentences.append(f"Recommended: {', '.join(_setting(row, axis) for axis in axes)}.")
    if "gamma" in axes and analysis.is_log and row["gamma"] < 1:
        share = (
            analysis.summary["accepted"][row["config"]] / analysis.summary["horizon"][row["config"]]
        )
        sentences.append(
            "Live, where every row teaches it, the same memory in time is gamma = "
            f"{number('gamma', row['gamma'] ** share)}."
        )
    verdict = "beats" if row["gain_low"] > 0 else "loses to" if row["gain_high"] < 0 else ""
    sentences.append(
        f"It {verdict or 'cannot be told from'} always playing "
        f"{analysis.summary['fixed_arm'][row['config']]}, the best fixed arm: the gain is "
        f"{row['gain']:+.2g} a round ({row['gain_low']:+.2g} to {row['gain_high']:+.2g})."
    )
    return f"{name}: {' '.join(sentences)}"


def _setting(row: Mapping[str, Any], axis: str) -> str:
    value, low, high = (number(axis, row[axis + end]) for end in ("", "_low", "_high"))
    others = "no other value tried is" if low == high else f"from {low} to {high} is about"
    return f"{axis} = {value} ({others} as good)"
