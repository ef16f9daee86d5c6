"""A policy's `select` and `update`, each as one compiled call on the CPU."""

import enum
import functools
import struct
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from jaxbandits.environments.sampling import streams
from jaxbandits.errors import InputError
from jaxbandits.live import bounded
from jaxbandits.live.device import inline, working_in
from jaxbandits.live.packing import Layout, Packed, is_key
from jaxbandits.numerics.pytree import Pytree, cast
from jaxbandits.policies.base import Info, Policy
from jaxbandits.simulation.rollout import trial_key
from jaxbandits.simulation.round import is_sound
from jaxbandits.theory.problem import Problem

Floats: TypeAlias = NDArray[np.floating[Any]]
Held: TypeAlias = tuple[bytes, tuple[Array, ...]]
"""A `Packed` snapshot between steps. Bytes are joined and compared far faster than arrays are."""

_WORDS, _WORD, _REPORT = np.dtype(np.uint32), struct.Struct("I"), struct.Struct("II")
_FALSE, _TRUE = _WORD.pack(0), _WORD.pack(1)


class Trouble(enum.IntFlag):
    UNSOUND = enum.auto()
    """An input or a result was not finite, or the arm was not on offer."""
    UNCONVERGED = enum.auto()
    HISTORY_FULL = enum.auto()
    DETECTOR_FULL = enum.auto()


class Snapshot(Pytree):
    """All that a step reads and writes. Agents that differ only in numbers share their programs."""

    report: Array
    """The last step's arm and `Trouble`. As the first leaf, they are the first two words."""
    policy: Policy[Any]
    key: Array
    state: Any


def start(
    policy: Policy[Any], problem: Problem, seed: int, trial: int, dtype: str
) -> tuple["Steps", Held]:
    """The steps of a sized policy, and its state before the first round of that trial."""
    with working_in(dtype):
        first = _first(*cast((policy, problem), dtype), np.uint32(seed), np.int32(trial))
        floats = [np.asarray(leaf) for leaf in _floats(first.state)]
    if any(np.isnan(leaf).any() for leaf in floats):
        raise InputError(
            f"{type(policy).__name__} starts with NaN in its state. If it reads path_length or "
            "changes, which are not known here, give them under assume"
        )
    finite = tuple(bool(np.isfinite(leaf).all()) for leaf in floats)
    steps = _shared(Layout.of(first), problem.dim, np.dtype(dtype), finite)
    return steps, steps.pack(first)


