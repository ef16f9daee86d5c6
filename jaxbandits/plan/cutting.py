"""Cutting an experiment's grids into the chunks that are computed.

A CPU's chunk stays within its cache. A GPU needs far more runs at once, so its chunk is a block of
those. The cut does not depend on what a folder holds, so shards agree on it.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from jaxbandits.backends.batch import ENVIRONMENT, SETTING, TRIAL, Shape
from jaxbandits.backends.devices import Machine
from jaxbandits.plan import routing
from jaxbandits.plan.chunk import Chunk
from jaxbandits.plan.experiment import Experiment
from jaxbandits.plan.grids import Grid
from jaxbandits.store.holdings import rectangles

_VECTOR = 16
"""Where memory allows, an axis is cut at multiples of this, so that no lane is left idle."""
_FEWEST_ROUNDS = 2**21
"""A chunk is not narrowed below this, since handing it to a worker has a cost of its own."""
_LANES = 32
"""The most runs that share a vector."""

_CARD_RUNS = 2**16, 2**18
"""The first is about as many threads as the largest cards hold. Chunks widen towards the second
only as far as they need to have `_CARD_ROUNDS`."""
_CARD_ROUNDS = 2**28
_CARD_WORKING_BYTES = 2**30
"""A round that touches this much fills a card, however few its runs."""


@dataclasses.dataclass(frozen=True)
class Layout:
    """How large a chunk may be on a CPU."""

    working_bytes: int = 3 * 2**20
    """The limit on the arrays that every round touches, so that they stay in a CPU's cache."""
    total_bytes: int = 2**27
    """The limit on those arrays and the output together."""
    runs: int = 3072
    narrowing: int = 48
    """A small job's chunks may be this many times narrower, so that it has several to share out."""


LAYOUT = Layout()


@dataclasses.dataclass(frozen=True, eq=False)
class Task:
    chunk: Chunk
    configs: NDArray[np.int64]
    """Where the rows of its result belong, in rising order."""
    nbytes: int

    @property
    def compilation(self) -> Hashable:
        """A key that is equal for tasks that share their compiled code."""
        chunk = self.chunk
        axes = chunk.environments.axes, chunk.policies.axes
        return chunk.recipe.program.digest, axes, chunk.usual, chunk.routes[0]

    def narrowed(self, missing: NDArray[np.bool_]) -> Iterator["Task"]:
        """Tasks for just those of its runs that are `missing`, which is on (config, trial)."""
        chunk, (height, _, width) = self.chunk, self.chunk.shape
        wanted = missing[self.configs, chunk.trials.start : chunk.trials.stop]
        if wanted.all():
            yield self
            return
        for places, span in rectangles(wanted):
            is_wanted = np.isin(np.arange(height * width), places).reshape(height, width)
            for pattern in np.unique(is_wanted[is_wanted.any(axis=1)], axis=0):
                rows = np.flatnonzero((is_wanted == pattern).all(axis=1)).tolist()
                columns = np.flatnonzero(pattern).tolist()
                part = chunk.taken(rows, chunk.trials[span.start : span.stop], columns)
                configs = self.configs.reshape(height, width)[np.ix_(rows, columns)].ravel()
                yield Task(dataclasses.replace(part, usual=part.shape), configs, self.nbytes)


def cut(
    experiment: Experiment, grids: Sequence[Grid], layout: Layout, machine: Machine
) -> list[Task]:
    """The tasks, with the first of each program at the front so that they compile side by side."""
    queues, trials = [], range(experiment.trials)
    for grid in grids:
        usual = _cpu_shape(grid, layout, _whole(grid, trials), grid.run_bytes)
        queues.append(list(_cut(grid, trials, usual, experiment.backend, machine)))
    return [queue[0] for queue in queues] + [task for queue in queues for task in queue[1:]]


