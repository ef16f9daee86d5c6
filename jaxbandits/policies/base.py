"""What every policy is: settings, and three pure methods written for one run."""

import abc
from collections.abc import Mapping, Sequence
from typing import Any, Generic, Self, TypeVar

import jax.numpy as jnp
from jax import Array

from jaxbandits.numerics.links import Link
from jaxbandits.numerics.pytree import Pytree
from jaxbandits.numerics.settings import Configurable, Setting, internal, settings_of
from jaxbandits.theory.problem import Problem
from jaxbandits.theory.rates import Rate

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
        info = self.replace(score=link.mean(self.score))
        if self.prediction is None or self.bonus is None:
            return info
        prediction = link.mean(self.prediction)
        return info.replace(
            prediction=prediction, bonus=link.mean(self.prediction + self.bonus) - prediction
        )


class Policy(Configurable, Generic[State]):
    """A bandit algorithm. Its fields are its settings, and all that it learns is in its state.

    Numbers are leaves, so a grid over them shares one compilation. The state is any pytree whose
    structure, shapes and dtypes never change.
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

    # The rest serves the planner.

    def derived(self, problem: Problem) -> dict[str, Array]:
        """The settings in force on `problem`, defaults included, under the keys that users know."""
        return {}

    def memory(self, problem: Problem) -> Array:
        """About how many rounds the policy's sums hold at most."""
        return jnp.asarray(problem.horizon, problem.dtype)

    def reach(self, problem: Problem) -> Array:
        """How far the policy's model goes along a curved link: LS, or 0 if it is linear."""
        return problem.reach * problem.link.concordance

    def guarantees(self, problem: Problem, truth: Problem) -> dict[str, Array]:
        """What theory says of the regret on `truth`, when the policy is told `problem`."""
        return {}

    def buffer_spans(self, problem: Problem) -> list[Array]:
        """The numbers of rounds from which `with_buffers` decides the lengths of buffers."""
        return []

    def with_buffers(self, problem: Problem, lifetime: int, spans: Sequence[float]) -> Self:
        """The policy with buffers that suffice, when no state lasts over `lifetime` rounds.
        `spans` are the greatest `buffer_spans` of its runs. Only `problem`'s statics are read."""
        return self

    def sized(self, problem: Problem, lifetime: int) -> Self:
        """`with_buffers`, for a single run."""
        return self.with_buffers(problem, lifetime, list(map(float, self.buffer_spans(problem))))

    def settings(self) -> dict[str, Setting]:
        """What `configure` accepts, by key."""
        return {declared.key: declared for declared in settings_of(type(self)).values()}

    def configure(self, settings: Mapping[str, Any]) -> Self:
        """A copy with some settings changed."""
        return self.replace(**self.parse(settings))


class Wrapper(Policy[State]):
    """A policy that runs another. Settings that are not its own go to that one."""

    base: Policy[Any] = internal()
    rate: Rate | None = internal(default=None, static=True)
    """The regret rate that is published for this wrapper over this base."""

    def derived(self, problem: Problem) -> dict[str, Array]:
        return self.base.derived(problem)

    def memory(self, problem: Problem) -> Array:
        return self.base.memory(problem)

    def reach(self, problem: Problem) -> Array:
        return self.base.reach(problem)

    def guarantees(self, problem: Problem, truth: Problem) -> dict[str, Array]:
        return {} if self.rate is None else {"theory_rate": self.rate.at(truth)}

    def buffer_spans(self, problem: Problem) -> list[Array]:
        return self.base.buffer_spans(problem)

    def with_buffers(self, problem: Problem, lifetime: int, spans: Sequence[float]) -> Self:
        return self.replace(base=self.base.with_buffers(problem, lifetime, spans))

    def settings(self) -> dict[str, Setting]:
        return self.base.settings() | super().settings()

    def configure(self, settings: Mapping[str, Any]) -> Self:
        own_keys = super().settings()
        own = {key: value for key, value in settings.items() if key in own_keys}
        rest = {key: value for key, value in settings.items() if key not in own_keys}
        return super().configure(own).replace(base=self.base.configure(rest))


def grown(capacity: int | None, needed: float, lifetime: int) -> int:
    """A buffer length that covers `needed` rounds. A length that is set already only doubles,
    so that trials with slightly different needs share a compilation."""
    rounds = max(int(min(lifetime, needed)), 1)
    capacity = capacity or rounds
    while capacity < rounds:
        capacity *= 2
    return min(capacity, lifetime)
