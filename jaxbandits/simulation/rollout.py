"""One run: a policy against an environment, from the first round to the last."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray

from jaxbandits.environments import sampling
from jaxbandits.environments.base import Environment
from jaxbandits.errors import InputError, suggest
from jaxbandits.limits import MAX_HORIZON
from jaxbandits.numerics.pytree import Pytree, cast, put, take
from jaxbandits.numerics.settings import Setting, whole
from jaxbandits.policies.base import Policy
from jaxbandits.simulation.round import Tally, play_round
from jaxbandits.theory.problem import Problem

HORIZON = Setting("horizon", whole(1, MAX_HORIZON))

BLOCKS = 20
"""Of time. On a user's data they, not the trials, give the uncertainty."""
BY_BLOCK = ("block_reward", "block_regret", "block_rounds")

_STRIDE = 64
"""The most rounds whose randomness is drawn at once, and whose regret is summed on its own."""


class Run(Pytree):
    """The outcome of one run."""

    regret: Array
    """(checkpoints,): cumulative dynamic regret. NaN from the first non-finite round on."""
    reward: Array
    """The mean reward of a round, or of an accepted row of a log."""
    nonfinite: Array
    """The number of rounds with a NaN score, a non-finite estimate or world, or no such arm."""
    unconverged: Array
    """The number of rounds in which a solver missed its tolerance."""
    alarms: Array
    """The number of times that a change detector fired."""
    record: dict[str, Array]
    """(horizon, ...) for each recorded name. Fixed arms are recorded once, as (count, d)."""
    blocks: dict[str, Array]
    """(BLOCKS,) for each of `BY_BLOCK`, on a user's data: sums over the rounds that count."""