def cut_some(
    experiment: Experiment, grid: Grid, wanted: NDArray[np.bool_], layout: Layout, machine: Machine
) -> Iterator[Task]:
    """Tasks for just those runs of a grid that are `wanted`, which is on (config, trial).

    Whatever is wanted, its chunks have one of two shapes: many settings on a few trials, or one
    setting on many. So a study that asks again and again compiles at most twice.
    """
    run_bytes, settings = grid.run_bytes, grid.configs.shape[1]
    room = min(2 * _LANES, _widest(grid, layout), layout.total_bytes // run_bytes)
    depth, width = min(experiment.trials, _LANES), min(settings, _LANES)
    shapes = [_block_shape((1, depth, across), room, _VECTOR) for across in (width, 1)]
    for row, configs in enumerate(grid.configs):
        for columns, trials in rectangles(wanted[configs]):
            part = grid.taken([row], columns)
            usual = min(shapes, key=functools.partial(_padded_runs, _whole(part, trials)))
            yield from _cut(part, trials, usual, experiment.backend, machine)


def _cut(grid: Grid, trials: range, usual: Shape, backend: str, machine: Machine) -> Iterator[Task]:
    """`usual` is the shape of a chunk on a CPU."""
    run_bytes, whole = grid.run_bytes, _whole(grid, trials)
    routes = routing.routes(backend, grid, len(trials), usual, machine.platform)
    if machine.platform != "cpu" and routes[0].uses_device:
        usual = _card_shape(grid, whole, usual, machine.memory // 8 // run_bytes)

    constants = None if any(TRIAL in axes for axes in grid.constants.axes) else grid.constants
    runs = grid.environments, trials, grid.policies
    everything = Chunk(grid.recipe, *runs, constants, usual, routes)
    by_row, by_trial, by_column = map(_blocks, (range(whole[0]), trials, range(whole[2])), usual)
    for rows, columns in itertools.product(by_row, by_column):
        block = everything.taken(rows, everything.trials, columns)
        configs = grid.configs[np.ix_(rows, columns)].ravel()
        for some in by_trial:
            chunk = dataclasses.replace(block, trials=some)
            yield Task(chunk, configs, math.prod(usual) * run_bytes)


def _whole(grid: Grid, trials: range) -> Shape:
    environments, settings = grid.configs.shape
    return environments, len(trials), settings


def _padded_runs(whole: Shape, usual: Shape) -> int:
    """The runs in the chunks that cover `whole`, if a ragged one counts as full."""
    return math.prod(size * math.ceil(n / size) for n, size in zip(whole, usual, strict=True))


def _widest(grid: Grid, layout: Layout) -> int:
    return min(layout.runs, max(layout.working_bytes // grid.working_bytes, _VECTOR))


def _cpu_shape(grid: Grid, layout: Layout, whole: Shape, run_bytes: int) -> Shape:
    widest = _widest(grid, layout)
    narrowest = max(widest // layout.narrowing, _FEWEST_ROUNDS // grid.recipe.horizon, _VECTOR)
    quarter = math.ceil(math.prod(whole) / 4)
    room = min(widest, max(narrowest, quarter), layout.total_bytes // run_bytes)
    return _block_shape(whole, room, _VECTOR)


def _card_shape(grid: Grid, whole: Shape, part: Shape, fitting: int) -> Shape:
    """A block of `part`s: the fewest runs that fill a card, unless those are over too soon."""
    wanted = int(np.clip(_CARD_ROUNDS // grid.recipe.horizon, *_CARD_RUNS))
    room = min(wanted, fitting, _CARD_WORKING_BYTES // grid.working_bytes) // math.prod(part)
    counts = _block_shape(np.ceil(np.divide(whole, part)).astype(int).tolist(), room, step=1)
    height, depth, width = np.minimum(np.multiply(counts, part), whole).tolist()
    return height, depth, width


def _block_shape(whole: Sequence[int], room: int, step: int) -> Shape:
    width = _even(whole[SETTING], room, step)  # settings first, since they share the most work
    depth = _even(whole[TRIAL], room // width, step)
    return _even(whole[ENVIRONMENT], room // (width * depth), step), depth, width


def _even(count: int, most: int, step: int) -> int:
    """The size, at most `most`, of nearly equal blocks that cover `count`."""
    if count <= most:
        return count
    step = step if most >= step else 1
    blocks = math.ceil(count / max(most - most % step, 1))
    return step * math.ceil(count / blocks / step)


def _blocks(numbers: range, size: int) -> list[range]:
    return [numbers[start : start + size] for start in range(0, len(numbers), size)]
