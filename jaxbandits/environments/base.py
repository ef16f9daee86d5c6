"""What the engine asks of every environment."""

import abc
from typing import Any, ClassVar, Generic

from jax import Array
from typing_extensions import TypeVar

from jaxbandits.numerics.gram import Arms
from jaxbandits.numerics.pytree import Pytree
from jaxbandits.numerics.settings import Configurable
from jaxbandits.theory.problem import Problem

World = TypeVar("World", default=Any)
"""The state of one trial."""
Round = TypeVar("Round", default=Any)
"""What a round holds, whichever arm is played."""


class Payout(Pytree):
    reward: Array
    regret: Array
    """Against the best available arm. NaN if that cannot be known."""
    accepted: Array | None = None
    """Whether the round counts, if not all do. One that does not leaves the policy as it was."""


class Environment(Configurable, Generic[World, Round]):
    """All that it draws depends only on its key and the round."""

    is_simulated: ClassVar[bool]
    """If not, there is no θ for the theory, and blocks of time take the place of trials."""

    @abc.abstractmethod
    def problem(self, key: Array, horizon: int) -> Problem:
        """The constants of the trial with this key."""

    @abc.abstractmethod
    def init(self, key: Array, horizon: int) -> World:
        """The world before the first round."""

    @abc.abstractmethod
    def prepare(self, world: World, numbers: Array) -> tuple[World, Round]:
        """Some consecutive rounds, stacked, and the world after them."""

    @abc.abstractmethod
    def offer(self, world: World, round_: Round) -> tuple[Arms, Array | None]:
        """The round's arms (count, d), and the mask of those available, or None if all are."""

    @abc.abstractmethod
    def pay(self, round_: Round, arms: Any, index: Array) -> Payout:
        """What playing `index` brings."""

    @abc.abstractmethod
    def detail(self, round_: Round, arms: Any) -> dict[str, Array]:
        """What else can be recorded of the round."""

    @abc.abstractmethod
    def check(self, horizon: int) -> None:
        """Raise `InputError` if the parts do not fit each other or the horizon."""
