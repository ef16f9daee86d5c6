"""An experiment from plan to result: what is stored already, what is left, and gathering it."""

import dataclasses
import json
import sys
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import closing
from pathlib import Path

import jax
import jaxlib
import numpy as np
import xarray as xr

from jaxbandits.engine import budget, devices, forecast, plan, routing
from jaxbandits.engine.execute import execute
from jaxbandits.engine.experiment import Experiment
from jaxbandits.engine.grids import find_grids
from jaxbandits.engine.plan import Piece, Task
from jaxbandits.engine.progress import progress
from jaxbandits.simulation.rollout import checkpoint_rounds
from jaxbandits.store import dataset
from jaxbandits.store.folder import Folder
from jaxbandits.store.parts import Part
from jaxbandits.version import __version__


class Job:
    """An experiment that has been checked against the device on which `executor` computes."""

    def __init__(
        self,
        experiment: Experiment,
        executor: Executor,
        out: Path | None,
        shown: bool = True,
        machine: devices.Machine | None = None,
    ) -> None:
        """`machine` stands in for the one that the executor's workers describe."""
        self.experiment, self.executor, self.shown = experiment, executor, shown
        self.grids = find_grids(experiment)
        self.machine = machine or executor.submit(devices.describe).result()
        budget.check_fits(experiment, self.grids, self.machine.memory, out)
        routing.check_backend(experiment, self.grids, self.machine.platform)

    def tasks(self) -> list[Task]:
        """Those of a run from nothing."""
        return self._cut(plan.LAYOUT, [self.experiment.trials])

    def forecast(self, tasks: Sequence[Task]) -> forecast.Forecast:
        return forecast.forecast(tasks, self.grids, self.executor, self.machine)

    def run_in_memory(self) -> xr.Dataset:
        return dataset.assemble(self._outline(), self._placed(self._compute(self.tasks())))

    def run_into(self, folder: Folder, replace: bool) -> None:
        """Compute what the folder lacks, and write its results."""
        keys = self._fill(folder, self._claim(folder, replace))
        parts = ((piece, folder.parts.read(key)) for piece, key in keys.items())
        dataset.assemble_into(folder.results, self._outline(), self._placed(parts))

    def run_shard(self, folder: Folder, number: int, count: int) -> None:
        """Compute every `count`-th chunk, from the `number`-th, and gather nothing."""
        self._fill(folder, self._claim(folder, False)[number - 1 :: count])

    def _claim(self, folder: Folder, replace: bool) -> list[Task]:
        stages, layout = folder.claim(
            self.experiment.description, dataclasses.asdict(plan.LAYOUT), replace
        )
        return self._cut(plan.Layout.stored(layout), stages)

    def _cut(self, layout: plan.Layout, stages: Sequence[int]) -> list[Task]:
        return plan.cut(self.experiment, self.grids, layout, stages, self.machine)

    def _fill(self, folder: Folder, tasks: Sequence[Task]) -> dict[Piece, str]:
        """Compute the parts that the folder lacks, and return the key of each piece's part."""
        asked = self.experiment.backend
        accepted = ("kernel", "xla") if asked == "auto" else (asked,)
        keys = {
            piece: next(filter(folder.parts.has, map(piece.key, accepted)), "")
            for task in tasks
            for piece in task.pieces
        }
        missing = [task for task in tasks if not all(keys[piece] for piece in task.pieces)]
        stored_rounds = sum(task.chunk.rounds for task in set(tasks) - set(missing))
        with closing(self._compute(missing, stored_rounds)) as computed:
            for task, whole in computed:
                for piece in task.pieces:
                    if not keys[piece]:
                        keys[piece] = piece.key(whole.backend)
                        folder.parts.write(keys[piece], task.part(piece, whole))
        return keys

    def _compute(
        self, tasks: Sequence[Task], stored_rounds: int = 0
    ) -> Generator[tuple[Task, Part], None, None]:
        if self.shown and tasks:
            print("Compiling, and timing the first rounds", file=sys.stderr, flush=True)
            ahead = self.forecast(tasks)
            print(f"Estimated time: {ahead.describe(ahead.run_seconds)}", file=sys.stderr)
        total = stored_rounds + sum(task.chunk.rounds for task in tasks)
        with progress(total, stored_rounds, self.shown) as report:
            yield from execute(tasks, self.executor, report)

    @staticmethod
    def _placed(parts: Iterator[tuple[Task | Piece, Part]]) -> Iterator[dataset.Placed]:
        for runs, part in parts:
            yield runs.configs, slice(runs.chunk.trials.start, runs.chunk.trials.stop), part

    def _outline(self) -> dataset.Outline:
        experiment = self.experiment
        scenarios = experiment.scenarios
        configs = [
            {"policy": entry.name, "label": entry.label, "environment": number}
            | scenario.settings
            | variant.settings
            for entry in experiment.entries
            for number, scenario in enumerate(scenarios)
            for variant in entry.variants
        ]
        precision = np.empty(len(configs), object)
        for grid in self.grids:
            precision[grid.configs] = grid.recipe.dtype
        numbers = np.array([config["environment"] for config in configs])
        rounds = np.stack([checkpoint_rounds(s.horizon, experiment.checkpoints) for s in scenarios])
        known = {"rounds": xr.Variable(("config", "checkpoint"), rounds[numbers])}
        for name in scenarios[0].by_block:
            values = np.stack([scenario.by_block[name] for scenario in scenarios])
            known[name] = xr.Variable(("config", "block"), values[numbers])
        swept = {
            "environment": list(experiment.swept),
            "policies": {entry.label: list(entry.swept) for entry in experiment.entries},
        }
        libraries = {module.__name__: module.__version__ for module in (jax, jaxlib, np, xr)}
        return dataset.Outline(
            configs=[one | {"precision": own} for one, own in zip(configs, precision, strict=True)],
            trials=experiment.trials,
            known=known,
            fields=budget.large_fields(experiment, self.grids),
            attributes={
                "experiment": json.dumps(experiment.description),
                "swept": json.dumps(swept),
                "versions": json.dumps({"jaxbandits": __version__} | libraries),
            }
            | ({} if experiment.stream is None else {"stream": json.dumps(experiment.stream)}),
        )
