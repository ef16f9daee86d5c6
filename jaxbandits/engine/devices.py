"""The devices of this process, and the chunks that suit them."""

import dataclasses
import functools
import itertools
import os
import threading
from typing import Any, Self

import jax
import psutil


@dataclasses.dataclass(frozen=True)
class Layout:
    """How large a chunk may be. It depends on the kind of device, never on how many there are."""

    working_bytes: int
    """For the arrays that every round touches."""
    total_bytes: int
    """For those and the output."""
    runs: int
    narrowing: int = 1
    """A small job's chunks may be this many times narrower, so that it has several to share out."""

    @classmethod
    def stored(cls, fields: dict[str, int]) -> Self:
        """Read a folder's layout, which may hold keys that no longer matter."""
        return cls(**{one.name: fields[one.name] for one in dataclasses.fields(cls)})


def layout() -> Layout:
    """On a CPU, a round of a whole chunk stays in the cache, as XLA needs and the kernel allows.
    A GPU is bound by kernel launches, and so wants all the runs that fit."""
    device = jax.local_devices()[0]
    if device.platform == "cpu":
        return Layout(3 * 2**20, total_bytes=2**27, runs=3072, narrowing=48)
    share = 1 << (memory() // 4).bit_length() - 1  # rounded, so that equal cards agree
    return Layout(working_bytes=share, total_bytes=share, runs=2**18)


def describe() -> tuple[str, Layout, int]:
    """The platform, the layout and the memory of the device. A planner asks a worker for them."""
    return jax.local_devices()[0].platform, layout(), memory()


def memory() -> int:
    """The bytes of one device."""
    limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    return int(limit or host_memory())


@functools.cache
def host_memory() -> int:
    return int(psutil.virtual_memory().total)


def default_workers() -> int:
    """One for each core that this process may use, or for each accelerator."""
    local = jax.local_devices()
    if local[0].platform != "cpu":
        return len(local)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cores or 1


_thread = threading.local()
_turn = itertools.count()


def for_this_thread() -> Any:
    """Threads take the local devices in turn, and each keeps its own."""
    if not hasattr(_thread, "device"):
        local = jax.local_devices()
        _thread.device = local[next(_turn) % len(local)]
    return _thread.device
