"""Refusing a policy that has too little room for the past rounds that it needs.

`simulate` sizes that room itself. These checks are for an `Agent`, and a loop of the user's own.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp

from jaxbandits.errors import InputError
from jaxbandits.numerics.pytree import Scalar
from jaxbandits.policies.base import Policy, Resolved, resolve
from jaxbandits.theory.problem import Problem


def admitted(policy: Policy[Any], problem: Problem, longest: float = math.inf) -> Problem:
    """Refuse a window that is longer than the problem's history, and mark the problem as checked.

    The outermost policy decides, since a wrapper may restart its base before the window fills.
    """
    if problem.is_history_checked:
        return problem
    with jax.ensure_compile_time_eval():
        check_window(resolve(policy, problem), problem.history or problem.horizon, longest)
    return problem.replace(is_history_checked=True)


def check_window(resolved: Resolved, history: int, longest: float = math.inf) -> None:
    """Refuse a policy whose window is longer than `history`."""
    if resolved.tuning and resolved.tuning.window is not None:
        check_room(
            jnp.minimum(resolved.history, longest),
            history,
            "history = {room} cannot hold a window of {needed} rounds: "
            "raise history, or shorten the window",
        )


def check_room(needed: Scalar, room: int, message: str) -> None:
    """Raise `InputError` if more rounds are needed. A traced need is checked once it is known."""

    def check(needed: Any) -> None:
        if (most := int(needed.max())) > room:
            raise InputError(message.format(needed=most, room=room))

    if isinstance(needed, jax.core.Tracer):
        jax.debug.callback(check, needed)
    else:
        check(needed)
