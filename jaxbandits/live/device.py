"""Where an agent computes: on the CPU, in the caller's own thread.

A decision is about a microsecond of arithmetic. Handing it to another thread, as JAX does by
default, costs up to a hundred times that, and so would a trip to a GPU.
"""

import functools
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import jax
import numpy as np

_IN_SEQUENCE = {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}
"""Under this schedule XLA runs a program's kernels one after another, without its thread pool."""


@contextmanager
def working_in(dtype: Any) -> Iterator[None]:
    """For tracing, and for the arithmetic that is done once."""
    with jax.default_device(_shared_cpu()), jax.enable_x64(np.dtype(dtype) == np.float64):
        yield


def inline() -> tuple[Any, dict[str, Any]]:
    """The device and the compiler's options for the steps. JAX's switch for synchronous dispatch is
    global, so agents have a client of their own, or else the shared one: slower, but as right."""
    return (_own_cpu(), _IN_SEQUENCE) if _own_cpu() else (_shared_cpu(), {})


@functools.cache
def _own_cpu() -> Any:
    with suppress(ImportError, AttributeError, TypeError, ValueError, RuntimeError):
        from jaxlib.xla_client import make_cpu_client

        client: Any = make_cpu_client(asynchronous=False)
        device = client.local_devices()[0]
        probe = jax.device_put(np.uint32(0), device)
        jax.jit(lambda x: x + 1, compiler_options=_IN_SEQUENCE)(probe)
        return device
    return None


def _shared_cpu() -> Any:
    """Under `JAX_PLATFORMS=cuda`, JAX has no CPU of its own, so the agents' client serves."""
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        return _own_cpu() or jax.local_devices()[0]
