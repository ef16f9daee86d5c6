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

import numpy as np

from benchmarks.table import print_table

_COMMAND = ("-m", "jaxbandits")
_IMPORTS = "import jax, jaxbandits.cli, jaxbandits.experiments.reproduce; jax.devices()"
_LONG = """
trials = 2
horizon = {horizon}

[[policy]]
name = "lb-weight-ucb"
gamma = [0.99, 0.999]
"""
_LABELLED = """
trials = 1

[environment]
data = { kind = "labelled", path = "rows.csv", label = "label", time = "time" }

[[policy]]
name = "lb-weight-ucb"
gamma = [0.999, 0.9999, 0.99999, 1]
"""


@dataclasses.dataclass(frozen=True)
class _Usage:
    seconds: float
    ended: float
    """By the clock that dates files."""
    peak_bytes: int
    stderr: str


def reproduce() -> bool:
    """With an empty compilation cache, then into a new folder with the cache that this left."""
    with _scratch() as folder:
        starting, columns = _python(folder, "-c", _IMPORTS).seconds, []
        for out in (folder / "first", folder / "second"):
            usage = _python(folder, *_COMMAND, "reproduce", "--out", out)
            columns.append(_breakdown(usage, out, starting))
    first, second = columns
    rows = [[*part, f"{first[part]:.1f}", f"{second[part]:.1f}"] for part in first]
    print_table(["`jaxbandits reproduce`", "clock", "empty cache, s", "second run, s"], rows)
    return True


def help_() -> bool:
    with _scratch() as folder:
        seconds = min(_python(folder, *_COMMAND, "--help").seconds for _ in range(3))
        log = _python(folder, "-X", "importtime", *_COMMAND, "--help").stderr
    modules = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    clean = not modules & {"jax", "jaxlib"}
    row = ["`jaxbandits --help`", f"{seconds:.2f}", "no" if clean else "yes"]
    print_table(["command", "seconds", "imports JAX"], [row])
    return True


def memory(rows: int = 1_000_000) -> bool:
    """The peak resident size of `jaxbandits run`, and its time with an empty compilation cache."""
    with _scratch() as folder:
        table = [_memory_row("`gamma-path-length`", folder, "gamma-path-length")]
    for horizon in (10**5, 10**7):
        with _scratch() as folder:
            (file := folder / "long.toml").write_text(_LONG.format(horizon=horizon))
            table.append(_memory_row(f"2 γ × 2 trials at T = {horizon:,}", folder, file))
    with _scratch() as folder:
        _write_rows(folder / "rows.csv", rows)
        (file := folder / "labelled.toml").write_text(_LABELLED)
        name = f"4 γ on a CSV of {rows:,} rows, 20 features and 3 classes"
        table.append(_memory_row(name, folder, file))
    print_table(["`jaxbandits run`", "seconds", "peak memory, MB"], table)
    return True


def _breakdown(usage: _Usage, out: Path, starting: float) -> dict[tuple[str, str], float]:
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
        usage = _python(folder, *_COMMAND, "run", experiment, "--out", folder / "out")
    except ChildProcessError as error:  # running out of memory is a result too
        print(error, file=sys.stderr)
        return [name, "the command failed", ""]
    return [name, f"{usage.seconds:.0f}", f"{usage.peak_bytes / 1e6:,.0f}"]


def _write_rows(path: Path, count: int, features: int = 20, block: int = 10_000) -> None:
    """Three classes whose weights drift. In blocks, since a child's peak starts at its parent's."""
    rng = np.random.default_rng(0)
    early, late = rng.normal(size=(2, features, 3))
    with path.open("w") as file:
        print("time", *(f"x{i}" for i in range(features)), "label", sep=",", file=file)
        for start in range(0, count, block):
            times = np.arange(start, min(start + block, count))
            x = rng.normal(size=(len(times), features))
            scores = x @ (early + start / count * (late - early))
            labels = np.argmax(scores + rng.gumbel(size=scores.shape), axis=1)
            np.savetxt(file, np.c_[times, x, labels], ["%d", *["%.4f"] * features, "%d"], ",")


@contextmanager
def _scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def _python(cache: Path, *arguments: str | Path) -> _Usage:
    environment = os.environ | {"XDG_CACHE_HOME": str(cache)}
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    command, start = [sys.executable, *map(str, arguments)], time.perf_counter()
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as child:
        stderr = child.stderr.read()
        _, status, usage = os.wait4(child.pid, 0)  # `getrusage` for this child alone
    if code := os.waitstatus_to_exitcode(status):
        raise ChildProcessError(f"{' '.join(command)} exited with {code}:\n{stderr}")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return _Usage(time.perf_counter() - start, time.time(), peak_bytes, stderr)
