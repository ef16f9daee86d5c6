"""A JAX function that reads and writes NumPy arrays in place, on the kernel or else under `jit`.

A decision is about a microsecond of arithmetic, so what counts is the cost of the call itself.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import jax
import numpy as np
from jax.extend.core import jaxpr_as_fun

from jaxbandits.engine import on_kernel
from jaxbandits.engine.program import Program
from jaxbandits.kernel import target
from jaxbandits.kernel.runtime import Kernel


@contextmanager
def working_in(dtype: Any) -> Iterator[None]:
    """Keep JAX's own arithmetic in this float type, and on the CPU if JAX has one."""
    device = None
    with suppress(RuntimeError):  # it has none under `JAX_PLATFORMS=cuda`
        device = jax.local_devices(backend="cpu")[0]
    with jax.default_device(device), jax.enable_x64(np.dtype(dtype) == np.float64):
        yield


class Compiled:
    """`function`, for pytrees of arrays like `inputs`. It holds no data, so agents share it."""

    def __init__(self, function: Callable[..., Any], inputs: tuple[Any, ...], dtype: Any) -> None:
        self._dtype, self._kernel = dtype, None
        with working_in(dtype):
            program = Program.of(function, inputs, x64=np.dtype(dtype) == np.float64)
        self._outputs, graph, host = program.outputs, program.trace.graph, target.host()
        if host and not on_kernel.obstacle(program) and on_kernel.is_quicker(program, (1, 1, 1)):
            self._kernel = Kernel(graph, [False] * len(graph.inputs), 1, host)
        else:
            self._jitted = jax.jit(jaxpr_as_fun(program.trace.jaxpr))

    def new_outputs(self) -> Any:
        """Arrays for the function's results."""
        return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), self._outputs)

    def bound(self, inputs: Any, outputs: Any) -> Callable[[], None]:
        """A call that fills `outputs` from whatever `inputs` hold at the time."""
        given, results = jax.tree.leaves(inputs), jax.tree.leaves(outputs)
        if self._kernel is not None:
            return self._kernel.bound(given, results)

        def call() -> None:
            with working_in(self._dtype):
                for result, value in zip(results, self._jitted(*given), strict=True):
                    result[...] = value

        return call
