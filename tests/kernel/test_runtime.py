import dataclasses
import threading
import time
from concurrent.futures import CancelledError, ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jaxbandits.jaxprs import PROGRESS
from jaxbandits.kernel import cache, codegen, target
from jaxbandits.kernel.ir import Processor
from jaxbandits.kernel.runtime import Kernel, Monitor
from tests.kernel.harness import assert_same, by_xla, compiled, graph_of

X = np.random.default_rng(0).normal(size=(11, 6, 3)).astype("float32")


def sample(x):
    """A little of everything that depends on the processor."""

    def step(gram, key):
        noise = jax.random.normal(key, (len(x),))
        scores = jnp.linalg.norm(x @ jnp.linalg.cholesky(gram), axis=1) + jnp.exp(noise)
        best = scores.argmax()
        return 0.9 * gram + jnp.outer(x[best], x[best]), x.at[best].set(0).max()

    return lax.scan(step, jnp.eye(3), jax.random.split(jax.random.key(0), 20))


def test_a_runs_bits_do_not_depend_on_the_lanes():
    first, *others = (compiled(sample, [X], lanes=lanes)(X) for lanes in (1, 4, 32))
    assert_same(first, by_xla(sample, [X]), scale=10)
    for other in others:
        jax.tree.map(np.testing.assert_array_equal, first, other)


@pytest.mark.skipif(target.host().vector_bytes < 32, reason="needs a processor with AVX2")
@pytest.mark.parametrize("cpu", ["haswell", "x86-64"])
def test_code_for_an_older_processor_agrees(cpu):
    older = dataclasses.replace(target.host(), cpu=cpu, features="")
    assert_same(compiled(sample, [X], on=older)(X), by_xla(sample, [X]), scale=10)


@pytest.mark.parametrize(
    ("triple", "cpu", "magic"),
    [
        ("aarch64-unknown-linux-gnu", "neoverse-n1", b"\x7fELF"),
        ("arm64-apple-darwin", "apple-m1", b"\xcf\xfa\xed\xfe"),
        ("x86_64-unknown-linux-gnu", "skylake-avx512", b"\x7fELF"),
    ],
)
def test_it_compiles_for_other_processors(triple, cpu, magic):
    module = codegen.generate(graph_of(sample, X[0])[0], [True], 16, Processor())
    assert target.Target(triple, cpu).compile(module.text).startswith(magic)


def test_spilled_vectors_do_not_straddle_cache_lines():
    def function(x):
        start = [x + n for n in range(40)]  # more than the registers hold
        return sum(lax.fori_loop(0, 99, lambda _, y: [y[n] * y[n - 1] for n in range(40)], start))

    module = codegen.generate(graph_of(function, np.float32(1))[0], [True], 32, Processor())
    code = target.Target("x86_64-unknown-linux-gnu", "skylake-avx512").compile(module.text)
    assert bytes.fromhex("48 83 e4 c0") in code  # and $-64, %rsp


def test_large_arrays_come_from_the_heap():
    def function(x):
        return lax.fori_loop(0, 3, lambda i, big: big[::-1] + x, jnp.zeros(2_000_000)).max()

    x, found = np.arange(8, dtype="float32"), []
    kernel, usual = compiled(function, [x]), threading.stack_size(2**18)
    try:
        (thread := threading.Thread(target=lambda: found.append(kernel(x)))).start()
    finally:
        threading.stack_size(usual)
    thread.join()
    assert (found[0] == 3 * x).all()


def test_an_update_in_a_loop_is_made_in_place():
    def function(x):
        return lax.fori_loop(0, 9, lambda i, big: big.at[i].set(x + big[i - 1]), jnp.zeros(1000))

    module = codegen.generate(graph_of(function, np.float32(1))[0], [True], 8, Processor())
    assert module.heap_bytes == 1000 * 8 * 4


def test_a_monitor_sees_progress_and_stops_an_endless_loop():
    def function(x):
        with jax.named_scope(PROGRESS):
            return lax.while_loop(lambda x: x > 0, lambda x: x + 1, x)

    x, monitor = np.ones(3, "float32"), Monitor()
    with ThreadPoolExecutor(1) as thread:
        future = thread.submit(compiled(function, [x]), x, monitor=monitor)
        while monitor.steps < 1000 and not future.done():
            time.sleep(0.001)
        monitor.stop()
        assert isinstance(future.exception(), CancelledError)
    assert monitor.steps >= 1000


def test_subnormal_numbers_are_zero_inside_a_kernel_only():
    tiny = np.full(1, 1e-30, "float32")
    assert compiled(lambda x: x * 1e-10, [tiny])(tiny) == 0
    assert tiny * np.float32(1e-10) > 0


@pytest.mark.parametrize("wrong", [X[None, :, :5], X[None].astype(float), X[None, :3], X[0, 0, 0]])
def test_an_argument_of_another_shape_or_type_is_refused(wrong):
    kernel = Kernel(graph_of(jnp.sum, X[0])[0], [True], 4, target.host())
    with pytest.raises(TypeError, match=r"takes float32\[1, 11, 6, 3\]"):
        kernel([np.asarray(wrong)], 1, 11)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: lax.cond(x[0, 0] > 0, jax.scipy.special.i0e, jnp.abs, x), "bessel_i0e"),
        (lambda x: x.astype("bfloat16").sum(), "of bfloat16"),
        (lambda x: jax.debug.print("{}", x), "debug_"),
        (lambda x: lax.bitcast_convert_type(x, "uint8"), "bitcast"),
    ],
)
def test_what_is_missing_is_named(function, cause):
    assert cause in codegen.unsupported(graph_of(function, X[0])[0])


class Counting(target.Target):
    def compile(self, text):
        COMPILED.append(self.cpu)
        return f"code for {self.cpu}: {text}".encode()


COMPILED = []


def test_the_cache_heals_and_keeps_processors_apart(tmp_path):
    def compilations(cpu, folder=tmp_path):
        COMPILED.clear()
        assert cache.machine_code("x", Counting("", cpu), folder) == f"code for {cpu}: x".encode()
        return len(COMPILED)

    assert [compilations("a"), compilations("a")] == [1, 0]
    (file,) = tmp_path.iterdir()
    assert compilations("b") == 1
    (other,), whole = set(tmp_path.iterdir()) - {file}, file.read_bytes()
    for damaged in (whole[:-3], b"", whole[:-1] + b"y", other.read_bytes()):
        file.write_bytes(damaged)
        assert [compilations("a"), compilations("a")] == [1, 0]
    assert compilations("a", file / "cannot be made") == 1
