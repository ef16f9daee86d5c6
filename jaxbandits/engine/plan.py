"""Cutting an experiment's grids into chunks, and choosing the back end of each."""

import dataclasses
import functools
import itertools
import math
import warnings
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from jaxbandits.engine import fingerprint, on_kernel
from jaxbandits.engine.backends import Backend
from jaxbandits.engine.batch import ENVIRONMENT, SETTING, TRIAL, Shape
from jaxbandits.engine.chunk import Chunk
from jaxbandits.engine.devices import Layout
from jaxbandits.engine.experiment import Experiment
from jaxbandits.engine.grids import Grid
from jaxbandits.errors import InputError

_VECTOR = 16
"""Where memory allows, an axis is cut at multiples of this, so that no lane is left idle."""
_FEWEST_ROUNDS = 2**21
"""A chunk is not narrowed below this, since handing it to a worker has a cost of its own."""


@dataclasses.dataclass(frozen=True, eq=False)
class Task:
    chunk: Chunk
    configs: NDArray[np.int64]
    """Where the rows of its part belong."""
    nbytes: int

    @property
    def compilation(self) -> Hashable:
        """Equal for tasks that share their compiled code."""
        chunk = self.chunk
        axes = chunk.environments.axes, chunk.policies.axes
        return chunk.recipe.program.digest, axes, chunk.usual, chunk.backends[0]

    def key(self, backend: str) -> str:
        """A digest of all that determines the part, if that back end computes it."""
        return fingerprint.digest(self._identity, backend)

    def acceptable_keys(self) -> Iterator[str]:
        return map(self.key, self.chunk.backends)

    @functools.cached_property
    def _identity(self) -> str:
        chunk, recipe = self.chunk, self.chunk.recipe
        programs = recipe.program.digest, recipe.survey.program.digest
        names = sorted(recipe.program.outputs), sorted(recipe.survey.program.outputs.settings)
        values = chunk.environments.leaves, chunk.policies.leaves, recipe.seed
        runs = chunk.shape, chunk.usual, chunk.trials.start
        return fingerprint.digest(recipe.product, programs, names, values, runs)


def check_backend(experiment: Experiment, grids: Sequence[Grid], platform: str) -> None:
    """Refuse a kernel that cannot be made, or say once for each cause that XLA takes its place."""
    if experiment.backend == "xla" or (experiment.backend == "auto" and platform != "cpu"):
        return
    labels: dict[str, dict[str, None]] = {}
    for grid in grids:
        if obstacle := on_kernel.obstacle(grid.recipe.program):
            labels.setdefault(obstacle, {})[grid.label] = None
    causes = [(", ".join(own), obstacle) for obstacle, own in labels.items()]
    if causes and experiment.backend == "kernel":
        advice = "Set backend = 'auto' to run it on XLA"
        raise InputError(*(f"backend = 'kernel' cannot run {a}: {b}. {advice}" for a, b in causes))
    for names, obstacle in causes:
        warnings.warn(f"{names} will run on XLA, because {obstacle}", stacklevel=4)


def cut(
    experiment: Experiment,
    grids: Sequence[Grid],
    layout: Layout,
    stages: Sequence[int],
    platform: str,
) -> list[Task]:
    """The tasks, with the first of each program at the front so that programs compile side by side.

    `stages` are the numbers of trials to which the run has been raised, one after another. No chunk
    spans two stages, so the chunks of earlier ones stay as they were.
    """
    spans = [range(start, stop) for start, stop in itertools.pairwise([0, *stages])]
    queues = [
        list(_cut(experiment, grid, layout, span, platform)) for grid in grids for span in spans
    ]
    return [queue[0] for queue in queues] + [task for queue in queues for task in queue[1:]]


def _cut(
    experiment: Experiment, grid: Grid, layout: Layout, trials: range, platform: str
) -> Iterator[Task]:
    run_bytes = grid.run_bytes(experiment.record)
    usual = height, depth, width = _chunk_shape(grid, layout, len(trials), run_bytes)
    backends = _backends(experiment.backend, grid, usual, platform)
    for rows, columns in itertools.product(
        _blocks(range(grid.configs.shape[0]), height), _blocks(range(grid.configs.shape[1]), width)
    ):
        environments = grid.environments.take(ENVIRONMENT, rows)
        policies = grid.policies.take(SETTING, columns)
        configs = grid.configs[np.ix_(rows, columns)].ravel()
        facts = grid.facts.take(ENVIRONMENT, rows).take(SETTING, columns)
        shared = None if any(TRIAL in axes for axes in facts.axes) else facts
        for block in _blocks(trials, depth):
            chunk = Chunk(grid.recipe, environments, block, policies, shared, usual, backends)
            yield Task(chunk, configs, math.prod(usual) * run_bytes)


def _backends(asked: str, grid: Grid, shape: Shape, platform: str) -> list[Backend]:
    if asked != "auto":
        return ["kernel" if asked == "kernel" else "xla"]
    program = grid.recipe.program
    is_possible = platform == "cpu" and not on_kernel.obstacle(program)
    is_best = is_possible and on_kernel.is_quicker(program, shape)
    return ["kernel", "xla"] if is_best else ["xla", "kernel"]


def _chunk_shape(grid: Grid, layout: Layout, trials: int, run_bytes: int) -> Shape:
    """It does not depend on the back end, so that either can finish what the other began."""
    environments, settings = grid.configs.shape
    widest = min(layout.runs, max(layout.working_bytes // grid.working_bytes, _VECTOR))
    narrowest = max(widest // layout.narrowing, _FEWEST_ROUNDS // grid.recipe.horizon, _VECTOR)
    quarter = math.ceil(environments * trials * settings / 4)
    room = min(widest, max(narrowest, quarter), layout.total_bytes // run_bytes)
    width = _even(settings, room)  # settings first, since they share the most work
    depth = _even(trials, room // width)
    return _even(environments, room // (width * depth)), depth, width


def _even(count: int, most: int) -> int:
    """The size, at most `most`, of nearly equal blocks that cover `count`."""
    if count <= most:
        return count
    step = _VECTOR if most >= _VECTOR else 1
    blocks = math.ceil(count / max(most - most % step, 1))
    return step * math.ceil(count / blocks / step)


def _blocks(numbers: range, size: int) -> list[range]:
    return [numbers[start : start + size] for start in range(0, len(numbers), size)]
