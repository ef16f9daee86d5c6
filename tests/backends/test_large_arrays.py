"""An array that a world or a policy holds is not copied many times. Bytes are counted."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.experiments import reading
from jaxbandits.kernel import codegen
from jaxbandits.kernel.ir import Processor
from jaxbandits.plan import chunk
from jaxbandits.run.job import Job
from tests.helpers import python, simulate


def closing_over(table):
    class Reader(jb.Policy):
        """Plays the arms that the table lists."""

        def init(self, problem, key):
            return jnp.int32(0)

        def select(self, state, arms, available, key):
            return jnp.asarray(table)[state].astype(jnp.int32), state + 1, jb.Info()

        def update(self, state, index, x, reward):
            return state

    return Reader


def tasks(environment, policy, **options):
    table = {"environment": environment, "policy": policy, "horizon": 5} | options
    with ThreadPoolExecutor(1) as threads:
        return Job(reading.from_table(table, Path()), threads, None).tasks()


def test_a_policys_array_is_read_where_it_lies_and_as_it_was():
    def actions(**options):
        result = simulate({}, policy, horizon=5, trials=3, record="action", **options)
        return result.data.action.values[0].tolist()

    table = np.random.default_rng(0).integers(3, size=4_000_000).astype(np.float32)
    policy, first = closing_over(table), table[:5].tolist()
    agent = jb.Agent(policy, dim=2)
    tracemalloc.start()
    try:
        assert actions() == [first] * 3
        assert tracemalloc.get_traced_memory()[1] < 1.5 * table.nbytes
    finally:
        tracemalloc.stop()
    graph = tasks({}, policy)[0].chunk.recipe.program.trace.graph
    assert len(codegen.generate(graph, [False] * len(graph.inputs), 1, Processor()).text) < 200_000

    assert agent.select(np.eye(3, 2)) == first[0]
    table[:5] = (table[:5] + 1) % 3
    assert agent.select(np.eye(3, 2)) == first[0]
    assert actions() == [table[:5].tolist()] * 3
    table[:5] = first
    assert actions() == actions(backend="xla") == [first] * 3


@pytest.mark.parametrize("size", [8, 40_000])
def test_xla_does_not_read_the_changed_array_of_an_earlier_equal_program(size):
    def actions(table, trials):
        options = {"horizon": 5, "trials": trials, "backend": "xla", "workers": 1}
        result = simulate({}, closing_over(table), record="action", **options)
        return set(result.data.action.values.flat)

    table = np.zeros(size, np.float32)
    assert actions(table, trials=1) == {0}
    table[:] = 1
    assert actions(np.zeros_like(table), trials=3) == {0}


def test_chunks_share_a_path_and_send_it_once():
    path = np.random.default_rng(0).random((200_000, 2))
    one, other, *_ = tasks({"drift": path}, "uniform", horizon=len(path), trials=256)
    sent = pickle.dumps(one.chunk)
    assert path.nbytes < len(sent) < 1.1 * path.nbytes

    batches = [chunk.prepare(own)[2] for own in (one.chunk, other.chunk, pickle.loads(sent))]
    mine, theirs, remote = (max(batch.leaves, key=np.size) for batch in batches)
    assert mine is theirs
    np.testing.assert_array_equal(mine[0, 0, 0], path.astype(np.float32))
    np.testing.assert_array_equal(remote, mine)


@pytest.mark.slow
def test_the_peak_memory_of_a_world_that_closes_over_an_array():
    code = """
import resource, sys, jax, jax.numpy as jnp, numpy as np, jaxbandits as jb
def growth(rows):
    items = np.random.default_rng(0).random((rows, 2), np.float32)
    class Sampled(jb.Arms):
        norm_bound = 2.0
        def draw(self, key, dim, dtype):
            return jnp.asarray(items)[jax.random.randint(key, (self.count,), 0, rows)].astype(dtype)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    jb.simulate({"arms": {"kind": Sampled, "fresh": True}}, "uniform", horizon=9, workers=1)
    grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    return grown * (1 if sys.platform == "darwin" else 1024) / items.nbytes
growth(10)
print(growth(10_000_000))
"""
    assert float(python(code)) < 2.5
