"""What every policy is: settings, and three pure methods written for one run."""

import abc
import dataclasses
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Generic, Self, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.errors import InputError
from jaxbandits.numerics.links import Identity, Link
from jaxbandits.numerics.pytree import Pytree, Scalar
from jaxbandits.numerics.settings import Configurable
from jaxbandits.policies.spec import part
from jaxbandits.theory.problem import Problem
from jaxbandits.theory.tuning import Tuning

State = TypeVar("State")


class Info(Pytree):
    """What a policy tells about one decision. Subclass it to record more."""

    score: Array | None = None
    """The score of the chosen arm. MASTER takes it for an upper bound on the best mean reward."""
    estimate: Array | None = None
    """(d,): the estimate of θ behind the scores."""
    prediction: Array | None = None
    """(arms,): the mean reward that the estimate gives each arm."""
    bonus: Array | None = None
    """(arms,): what was added to each prediction."""
    gamma: Array | None = None
    """The discount in use."""
    residual: Array | None = None
    """The largest error that a solver left."""
    unconverged: Array | None = None
    """Whether a solver missed its tolerance."""
    alarm: Array | None = None
    """Whether a change detector fired after the previous round."""

    def through(self, link: Link) -> Self:
        """From the scale of x'θ to that of the mean reward."""
        assert self.score is not None
        if isinstance(link, Identity):
            return self
        info = self.replace(score=link.mean(self.score))
        if self.prediction is None or self.bonus is None:
            return info
        prediction = link.mean(self.prediction)
        return info.replace(
            prediction=prediction, bonus=link.mean(self.prediction + self.bonus) - prediction
        )


class Scored(Info):
    """What the built-in policies tell. An `Agent` reads these two fields from any `Info`."""

    scores: Array | None = None
    """(arms,): what the arms were ranked by."""
    probabilities: Array | None = None
    """(arms,): the probability that each arm had of being chosen. It is NaN in a round in which
    that is not known."""

    def through(self, link: Link) -> Self:
        scores = None if self.scores is None else link.mean(self.scores)
        return super().through(link).replace(scores=scores)


class Policy(Configurable, Generic[State]):
    """A bandit algorithm. Its fields are its settings, and all that it learns is in its state.

    Numbers are leaves, so a grid over them shares one compilation. The state is any pytree whose
    structure, shapes and dtypes never change. A setting may have any name.

    A subclass may also have four optional members:

    - `resolve_defaults(problem)` returns a `Resolved`, which the results report and the planner
      uses to size buffers and to choose the float type.
    - `takes_disjoint_arms = True` says that on data, `select` accepts `DisjointArms` as its arms.
    - `selects_before_update = True` says that `update` relies on a `select` just before it. Where
      rewards come late, each then gets a `select` of its own, whose arm is not played.
    - `gives_probabilities = True` says that its `Info` has a field `probabilities`, with the true
      probability of each arm. A subclass that overrides `select` must say so again.
    """

    @abc.abstractmethod
    def init(self, problem: Problem, key: Array) -> State:
        """The state before the first round."""

    @abc.abstractmethod
    def select(
        self, state: State, arms: Array, available: Array | None, key: Array
    ) -> tuple[Array, State, Info]:
        """The index of the arm to play, among the rows of `arms` (count, d).
        `available` is a mask over them, or None if all may be played."""

    @abc.abstractmethod
    def update(self, state: State, index: Array, x: Array, reward: Array) -> State:
        """Learn that the arm `index`, with features `x` (d,), paid `reward`."""


@dataclasses.dataclass(frozen=True)
class Resolved:
    """What a policy will do on one problem. Its numbers may be traced."""

    settings: Mapping[str, Scalar] = dataclasses.field(default_factory=dict)
    """The settings in force, defaults included. Each becomes a column of the results."""
    memory: Scalar = math.inf
    """About how many rounds its running sums hold at most."""
    history: Scalar = math.inf
    """How many past rounds it must store. `problem.history` will be at least that, or T."""
    _: dataclasses.KW_ONLY
    reach: Scalar | None = None
    """How far its model goes along a curved link. The default is the problem's LS."""
    least_ridge: Scalar | None = None
    """A bound from below on V, if it has one."""
    tuning: Tuning | None = None
    link: Link | None = None
    """The link that its model fits, unless that is the problem's."""
    theory: Callable[[Problem], Mapping[str, Scalar]] = lambda truth: {}
    """What theory says of its regret on the true problem, by column of the results."""


def resolve(policy: Policy[Any], problem: Problem) -> Resolved:
    method = _member(policy, "resolve_defaults")
    found: Resolved = method(problem) if method else Resolved()
    reach = problem.reach * problem.link.concordance if found.reach is None else found.reach
    return dataclasses.replace(found, reach=reach)


def takes_disjoint_arms(policy: Policy[Any]) -> bool:
    return bool(_member(policy, "takes_disjoint_arms"))


def gives_probabilities(chooser: Configurable) -> bool:
    """Whether a policy or a rule vouches for the probabilities in its `Info`. One that only passes
    on another's `Info` may have played a different arm, so it must say so itself."""
    for cls in type(chooser).__mro__:
        if "gives_probabilities" in vars(cls):
            return bool(_member(chooser, "gives_probabilities"))
        if "select" in vars(cls):
            break
    return False


def _member(policy: Configurable, name: str) -> Any:
    """An optional member, unless its name is that of a setting."""
    is_setting = any(field.name == name for field in dataclasses.fields(policy))
    return None if is_setting else getattr(policy, name, None)


def check_drift_is_known(policy: Policy[Any], problem: Problem) -> None:
    """Refuse a default that follows an unknown P_T or Γ_T, unless that is hidden by a trace."""
    if isinstance(problem.path_length, jax.core.Tracer):
        return
    with suppress(jax.errors.ConcretizationTypeError), jax.ensure_compile_time_eval():
        if jnp.isfinite(problem.path_length + problem.changes):
            return
        settings = resolve(policy, problem).settings
        for key in ("gamma", "window", "period"):
            if not settings.get(key, 1) > 0:
                raise InputError(
                    f"the default {key} follows the drift, which this problem does not give: set "
                    f"{key}, or give the problem its path_length and changes"
                )


class Wrapper(Policy[State]):
    """A policy that runs another. Settings that are not its own go to that one."""

    base: Policy[Any] = part()

    @property
    def takes_disjoint_arms(self) -> bool:
        return takes_disjoint_arms(self.base)

    @property
    def selects_before_update(self) -> bool:
        return bool(_member(self.base, "selects_before_update"))


def wrapped(base: Resolved, own: Mapping[str, Scalar], longest: Scalar = math.inf) -> Resolved:
    """For a wrapper with these settings of its `own`, which keeps a base for at most `longest`."""
    return dataclasses.replace(
        base,
        settings={**base.settings, **own},
        memory=jnp.minimum(base.memory, longest),
        history=jnp.minimum(base.history, longest),
        theory=Resolved.theory,
    )
