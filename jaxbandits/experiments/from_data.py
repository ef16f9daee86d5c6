"""A first experiment for a user's file."""

import dataclasses
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxbandits.data.columns import listing
from jaxbandits.data.guessing import guess
from jaxbandits.data.reading import read_sheet

_GAMMAS, _MANY_ROWS = 10, 50_000

_TEMPLATE = """\
# How fast should a policy forget on this data?

trials = {trials}  # they differ only in their random draws; intervals come from blocks of time
# horizon = {rows}  # fewer rows give a quicker look

[environment.data]
{data}

[[policy]]
name = "lb-weight-ucb"
gamma = {gammas}
ridge = {ridges}  # around the λ that the data suggests
exploration = {exploration}

[[policy]]
name = "uniform"  # the floor
"""
_SWEPT = "[0.03, 0.1, 0.3, 1]  # 1 is the published bonus, which real data seldom repays"
_FIXED = "0.1  # not swept: a policy learns from the logged actions, so exploring only costs"
_NOT_CHOSEN = (
    'estimator = "dr" learns from every row, but cannot choose the exploration, so that is fixed'
)


def first_experiment(data: Path, given: Mapping[str, Any], folder: Path) -> tuple[str, str]:
    """Return the text of an experiment file in `folder`, and a note on how it reads `data`.

    `given` has the keys of the `data` table that the user named, and the others are guessed.
    """
    sheet = read_sheet(data)
    columns, guesses = guess(sheet, given)
    if is_log := columns.kind == "logged":
        columns = dataclasses.replace(columns, estimator="dr")
    stream = columns.stream(sheet)
    rows, ridge = len(stream.rewards), stream.calibration().ridge
    forgetting = np.geomspace(0.5, 2 / max(rows, 20), _GAMMAS)
    named = {key: value for key, value in vars(columns).items() if value is not None}
    keys = {"kind": named.pop("kind"), "path": _relative(data, folder)} | named
    text = _TEMPLATE.format(
        trials=1 if is_log or rows >= _MANY_ROWS else 3,
        rows=rows,
        data="\n".join(
            f"{key} = {json.dumps(one, ensure_ascii=False)}" for key, one in keys.items()
        ),
        gammas=[*dict.fromkeys(round(1 - float(f"{one:.1g}"), 12) for one in forgetting), 1],
        ridges=[float(f"{ridge * factor:.1g}") for factor in (0.1, 1, 10)],
        exploration=_FIXED if is_log else _SWEPT,
    )
    lines = [f"Read {rows:,} rows of {data} as {stream.kind} data:"]
    lines += [f"  {line}" for line in guesses]
    if stream.kind != "table":
        lines.append(f"  arms: {listing(stream.arms, 100)}")
    notes = [*stream.warnings, *[_NOT_CHOSEN] * is_log]
    return text, "\n".join([*lines, *(f"Note: {note}" for note in notes)])


def _relative(path: Path, folder: Path) -> str:
    given = path if path.is_absolute() else os.path.relpath(path.resolve(), folder.resolve())
    return Path(given).as_posix()
