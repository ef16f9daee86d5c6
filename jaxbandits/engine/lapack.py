"""Keeping XLA's calls to LAPACK from deadlocking on a CPU.

jaxlib splits a large batch of matrices among the threads of XLA's pool, and waits for them on a
thread of that same pool. Once every thread is waiting, none is left to do the work. A small batch
is never split, so each large one is turned into a loop over small ones.
"""

import functools
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import jax
from jax import lax
from threadpoolctl import threadpool_limits

from jaxbandits.simulation.rewriting import rewritten

_ROUTINES = {
    *("cholesky", "triangular_solve", "lu", "geqrf", "geqp3", "householder_product", "ormqr"),
    *("eig", "eigh", "svd", "schur", "hessenberg", "tridiagonal", "tridiagonal_solve"),
}
_WORK_PER_CALL = 4096
"""The most n³ in one call. jaxlib starts to split at about 200,000 floating-point operations."""

_lock, _limits, _workers_inside = threading.Lock(), ExitStack(), 0


def in_small_batches(function: Callable[..., Any]) -> Callable[..., Any]:
    """The same function of arrays, without any large batch in a call to LAPACK."""
    return rewritten(function, _as_a_loop)


@contextmanager
def single_threaded() -> Iterator[None]:
    """Keep BLAS to one thread, since each core has a worker of its own.

    The limit holds for the whole process, so it is lifted only when the last worker has left.
    """
    global _workers_inside
    import scipy.linalg  # noqa: F401 (jaxlib calls SciPy's BLAS, which must be loaded to be limited)

    with _lock:
        if _workers_inside == 0:
            _limits.enter_context(threadpool_limits(1, user_api="blas"))
        _workers_inside += 1
    try:
        yield
    finally:
        with _lock:
            _workers_inside -= 1
            if _workers_inside == 0:
                _limits.close()


def _as_a_loop(equation: Any) -> Callable[..., Any] | None:
    if equation.primitive.name not in _ROUTINES:
        return None
    operands = [variable.aval for variable in equation.invars]
    batch = max((operand.shape for operand in operands), key=len)[:-2]
    sizes = [size for operand in operands for size in operand.shape[len(batch) :]]
    count, step = math.prod(batch), max(_WORK_PER_CALL // max(*sizes, 1) ** 3, 1)

    def looped(*arrays: jax.Array) -> Any:
        routine = functools.partial(equation.primitive.bind, **equation.params)
        flat = [array.reshape(count, *array.shape[len(batch) :]) for array in arrays]
        outputs = lax.map(lambda matrices: routine(*matrices), flat, batch_size=step)
        return jax.tree.map(lambda array: array.reshape(*batch, *array.shape[1:]), outputs)

    return looped if count > step else None
