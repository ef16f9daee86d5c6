"""A first experiment for a user's file."""

import json
import os
from pathlib import Path

import numpy as np

from jaxbandits.data.columns import Columns
from jaxbandits.data.reading import read_sheet

_GAMMAS, _MANY_ROWS = 10, 50_000

_TEMPLATE = """\
# How fast should a policy forget on this data? A sweep over γ, the ridge and the exploration.

trials = {trials}  # they differ only in their random draws; intervals come from blocks of time
# horizon = {rows}  # fewer rows give a quicker look

[environment.data]
{data}

[[policy]]
name = "lb-weight-ucb"
gamma = {gammas}
ridge = {ridges}  # around the λ that the data suggests
exploration = [0.03, 0.1, 0.3, 1]  # 1 is the published bonus, which real data seldom repays

[[policy]]
name = "uniform"  # the floor
"""


def first_experiment(data: Path, given: dict[str, str], folder: Path) -> tuple[str, str]:
    """The text of an experiment file in `folder`, and a note on how it reads `data`. `given` has
    the keys of the `data` table that the user named, and the others are guessed."""
    sheet = read_sheet(data)
    columns = Columns.guessed(sheet, given)
    stream = columns.stream(sheet)
    rows, ridge = len(stream.rewards), stream.calibration().ridge
    rounds = rows if stream.propensities is None else rows * stream.propensities.min()
    forgetting = np.geomspace(0.5, 2 / max(rounds, 20), _GAMMAS)
    named = {key: value for key, value in vars(columns).items() if value is not None}
    keys = {"kind": named.pop("kind"), "path": _relative(data, folder)} | named
    text = _TEMPLATE.format(
        trials=3 if rows < _MANY_ROWS else 1,
        rows=rows,
        data="\n".join(
            f"{key} = {json.dumps(one, ensure_ascii=False)}" for key, one in keys.items()
        ),
        gammas=[*dict.fromkeys(round(1 - float(f"{one:.1g}"), 12) for one in forgetting), 1],
        ridges=[float(f"{ridge * factor:.1g}") for factor in (0.1, 1, 10)],
    )
    parts = [f"{part} is {name!r}" for part, name in named.items()]
    parts += [] if "time" in named else ["rows are taken in the file's order"]
    lines = [f"Read {rows:,} rows of {data} as {stream.kind} data: {', '.join(parts)}"]
    lines.append(f"Arms: {list(stream.arms)}")
    if features := [*stream.encoder.scales, *stream.encoder.values]:
        lines.append(f"Features: {features}")
    return text, "\n".join([*lines, *(f"Note: {warning}" for warning in stream.warnings)])


def _relative(path: Path, folder: Path) -> str:
    given = path if path.is_absolute() else os.path.relpath(path.resolve(), folder.resolve())
    return Path(given).as_posix()
