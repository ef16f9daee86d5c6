"""An experiment from plan to result: what is stored already, what is left, and gathering it."""

import sys
from collections.abc import Generator, Hashable, Sequence
from concurrent.futures import Executor
from contextlib import closing
from pathlib import Path

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from jaxbandits.backends import devices
from jaxbandits.plan import budget, cutting, routing
from jaxbandits.plan.cutting import Task
from jaxbandits.plan.experiment import Experiment
from jaxbandits.plan.grids import find_grids
from jaxbandits.plan.identity import config_keys
from jaxbandits.plan.outline import check_storable, outline
from jaxbandits.run import forecast, pilot
from jaxbandits.run.execute import execute
from jaxbandits.run.progress import Progress
from jaxbandits.store import dataset
from jaxbandits.store.folder import Folder
from jaxbandits.store.holdings import Holdings
from jaxbandits.store.parts import Part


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
        self.experiment, self.executor = experiment, executor
        self.shown = shown and sys.stderr is not None  # pythonw has none
        self.grids = find_grids(experiment)
        check_storable(experiment, self.grids)
        self.machine = machine or executor.submit(devices.describe).result()
        budget.check_fits(experiment, self.grids, self.machine.memory, out)
        routing.check_backend(experiment, self.grids, self.machine.platform)

    def tasks(self) -> list[Task]:
        """Return the tasks that compute every run."""
        return cutting.cut(self.experiment, self.grids, cutting.LAYOUT, self.machine)

    def tasks_for(self, wanted: NDArray[np.bool_]) -> list[Task]:
        """Return the tasks that compute the runs which are `wanted`, on (config, trial)."""
        plan = wanted, cutting.LAYOUT, self.machine
        return [t for grid in self.grids for t in cutting.cut_some(self.experiment, grid, *plan)]

    def forecast(self, tasks: Sequence[Task]) -> forecast.Forecast:
        return forecast.forecast(tasks, self.grids, self.executor, self.machine)

    def run_in_memory(self) -> xr.Dataset:
        placed = (
            (task.configs, slice(task.chunk.trials.start, task.chunk.trials.stop), part)
            for task, part in self._compute(self.tasks())
        )
        return dataset.assemble(outline(self.experiment, self.grids), placed)

    def holdings(self, folder: Folder) -> Holdings:
        """The runs of this experiment that the folder has."""
        keys, experiment = config_keys(self.grids), self.experiment
        return Holdings(folder.parts, keys, experiment.trials, experiment.backend)

    def fill(self, holdings: Holdings, share: slice = slice(None)) -> None:
        """Compute and store the runs that are missing from some of the tasks, or from all."""
        tasks, missing = self.tasks()[share], holdings.missing()
        left = [part for task in tasks for part in task.narrowed(missing)]
        stored_rounds = sum(t.chunk.rounds for t in tasks) - sum(t.chunk.rounds for t in left)
        with closing(self._compute(left, stored_rounds)) as computed:
            for task, part in computed:
                holdings.add(task.configs, task.chunk.trials, part)

    def gather(self, holdings: Holdings, folder: Folder) -> None:
        """Write the folder's results from its parts."""
        with folder.replacing_results() as draft:
            dataset.assemble_into(draft, outline(self.experiment, self.grids), holdings.placed())

    def _compute(
        self, tasks: Sequence[Task], stored_rounds: int = 0
    ) -> Generator[tuple[Task, Part], None, None]:
        if not self.shown:
            yield from execute(tasks, self.executor, lambda _: None)
            return
        timings, count = dict[Hashable, pilot.Timing | None](), len(pilot.firsts(tasks))

        def ahead() -> forecast.Forecast | None:
            if len(timings) < count:
                return None
            return forecast.from_timings(timings, tasks, self.grids, self.executor, self.machine)

        rounds = sum(task.chunk.rounds for task in tasks)
        with closing(Progress(rounds, stored_rounds, ahead)) as progress:
            yield from execute(tasks, self.executor, progress.advance, timings)
