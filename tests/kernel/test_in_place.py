"""A step costs what it touches of a large state, under any `cond` or `where`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxbandits as jb
from jaxbandits.backends import on_kernel
from jaxbandits.kernel import frontend
from jaxbandits.numerics.pytree import where
from tests.kernel.counting import counting, iterations
from tests.kernel.harness import assert_same, by_xla, check, compiled

ROWS, STEPS = 1000, 300


def fresh(seed):
    return jnp.zeros((ROWS, 6), "int32").at[0].set(seed), jnp.arange(ROWS) + seed, seed


def learnt(state, n):
    """It reads both the old table and the new one, after the write."""
    table, counts, total = state
    written = table.at[n % ROWS].set(table[(n + 1) % ROWS] + n)
    return written, counts.at[n % 7].add(1), total + table[n % ROWS, 0] + written[n % 5, 1]


def thrice(state, n):
    return lax.fori_loop(0, 3, lambda i, state: learnt(state, n + i), state)


def maybe(state, n):
    return lax.cond(n % 3 == 0, lambda: learnt(state, n), lambda: state)


def a_few_times(state, n):
    def step(carry):
        return carry[0] + 1, learnt(carry[1], n + carry[0])

    return lax.while_loop(lambda carry: carry[0] < n % 3, step, (0, state))[1]


def with_a_row(state, n):
    row = state[0][3]
    return lax.cond(
        n % 2 == 0, lambda: (state[0].at[n % 5].add(row + 1), *state[1:]), lambda: state
    )


def leaf_by_leaf(state, n):
    def choose(start, old, new):
        return jnp.where(n % 250 == 0, start, jnp.where(n % 3 == 0, old, new))

    return jax.tree.map(choose, fresh(n), state, learnt(state, n))


def judged_afterwards(state, n):
    table, counts, total = learnt(learnt(state, n), n + 1)
    places = jnp.stack([n % 7, n % 5, n % 7, ROWS + n % 2 - 1])  # repeated, and out of range
    counts, table = counts.at[places].add(n), lax.dynamic_update_slice(table, table[:2] + 1, (n, 0))
    return where((total + counts[n % 7]) % 3 > 0, (table, counts, total), state)


STEP = {
    "plain": learnt,
    "cond": maybe,
    "switch": lambda s, n: lax.switch(n % 3, [learnt, thrice, lambda s, n: s], s, n),
    "loop in a cond": lambda s, n: lax.cond(n % 2 == 0, thrice, maybe, s, n),
    "while": a_few_times,
    "a row as an operand": with_a_row,
    "where": lambda s, n: where(n % 3 == 0, learnt(s, n), s),
    "where by the updated state": judged_afterwards,
    "where of two updates": lambda s, n: where(n % 3 == 0, learnt(s, n), learnt(s, n + 1)),
    "where of loops": lambda s, n: where(n % 2 == 0, s, a_few_times(maybe(s, n), n)),
    "where of nothing new": lambda s, n: learnt(where(n % 2 == 0, s, (*s[:2], n)), n),
    "reset by where": lambda s, n: where(n % 250 == 0, fresh(n), learnt(s, n)),
    "reset by cond": lambda s, n: lax.cond(n % 250 == 0, lambda: fresh(n), lambda: learnt(s, n)),
    "reset, then update": lambda s, n: learnt(where(n % 250 == 0, fresh(n), s), n),
    "leaf by leaf": leaf_by_leaf,
}


@pytest.mark.parametrize("lanes", [4, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", STEP)
def test_a_step_does_not_copy_the_state(name, lanes):
    def run(seed):
        return lax.fori_loop(0, STEPS, lambda n, state: STEP[name](state, n + seed), fresh(seed))

    seeds = np.array([1, 2, 3, 50], "int32")[:lanes]
    with counting():
        found, work = iterations(compiled(run, [seeds], lanes=lanes), seeds)
    assert_same(found, by_xla(run, [seeds]))
    assert work < STEPS * ROWS / 3  # a copy of the counts alone takes ROWS


def test_a_choice_between_two_tables_reads_only_what_is_wanted():
    def run(a, b):
        def step(n, total):
            return total + jnp.where(total % 2 == 0, a, b)[n]

        return lax.fori_loop(0, STEPS, step, a[0])

    tables = np.random.default_rng(0).integers(0, 99, (2, 4, ROWS), "int32")
    with counting():
        found, work = iterations(compiled(run, tables, lanes=4), *tables)
    assert_same(found, by_xla(run, tables))
    assert work == STEPS


JUMPS = {"kind": "piecewise", "changes": 3}
WINDOW = jb.make_policy("sw-ucb", window=2000)
WRAPPED = {
    "delay": ({"delay": 3}, WINDOW),
    "batch": ({"delay": 1, "batch": 5}, WINDOW),
    "restart": ({}, jb.Restart(WINDOW, period=1500)),
    "late restart": ({"delay": 1}, jb.Restart(WINDOW, period=1500)),
    "bob": ({"delay": 1}, "bob-sw-ucb"),
    "dal": ({"drift": JUMPS}, jb.DAL(WINDOW, history=16)),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", WRAPPED)
def test_no_wrapper_copies_a_window(name):
    horizon, (world, policy) = 250_000, WRAPPED[name]
    options = {"horizon": horizon, "trials": 4, "backend": "kernel", "workers": 1}
    on_kernel.kernel.cache_clear()
    with counting():
        _, work = iterations(jb.simulate, world, policy, progress=False, **options)
    on_kernel.kernel.cache_clear()
    assert work < horizon * 500  # a window has 2,000 rows, and BOB's 1,000


@pytest.mark.slow
def test_no_bit_changes(monkeypatch):
    policy = jb.DAL(jb.Restart(jb.make_policy("sw-ucb", window=40), period=70))
    world = jb.make_environment(dim=9, delay=2, drift=JUMPS)

    def run(trial):
        played = jb.rollout(world, policy, jb.trial_key(0, trial), horizon=256, keep_state=True)
        return played.regret, played.state.inner.inner.past

    trials = np.arange(4, dtype="int32")
    arranged = compiled(run, [trials], lanes=4)(trials)
    monkeypatch.setattr(frontend, "arranged_in_place", lambda graph: graph)
    plain = compiled(run, [trials], lanes=4)(trials)
    jax.tree.map(np.testing.assert_array_equal, arranged, plain)


@pytest.mark.parametrize("lanes", [1, 8])
def test_results_that_a_round_reads_again_replace_the_state_in_one_pass(lanes):
    def function(a, b):
        def step(carry, _):
            p, q, r, total = carry
            after = 0.5 * p + q.T * r, 0.3 * (q + q.T) - p, jnp.sin(r) * q
            total += after[0].sum() + (after[2] * p).max() + after[1][2] @ after[0][:, 1]
            return (*after, total), after[0][0] + r[1]

        return lax.scan(step, (a, b, a * b, a[0, 0]), length=4)

    check(function, *np.random.default_rng(0).normal(size=(2, 8, 6, 6)), lanes=lanes, scale=10)
