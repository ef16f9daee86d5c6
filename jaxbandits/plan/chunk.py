"""A chunk: the batch that one worker computes at once."""

import dataclasses
import math
from collections.abc import Collection, Sequence
from typing import Any, cast

import jax
import numpy as np
from numpy.typing import NDArray

from jaxbandits.backends import dispatch, fingerprint
from jaxbandits.backends.batch import ENVIRONMENT, SETTING, Batch, Shape
from jaxbandits.backends.dispatch import Route
from jaxbandits.backends.program import Program
from jaxbandits.environments.base import Environment
from jaxbandits.environments.playing import has_regret
from jaxbandits.errors import InputError
from jaxbandits.kernel.runtime import Monitor
from jaxbandits.plan.run_constants import ConstantsFinder, RunConstants, problems_of
from jaxbandits.policies.base import Policy
from jaxbandits.simulation.checkpoints import Checkpoints
from jaxbandits.simulation.rollout import BY_BLOCK, play, trial_key
from jaxbandits.store import parts
from jaxbandits.theory.problem import Problem
from jaxbandits.variables import Variable

OUTCOMES = {
    **dict.fromkeys(("regret", "cumulative_reward"), Variable(("checkpoint",))),
    **dict.fromkeys(("nonfinite", "unconverged", "alarms", "reward_mean"), Variable()),
    **dict.fromkeys(BY_BLOCK, Variable(("block",))),
}
"""What a run gives besides its recorded detail."""


@dataclasses.dataclass(frozen=True)
class Recipe:
    """What all the chunks of a grid have in common."""

    finder: ConstantsFinder
    program: Program
    horizon: int
    seed: int
    dtype: str
    checkpoints: Checkpoints
    record: tuple[str, ...]
    product: str = dataclasses.field(default_factory=fingerprint.product)

    @property
    def problem(self) -> Problem:
        """The program's problem, whose numbers have only their types."""
        _, _, problem, _ = self.program.inputs
        return cast(Problem, problem)

    @property
    def history(self) -> int:
        """The rounds that the program's policies have room to store."""
        return self.problem.history or self.horizon

    @property
    def costs(self) -> Collection[str]:
        """What the policies say that they spend a round on."""
        return cast(RunConstants, self.finder.program.outputs).costs

    @property
    def history_read(self) -> int:
        """The most stored rounds that a round passes over."""
        return self.history if "rereads_history" in self.costs else 0


@dataclasses.dataclass(frozen=True)
class Chunk:
    recipe: Recipe
    environments: Batch[Environment]
    trials: range
    policies: Batch[Policy[Any]]
    constants: Batch[RunConstants] | None
    """None if they differ between trials. The worker then finds them."""
    usual: Shape
    """The shape of a full chunk. A ragged last one shares the others' compilation."""
    routes: Sequence[Route]
    """The way to compute it, and then those to fall back on."""

    @property
    def shape(self) -> Shape:
        return self.environments.shape[ENVIRONMENT], len(self.trials), self.policies.shape[SETTING]

    @property
    def rounds(self) -> int:
        return math.prod(self.shape) * self.recipe.horizon

    def taken(self, rows: Sequence[int], trials: range, columns: Sequence[int]) -> "Chunk":
        """Return the chunk with only some of its environments and settings, and these trials."""
        return dataclasses.replace(
            self,
            environments=self.environments.take(ENVIRONMENT, rows),
            trials=trials,
            policies=self.policies.take(SETTING, columns),
            constants=self.constants
            and self.constants.take(ENVIRONMENT, rows).take(SETTING, columns),
        )


def compute(chunk: Chunk, monitor: Monitor | None = None) -> parts.Part:
    """Run a chunk, in any thread of any process. Arrays are on (config, trial, ...)."""
    if chunk.recipe.product != fingerprint.product():
        raise InputError(
            f"a worker has {fingerprint.product()}, but the run was started with "
            f"{chunk.recipe.product}. Install the same versions everywhere"
        )
    constants, program, batch = prepare(chunk, monitor)
    outcome = dispatch.run(chunk.routes, program, batch, chunk.usual, monitor)
    arrays = outcome.tree | {
        parts.SETTING + name: np.broadcast_to(values, chunk.shape)
        for name, values in constants.settings.items()
    }
    return parts.Part(
        {name: _by_config(values) for name, values in arrays.items()},
        outcome.device,
        outcome.compile_seconds,
        outcome.run_seconds,
        outcome.backend,
    )


def constants_of(chunk: Chunk, monitor: Monitor | None = None) -> Batch[RunConstants]:
    runs = chunk.environments, chunk.policies, chunk.recipe.seed, chunk.trials
    return chunk.constants or chunk.recipe.finder(*runs, monitor)


def prepare(
    chunk: Chunk, monitor: Monitor | None = None
) -> tuple[RunConstants, Program, Batch[Any]]:
    """Find the constants of each run, the program to run, and its arguments."""
    recipe, environments, policies = chunk.recipe, chunk.environments, chunk.policies
    trials = recipe.seed, chunk.trials
    constants = constants_of(chunk, monitor)
    problems = problems_of(constants, recipe.history)
    batch = arguments(environments, policies, problems, *trials, recipe.dtype)
    if problems.model.history == recipe.history:
        return constants.tree, recipe.program, batch
    # A trial's random path needs longer buffers than the first trial's did.
    return constants.tree, trace(batch, recipe.dtype, recipe.checkpoints, recipe.record), batch


def arguments(
    environments: Batch[Environment],
    policies: Batch[Policy[Any]],
    problems: Batch[Problem],
    seed: int,
    trials: range,
    dtype: str,
) -> Batch[Any]:
    """The arguments of the program that `trace` makes."""
    return Batch.join(environments, policies, problems, Batch.of_trials(seed, trials)).cast(dtype)


def trace(
    batch: Batch[Any], dtype: str, checkpoints: Checkpoints, record: tuple[str, ...]
) -> Program:
    x64 = dtype == "float64"
    return Program.of(_outcomes, batch.first, x64, checkpoints=checkpoints, record=record)


def _outcomes(
    environment: Environment,
    policy: Policy[Any],
    problem: Problem,
    trial: tuple[jax.Array, jax.Array],
    *,
    checkpoints: Checkpoints,
    record: tuple[str, ...],
) -> dict[str, jax.Array]:
    """Play one run, and name its results as a part does."""
    run = play(environment, policy, problem, trial_key(*trial), checkpoints, record)
    arrays = vars(run) | {"reward_mean": run.reward} | run.blocks
    recorded = {parts.RECORD + name: values for name, values in run.record.items()}
    if not has_regret(environment):
        del arrays["regret"]
    return {name: arrays[name] for name in OUTCOMES if arrays.get(name) is not None} | recorded


def _by_config(values: NDArray[Any]) -> NDArray[Any]:
    """Reshape from (environment, trial, setting, ...) to (config, trial, ...)."""
    values = np.ascontiguousarray(values.swapaxes(1, 2))
    return values.reshape(-1, *values.shape[2:])
