"""Random programs under loops and masks. They hunt for faults in fusion and in reusing memory.

A program changes three vectors and a matrix of integers, so that any difference is a fault.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from jax import lax

from jaxbandits.numerics.pytree import where
from tests.kernel.harness import assert_same, check, compiled

STEPS = {
    "swap": lambda a, b, c, m: (b, a, c, m),
    "rotate": lambda a, b, c, m: (c, a, b, m),
    "alias": lambda a, b, c, m: (a, a, b, m),
    "mix": lambda a, b, c, m: (a * 3 + b, b ^ a, c, m),
    "reverse": lambda a, b, c, m: (a[::-1] + 1, b, c, m),
    "roll": lambda a, b, c, m: (a, jnp.roll(b, 1) - a, c, m),
    "set": lambda a, b, c, m: (a.at[b[0] % len(a)].set(c[-1]), b, c, m),
    "set and keep": lambda a, b, c, m: (a.at[c[0] % len(a)].add(7), a, c, m),
    "read, then set": lambda a, b, c, m: (a.at[0].set(b[1]), a * 2, c + a[0], m),
    "shift": lambda a, b, c, m: (lax.dynamic_update_slice(a, a[:-1], (b[0] & 1,)), b, c, m),
    "scatter itself": lambda a, b, c, m: (a.at[a % (len(a) + 1)].add(a), b, c, m),
    "gather": lambda a, b, c, m: (a, b, c[a % len(a)] + 1, m),
    "sum": lambda a, b, c, m: (a - a.sum(), b + b.argmax().astype("int32"), c.cumsum(), m),
    "outer": lambda a, b, c, m: (a, b, c, m + a[:, None] * b[None]),
    "transpose": lambda a, b, c, m: (a, b, c, m.T + 1),
    "product": lambda a, b, c, m: (m @ a, b, c, m),
    "swap a row": lambda a, b, c, m: (m[b[0] % len(a)], b, c, m.at[b[0] % len(a)].set(a)),
    "reshape": lambda a, b, c, m: (a, b, c, m.ravel().at[c[0] % m.size].set(1).reshape(m.shape)),
    "constant": lambda a, b, c, m: (a, jnp.arange(len(a), dtype="int32"), c, m),
}
KINDS = ["scan", "while", "cond", "switch", "vmap", "where", "keep"]
PROGRAMS = st.recursive(
    st.lists(st.sampled_from(list(STEPS)), min_size=1, max_size=4),
    lambda inner: st.lists(
        st.tuples(st.sampled_from(KINDS), inner, inner) | st.sampled_from(list(STEPS)),
        min_size=2,
        max_size=3,
    ),
    max_leaves=6,
)


def run(program, state):
    for step in program:
        state = STEPS[step](*state) if isinstance(step, str) else control(*step, state)
    return tuple(state)


def control(kind, first, second, state):
    a, b, c, _ = state
    branches = [lambda state: run(first, state), lambda state: run(second, state)]
    if kind == "cond":
        return lax.cond(a[0] % 2 == 0, *branches, state)
    if kind in ("where", "keep"):
        cases = run(first, state), run(second if kind == "where" else [], state)
        return where((cases[0][2] if len(second) % 2 else b)[0] % 2 == 0, *cases)
    if kind == "switch":
        return lax.switch(b[-1] % 5 - 1, [*branches, lambda state: state], state)
    if kind == "scan":

        def step(now, x):
            return run(first, (now[0] + x + b, *now[1:])), now[1]

        state, stacked = lax.scan(step, state, c[:3], reverse=len(first) % 2 == 0)
        return run(second, (state[0] + stacked.sum(0), *state[1:]))

    def repeat(count):
        return lax.while_loop(
            lambda now: now[0] < count, lambda now: (now[0] + 1, run(first, now[1])), (0, state)
        )[1]

    if kind == "while":
        return run(second, repeat(c[0] % 4))
    return tuple(one.sum(0) for one in jax.vmap(repeat)(b[:2] % 3))


@given(
    program=st.tuples(st.sampled_from(["scan", "while"]), PROGRAMS, PROGRAMS),
    size=st.sampled_from([3, 6, 18]),
    shared=st.sets(st.integers(0, 3), max_size=3),
    lanes=st.sampled_from([4, 8, 1]),
)
@settings(max_examples=15)
def test_random_programs(program, size, shared, lanes):
    rng = np.random.default_rng(size)
    state = [rng.integers(0, 99, (7, size, *more), "int32") for more in [(), (), (), (size,)]]
    check(lambda *state: run([program], state), *state, shared=shared, lanes=lanes)


@pytest.mark.parametrize("first_changes", [False, True])
def test_a_branch_may_change_in_place_what_the_other_passes_through(first_changes):
    def function(*state):
        for name in STEPS:
            branches = ([name], []) if first_changes else ([], [name])
            state = control("cond", *branches, run(["mix"], state))
        return state

    rng = np.random.default_rng(0)
    check(function, *(rng.integers(0, 99, (7, 18, *more), "int32") for more in [(), (), (), (18,)]))


def test_a_lane_that_skips_a_branch_does_not_run_its_loop():
    def function(n):
        def count_down():  # never ends if n is negative
            return lax.while_loop(lambda x: x != 0, lambda x: jnp.maximum(x - 1, -5), n) + 1

        return lax.cond(n >= 0, count_down, lambda: n)

    n = np.array([3, -2, 0, -1], "int32")
    assert_same(compiled(function, [n])(n), np.array([1, -2, 1, -1], "int32"))


def test_loops_that_never_run():
    def function(x):
        total, stacked = lax.scan(lambda total, row: (total + row, total), x[0], x[:0])
        return total, stacked, lax.while_loop(lambda y: y[0] < 0, lambda y: y + 1, x[1])

    check(function, np.arange(36, dtype="float32").reshape(3, 2, 6))
