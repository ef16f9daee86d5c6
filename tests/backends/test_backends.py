"""The two back ends make the same decisions, and the right one is chosen."""

import pickle
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxbandits as jb
from jaxbandits.backends import dispatch, on_kernel, program
from jaxbandits.experiments import reading
from jaxbandits.kernel.runtime import Kernel
from jaxbandits.plan import cutting
from jaxbandits.plan.grids import find_grids
from tests.helpers import CPU, environ, final, python, simulate
from tests.own import Always, Greedy, Textbook
from tests.policies.cover import cases, cover
from tests.worlds import WORLDS


def assert_back_ends_agree(world, policy, **options):
    options = {"horizon": 40, "trials": 5, "dtype": "float64"} | options
    record = ["action", "observed_reward", "arm_features"]
    with warnings.catch_warnings(action="ignore", category=jb.DataWarning):
        ours, theirs = (
            simulate(world, policy, record=record, backend=name, **options).data
            for name in ("kernel", "xla")
        )
    assert (set(ours.backend.values), set(theirs.backend.values)) == ({"kernel"}, {"xla"})
    assert_array_equal(ours.action, theirs.action)
    for name in ("regret", "reward_mean", *record[1:]):  # draws are made in float32
        assert_allclose(ours[name], theirs[name], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", cases(cover(), quick=["bob-sw-ucb", "restart-ucb"]))
def test_every_part_decides_alike_on_both(name):
    assert_back_ends_agree({"reward": "bernoulli", "arms": {"count": 9}}, name)


@pytest.mark.parametrize("name", cases(WORLDS, quick=["jumps", "logged"]))
def test_every_world_plays_alike_on_both(name):
    assert_back_ends_agree(WORLDS[name], {"name": "lb-weight-ucb", "gamma": [0.8, 0.9, 0.99]})


@pytest.mark.slow
def test_a_textbook_policy_decides_alike_on_both():
    assert_back_ends_agree({"dim": 3}, Textbook)


def test_a_runs_bits_do_not_depend_on_what_runs_beside_it():
    def regrets(lengths, gammas, trials):
        world, policy = {"drift": {"path_length": lengths}}, {"name": "d-lin-ucb", "gamma": gammas}
        return final(simulate(world, policy, horizon=400, trials=trials))[0, 0]

    many = [0.9, *np.linspace(0.91, 0.99, 32)]
    assert regrets(2, many, 1) == regrets(2, 0.9, 19) == regrets([2, 3, 4], 0.9, 1)


class Spectral(Greedy):
    def update(self, state, index, x, reward):
        return state + reward * jnp.abs(jnp.fft.rfft(x))


def test_auto_says_once_why_it_takes_xla():
    policies = [{"name": Spectral, "epsilon": [0, 1]}, Greedy]
    with pytest.warns(UserWarning, match="Spectral will run on XLA.*`fft`") as caught:
        summary = simulate({}, policies, horizon=[3, 4], trials=2).summary()
    assert len(caught) == 1
    assert summary.backend.tolist() == ["xla"] * 4 + ["kernel"] * 2


def test_the_kernel_refuses_by_naming_the_operation(tmp_path):
    with pytest.raises(jb.InputError, match=r"cannot run Spectral.*`fft`"):
        simulate({}, Spectral, horizon=3, backend="kernel", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
    with pytest.raises(jb.InputError, match="backend = 'llvm'"):
        simulate({}, Greedy, horizon=3, backend="llvm")


def test_only_auto_outlives_a_fault_in_the_compiler(monkeypatch):
    def kernel(graph, *rest):
        if any(op.params.get("counted") for op in graph.walk()):  # a run, not its constants
            raise TypeError("a new parameter")
        return Kernel(graph, *rest)

    monkeypatch.setattr(on_kernel, "Kernel", kernel)
    on_kernel.kernel.cache_clear()
    monkeypatch.setattr(dispatch, "_failures", {})
    with pytest.warns(UserWarning, match="kernel failed.*a new parameter"):
        assert simulate({}, Always, horizon=3, trials=1).summary().backend[0] == "xla"
    with pytest.raises(TypeError, match="a new parameter"):
        simulate({}, Always, horizon=3, trials=1, backend="kernel")


def test_a_sweep_that_begins_with_a_whole_number_keeps_its_fractions():
    class Reporting(Always):
        weight: object = 0

        def select(self, state, arms, available, key):
            return 0, state, jb.Info(score=self.weight)

    with jax.disable_jit():  # which must not reach the trace
        result = simulate({}, {"name": Reporting, "weight": [0, 0.5]}, horizon=3, record="score")
    assert result.data.score[:, 0, 0].values.tolist() == [0, 0.5]


def test_auto_leaves_a_few_large_matrices_to_lapack():
    def chosen(trials):
        table = {"environment": {"dim": 200}, "policy": "oful", "horizon": 9, "trials": trials}
        one = reading.from_table(table, Path())
        task = cutting.cut(one, find_grids(one), cutting.LAYOUT, CPU)[0]
        return task.chunk.routes[0].backend

    assert (chosen(1), chosen(16)) == ("xla", "kernel")


def test_the_axis_that_shares_the_most_work_fills_the_lanes():
    table = {"environment": {}, "policy": "oful", "horizon": 6000}
    graph = find_grids(reading.from_table(table, Path()))[0].recipe.program.trace.graph
    shapes = [(32, 20, 64), (64, 20, 1), (1, 100, 1), (1, 4, 2)]
    assert [on_kernel.arrange(graph, one, 8).axes for one in shapes] == [(2,), (0,), (1,), (1, 2)]
    assert on_kernel.arrange(graph, (1, 1, 1), 8).width == 1


@pytest.mark.parametrize(("dim", "lanes"), [(2, 32), (50, 8)])
def test_a_vector_spans_several_registers_only_if_the_state_is_small(dim, lanes):
    table = {"environment": {"dim": dim}, "policy": "oful", "horizon": 6000}
    graph = find_grids(reading.from_table(table, Path()))[0].recipe.program.trace.graph
    assert on_kernel.arrange(graph, (1, 20, 64), 8).width == lanes


@pytest.mark.parametrize("calls_back", [False, True])
@pytest.mark.filterwarnings("ignore:.*will run on XLA")
def test_a_changed_closure_is_seen_without_any_folder(calls_back):
    choice = {}

    class Mine(Always):
        def select(self, state, arms, available, key):
            arm = np.int32(choice["arm"])
            return jax.pure_callback(lambda: arm, arm) if calls_back else arm, state, jb.Info()

    for choice["arm"] in (0, 1):
        data = simulate({}, Mine, horizon=3, trials=1, record="action").data
        assert (data.action == choice["arm"]).all()


SCALE = [2.0]


def scaled(x):
    return SCALE[0] * x


def test_a_worker_that_traces_another_program_refuses(monkeypatch):
    sent = pickle.dumps(program.Program.of(scaled, (np.float32(1),), x64=False))
    program._trace_of.cache_clear()
    assert len(pickle.loads(sent).trace.graph.ops) == 1
    program._trace_of.cache_clear()
    monkeypatch.setattr(sys.modules[__name__], "SCALE", [3.0])
    with pytest.raises(jb.InputError, match="traced another program"):
        pickle.loads(sent).trace  # noqa: B018


def test_progress_moves_within_a_chunk_and_ctrl_c_ends_it():
    """The run would take days, and Python waits for its worker threads before it exits."""
    code = """
import signal, jaxbandits
from jaxbandits.run import progress
progress._SECONDS_IN_A_LOG = 0
signal.signal(signal.SIGINT, signal.default_int_handler)
jaxbandits.simulate({"arms": {"count": 100_000}}, "oful", horizon=10**8, trials=1)
"""
    child = subprocess.Popen(
        [sys.executable, "-c", code], env=environ(), stderr=subprocess.PIPE, text=True
    )
    try:
        assert any("left" in line and "?" not in line for line in child.stderr)
        child.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in child.communicate(timeout=60)[1]
    finally:
        child.kill()


@pytest.mark.slow
def test_a_second_process_compiles_only_what_is_damaged(tmp_path):
    code = """
import jaxbandits as jb
from jaxbandits.kernel.target import Target
compiled, compile_ = [], Target.compile
Target.compile = lambda *arguments: compiled.append(1) or compile_(*arguments)
result = jb.simulate({}, "oful", horizon=20, progress=False)
print(len(compiled), result.data.regret.values.sum().item().hex())
"""

    def run():
        return python(code, JAX_COMPILATION_CACHE_DIR=str(tmp_path)).split()

    count, regret = run()
    assert (count, run()) == ("2", ["0", regret])
    file = next((tmp_path / "kernels").iterdir())
    file.write_bytes(file.read_bytes()[:-9])
    assert [run(), run()] == [["1", regret], ["0", regret]]


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["auto", "xla"])
def test_large_matrices_on_every_core_do_not_hang(backend):
    call = f"simulate({{'dim': 50}}, 'lb-weight-ucb', horizon=300, trials=100, backend={backend!r})"
    code = f"from jaxbandits import simulate; print({call}.summary().nonfinite[0])"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=600)
    assert done.stdout == b"0\n"
