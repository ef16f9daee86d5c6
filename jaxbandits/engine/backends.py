"""The seam between the engine and its two back ends, and the choice between them."""

import dataclasses
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

import jax
from numpy.typing import NDArray

from jaxbandits.engine import on_kernel, on_xla
from jaxbandits.engine.batch import Batch, Shape
from jaxbandits.engine.program import Program
from jaxbandits.errors import InputError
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
    backend: Backend
    compile_seconds: float
    run_seconds: float


def run(
    backends: Sequence[Backend],
    program: Program,
    batch: Batch[Any],
    usual: Shape,
    monitor: Monitor | None = None,
) -> Outcome:
    """Compute a batch, with code that suits the `usual` shape and serves any smaller one.

    The first of `backends` does it. If the kernel fails to compile, XLA does, if it is listed.
    """
    start, backend = time.perf_counter(), backends[0]
    try:
        executable = _COMPILERS[backend](program, batch, usual)
    except InputError:
        raise
    except Exception as error:  # a new version of JAX may give an operation a form that we lack
        if "xla" not in backends[1:]:
            raise
        warnings.warn(f"the kernel failed to compile ({error!r}), so XLA runs", stacklevel=1)
        backend, executable = "xla", on_xla.executable(program, batch, usual)
    compiled = time.perf_counter()
    tree = jax.tree.unflatten(jax.tree.structure(program.outputs), executable(batch, monitor))
    return Outcome(tree, backend, compiled - start, time.perf_counter() - compiled)
