"""Grouping an experiment's configs into grids, each of which is traced once."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from jaxbandits.backends.batch import ENVIRONMENT, SETTING, Batch, structure
from jaxbandits.backends.program import Program
from jaxbandits.environments.base import Environment
from jaxbandits.environments.playing import begin, settle, trial_problem
from jaxbandits.kernel import provenance
from jaxbandits.numerics.tracing import is_built_in
from jaxbandits.plan import chunk
from jaxbandits.plan.drift_free import check_needs_no_path
from jaxbandits.plan.experiment import Entry, Experiment
from jaxbandits.plan.precision import needs_float64
from jaxbandits.plan.run_constants import ConstantsFinder, RunConstants, problems_of
from jaxbandits.policies.base import Policy
from jaxbandits.simulation.rollout import check_record, record_names, trial_key
from jaxbandits.simulation.round import RECORDED
from jaxbandits.store.dataset import Field
from jaxbandits.store.parts import RECORD


@dataclasses.dataclass(frozen=True)
class Grid:
    """Environments × policies that differ only in numbers, and so share one program."""

    label: str
    recipe: chunk.Recipe
    environments: Batch[Environment]
    policies: Batch[Policy[Any]]
    constants: Batch[RunConstants]
    """The constants of the first trial."""
    configs: NDArray[np.int64]
    """(environments, policies): the number of each config."""

    def taken(self, rows: Sequence[int], columns: Sequence[int]) -> "Grid":
        """Return the grid with only some of its environments and policies."""
        return dataclasses.replace(
            self,
            environments=self.environments.take(ENVIRONMENT, rows),
            policies=self.policies.take(SETTING, columns),
            constants=self.constants.take(ENVIRONMENT, rows).take(SETTING, columns),
            configs=self.configs[np.ix_(rows, columns)],
        )

    @property
    def working_bytes(self) -> int:
        """What a round of one run touches."""
        return _working_bytes(self.recipe.program, self.recipe.horizon)

    @functools.cached_property
    def fields(self) -> dict[str, Field]:
        """What each run gives, by its name in a part."""
        program, fields = self.recipe.program, {}
        for name in dict.fromkeys([*chunk.OUTCOMES, *program.outputs]):
            if (shaped := program.outputs.get(name)) is not None:
                axes = _axes(name, shaped.ndim, self.recipe.problem.fixed_arms)
                fields[name] = Field(axes, shaped.shape, np.promote_types(shaped.dtype, np.int8))
        return fields

    @property
    def run_bytes(self) -> int:
        output_bytes = sum(field.nbytes for field in self.fields.values() if field.dims)
        return self.working_bytes + 2 * output_bytes


@provenance.unchanging()
def find_grids(experiment: Experiment) -> list[Grid]:
    """Trace each program, which also finds a broken policy before any work."""
    scenarios, grids = experiment.scenarios, list[Grid]()
    sizes = [len(entry.scenarios) * len(entry.variants) for entry in experiment.entries]
    for rows in _alike((each.horizon, structure(each.environment)) for each in scenarios):
        worlds = Batch.stack([scenarios[i].environment for i in rows], ENVIRONMENT)
        horizon = scenarios[rows[0]].horizon
        follows_dtype = _follows_dtype(worlds, horizon)
        for entry, first in zip(experiment.entries, np.cumsum([0, *sizes]), strict=False):
            _, own, places = np.intersect1d(rows, entry.scenarios, return_indices=True)
            count = len(entry.variants)
            configs = first + np.add.outer(places * count, range(count))
            if len(own):
                played = worlds.take(ENVIRONMENT, own.tolist())
                grids += _grids_of(experiment, entry, played, horizon, configs, follows_dtype)
    if not all(any(RECORD + name in grid.fields for grid in grids) for name in experiment.record):
        check_record(experiment.record, dict.fromkeys(n for g in grids for n in _recordable(g)))
    return grids


def _grids_of(
    experiment: Experiment,
    entry: Entry,
    worlds: Batch[Environment],
    horizon: int,
    configs: NDArray[np.int64],
    follows_dtype: bool,
) -> Iterator[Grid]:
    """Split an entry by the structure of its policies, and then by their float type."""
    # A world whose draws follow the float type is measured and played in one type throughout.
    asked = "float64" if follows_dtype and experiment.dtype == "auto" else experiment.dtype
    options = horizon, experiment.trials, experiment.taken, asked if follows_dtype else "float64"
    for alike in _alike(structure(variant.policy) for variant in entry.variants):
        policies = Batch.stack([entry.variants[i].policy for i in alike], SETTING)
        finder = ConstantsFinder.of(worlds, policies, *options)
        # Only the first trial decides, so that more trials change nothing for the old ones.
        all_constants = finder(worlds, policies, experiment.seed, [0])
        if worlds.model.is_simulated and np.isnan(all_constants.tree.problem.path_length).any():
            check_needs_no_path(policies.model, all_constants.model.problem)
        dtypes = _dtypes(asked, all_constants.tree, (len(configs), len(alike)))
        for dtype, rows, columns in _rectangles(dtypes):
            own = worlds.take(ENVIRONMENT, rows), policies.take(SETTING, columns)
            constants = all_constants.take(ENVIRONMENT, rows).take(SETTING, columns)
            problems = problems_of(constants, None)
            batch = chunk.arguments(*own, problems, experiment.seed, range(1), dtype)
            output = dtype, experiment.checkpoints, experiment.record
            program = chunk.trace(batch, *output)
            recipe = chunk.Recipe(finder, program, horizon, experiment.seed, *output)
            numbers = configs[rows][:, np.take(alike, columns)]
            yield Grid(entry.label, recipe, *own, constants, numbers)


def _follows_dtype(worlds: Batch[Environment], horizon: int) -> bool:
    """Whether a user's class draws other random numbers in float64 than in float32."""
    if is_built_in(jax.tree.structure(worlds.model)):
        return False
    return Program.of(_first_round, (worlds.first,), True, horizon=horizon).draws_64_bits


