"""The command line as a user meets it: whole processes, on all cores."""

import dataclasses
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.table import print_table

COMMAND = ("-m", "jaxbandits")
_IMPORTS = "import jax, jaxbandits.cli, jaxbandits.studies.reproduce; jax.devices()"
_LONG = """
trials = 2
horizon = {horizon}

[[policy]]
name = "lb-weight-ucb"
gamma = [0.99, 0.999]
"""


@dataclasses.dataclass(frozen=True)
class Usage:
    seconds: float
    ended: float
    """By the clock that dates files."""
    peak_bytes: int
    stderr: str


def reproduce() -> bool:
    """With an empty compilation cache, then into a new folder with the cache that this left."""
    with scratch() as folder:
        starting, columns = python(folder, "-c", _IMPORTS).seconds, []
        for out in (folder / "first", folder / "second"):
            usage = python(folder, *COMMAND, "reproduce", "--out", out)
            columns.append(_breakdown(usage, out, starting))
    first, second = columns
    rows = [[*part, f"{first[part]:.1f}", f"{second[part]:.1f}"] for part in first]
    print_table(["`jaxbandits reproduce`", "clock", "empty cache, s", "second run, s"], rows)
    return True


def help_() -> bool:
    with scratch() as folder:
        seconds = min(python(folder, *COMMAND, "--help").seconds for _ in range(3))
        log = python(folder, "-X", "importtime", *COMMAND, "--help").stderr
    modules = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    clean = not modules & {"jax", "jaxlib"}
    row = ["`jaxbandits --help`", f"{seconds:.2f}", "no" if clean else "yes"]
    print_table(["command", "seconds", "imports JAX"], [row])
    return True


def memory() -> bool:
    """The peak resident size of `jaxbandits run`, and its time with an empty compilation cache."""
    with scratch() as folder:
        table = [_memory_row("`gamma-path-length`", folder, "gamma-path-length")]
    for horizon in (10**5, 10**7):
        with scratch() as folder:
            (file := folder / "long.toml").write_text(_LONG.format(horizon=horizon))
            table.append(_memory_row(f"2 γ × 2 trials at T = {horizon:,}", folder, file))
    print_table(["`jaxbandits run`", "seconds", "peak memory, MB"], table)
    return True


def _breakdown(usage: Usage, out: Path, starting: float) -> dict[tuple[str, str], float]:
    """Seconds by part and clock. Threads overlap, so their sums are not shares of the wall time."""
    import h5netcdf

    files, compiling, running = list(out.rglob("results.nc")), 0.0, 0.0
    for file in files:
        with h5netcdf.File(file) as results:
            compiling += float(results.attrs["compile_seconds"])
            running += float(results.attrs["run_seconds"])
    after = usage.ended - max(file.stat().st_mtime for file in files)
    return {
        ("all", "wall"): usage.seconds,
        ("starting and importing, timed in another process", "wall"): starting,
        ("tracing, compiling, running and storing", "wall"): usage.seconds - starting - after,
        ("… compiling, or reading the cache", "summed over threads"): compiling,
        ("… running", "summed over threads"): running,
        ("after the results: timing each policy alone, drawing, exiting", "wall"): after,
    }


def _memory_row(name: str, folder: Path, experiment: str | Path) -> list[str]:
    try:
        usage = python(folder, *COMMAND, "run", experiment, "--out", folder / "out")
    except ChildProcessError as error:  # running out of memory is a result too
        print(error, file=sys.stderr)
        return [name, "the command failed", ""]
    return [name, f"{usage.seconds:.0f}", f"{usage.peak_bytes / 1e6:,.0f}"]


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def python(cache: Path, *arguments: str | Path) -> Usage:
    environment = os.environ | {"XDG_CACHE_HOME": str(cache)}
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    environment.pop("JAXBANDITS_CACHE_DIR", None)
    command, start = [sys.executable, *map(str, arguments)], time.perf_counter()
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as child:
        stderr = child.stderr.read()
        _, status, usage = os.wait4(child.pid, 0)  # `getrusage` for this child alone
    if code := os.waitstatus_to_exitcode(status):
        raise ChildProcessError(f"{' '.join(command)} exited with {code}:\n{stderr}")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Usage(time.perf_counter() - start, time.time(), peak_bytes, stderr)
