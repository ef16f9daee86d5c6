"""A JAX function that reads and writes NumPy arrays in place, on the kernel or else under `jit`.

A decision is about a microsecond of arithmetic, so what counts is the cost of the call itself.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import jax
import numpy as np
from jax.extend.core import jaxpr_as_fun

from jaxbandits.backends import on_kernel
from jaxbandits.backends.program import Program
from jaxbandits.jaxprs import rewritten
from jaxbandits.kernel import target
from jaxbandits.kernel.graph import Graph
from jaxbandits.kernel.runtime import Kernel
from jaxbandits.live import forks
from jaxbandits.simulation.callbacks import portable
from jaxbandits.simulation.guards import guarded


@contextmanager
def working_in(dtype: Any) -> Iterator[None]:
    """Keep JAX's own arithmetic in this float type, and on the CPU if JAX has one."""
    device = None
    with suppress(RuntimeError):  # it has none under `JAX_PLATFORMS=cuda`
        device = jax.local_devices(backend="cpu")[0]
    is_wide = np.dtype(dtype) == np.float64
    with forks.using_xla(), jax.default_device(device), jax.enable_x64(is_wide):
        yield


class Compiled:
    """A function compiled for arrays like `inputs`. It holds no data, so agents share it."""

    def __init__(self, function: Callable[..., Any], inputs: tuple[Any, ...], dtype: Any) -> None:
        with working_in(dtype):
            program = Program.of(function, inputs, x64=np.dtype(dtype) == np.float64)
        self._dtype, self._outputs = dtype, program.outputs
        self._trace, self._host = program.trace, target.host()  # equal programs share a trace
        self._is_covered = self._host is not None and not on_kernel.obstacle(program)
        self._is_on_kernel = self._is_covered and on_kernel.is_quicker(program, (1, 1, 1))

    def new_outputs(self) -> Any:
        """Arrays for the function's results."""
        return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), self._outputs)

    def bound(self, inputs: Any, outputs: Any) -> Callable[[], None]:
        """A call that fills `outputs` from whatever `inputs` hold at the time."""
        given, results = jax.tree.leaves(inputs), jax.tree.leaves(outputs)
        if self._is_on_kernel:
            return self._kernel().bound(given, results)
        jitted = _jitted(self._trace.jaxpr)
        after_a_fork = functools.cache(lambda: self._kernel().bound(given, results))

        def call() -> None:
            if self._is_covered and forks.has_lost_xla():
                after_a_fork()()
                return
            with working_in(self._dtype):
                for result, value in zip(results, jitted(*given), strict=True):
                    result[...] = value

        return call

    def _kernel(self) -> Kernel:
        assert self._host is not None
        return _kernel(self._trace.graph, self._host)


@functools.lru_cache(256)
def _kernel(graph: Graph, host: target.Target) -> Kernel:
    """Unlike `on_kernel.kernel` it takes no lock, which a forked process might find held."""
    return Kernel(graph, [False] * len(graph.inputs), 1, host)


@functools.lru_cache(64)
def _jitted(jaxpr: Any) -> Callable[..., Any]:
    return jax.jit(guarded(rewritten(jaxpr_as_fun(jaxpr), portable), "cpu"))
