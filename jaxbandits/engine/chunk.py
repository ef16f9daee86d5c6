"""A chunk: the batch that one worker computes at once, and that is stored as one part."""

import dataclasses
import functools
import time
from collections.abc import Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from numpy.typing import NDArray

from jaxbandits.engine import batch, devices, fingerprint, lapack, programs
from jaxbandits.engine.settings import in_force
from jaxbandits.environments.base import Environment
from jaxbandits.errors import InputError
from jaxbandits.numerics.pytree import cast
from jaxbandits.policies.base import Policy
from jaxbandits.results.parts import RECORD, SETTING, Part

T = TypeVar("T")

_OUTCOMES = ("regret", "reward", "nonfinite", "unconverged", "alarms")


@dataclasses.dataclass(frozen=True)
class Chunk:
    environments: Sequence[Environment]
    trials: range
    policies: Sequence[Policy[Any]]
    shape: tuple[int, int, int]
    """The three are padded to this, so that a ragged last chunk shares the others' program."""
    horizon: int
    seed: int
    dtype: str
    checkpoints: int
    record: tuple[str, ...]
    small: bool
    """Whether its program has so few runs that it is better compiled quickly than well."""
    product: str = dataclasses.field(default_factory=fingerprint.product)

    @property
    def rounds(self) -> int:
        return len(self.environments) * len(self.trials) * len(self.policies) * self.horizon


def compute(chunk: Chunk) -> Part:
    """Run a chunk, in any thread of any process. Arrays are on (config, trial, ...)."""
    if chunk.product != fingerprint.product():
        raise InputError(
            f"a worker has {fingerprint.product()}, but the run was started with {chunk.product}. "
            "Install the same versions everywhere"
        )
    device = devices.for_this_thread()
    # These contexts are local to a thread. "highest" keeps GPUs from multiplying in TF32.
    with jax.default_device(device), jax.default_matmul_precision("highest"):
        settings, function, arguments = prepare(chunk)
        with jax.enable_x64(chunk.dtype == "float64"):
            arguments = jax.device_put(cast(arguments, chunk.dtype, np), device)
            program, compile_seconds = programs.compiled(function, arguments, device, chunk.small)
            start = time.perf_counter()
            with lapack.single_threaded():
                arrays = jax.device_get(program(*jax.tree.leaves(arguments)))
            run_seconds = time.perf_counter() - start

    arrays |= {
        SETTING + name: np.broadcast_to(values, chunk.shape) for name, values in settings.items()
    }
    arrays = {name: _by_config(chunk, values) for name, values in arrays.items()}
    return Part(arrays, device.device_kind, compile_seconds, run_seconds)


def prepare(chunk: Chunk) -> tuple[dict[str, Any], functools.partial[Any], tuple[Any, ...]]:
    """The settings in force in each run, the function to compile, and its arguments."""
    environments = _padded(chunk.environments, chunk.shape[0])
    trials = _padded(chunk.trials, chunk.shape[1])
    policies = _padded(chunk.policies, chunk.shape[2])
    problems = batch.survey(environments, chunk.seed, trials, chunk.horizon)
    with jax.enable_x64(True):
        grid, constants = batch.spread(policies, problems)
        settings = jax.device_get(in_force(grid, constants, environments[0].is_simulated))
        sized = grid.sized(constants, chunk.horizon)

    environment, environment_axes = batch.stack(environments)
    policy, policy_axes = batch.stack(policies)
    function = functools.partial(
        _outcomes,
        axes=(environment_axes, policy_axes),
        checkpoints=chunk.checkpoints,
        record=chunk.record,
        may_use_lanes=devices.suits_lanes(devices.for_this_thread()),
    )
    policy = batch.with_statics_of(sized, policy)
    arguments = environment, policy, problems, np.uint32(chunk.seed), np.asarray(trials, np.int32)
    return settings, function, arguments


def _outcomes(*arguments: Any, **options: Any) -> dict[str, jax.Array]:
    """`play_batch`, by the names that a part has."""
    run = batch.play_batch(*arguments, **options)
    recorded = {RECORD + name: values for name, values in (run.blocks | run.record).items()}
    return {name: getattr(run, name) for name in _OUTCOMES} | recorded


def _padded(items: Sequence[T], length: int) -> list[T]:
    return [*items, *[items[-1]] * (length - len(items))]


def _by_config(chunk: Chunk, values: NDArray[Any]) -> NDArray[Any]:
    """From (environment, trial, setting, ...) with padding to (config, trial, ...) without."""
    values = values[: len(chunk.environments), : len(chunk.trials), : len(chunk.policies)]
    values = values.swapaxes(1, 2)
    return values.reshape(-1, *values.shape[2:])
