"""The seam between the engine and its two back ends, and the choice between them."""

import dataclasses
import time
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import jax
from numpy.typing import NDArray

from jaxbandits.engine import on_kernel, on_xla
from jaxbandits.engine.batch import Batch, Shape
from jaxbandits.engine.program import Program
from jaxbandits.kernel.runtime import Monitor

Backend: TypeAlias = Literal["kernel", "xla"]
Executable: TypeAlias = Callable[[Batch[Any], Monitor | None], list[NDArray[Any]]]
"""Computes a batch. It returns the leaves of the program's result, with all three axes in full."""

_COMPILERS: dict[Backend, Callable[[Program, Batch[Any], Shape], Executable]] = {
    "kernel": on_kernel.executable,
    "xla": on_xla.executable,
}


@dataclasses.dataclass(frozen=True)
class Outcome:
    tree: Any
    """The program's result. Its leaves begin with the batch's three axes."""
    compile_seconds: float
    run_seconds: float


def run(
    backend: Backend,
    program: Program,
    batch: Batch[Any],
    usual: Shape,
    monitor: Monitor | None = None,
) -> Outcome:
    """Compute a batch, with code that suits the `usual` shape and serves any smaller one."""
    start = time.perf_counter()
    executable = _COMPILERS[backend](program, batch, usual)
    compiled = time.perf_counter()
    tree = jax.tree.unflatten(jax.tree.structure(program.outputs), executable(batch, monitor))
    return Outcome(tree, compiled - start, time.perf_counter() - compiled)
