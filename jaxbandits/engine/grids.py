"""Grouping an experiment's configs into grids, each of which is traced once."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from jaxbandits.engine import chunk
from jaxbandits.engine.batch import ENVIRONMENT, SETTING, Batch, structure
from jaxbandits.engine.experiment import Entry, Experiment
from jaxbandits.engine.precision import needs_float64
from jaxbandits.engine.program import Program
from jaxbandits.engine.survey import Facts, Survey, problems_of
from jaxbandits.environments.base import Environment
from jaxbandits.policies.base import Policy
from jaxbandits.simulation.rollout import BLOCKS, BY_BLOCK, check_record, recordable
from jaxbandits.store.dataset import Field


@dataclasses.dataclass(frozen=True)
class Grid:
    """Environments × policies that differ only in numbers, and so share one program."""

    label: str
    recipe: chunk.Recipe
    environments: Batch[Environment]
    policies: Batch[Policy[Any]]
    facts: Batch[Facts]
    """Those of the first trial."""
    configs: NDArray[np.int64]
    """(environments, policies): the number of each config."""
    outputs: dict[str, Field]
    """The large outputs that every run has."""
    recordable: dict[str, Field]
    """Empty if the experiment records nothing."""

    @property
    def working_bytes(self) -> int:
        """What a round of one run touches."""
        return _working_bytes(self.recipe.program)

    def fields(self, record: Iterable[str]) -> dict[str, Field]:
        return self.outputs | {n: self.recordable[n] for n in record if n in self.recordable}

    def run_bytes(self, record: Iterable[str]) -> int:
        return self.working_bytes + 2 * sum(field.nbytes for field in self.fields(record).values())


def find_grids(experiment: Experiment) -> list[Grid]:
    """Trace each program, which also finds a broken policy before any work."""
    scenarios, grids = experiment.scenarios, list[Grid]()
    for rows in _alike(scenarios, lambda one: (one.horizon, structure(one.environment))):
        worlds, first = Batch.stack([scenarios[i].environment for i in rows], ENVIRONMENT), 0
        horizon = scenarios[rows[0]].horizon
        for entry in experiment.entries:
            count = len(entry.variants)
            configs = first + np.add.outer(np.array(rows) * count, range(count))
            grids += _grids_of(experiment, entry, worlds, horizon, configs)
            first += len(scenarios) * count
    offered = dict.fromkeys(name for grid in grids for name in grid.recordable)
    check_record(experiment.record, offered)
    return grids


def _grids_of(
    experiment: Experiment,
    entry: Entry,
    worlds: Batch[Environment],
    horizon: int,
    configs: NDArray[np.int64],
) -> Iterator[Grid]:
    """Split an entry by the structure of its policies, and then by their float type."""
    for alike in _alike(entry.variants, lambda variant: structure(variant.policy)):
        policies = Batch.stack([entry.variants[i].policy for i in alike], SETTING)
        survey = Survey.of(worlds, policies, horizon, experiment.trials)
        # Only the first trial decides, so that more trials change nothing for the old ones.
        surveyed = survey(worlds, policies, experiment.seed, [0])
        dtypes = _dtypes(experiment.dtype, surveyed.tree, (len(configs), len(alike)))
        for dtype, rows, columns in _rectangles(dtypes):
            own = worlds.take(ENVIRONMENT, rows), policies.take(SETTING, columns)
            facts = surveyed.take(ENVIRONMENT, rows).take(SETTING, columns)
            batch = chunk.arguments(
                *own, problems_of(facts, None), experiment.seed, range(1), dtype
            )
            options = dtype, experiment.checkpoints, experiment.record
            program = chunk.trace(batch, *options)
            recipe = chunk.Recipe(survey, program, horizon, experiment.seed, *options)
            numbers = configs[rows][:, np.take(alike, columns)]
            yield Grid(entry.label, recipe, *own, facts, numbers, *_fields(recipe))


def _dtypes(asked: str, facts: Facts, shape: tuple[int, int]) -> NDArray[np.str_]:
    """(environments, policies)."""
    wide: Any = needs_float64(facts)[:, 0] if asked == "auto" else asked == "float64"
    return np.where(np.broadcast_to(wide, shape), "float64", "float32")


def _rectangles(dtypes: NDArray[np.str_]) -> Iterator[tuple[str, list[int], list[int]]]:
    """Sets of rows and columns that cover the table, each of one dtype."""
    for rows in _alike(dtypes, lambda row: row.tobytes()):
        for dtype in np.unique(dtypes[rows[0]]):
            yield str(dtype), rows, np.flatnonzero(dtypes[rows[0]] == dtype).tolist()


def _fields(recipe: chunk.Recipe) -> tuple[dict[str, Field], dict[str, Field]]:
    """The large outputs of every run, and those that could be recorded."""
    environment, policy, problem, _ = recipe.program.inputs
    outputs = {"regret": Field(("checkpoint",), (recipe.checkpoints,), np.dtype(recipe.dtype))}
    if not environment.is_simulated:
        outputs |= dict.fromkeys(BY_BLOCK, Field(("block",), (BLOCKS,), np.dtype(recipe.dtype)))
    with jax.enable_x64(recipe.program.x64):
        details = recordable(environment, policy, problem) if recipe.record else {}
    return outputs, {
        name: Field.recorded(name, one.shape, one.dtype, recipe.horizon, problem.fixed_arms)
        for name, one in details.items()
    }


@functools.lru_cache(maxsize=256)
def _working_bytes(program: Program) -> int:
    """The state of the loop over rounds and a few of its largest arrays, less what it records."""
    rounds = next(op for op in program.trace.graph.walk() if op.params.get("counted"))
    horizon = program.inputs[2].horizon
    recorded = {one.shape for one in program.outputs.values() if one.shape[:1] == (horizon,)}

    def sizes(variables: Iterable[Any]) -> list[int]:
        return [0, *(v.size * v.dtype.itemsize for v in variables if v.shape not in recorded)]

    made = (v for graph in rounds.graphs.values() for op in graph.walk() for v in op.outputs)
    return sum(sizes(rounds.outputs)) + 3 * max(sizes(made))


def _alike(items: Iterable[Any], key: Callable[[Any], Hashable]) -> list[list[int]]:
    """Group the positions of the items that have equal keys."""
    groups = defaultdict(list)
    for number, item in enumerate(items):
        groups[key(item)].append(number)
    return list(groups.values())
