"""Playing a world by its protocol: what the loop, stepping by hand and the checks all do."""

from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.environments import sampling
from jaxbandits.environments.rounds import Payout
from jaxbandits.errors import InputError
from jaxbandits.numerics.gram import ArmFeatures, dense
from jaxbandits.numerics.pytree import Pytree, cast, take, types_of
from jaxbandits.numerics.tracing import is_built_in
from jaxbandits.theory.problem import Problem

if TYPE_CHECKING:
    from jaxbandits.environments.base import Environment


def overrides(environment: "Environment", method: str) -> bool:
    """Whether its class defines a method anew. A setting of that name does not count."""
    definitions = sum(method in vars(cls) for cls in type(environment).__mro__)
    return definitions > 1 and callable(getattr(environment, method))


def reacts(environment: "Environment") -> bool:
    return overrides(environment, "init_effects")


def has_regret(environment: "Environment") -> bool:
    return overrides(environment, "oracle") or not reacts(environment)


class Effects(Pytree):
    """What the policy's choices have done to the world, and what the oracle's have."""

    own: Any
    oracle: Any

    @classmethod
    def first(cls, environment: "Environment", problem: Problem) -> "Effects":
        effects = cast(environment.init_effects(problem), problem.dtype)
        return cls(effects, effects if has_regret(environment) else ())


def trial_problem(environment: "Environment", key: Array, horizon: int) -> Problem:
    """The constants of the run with this key. A user's are checked against its first round."""
    world_key = sampling.streams(key)[0]
    problem = environment.problem(world_key, horizon)
    if is_built_in(jax.tree.structure(environment)):
        return problem
    name = type(environment).__name__
    if not isinstance(problem, Problem) or problem.horizon != horizon:
        raise InputError(f"{name}.problem must return make_problem(horizon=horizon, ...)")
    arms = jax.eval_shape(lambda: dense(first_offer(environment, problem, world_key)[0]))
    count, dim = arms.shape
    if (count, dim) != (problem.arm_count or count, problem.dim):
        raise InputError(
            f"{name}.draw gives {count} arms of {dim} features, but its problem has "
            f"dim = {problem.dim} and fixed_arms = {problem.arm_count or None}"
        )
    return problem.replace(arm_count=count, history=None, is_history_checked=True)


def one_round(environment: "Environment", world: Any, number: Array | int) -> tuple[Any, Any]:
    world, rounds = environment.prepare(world, jnp.full(1, number, jnp.int32))
    return world, take(rounds, 0)


def begin(environment: "Environment", problem: Problem, key: Array) -> tuple[Any, Effects, Any]:
    """The state, the effects and the round with which the world of this key begins."""
    world = environment.init(key, problem.horizon)
    return world, Effects.first(environment, problem), one_round(environment, world, 0)[1]


def first_offer(
    environment: "Environment", problem: Problem, key: Array
) -> tuple[ArmFeatures, Any]:
    world, effects, round_ = begin(environment, problem, key)
    match environment.offer(world, effects.own, round_):
        case (arms, mask) if mask is None or jnp.shape(mask) == (len(arms),):
            return arms, mask
    raise InputError(f"{type(environment).__name__}.offer must return the arms, and a mask or None")


def settle(
    environment: "Environment",
    world: Any,
    effects: Effects,
    round_: Any,
    arms: ArmFeatures,
    available: Array | None,
    index: Array,
) -> tuple[Effects, Payout]:
    """Play an arm of the offer, and find its regret unless the world's `pay` gives that."""
    own, paid = _pay(environment, effects.own, round_, arms, index)
    effects = effects.replace(own=own)
    if not environment.is_simulated or (paid.regret is not None and not reacts(environment)):
        return effects, paid
    is_legal = is_offered(index, arms, available)
    if not has_regret(environment):
        return effects, paid.replace(reward=jnp.where(is_legal, paid.reward, jnp.nan), regret=None)
    name = type(environment).__name__
    if paid.mean is None:
        raise InputError(f"{name}.pay must give the mean, for the regret")
    if reacts(environment):
        offer = environment.offer(world, effects.oracle, round_)
        choice = jnp.asarray(environment.oracle(effects.oracle, round_, *offer))
        if choice.ndim or not jnp.issubdtype(choice.dtype, jnp.integer):
            raise InputError(f"{name}.oracle must return the index of an arm, as an integer")
        choice = choice.astype(jnp.int32)
        after, earned = _pay(environment, effects.oracle, round_, offer[0], choice)
        effects = effects.replace(oracle=after)
        best: Any = earned.mean
        is_legal &= is_offered(choice, *offer)
    else:
        means = means_of(environment, own, round_, arms)
        best = jnp.max(means, where=available, initial=-jnp.inf)
    return effects, paid.replace(regret=jnp.where(is_legal, best - paid.mean, jnp.nan))


def means_of(environment: "Environment", effects: Any, round_: Any, arms: ArmFeatures) -> Any:
    """Each arm's mean reward in this round, or None if the world's `pay` gives none."""

    def mean(index: Array) -> Array | None:
        return _pay(environment, effects, round_, arms, index)[1].mean

    return jax.vmap(mean)(jnp.arange(len(arms), dtype=jnp.int32))


def regrets_of(
    environment: "Environment", world: Any, round_: Any, arms: ArmFeatures, available: Array | None
) -> Any:
    """Each arm's regret in this round of a world that does not react."""

    def regret(index: Array) -> Array | None:
        return settle(environment, world, Effects((), ()), round_, arms, available, index)[1].regret

    return jax.vmap(regret)(jnp.arange(len(arms), dtype=jnp.int32))


def is_offered(index: Array, arms: ArmFeatures, available: Array | None) -> Array:
    exists = (index >= 0) & (index < len(arms))
    return exists if available is None else exists & take(available, index)


def _pay(
    environment: "Environment", effects: Any, round_: Any, arms: ArmFeatures, index: Array
) -> tuple[Any, Payout]:
    """The world's `pay`, checked and in the run's float type."""
    name, answer = type(environment).__name__, environment.pay(effects, round_, arms, index)
    match cast(answer, jnp.result_type(float)):
        case (after, Payout() as paid) if not any(map(jnp.ndim, jax.tree.leaves(paid))):
            if types_of(after) != types_of(effects):
                raise InputError(
                    f"{name}.pay must keep the structure, shapes and dtypes of what init_effects "
                    f"gives, but it turned {types_of(effects)} into {types_of(after)}"
                )
            return after, paid.replace(reward=paid.reward.astype(float))
    raise InputError(f"{name}.pay must return the effects, and a Payout of single numbers")
