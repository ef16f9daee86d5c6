"""What an H100 would be given. These need CUDA's compilers but no card: `make test-cuda`."""

import dataclasses
import re

import jax
import numpy as np
import pytest

from benchmarks import cuda_kernel
from benchmarks.work import LINEAR as SWEEP
from jaxbandits.backends import on_card, on_xla
from jaxbandits.kernel import elementwise
from jaxbandits.kernel.launches import ThreadKernel
from jaxbandits.kernel.nvptx import Card
from jaxbandits.kernel.threads import Scope
from tests import reference
from tests.cuda import h100
from tests.kernel.harness import graph_of
from tests.policies.cover import cover
from tests.policies.harness import LINEAR
from tests.worlds import WORLDS

pytestmark = pytest.mark.cuda

GAMMAS = {"gamma": 1 - np.geomspace(0.1, 1e-3, 64)}
LOGISTIC = {"reward": "bernoulli"}
H100 = Card("sm_80")


def on_an_h100(world, policy, options=on_xla.IN_GRAPHS, **top):
    program, batch, usual = h100.first_chunk(world, policy, **top)
    with jax.enable_x64(program.x64):
        function = on_xla.mapped(program, batch.axes, usual, "gpu")
        return h100.compiled(function, on_xla.arguments(batch, usual), options)


def waits(text, steps):
    """The loops and branches whose tests the host would have to read.

    XLA's listing does not say which loops have a count. Those that do come first in each nest.
    """
    bodies = dict(re.findall(r"(?ms)^(?:ENTRY )?%([\w.\-]+) \(.*?\{\n(.*?)^\}", text))
    entry = re.search(r"(?m)^ENTRY %([\w.\-]+)", text)[1]

    def counted(name):
        loops = [line for line in bodies[name].splitlines() if " while(" in line]
        inner = [re.search(r"body=%([\w.\-]+)", x)[1] for x in loops if "known_trip_count" in x]
        return len(inner) + sum(map(counted, inner))

    on_the_host = [s for s in steps if all(o.kind != "CommandBuffer" for o in s.enclosing)]
    return max(sum(s.kind in ("While", "Conditional") for s in on_the_host) - counted(entry), 0)


def library_calls(text, steps):
    own = {"CommandBuffer", "While", "Conditional", "CustomKernel", "Kernel", "Copy", "Memzero"}
    own |= {"DynamicSliceFusion", "Memset32BitValue", "Sequential", "AsyncStart", "AsyncDone"}
    return {step.kind for step in steps} - own | set(re.findall(r'call_target="(.*?)"', text))


@pytest.mark.parametrize("name", cover(reference.POLICIES))
def test_the_papers_policies_neither_wait_for_the_host_nor_call_a_library(name):
    compiled = on_an_h100({} if name in LINEAR else LOGISTIC, name)
    assert (waits(*compiled), library_calls(*compiled)) == (0, set())


def test_a_horizon_without_a_divisor_has_static_counts_too():
    assert waits(*on_an_h100({}, "oful", options={}, horizon=6007, checkpoints=77)) == 0


def test_a_wait_and_a_library_call_would_be_noticed():
    assert waits(*on_an_h100(LOGISTIC, "glb-weight-ucb", options={})) == 3
    text, steps = on_an_h100({"dim": 20}, {"name": "lb-weight-ucb"} | GAMMAS)
    assert any("cusolver" in name for name in library_calls(text, steps))
    products = [x for x in text.splitlines() if re.search(r" dot\(|__cublas.*(gemm|matmul)", x)]
    assert products
    assert all("highest,highest" in x.lower().replace('"', "") for x in products)


def test_a_linear_round_takes_few_launches():
    text, steps = on_an_h100({}, {"name": "lb-weight-ucb"} | GAMMAS)
    rounds = 6000 // np.prod([int(n) for n in re.findall(r'trip_count":\{"n":"(\d+)"', text)])
    loops = [step for step in steps if step.kind == "While"]
    launches = [s for s in steps if s.kind in ("CustomKernel", "Copy") and loops[-1] in s.enclosing]
    assert 3 <= len(launches) / rounds < 5


