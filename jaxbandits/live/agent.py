"""A policy that is asked for one decision at a time."""

import warnings
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from jaxbandits.engine.drift_free import check_needs_no_path
from jaxbandits.errors import InputError, NumericsWarning
from jaxbandits.experiments.policy_table import PolicyLike, make_policy
from jaxbandits.live import bounded, chosen, inputs, migration, steps, storage, tables
from jaxbandits.live.bounded import MAX_ROUNDS
from jaxbandits.live.constants import HISTORY, HORIZON, Constants
from jaxbandits.live.device import working_in
from jaxbandits.live.steps import Floats, Held, Trouble
from jaxbandits.numerics.links import Link
from jaxbandits.numerics.settings import create, whole
from jaxbandits.policies.description import describe, name_of

if TYPE_CHECKING:
    from jaxbandits.analysis.result import Result

_TURNS = 2**31
"""The keys of `select` are numbered below this, and those of arms that it did not choose above."""

_WARNINGS = {
    Trouble.UNCONVERGED: "a solver missed its tolerance. Raise its budget of steps, or the ridge",
    Trouble.HISTORY_FULL: "the history is full, so the estimate now drops rounds that still have "
    "weight, while the bonus still counts them. Raise history, forget faster, or set fixed_arms",
    Trouble.DETECTOR_FULL: "the change detector is full, so it no longer looks for changes in the "
    "oldest rounds. It holds the least of the agent's history, the policy's, and the horizon",
}


class _Pending(NamedTuple):
    """A decision that awaits its reward, with the state that `select` prepared for `update`."""

    held: Held
    arm: int
    x: bytes


