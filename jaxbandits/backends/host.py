"""What this process may use of its machine, which in a container or a Slurm job is not all."""

import functools
import math
import os
import platform
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from jaxbandits.kernel import cache

_ROOT = Path("/")


def cores() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(filter(None, [usable or 1, _slurm_cores(), *_quotas()]))


@functools.cache
def _quotas() -> list[int]:
    """The cores that each of this process's groups allows."""
    quotas = []
    for group in _control_groups("cpu"):
        files = group / "cpu.max", group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us"
        if len(quota_and_period := _numbers(*files)) == 2:
            quotas.append(math.ceil(quota_and_period[0] / quota_and_period[1]))
    return quotas


@functools.cache
def memory() -> int:
    """Return the bytes of memory that this process may use."""
    megabytes = _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * _slurm_cores()
    limits = [int(psutil.virtual_memory().total), megabytes * 2**20]
    for group in _control_groups("memory"):
        limits += _numbers(group / "memory.max", group / "memory.limit_in_bytes")
    return min(filter(None, limits))


def has_nvidia_card() -> bool:
    """Whether the driver's file is there, on Linux or in Windows' subsystem for it."""
    return any((_ROOT / name).exists() for name in ("dev/nvidiactl", "usr/lib/wsl/lib/nvidia-smi"))


def cache_folder() -> Path | None:
    """Each host has its own, since a cluster's nodes may share a home but not a processor."""
    return cache.folder(platform.node() or "host")


def _slurm_cores() -> int:
    return _slurm("CPUS_PER_TASK") or _slurm("CPUS_ON_NODE")


def _slurm(name: str) -> int:
    """Zero if there is no such limit."""
    return int(os.environ.get(f"SLURM_{name}") or 0)


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders of this process's group and of those above it, in both versions of cgroups.

    Slurm limits a group far from the root. A container sees its own group as the root.
    """
    with suppress(OSError):
        for line in (_ROOT / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                own = Path(path.lstrip("/"))
                mount = _ROOT / "sys/fs/cgroup" / (controllers and controller)
                yield from (mount / group for group in (own, *own.parents))


def _numbers(*files: Path) -> list[int]:
    """Read the numbers in the files that exist. A group without a limit has "max" or -1 in its
    place."""
    words = [word for file in files if file.is_file() for word in file.read_text().split()]
    return [int(word) for word in words if word.isdigit()]