def kernel_of(world, policy, **top):
    program, batch, usual = h100.first_chunk(world, policy, **top)
    return on_card.kernel(program, batch, usual, H100), batch


@pytest.mark.parametrize("name", cover())
def test_ptxas_accepts_every_part(name):
    for dtype in ("float32", "float64"):
        for ptx in kernel_of(LOGISTIC, name, dtype=dtype)[0].code:
            assert h100.assembled(ptx)["registers"] > 0


@pytest.mark.filterwarnings("ignore::jaxbandits.DataWarning")
@pytest.mark.parametrize("name", WORLDS)
def test_ptxas_accepts_every_world(name):
    for ptx in kernel_of(WORLDS[name], {"name": "d-lin-ts"} | GAMMAS, horizon=40)[0].code:
        assert ".extern" not in ptx
        assert h100.assembled(ptx)["registers"] > 0


@pytest.mark.parametrize("architecture", ["sm_60", "sm_80"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_function_of_the_c_library_is_found(architecture, dtype, float64):
    def function(x):
        binary = {"atan2", "nextafter", "pow", "rem", "max"}
        names = {*elementwise._FROM_LIBRARY, *binary, "erf_inv", "round", "floor"}
        return [getattr(jax.lax, name)(*[x, 2 * x][: 1 + (name in binary)]) for name in names]

    graph = graph_of(function, np.ones(9, dtype))[0]
    ptx = ThreadKernel(graph, [Scope.THREAD], 1, Card(architecture)).code[1]
    assert ".extern" not in ptx
    assert h100.assembled(ptx)["registers"] > 0


@pytest.mark.parametrize("name", ["lb-weight-ucb", "glb-weight-ucb", "scb-weight-ucb"])
def test_a_threads_state_is_small(name):
    kernel, _ = kernel_of({} if name in LINEAR else LOGISTIC, {"name": name} | GAMMAS)
    for ptx in kernel.code:
        report = h100.assembled(ptx)
        assert (report["spills"], report["stack"] < 2000) == (0, True)
    assert "threefry" in kernel.modules[0].text
    assert "threefry" not in kernel.modules[1].text


@pytest.mark.parametrize(("dim", "arms"), [(2, 50), (5, 5), (10, 10), (10, 100)])
def test_a_linear_runs_matrices_stay_in_registers(dim, arms):
    world = {"dim": dim, "arms": {"count": arms}}
    own = kernel_of(world, {"name": "lb-weight-ucb"} | GAMMAS)[0].code[1]
    report = h100.assembled(own)
    assert (report["spills"], report["stack"], ".local" in own) == (0, 0, False)


def test_the_benchmarks_own_kernel_compiles_and_is_launched():
    work = dataclasses.replace(SWEEP, dim=10)
    assert h100.assembled(cuda_kernel.ptx(work))["stack"] == 0
    text, _ = h100.compiled(cuda_kernel.regrets(work), [np.uint32(0)])
    assert text.count("__gpu$xla.gpu.ptx") == 1


def test_xla_takes_the_launch():
    kernel, _ = kernel_of({}, {"name": "lb-weight-ucb"} | GAMMAS)
    given = [np.zeros((1, 1, *one.shape), one.dtype) for one in kernel._graph.inputs]
    saved = [np.zeros(size, np.uint8) for size in kernel.saved_sizes(100, 64)]
    arguments = kernel.orders(100, 64, 0, 1), kernel.laid_out(given, 100, 64), saved
    text, steps = h100.compiled(lambda *arrays: kernel.advance(100, 64, *arrays), arguments)
    assert [step.kind for step in steps] == ["CustomKernel"] * 2
    calls = [line for line in text.splitlines() if " custom-call(" in line]
    for call, ptx in zip(calls, kernel.code, strict=True):
        results, operands = re.match(r".*? = (.*?) custom-call\((.*?)\)", call).groups()
        assert results.count("u8[") + operands.count("%") == len(
            set(re.findall(r"runs_param_\d+", ptx))
        )