class Agent:
    """Any policy, one decision at a time, with NumPy in and out.

    A call that raises leaves the agent as it was. Threads that share an agent need a lock.

    Args:
        policy: a name, a `[[policy]]` table without sweeps, or a `Policy` or its class.
        dim: d, the number of features of an arm.
        horizon: T, from which defaults such as δ follow. The agent may play on beyond it.
        link: μ, as "identity", "logistic", "exp" or a `Link`.
        noise: R. The default is that of Gaussian, Bernoulli or Poisson rewards, by the link.
        radius: S, a bound on the norm of θ.
        arm_norm: L, a bound on the norms of the arms.
        reward_bound: m, the largest reward. Its default follows the link too.
        fixed_arms: their number, if every round offers the same arms in the same order.
        history: the most past rounds that a policy may store.
        seed, trial: the random choices are those of this trial of `simulate`.
        dtype: "float64" or "float32".
    """

    def __init__(
        self,
        policy: PolicyLike,
        *,
        dim: int,
        horizon: int = HORIZON,
        link: str | Link = "identity",
        noise: float | None = None,
        radius: float = 1.0,
        arm_norm: float = 1.0,
        reward_bound: float | None = None,
        fixed_arms: int | None = None,
        history: int = HISTORY,
        seed: int = 0,
        trial: int = 0,
        dtype: str = "float64",
    ) -> None:
        given: dict[str, Any] = {"dim": dim, "horizon": horizon, "link": link, "noise": noise}
        given |= {"radius": radius, "arm_norm": arm_norm, "reward_bound": reward_bound}
        given |= {"fixed_arms": fixed_arms, "history": history}
        given |= {"seed": seed, "trial": trial, "dtype": dtype}
        with working_in("float64"):
            self._constants = told = create(Constants, given).completed()
            self._policy, problem = tables.build(policy), told.problem()
            check_needs_no_path(self._policy, problem)
            sized, problem, is_cut = bounded.sized(self._policy, problem, told.history)
        self._steps, self._held = steps.start(sized, problem, told.seed, told.trial, told.dtype)
        self._dtype = np.dtype(told.dtype)
        self._pending: _Pending | None = None
        self._arms: Floats | None = None
        self._selects = self._rounds = 0
        self._muted = 0 if is_cut else int(Trouble.HISTORY_FULL)

    @classmethod
    def from_result(
        cls, result: "Result", config: int | None = None, *, trial: int = 0, **overrides: Any
    ) -> Self:
        """A new agent with the policy, settings and constants of one config; by default the best.

        `overrides` are arguments of `Agent`, or settings of the policy. `policy` and `link` are
        needed, as for `load`, if the experiment was given a class or an instance.
        """
        if isinstance(result, str | PathLike):
            raise InputError(f"result must be a Result: pass jaxbandits.load({str(result)!r})")
        config = result.analysis.winner if config is None else config
        policy, link = overrides.pop("policy", None), overrides.get("link")
        arguments = chosen.arguments(result, config, trial, policy, link)
        settings = {key: overrides.pop(key) for key in overrides.keys() - arguments.keys()}
        arguments["policy"] = make_policy(arguments["policy"], **settings)
        return cls(**arguments | overrides)

    @property
    def rounds(self) -> int:
        """The number of rewards so far."""
        return self._rounds

    @property
    def estimate(self) -> Floats | None:
        """(d,): the estimate of θ behind the next decision, or None if the policy tells none."""
        told, arms = self._constants, self._arms
        if arms is None:
            arms = np.eye(told.fixed_arms or 1, told.dim, dtype=self._dtype)
        return self._steps.estimate(self._held, self._selects % _TURNS, arms)

    def select(self, arms: ArrayLike, available: ArrayLike | None = None) -> int:
        """The index of the row of `arms` (count, d) to play. `available` is a mask over them."""
        fixed = self._constants.fixed_arms
        arms = inputs.numbers("arms", arms, (fixed, self._constants.dim), self._dtype)
        mask = None if available is None else inputs.mask(available, len(arms))
        rows = arms.tobytes()
        if self._arms is not None and rows != self._arms.tobytes() and (arms != self._arms).any():
            inputs.check_finite(arms=arms)
            raise InputError(
                "with fixed_arms, every call must offer the same arms in the same order. "
                "Withhold some through available, or leave fixed_arms out"
            )
        width = fixed or 1 << (len(arms) - 1).bit_length()  # few widths, so few compilations
        held, arm, trouble = self._steps.select(
            self._held, self._selects % _TURNS, rows, mask, width
        )
        if trouble & ~self._muted:
            self._heed(trouble, "select", arms=arms)
        if fixed and self._arms is None:
            self._arms = arms.copy()
        size = len(rows) // len(arms)
        self._pending = _Pending(held, arm, rows[arm * size : (arm + 1) * size])
        self._selects += 1
        return arm

    def update(self, x: ArrayLike, reward: float) -> None:
        """Learn that the arm with features `x` (d,) paid `reward`, whoever chose it and when."""
        x = inputs.numbers("x", x, (self._constants.dim,), self._dtype)
        paid, row = inputs.numbers("reward", reward, (), self._dtype), x.tobytes()
        if self._rounds >= MAX_ROUNDS:
            raise InputError(f"an agent can learn from at most {MAX_ROUNDS:,} rounds")
        if self._pending is not None and self._pending.x == row:
            held, arm, before = self._pending.held, self._pending.arm, 0
        else:
            held, arm, before = self._force(x)
        held, _, trouble = self._steps.update(held, arm, row, paid.tobytes())
        if (trouble | before) & ~self._muted:
            self._heed(trouble | before, "update", x=x, reward=paid)
        self._held, self._pending = held, None
        self._rounds += 1

    def save(self, path: str | PathLike[str]) -> None:
        """Write the agent to one file, which replaces an older one only once it is whole."""
        told, pending = self._constants, self._pending
        header = {
            "policy": describe(self._policy),
            "arguments": vars(told) | {"link": name_of(told.link)},
            "selects": self._selects,
            "rounds": self._rounds,
            "pending_arm": pending and pending.arm,
        }
        tree = {"state": self._steps.unpack(self._held).state, "arms": self._arms}
        if pending is not None:
            tree["pending_state"] = self._steps.unpack(pending.held).state
            tree["pending_x"] = np.frombuffer(pending.x, self._dtype)
        with working_in(self._dtype):
            storage.write(Path(path), header, storage.flatten(tree))

    @classmethod
    def load(
        cls, path: str | PathLike[str], policy: PolicyLike | None = None, link: Link | None = None
    ) -> Self:
        """The agent that `save` wrote. A file never causes an import, so a policy class or a link
        of your own must be given again."""
        header, arrays = storage.read(path := Path(path))
        try:
            table, given = dict(header["policy"]), dict(header["arguments"])
            create(Constants, given | {"link": "identity"})
            counts = [whole(0, 2**63).parse(header[name]) for name in ("selects", "rounds")]
            arm = header["pending_arm"] and whole(0).parse(header["pending_arm"])
        except (KeyError, TypeError, ValueError) as error:
            raise storage.damaged(path, error) from None
        given["link"] = tables.resolve_link(given.get("link"), link)
        agent = cls(tables.rebuild(table, policy, link), **given)
        found, is_old = describe(agent._policy), header["format_version"] == 1
        compared = migration.comparable if is_old else dict
        if policy is not None and compared(found) != compared(table):
            raise InputError(f"{path} holds the policy {table}, and policy= makes it {found}")
        agent._selects, agent._rounds = counts
        model = agent._model(arm is not None)
        try:
            arrays = migration.from_format_1(model, arrays) if is_old else arrays
        except (KeyError, IndexError, ValueError) as error:
            raise storage.damaged(path, error) from None
        agent._restore(model, arrays, arm)
        return agent

    def __repr__(self) -> str:
        table = describe(self._policy)
        return f"<Agent {table} with dim = {self._constants.dim}, after {self._rounds:,} rounds>"

    def _model(self, is_pending: bool) -> dict[str, Any]:
        """A tree with the shapes of what `save` stores."""
        told, first = self._constants, self._steps.unpack(self._held)
        model = {"state": first.state}
        if told.fixed_arms and self._selects:
            model["arms"] = np.empty((told.fixed_arms, told.dim), self._dtype)
        if is_pending:
            model |= {"pending_state": first.state, "pending_x": np.empty(told.dim, self._dtype)}
        return model

    def _restore(self, model: Any, arrays: storage.Arrays, pending_arm: int | None) -> None:
        first = self._steps.unpack(self._held)
        with working_in(self._dtype):
            tree = storage.unflatten(model, arrays)
            if not self._steps.is_finite(tree["state"]):
                raise InputError("the stored state is not finite")
        self._held = self._steps.pack(first.replace(state=tree["state"]))
        self._arms = tree.get("arms")
        if pending_arm is not None:
            held = self._steps.pack(first.replace(state=tree["pending_state"]))
            self._pending = _Pending(held, pending_arm, tree["pending_x"].tobytes())

    def _force(self, x: Floats) -> tuple[Held, int, int]:
        """A `select` that can only choose `x`, since it may prepare the state for `update`."""
        arms, mask = x[None], None
        if self._constants.fixed_arms:
            if self._arms is None:
                raise InputError("with fixed_arms, call select once first, to show the arms")
            matches = (self._arms == x).all(axis=1)
            if not matches.any():
                raise InputError(f"with fixed_arms, x must be one of the arms, and {x} is not")
            arms, mask = self._arms, inputs.mask(matches, len(self._arms))
        turn = _TURNS + self._rounds
        return self._steps.select(self._held, turn, arms.tobytes(), mask, len(arms))

    def _heed(self, trouble: int, step: str, **given: Floats) -> None:
        """Raise for a step that must not count, and give each warning once."""
        if trouble & Trouble.UNSOUND:
            inputs.check_finite(**given)
            raise InputError(
                f"{step} gave a non-finite value or an arm that was not on offer, so the agent is "
                "left as it was. Check the scale of the features and rewards, and the ridge"
            )
        for kind, message in _WARNINGS.items():
            if trouble & kind & ~self._muted:
                self._muted |= int(kind)
                warnings.warn(f"round {self._rounds + 1:,}: {message}", NumericsWarning, 3)