def _first_round(environment: Environment, *, horizon: int) -> Any:
    """All that the world draws in a round."""
    key = trial_key(0, 0)
    world, effects, round_ = begin(environment, trial_problem(environment, key, horizon), key)
    offer = environment.offer(world, effects.own, round_)
    paid = settle(environment, world, effects, round_, *offer, jax.numpy.int32(0))
    return world, round_, offer, paid


def _dtypes(asked: str, constants: RunConstants, shape: tuple[int, int]) -> NDArray[np.str_]:
    """(environments, policies)."""
    wide: Any = needs_float64(constants)[:, 0] if asked == "auto" else asked == "float64"
    return np.where(np.broadcast_to(wide, shape), "float64", "float32")


def _rectangles(dtypes: NDArray[np.str_]) -> Iterator[tuple[str, list[int], list[int]]]:
    """Sets of rows and columns that cover the table, each of one dtype."""
    for rows in _alike(row.tobytes() for row in dtypes):
        for dtype in np.unique(dtypes[rows[0]]):
            yield str(dtype), rows, np.flatnonzero(dtypes[rows[0]] == dtype).tolist()


def _axes(name: str, count: int, fixed_arms: bool) -> tuple[str, ...]:
    if name in chunk.OUTCOMES:
        return chunk.OUTCOMES[name].axes
    name = name.removeprefix(RECORD)
    own = tuple(f"{name}_axis{axis}" for axis in range(count - 1))
    axes = RECORDED[name].axes if name in RECORDED else own
    return axes if name == "arm_features" and fixed_arms else ("t", *axes)


def _recordable(grid: Grid) -> Iterable[str]:
    with jax.enable_x64(grid.recipe.program.x64):
        return record_names(*grid.recipe.program.inputs[:3])


@functools.lru_cache(maxsize=256)
def _working_bytes(program: Program, horizon: int) -> int:
    """The state of the loop over rounds and a few of its largest arrays, less what it records."""
    rounds = next(op for op in program.trace.graph.walk() if op.params.get("counted"))
    recorded = {
        output.shape for output in program.outputs.values() if output.shape[:1] == (horizon,)
    }

    def sizes(variables: Iterable[Any]) -> list[int]:
        return [0, *(v.nbytes for v in variables if v.shape not in recorded)]

    made = (v for graph in rounds.graphs.values() for op in graph.walk() for v in op.outputs)
    return sum(sizes(rounds.outputs)) + 3 * max(sizes(made))


def _alike(keys: Iterable[Hashable]) -> list[list[int]]:
    """Group the positions of equal keys."""
    groups = defaultdict(list)
    for number, key in enumerate(keys):
        groups[key].append(number)
    return list(groups.values())
