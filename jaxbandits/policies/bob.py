"""Bandits over bandits: learning the memory from the rewards that it earns."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbandits.errors import InputError
from jaxbandits.numerics.pytree import Pytree
from jaxbandits.numerics.settings import Setting
from jaxbandits.policies.base import Info, Policy, Wrapper
from jaxbandits.theory.problem import Problem

_LEARNT = ("gamma", "theorem_gamma", "window")


@dataclasses.dataclass(frozen=True)
class Schedule:
    block: int
    """H."""
    memories: tuple[int, ...]
    """The candidates w_j."""
    mixing: float
    """ε."""

    @classmethod
    def of(cls, problem: Problem) -> Self:
        block = math.isqrt(problem.dim**2 * problem.horizon)
        steps = max(math.ceil(math.log(block)), 1)
        memories = tuple(int(block ** (j / steps) + 1e-9) for j in range(steps + 1))
        count, blocks = len(memories), math.ceil(problem.horizon / block)
        return cls(
            block, memories, min(1, math.sqrt(count * math.log(count) / ((math.e - 1) * blocks)))
        )

    def reward_range(self, problem: Problem) -> Array:
        """Q."""
        largest = jnp.abs(problem.link.mean(jnp.stack([-problem.reach, problem.reach]))).max()
        log = max(math.log(problem.horizon / math.sqrt(self.block)), 0)
        return 2 * self.block * largest + 4 * problem.noise * math.sqrt(self.block * log)


class BOBState(Pytree):
    problem: Problem
    rounds: Array
    scores: Array
    """(candidates,): s."""
    choice: Array
    earned: Array
    """Y, so far."""
    inner: Any


class BOB(Wrapper[BOBState]):
    """BOB (Cheung, Simchi-Levi and Zhu 2019): Exp3 picks a memory w for each block of H rounds.

    Each block runs a fresh `base` with the window w. A base with a `gamma` gets γ = 1 - 1/max(w, 2)
    instead, which is our adaptation.
    """

    def init(self, problem: Problem, key: Array) -> BOBState:
        scores, zero = problem.zeros(len(Schedule.of(problem).memories)), jnp.int32(0)
        inner = self._candidate(problem, zero).init(problem, key)
        return BOBState(problem, zero, scores, zero, problem.zeros(), inner)

    def select(
        self, state: BOBState, arms: Array, available: Array | None, key: Array
    ) -> tuple[Array, BOBState, Info]:
        problem = state.problem

        def begin_block() -> BOBState:
            choice_key, init_key = jax.random.split(key)
            draw = jax.random.uniform(choice_key, dtype=jnp.float32)
            choice = (jnp.cumsum(_chances(state))[:-1] <= draw).sum(dtype=jnp.int32)
            inner = self._candidate(problem, choice).init(problem, init_key)
            return state.replace(choice=choice, earned=problem.zeros(), inner=inner)

        state = lax.cond(state.rounds % Schedule.of(problem).block == 0, begin_block, lambda: state)
        base = self._candidate(problem, state.choice)
        index, inner, info = base.select(state.inner, arms, available, key)
        return index, state.replace(inner=inner), info

    def update(self, state: BOBState, index: Array, x: Array, reward: Array) -> BOBState:
        problem, schedule = state.problem, Schedule.of(state.problem)
        inner = self._candidate(problem, state.choice).update(state.inner, index, x, reward)
        state = state.replace(rounds=state.rounds + 1, earned=state.earned + reward, inner=inner)

        def end_block() -> Array:
            span = schedule.reward_range(problem)
            gain = 1 / 2 + state.earned / jnp.where(span > 0, span, 1)
            step = schedule.mixing * gain / (len(state.scores) * _chances(state)[state.choice])
            return state.scores.at[state.choice].add(step)

        ends = state.rounds % schedule.block == 0
        return state.replace(scores=lax.cond(ends, end_block, lambda: state.scores))

    def settings(self) -> dict[str, Setting]:
        return {key: one for key, one in super().settings().items() if key not in _LEARNT}

    def derived(self, problem: Problem) -> dict[str, Array]:
        return {key: one for key, one in super().derived(problem).items() if key not in _LEARNT}

    def memory(self, problem: Problem) -> Array:
        return problem.zeros() + Schedule.of(problem).block

    def buffer_spans(self, problem: Problem) -> list[Array]:
        return self._remembering(Schedule.of(problem).block).buffer_spans(problem)

    def with_buffers(self, problem: Problem, lifetime: int, spans: Sequence[float]) -> Self:
        return super().with_buffers(problem, min(lifetime, Schedule.of(problem).block), spans)

    def _candidate(self, problem: Problem, choice: Array) -> Policy[Any]:
        memory = jnp.array(Schedule.of(problem).memories, jnp.int32)[choice]
        return self._remembering(memory, problem.dtype)

    def _remembering(self, memory: int | Array, dtype: Any = float) -> Policy[Any]:
        if "window" in self.base.settings():
            return self.base.configure({"window": memory})
        if "gamma" in self.base.settings():
            return self.base.configure({"gamma": 1 - 1 / jnp.maximum(memory, 2).astype(dtype)})
        raise InputError(
            f"BOB needs a base with a gamma or a window, and {type(self.base).__name__} has neither"
        )


def _chances(state: BOBState) -> Array:
    mixing = Schedule.of(state.problem).mixing
    return (1 - mixing) * jax.nn.softmax(state.scores) + mixing / len(state.scores)