def checkpoint_rounds(horizon: int, checkpoints: int) -> NDArray[np.int64]:
    """Evenly spaced rounds, counted from 1. The last is the horizon."""
    return -(-horizon * np.arange(1, checkpoints + 1) // checkpoints)


def block_edges(horizon: int) -> NDArray[np.int64]:
    """(BLOCKS + 1,): the rounds that have passed before each block of time, and after the last."""
    return np.pad(checkpoint_rounds(horizon, BLOCKS), (1, 0))


def trial_key(seed: int | Array, trial: int | Array) -> Array:
    """The key that `simulate` uses for one trial, counted from 0."""
    return jax.random.fold_in(jax.random.key(jnp.uint32(seed), impl="threefry2x32"), trial)


def rollout(
    environment: Environment,
    policy: Policy[Any],
    key: Array,
    *,
    horizon: int,
    checkpoints: int = 200,
    record: Sequence[str] = (),
) -> Run:
    """Play one run, in JAX's default float type. It works under `jit` and `vmap`.

    The environment and the policy are pytrees, so either may be mapped over or passed through
    `jit`; the keyword arguments must be static. Traced settings cannot be checked, and they leave
    a policy that stores past rounds with room for the whole horizon.
    """
    horizon = HORIZON.parse(horizon)
    checkpoints = min(Setting("checkpoints", whole(1)).parse(checkpoints), horizon)
    dtype = jnp.result_type(float)
    problem = pose(cast(environment, dtype), key, horizon)
    with _unless_traced():
        environment.check(horizon)
    with _unless_traced():
        policy = policy.sized(problem, horizon)
    environment, policy = cast((environment, policy), dtype)
    if record:
        check_record(record, recordable(environment, policy, problem))
    with jax.default_matmul_precision("highest"):
        return play(environment, policy, problem, key, checkpoints, tuple(record))


def check_record(names: Sequence[str], known: Collection[str]) -> None:
    if unknown := [name for name in names if name not in known]:
        raise InputError(
            *(f"record = {name!r} is not on offer. {suggest(name, known)}" for name in unknown)
        )


def recordable(environment: Environment, policy: Policy[Any], problem: Problem) -> dict[str, Any]:
    """The shape and dtype of all that could be recorded of a round. No value is read."""

    def first_round(environment: Environment, policy: Policy[Any], problem: Problem) -> Any:
        key = trial_key(0, 0)
        world, state = environment.init(key, problem.horizon), policy.init(problem, key)
        world, round_ = _first_round(environment, world)
        return play_round(environment, policy, world, state, round_, key)[2]

    details: dict[str, Any] = jax.eval_shape(first_round, environment, policy, problem)
    return details


def _first_round(environment: Environment, world: Any) -> tuple[Any, Any]:
    world, rounds = environment.prepare(world, jnp.zeros(1, jnp.int32), jnp.int32(1))
    return world, take(rounds, 0)


def pose(environment: Environment, key: Array, horizon: int) -> Problem:
    """The constants of the run with this key."""
    return environment.problem(streams(key)[0], horizon)


class _Progress(Pytree):
    world: Any
    state: Any
    total: Tally
    lost: Tally
    """What rounding has taken from `total` (Kahan), so that float32 can sum any horizon."""
    record: dict[str, Array]


def play(
    environment: Environment,
    policy: Policy[Any],
    problem: Problem,
    key: Array,
    checkpoints: int,
    record: tuple[str, ...],
) -> Run:
    """`rollout`, for arguments that are checked, cast and sized."""
    horizon, zero = problem.horizon, problem.zeros()
    world_key, init_key, select_key = streams(key)
    size = min(_STRIDE, -(-horizon // checkpoints))
    nothing = Tally(zero, zero, *[jnp.int32(0)] * 4)

    def play_stride(now: _Progress, first: Array, used: Array) -> _Progress:
        numbers = first + jnp.arange(size, dtype=jnp.int32)
        world, rounds = environment.prepare(now.world, numbers, used)
        keys = sampling.keys_for(select_key, numbers)

        def step(offset: Array, carry: tuple[Any, Tally, Any]) -> tuple[Any, Tally, Any]:
            state, tally, recorded = carry
            round_, key = take((rounds, keys), offset)
            state, gained, detail = play_round(environment, policy, world, state, round_, key)
            detail = {name: detail[name] for name in recorded}
            return state, tally + gained, put(recorded, first + offset, detail)

        with jax.named_scope("counted_as_progress"):  # by which a back end finds this loop
            start = now.state, nothing, now.record
            state, tally, recorded = lax.fori_loop(jnp.int32(0), used, step, start)
        tally += now.lost
        total = now.total + tally
        lost = jax.tree.map(lambda new, old, added: added - (new - old), total, now.total, tally)
        return _Progress(world, state, total, lost, recorded)

    def play_until(now: _Progress, span: tuple[Array, Array]) -> tuple[_Progress, Tally]:
        start, stop = span

        def stride(number: Array, now: _Progress) -> _Progress:
            first = start + number * size
            return play_stride(now, first, jnp.minimum(size, stop - first))

        now = lax.fori_loop(jnp.int32(0), -((start - stop) // size), stride, now)
        return now, now.total

    world, state = environment.init(world_key, horizon), policy.init(problem, init_key)
    offered, once = recordable(environment, policy, problem) if record else {}, {}
    if "arm_features" in record and problem.fixed_arms:
        once["arm_features"], _ = environment.offer(*_first_round(environment, world))
    blank = {
        name: jnp.zeros((horizon, *one.shape), one.dtype)
        for name, one in offered.items()
        if name in record and name not in once
    }
    marks, blocks = checkpoint_rounds(horizon, checkpoints), block_edges(horizon)
    edges = np.union1d(marks, [0] if environment.is_simulated else blocks)
    spans = jnp.asarray(edges[:-1], jnp.int32), jnp.asarray(edges[1:], jnp.int32)
    end, totals = lax.scan(play_until, _Progress(world, state, nothing, nothing, blank), spans)

    def by_block(sums: Array) -> Array:
        return jnp.diff(sums[np.searchsorted(edges[1:], blocks[1:])], prepend=0)

    total, tallies = end.total, {}
    if not environment.is_simulated:
        counted = spans[1] - totals.rejected
        tallies = dict(
            zip(BY_BLOCK, map(by_block, (totals.reward, totals.regret, counted)), strict=True)
        )
    return Run(
        regret=totals.regret[np.searchsorted(edges[1:], marks)],
        reward=total.reward / (horizon - total.rejected).astype(problem.dtype),
        nonfinite=total.nonfinite,
        unconverged=total.unconverged,
        alarms=total.alarms,
        record=end.record | once,
        blocks=tallies,
    )


def streams(key: Array) -> Array:
    """The keys of the environment, of the policy's first state and of its decisions."""
    return jax.random.split(key, 3)


@contextmanager
def _unless_traced() -> Iterator[None]:
    """Run the block now, even inside `jit`. Skip it if it needs a value that is being traced."""
    traced = jax.errors.ConcretizationTypeError, jax.errors.TracerArrayConversionError
    with suppress(*traced), jax.ensure_compile_time_eval():
        yield
