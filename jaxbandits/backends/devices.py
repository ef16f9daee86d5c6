"""JAX's devices in this process, and how the worker threads share them."""

import dataclasses
import os
import threading
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib.util import find_spec
from typing import Any

import jax

from jaxbandits.backends import host
from jaxbandits.kernel.nvptx import Card

# JAX would take three quarters of a card at once, and leave too little for a second process. It
# reads this when it first meets a device, which in a worker may be while a chunk is unpickled.
if not os.environ.keys() & {"XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION"}:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@dataclasses.dataclass(frozen=True)
class Machine:
    """What a planner needs to know of a worker."""

    platform: str
    """JAX's name for it, except that NVIDIA's GPUs are "cuda"."""
    memory: int
    """The bytes of one device."""
    devices: int = 1
    cores: int = 1


def describe() -> Machine:
    device = jax.local_devices()[0]
    limit = (device.memory_stats() or {}).get("bytes_limit")
    platform = "cuda" if Card.of(device) else device.platform
    return Machine(platform, int(limit or host.memory()), jax.local_device_count(), host.cores())


def default_workers() -> int:
    """Return a worker for each core, or for each device if those are more.

    With a GPU, the workers that are not using it compile, gather results, and run small jobs.
    """
    return max(host.cores(), jax.local_device_count())


def suggest_cuda() -> None:
    """Say what to install, if there is a card that JAX could use and has no plugin for."""
    if not host.has_nvidia_card():
        return
    is_chosen = jax.config.values["jax_platforms"] or os.environ.get("CUDA_VISIBLE_DEVICES") == ""
    if not (is_chosen or any(find_spec(f"jax_cuda{version}_plugin") for version in (12, 13))):
        warnings.warn(
            'to use this machine\'s NVIDIA GPU: pip install "jax[cuda13]" (or "jax[cuda12]", for a '
            "driver before 580 or a card before Turing)",
            stacklevel=1,
        )


def is_out_of_memory(error: Exception | str) -> bool:
    """XLA's own allocator says it in the first way, and CUDA's driver in the second."""
    return any(words in str(error) for words in ("RESOURCE_EXHAUSTED", "ERROR_OUT_OF_MEMORY"))


_lock = threading.Lock()
_users = Counter[Any]()
_turns: dict[Any, threading.Lock] = defaultdict(threading.Lock)


@contextmanager
def least_busy() -> Iterator[Any]:
    """The local device that the fewest threads are using or waiting for."""
    with _lock:
        device = min(jax.local_devices(), key=_users.__getitem__)
        _users[device] += 1
    try:
        yield device
    finally:
        with _lock:
            _users[device] -= 1


def turn(device: Any) -> AbstractContextManager[Any]:
    """An accelerator computes one chunk at a time, since each is sized to fill it."""
    with _lock:
        return nullcontext() if device.platform == "cpu" else _turns[device]
