"""Cutting an experiment's grids into the parts that are stored and the chunks that are computed.

The parts are the same on every device, so a folder can move between kinds. A CPU computes one part
as one chunk. A GPU needs far more runs at once, so its chunk is a block of parts.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from jaxbandits.engine import fingerprint, routing
from jaxbandits.engine.batch import ENVIRONMENT, SETTING, TRIAL, Shape
from jaxbandits.engine.chunk import Chunk
from jaxbandits.engine.devices import Machine
from jaxbandits.engine.experiment import Experiment
from jaxbandits.engine.grids import Grid
from jaxbandits.store.parts import Part

_VECTOR = 16
"""Where memory allows, an axis is cut at multiples of this, so that no lane is left idle."""
_FEWEST_ROUNDS = 2**21
"""A part is not narrowed below this, since handing it to a worker has a cost of its own."""

_CARD_RUNS = 2**16, 2**18
"""The first is about as many threads as the largest cards hold. Chunks widen towards the second
only as far as they need to have `_CARD_ROUNDS`."""
_CARD_ROUNDS = 2**28
_CARD_WORKING_BYTES = 2**30
"""A round that touches this much fills a card, however few its runs."""


@dataclasses.dataclass(frozen=True)
class Layout:
    """How large a part may be. A folder keeps the layout that it was begun with."""

    working_bytes: int = 3 * 2**20
    """For the arrays that every round touches, so that they stay in a CPU's cache."""
    total_bytes: int = 2**27
    """For those and the output."""
    runs: int = 3072
    narrowing: int = 48
    """A small job's parts may be this many times narrower, so that it has several to share out."""

    @classmethod
    def stored(cls, fields: dict[str, int]) -> Self:
        """Read a folder's layout, which may hold keys that no longer matter."""
        return cls(**{one.name: fields[one.name] for one in dataclasses.fields(cls)})


LAYOUT = Layout()


@dataclasses.dataclass(frozen=True, eq=False)
class Piece:
    """The runs of one part."""

    chunk: Chunk
    configs: NDArray[np.int64]
    """Where the rows of the part belong."""

    def key(self, backend: str) -> str:
        """A digest of all that determines the part, if that back end computes it."""
        return fingerprint.digest(self._identity, backend)

    @functools.cached_property
    def _identity(self) -> str:
        chunk, recipe = self.chunk, self.chunk.recipe
        programs = recipe.program.digest, recipe.survey.program.digest
        names = sorted(recipe.program.outputs), sorted(recipe.survey.program.outputs.settings)
        values = chunk.environments.leaves, chunk.policies.leaves, recipe.seed
        runs = chunk.shape, chunk.usual, chunk.trials.start
        return fingerprint.digest(recipe.product, programs, names, values, runs)


@dataclasses.dataclass(frozen=True, eq=False)
class Task:
    chunk: Chunk
    configs: NDArray[np.int64]
    """Where the rows of its result belong, in rising order."""
    pieces: Sequence[Piece]
    nbytes: int

    @property
    def compilation(self) -> Hashable:
        """Equal for tasks that share their compiled code."""
        chunk = self.chunk
        axes = chunk.environments.axes, chunk.policies.axes
        return chunk.recipe.program.digest, axes, chunk.usual, chunk.routes[0]

    def part(self, piece: Piece, whole: Part) -> Part:
        """Cut a piece's runs out of the chunk's result, with their share of its seconds."""
        rows, trials = np.searchsorted(self.configs, piece.configs), piece.chunk.trials
        first, share = (
            trials.start - self.chunk.trials.start,
            piece.chunk.rounds / self.chunk.rounds,
        )
        return dataclasses.replace(
            whole,
            arrays={name: x[rows, first : first + len(trials)] for name, x in whole.arrays.items()},
            compile_seconds=share * whole.compile_seconds,
            run_seconds=share * whole.run_seconds,
        )


def cut(
    experiment: Experiment,
    grids: Sequence[Grid],
    layout: Layout,
    stages: Sequence[int],
    machine: Machine,
) -> list[Task]:
    """The tasks, with the first of each program at the front so that programs compile side by side.

    `stages` are the numbers of trials to which the run has been raised, one after another. No chunk
    spans two stages, so the chunks of earlier ones stay as they were.
    """
    spans = [range(start, stop) for start, stop in itertools.pairwise([0, *stages])]
    queues = [
        list(_cut(experiment, grid, layout, span, machine)) for grid in grids for span in spans
    ]
    return [queue[0] for queue in queues] + [task for queue in queues for task in queue[1:]]


def _cut(
    experiment: Experiment, grid: Grid, layout: Layout, trials: range, machine: Machine
) -> Iterator[Task]:
    run_bytes, (environments, settings) = grid.run_bytes(experiment.record), grid.configs.shape
    whole = environments, len(trials), settings
    part = wide = _part_shape(grid, layout, whole, run_bytes)
    routes = routing.routes(experiment.backend, grid, len(trials), part, machine.platform)
    if machine.platform != "cpu" and routes[0].uses_device:
        wide = _card_shape(grid, whole, part, machine.memory // 8 // run_bytes)

    def pieces(block: Sequence[range], usual: Shape) -> Iterator[tuple[Piece, Sequence[range]]]:
        """Cut a block of (environments, trials, settings) into blocks of the usual shape."""
        by_row, by_trial, by_column = map(_blocks, block, usual)
        for rows, columns in itertools.product(by_row, by_column):
            worlds = grid.environments.take(ENVIRONMENT, rows)
            policies = grid.policies.take(SETTING, columns)
            configs = grid.configs[np.ix_(rows, columns)].ravel()
            facts = grid.facts.take(ENVIRONMENT, rows).take(SETTING, columns)
            shared = None if any(TRIAL in axes for axes in facts.axes) else facts
            for own in by_trial:
                chunk = Chunk(grid.recipe, worlds, own, policies, shared, usual, routes)
                yield Piece(chunk, configs), (rows, own, columns)

    for piece, block in pieces((range(environments), trials, range(settings)), wide):
        stored = [piece] if wide == part else [one for one, _ in pieces(block, part)]
        yield Task(piece.chunk, piece.configs, stored, math.prod(wide) * run_bytes)


def _part_shape(grid: Grid, layout: Layout, whole: Shape, run_bytes: int) -> Shape:
    """It does not depend on the back end, so that either can finish what the other began."""
    widest = min(layout.runs, max(layout.working_bytes // grid.working_bytes, _VECTOR))
    narrowest = max(widest // layout.narrowing, _FEWEST_ROUNDS // grid.recipe.horizon, _VECTOR)
    quarter = math.ceil(math.prod(whole) / 4)
    room = min(widest, max(narrowest, quarter), layout.total_bytes // run_bytes)
    return _block_shape(whole, room, _VECTOR)


def _card_shape(grid: Grid, whole: Shape, part: Shape, fitting: int) -> Shape:
    """A block of whole parts: the fewest runs that fill a card, unless those are over too soon."""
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
