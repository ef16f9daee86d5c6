"""The code that a GPU would run, with its stages, its layout of memory and its launches."""

import dataclasses
from concurrent.futures import CancelledError

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jaxbandits.jaxprs import PROGRESS
from jaxbandits.kernel import launches, stages
from jaxbandits.kernel.launches import ThreadKernel
from jaxbandits.kernel.nvptx import Card
from jaxbandits.kernel.runtime import Monitor
from jaxbandits.kernel.threads import Scope
from tests.kernel.emulator import Emulator
from tests.kernel.harness import assert_same, graph_of

GROUPS, RUNS, STEPS = 3, 45, 7
SCOPES = Scope.ALL, Scope.GROUP, Scope.THREAD
_rng = np.random.default_rng(0)
ARGUMENTS = [
    _rng.normal(size=(1, 1, 300)).astype("float32"),
    np.arange(GROUPS, dtype="int32").reshape(-1, 1),
    _rng.uniform(size=(GROUPS, RUNS, 2)).astype("float32"),
]


def sample(table, seed, own):
    """Shared draws and a shared walk, and large states of two widths that are each run's own."""
    key = jax.random.key(seed)
    directions = jax.random.normal(key, (20, 2))

    def step(number, carry):
        walk, total, flags, waiting = carry
        draws = jax.random.uniform(jax.random.fold_in(key, number), (5,))
        with jax.named_scope(PROGRESS):
            total = lax.scan(lambda x, u: (0.9 * x[::-1] + u * table + walk, None), total, draws)[0]
        flags = jnp.roll(flags, 1) ^ jnp.tile(total > (directions @ own).max(), 4)
        return walk + draws.sum(), total, flags, walk + flags.sum() * waiting / 1200

    start = jnp.float32(0), own[0] * table, jnp.zeros(1200, bool), jnp.float32(1)
    walk, total, flags, waiting = lax.fori_loop(0, STEPS, step, start)
    return {"walk": walk, "sum": total + own[1], "flags": flags, "late": waiting, "given": own}


def compiled(function=sample, room=2**20, card=Emulator):
    graph, structure = graph_of(function, *(one[0, 0] for one in ARGUMENTS))
    kernel = ThreadKernel(graph, SCOPES, room, card("sm_80"))

    def call(monitor=None):
        return structure.unflatten(kernel(ARGUMENTS, GROUPS, RUNS, jax.devices()[0], monitor))

    return kernel, call


def by_xla(function):
    table, seeds, own = ARGUMENTS
    by_run = jax.vmap(function, (None, None, 0))
    return jax.jit(jax.vmap(by_run, (None, 0, 0)))(table[0, 0], seeds[:, 0], own)


def test_the_results_are_xlas_however_the_loop_is_cut():
    def run(call):
        before, monitor = Emulator.launches, Monitor()
        results = call(monitor)
        assert monitor.steps == 5 * STEPS
        return results, (Emulator.launches - before) // 2

    _, call = compiled()
    (first, timed), (again, warm), (cramped, many) = run(call), run(call), run(compiled(room=1)[1])
    assert_same(first, by_xla(sample), scale=100)
    assert timed > 1
    assert (warm, many) == (1, STEPS)
    for other in (again, cramped):
        jax.tree.map(np.testing.assert_array_equal, first, other)


@pytest.mark.parametrize(
    "function",
    [
        lambda table, seed, own: (table[seed] * own, jnp.zeros(0), jnp.float32(3), seed),
        lambda table, seed, own: own + 1,
        lambda table, seed, own: table.sum() + seed,
    ],
    ids=["no loop", "nothing shared", "nothing of its own"],
)
def test_a_program_that_lacks_a_part(function):
    assert_same(compiled(function)[1](), by_xla(function), scale=100)


def test_the_draws_are_made_once_for_each_group():
    graph, _ = graph_of(sample, *(one[0, 0] for one in ARGUMENTS))
    cut = stages.cut(graph, [False, False, True], room=3 * (5 + 1) * 4)
    shared, own = ({op.name for op in one.graph.walk()} for one in (cut.shared, cut.own))
    assert {"random_bits", "erf_inv"} <= shared - own
    assert (cut.length, cut.capacity, len(cut.shared.saved), len(cut.own.saved)) == (STEPS, 3, 2, 3)


def test_a_reduction_inside_the_rounds_is_made_once_for_each_group():
    def function(table, seed, own):
        def step(number, total):
            def play(total, u):
                means = table * (u + seed)
                return total + means.max() - means[jnp.int32(total) % 300] * own[0], total

            with jax.named_scope(PROGRESS):
                total, history = lax.scan(play, total, jnp.arange(5.0) - number, reverse=True)
            return total + history[1]

        return lax.fori_loop(0, STEPS, step, own[1])

    kernel, call = compiled(function, room=50)
    shared, own = kernel._stages.shared, kernel._stages.own
    assert "reduce_max" in {op.name for op in shared.graph.walk()}
    assert "reduce_max" not in {op.name for op in own.graph.walk()}
    assert_same(call(), by_xla(function), scale=100)


@pytest.mark.parametrize("dim", [3, 12])
def test_a_matrix_that_only_the_loop_reads_is_saved_whole_between_launches(dim):
    def function(table, seed, own):
        def play(carry, _):
            matrix, total = carry
            return (0.5 * matrix.T + own[0], total + matrix[0].sum()), None

        def step(number, carry):
            with jax.named_scope(PROGRESS):
                return lax.scan(play, carry, length=2)[0]

        return lax.fori_loop(0, STEPS, step, (table[: dim**2].reshape(dim, dim), own[1]))[1]

    assert_same(compiled(function)[1](), by_xla(function), scale=100)


def test_no_two_threads_write_the_same_byte():
    overlaps = []

    @dataclasses.dataclass(frozen=True)
    class Watching(Emulator):
        def run_threads(self, code, numbers, inputs, sizes):
            def alone(number, poison):
                outputs = Emulator.run_threads(self, code, [number], inputs, sizes, poison)
                return np.concatenate(outputs) != poison

            writers = sum((alone(n, 0) | alone(n, 255)).astype(int) for n in range(40))
            overlaps.append(writers.max())
            return super().run_threads(code, numbers, inputs, sizes)

    kernel, call = compiled(card=Watching)
    call()
    assert kernel.modules[1].outputs[-1][0].size > 2000, "the scratch array is not in use"
    assert set(overlaps) == {1}


def test_a_monitor_stops_it_between_launches(monkeypatch):
    monitor = Monitor()
    monkeypatch.setattr(launches, "_SECONDS", 0)
    monkeypatch.setattr(monitor, "report", lambda steps: steps < 10 or monitor.stop())
    before = Emulator.launches
    with pytest.raises(CancelledError):
        compiled()[1](monitor)
    assert Emulator.launches - before == 2 * 2


def test_the_ptx_stands_alone():
    for text in compiled(card=Card)[0].code:
        assert ".visible .entry runs(" in text
        assert ".extern" not in text