class Steps:
    """Pure functions of a packed `Snapshot`. It travels in one buffer with the caller's message."""

    def __init__(self, layout: Layout, dim: int, dtype: Any, finite: tuple[bool, ...]) -> None:
        """`finite` says which float leaves of the state may never be infinite."""
        self._layout, self._dim, self._dtype, self._finite = layout, dim, dtype, finite
        self._pack, self._unpack = jax.jit(layout.pack), jax.jit(layout.unpack)
        self._row: int = dim * dtype.itemsize
        self._programs: dict[tuple[Any, int], Any] = {}

    def select(
        self, now: Held, turn: int, arms: bytes, available: bytes | None, width: int
    ) -> tuple[Held, int, int]:
        """The next snapshot, the arm and the `Trouble`. The arms are padded to `width` rows."""
        return self._step(Steps._select, now, self._offer(turn, arms, available, width))

    def update(self, now: Held, arm: int, x: bytes, reward: bytes) -> tuple[Held, int, int]:
        return self._step(Steps._update, now, _WORD.pack(arm) + reward + x)

    def estimate(self, now: Held, turn: int, arms: Floats) -> Floats | None:
        """The θ on which a `select` would rest."""
        found = self._call(Steps._estimate, now, self._offer(turn, arms.tobytes(), None, len(arms)))
        return None if found is None else np.array(found)

    def pack(self, snapshot: Snapshot) -> Held:
        with working_in(self._dtype):
            words, large = jax.device_get(self._pack(snapshot))
            return words.tobytes(), jax.device_put(large, inline()[0])

    def unpack(self, now: Held) -> Snapshot:
        with working_in(self._dtype):
            packed = Packed(jnp.asarray(np.frombuffer(now[0], _WORDS)), jax.device_get(now[1]))
            snapshot: Snapshot = self._unpack(packed)
        return snapshot

    def _offer(self, turn: int, arms: bytes, available: bytes | None, width: int) -> bytes:
        """The turn, a mask of words, and the arms. Padding repeats an arm, which is harmless."""
        count = len(arms) // self._row
        mask = (available or _TRUE * count) + _FALSE * (width - count)
        return _WORD.pack(turn) + mask + arms + arms[: self._row] * (width - count)

    def _step(self, step: Callable[..., Any], now: Held, message: bytes) -> tuple[Held, int, int]:
        words, large = self._call(step, now, message)
        if large:
            large = tuple(
                old if new is None else new for new, old in zip(large, now[1], strict=True)
            )
        words = bytes(memoryview(words))
        arm, trouble = _REPORT.unpack_from(words)
        return (words, large), arm, trouble

    def _call(self, step: Callable[..., Any], now: Held, message: bytes) -> Any:
        program = self._programs.get((step, len(message)))
        if program is None:
            program = self._programs[step, len(message)] = self._compile(step, now, message)
        return program(np.frombuffer(now[0] + message, _WORDS), *now[1])

    def _compile(self, step: Callable[..., Any], now: Held, message: bytes) -> Any:
        """Ahead of time, so that no later call depends on the caller's JAX settings."""

        def function(both: Array, *large: Array) -> Any:
            words, message = jnp.split(both, [len(now[0]) // _WORD.size])
            return step(self, Packed(words, large), message)

        device, options = inline()
        with working_in(self._dtype), jax.default_matmul_precision("highest"):
            both = jax.device_put(np.frombuffer(now[0] + message, _WORDS), device)
            traced = jax.jit(function, compiler_options=options, keep_unused=True)
            return traced.lower(both, *now[1]).compile()

    # The rest is traced.

    def _decide(self, now: Snapshot, message: Array) -> tuple[Array, Any, Info, Array]:
        width = (len(message) - 1) // (1 + self._row // _WORD.size)
        turn, mask, arms = jnp.split(message, [1, 1 + width])
        arms, available = arms.view(self._dtype).reshape(width, self._dim), mask.astype(bool)
        key = jax.random.fold_in(now.key, turn[0])
        index, state, info = now.policy.select(now.state, arms, available, key)
        index = jnp.asarray(index, jnp.int32)
        offered = (index >= 0) & (index < width) & available[index]
        return index, state, info, offered & jnp.isfinite(arms).all()

    def _select(self, packed: Packed, message: Array) -> Any:
        now = self._layout.unpack(packed)
        index, state, info, valid = self._decide(now, message)
        trouble = {
            Trouble.UNSOUND: ~(valid & is_sound(info) & self.is_finite(state, now.state)),
            Trouble.UNCONVERGED: False if info.unconverged is None else info.unconverged,
        }
        return self._finish(packed, now, state, index, trouble)

    def _update(self, packed: Packed, message: Array) -> Any:
        now = self._layout.unpack(packed)
        index, numbers = message[0].astype(jnp.int32), message[1:].view(self._dtype)
        state = now.policy.update(now.state, index, numbers[1:], numbers[0])
        trouble = {
            Trouble.UNSOUND: ~(jnp.isfinite(numbers).all() & self.is_finite(state, now.state)),
            Trouble.HISTORY_FULL: bounded.history_overflowed(state),
            Trouble.DETECTOR_FULL: bounded.detector_overflowed(state),
        }
        return self._finish(packed, now, state, index, trouble)

    def _estimate(self, packed: Packed, message: Array) -> Array | None:
        return self._decide(self._layout.unpack(packed), message)[2].estimate

    def _finish(
        self, packed: Packed, now: Snapshot, state: Any, index: Array, trouble: dict[Trouble, Any]
    ) -> Any:
        """The next snapshot, with None for each large leaf that the step left alone."""
        flags = sum(jnp.where(found, int(kind), 0) for kind, found in trouble.items())
        after = now.replace(report=jnp.stack([index, flags]).astype(jnp.uint32), state=state)
        if Layout.of(after) != self._layout:
            raise InputError(
                f"the state of {type(now.policy).__name__} must keep its structure, shapes and "
                "dtypes. jaxbandits.check_policy shows where it does not"
            )
        words, large = self._layout.pack(after)
        pairs = zip(large, packed.large, strict=True)
        return words, tuple(None if new is old else new for new, old in pairs)

    def is_finite(self, state: Any, checked: Any = None) -> Array:
        """Of the leaves that `state` does not share with `checked`. One that began infinite, as a
        running minimum does, need only not be NaN."""
        sound, shared = jnp.asarray(True), _floats(checked)
        for leaf, finite in zip(_floats(state), self._finite, strict=False):
            if not any(leaf is other for other in shared):
                sound &= (jnp.isfinite(leaf) if finite else ~jnp.isnan(leaf)).all()
        return sound


_shared = functools.lru_cache(maxsize=16)(Steps)


@jax.jit
def _first(policy: Policy[Any], problem: Problem, seed: Array, trial: Array) -> Snapshot:
    _, init_key, select_key = streams(trial_key(seed, trial))
    return Snapshot(jnp.zeros(2, jnp.uint32), policy, select_key, policy.init(problem, init_key))


def _floats(state: Any) -> list[Array]:
    """The float leaves, but for those of a `Problem`, whose unknown constants are NaN."""
    nodes = jax.tree.leaves(state, lambda node: isinstance(node, Problem))
    arrays = [jnp.asarray(node) for node in nodes if not isinstance(node, Problem)]
    return [one for one in arrays if not is_key(one) and jnp.issubdtype(one.dtype, jnp.floating)]
