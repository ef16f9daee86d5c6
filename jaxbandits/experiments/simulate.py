"""Running an experiment."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from jaxbandits.analysis import old_tables
from jaxbandits.analysis.result import Result
from jaxbandits.backends import devices
from jaxbandits.environments.base import Environment
from jaxbandits.errors import InputError
from jaxbandits.experiments import inputs, migration, reading
from jaxbandits.experiments.policy_table import PolicyLike
from jaxbandits.numerics.settings import Setting, whole
from jaxbandits.run.execute import local_threads
from jaxbandits.run.executors import watched
from jaxbandits.run.job import Job
from jaxbandits.store.folder import Folder
from jaxbandits.store.holdings import Holdings

WorldLike = Mapping[str, Any] | Environment | type[Environment]


def simulate(
    environment: WorldLike | Sequence[WorldLike],
    policies: PolicyLike | Sequence[PolicyLike],
    *,
    horizon: int | Sequence[int] | Mapping[str, Any] | None = None,
    trials: int | None = None,
    seed: int = 0,
    dtype: str = "auto",
    backend: str = "auto",
    checkpoints: int | Mapping[str, Any] = 200,
    record: Sequence[str] = (),
    out: str | PathLike[str] | None = None,
    replace: bool = False,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> Result:
    """Run every policy, at each of its settings, in every world, on the same trials.

    The arguments up to `record` are the keys of an experiment file, with dicts for its tables. A
    list, a vector or a range in place of a number is swept.

    Args:
        environment: the `[environment]` table, an `Environment`, or a list of those for several
            worlds. `{}` is the paper's linear experiment. `arms` and `drift` may also be arrays,
            and the `path` of `data` a DataFrame.
        policies: one `[[policy]]` table or several. A bare name, a class or an instance also
            serves, alone or as a table's `name`.
        horizon: T, the number of rounds in a run. On data, the default is all the rows.
        trials: the number of independent repetitions. The default is 20, or 3 on data.
        seed: the seed of all the trials.
        dtype: "float32", "float64", or "auto" for float32 where that is precise enough.
        backend: "kernel", "xla", or "auto" for the kernel where it can run and is the quicker.
        checkpoints: the number of evenly spaced points that are kept on each regret curve, or
            `{"count": 200, "scale": "log"}` for log-spaced ones.
        record: the names of what to keep of every round, such as "action" or "estimate".
        out: a folder that keeps each finished chunk, so that a later call computes only new runs.
        replace: whether to discard the results that `out` holds.
        workers: the number of threads in this process. The default is one for each core.
        executor: a `concurrent.futures.Executor` that computes in place of those threads.
        progress: whether to report progress on standard error.

    Returns:
        A `Result`, which holds every run and makes the tables and figures.

    Raises:
        InputError: if the input is bad. This happens before any work, and names every mistake.
        OSError: if the disk is full, or the workers are lost. `out` keeps the finished chunks.

    Example:
        >>> import jaxbandits as jb
        >>> policy = {"name": "lb-weight-ucb", "gamma": [0.5, 0.99, 1]}
        >>> result = jb.simulate({}, policy, horizon=6000, progress=False)
        >>> result
        <Result of 3 configs × 20 trials>
        >>> result.best().gamma.tolist()
        [0.99]
    """
    table = {
        "environment": environment,
        "policy": policies,
        "horizon": horizon,
        "trials": trials,
        "seed": seed,
        "dtype": dtype,
        "backend": backend,
        "checkpoints": checkpoints,
        "record": [record] if isinstance(record, str) else record,
    }
    experiment = reading.from_table(table, Path())
    if (path := None if out is None else Path(out)) is not None:
        inputs.check_spared(table, Path(), path)
    with chosen_executor(workers, executor) as chosen:
        job = Job(experiment, chosen, path, progress)
        result = Result(job.run_in_memory()) if path is None else run_into(job, path, replace)
    for warning in result.analysis.warnings():
        warnings.warn(warning, stacklevel=2)
    return result


def run_into(job: Job, out: Path, replace: bool) -> Result:
    """Compute what a folder lacks, and write its results and their tables."""
    with running_into(job, Folder(out), replace) as result:
        return result


@contextmanager
def running_into(job: Job, folder: Folder, replace: bool) -> Iterator[Result]:
    """Do what `run_into` does, and keep other runs out of the folder until the block ends."""
    with folder.exclusive(job.experiment.description, replace):
        old_tables.record_unedited(folder)
        holdings = _claim(job, folder, replace)
        job.fill(holdings)
        job.gather(holdings, folder)
        result = Result(folder.open())
        folder.write_tables(result.tables())
        yield result


def run_shard(job: Job, out: Path, number: int, count: int) -> None:
    """Compute the `number`-th of `count` shares of what a folder lacks, and gather nothing."""
    job.fill(_claim(job, Folder(out), replace=False), slice(number - 1, None, count))


def _claim(job: Job, folder: Folder, replace: bool) -> Holdings:
    folder.claim(job.experiment.description, replace)
    holdings = job.holdings(folder)
    migration.carry_over(job, folder, holdings)
    return holdings


@contextmanager
def chosen_executor(workers: int | None, executor: Executor | None) -> Iterator[Executor]:
    if executor is None:
        devices.suggest_cuda()
        count = devices.default_workers() if workers is None else workers
        with local_threads(Setting("workers", whole(1, 4096)).parse(count)) as threads:
            yield threads
    elif workers is not None:
        raise InputError(
            "workers counts local threads, so it does not go with an executor or scheduler"
        )
    else:
        with watched(executor) as checked:
            yield checked
