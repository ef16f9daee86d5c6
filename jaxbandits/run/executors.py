"""A user's executor or cluster, and how the loss of its workers becomes one clear error."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, InvalidStateError
from contextlib import closing, contextmanager, suppress
from typing import Any

from jaxbandits.errors import InputError, WorkersLostError

_SECONDS_BETWEEN_LOOKS = 1.0
_SECONDS_WITHOUT_WORKERS = 30
"""Time enough for Dask to restart a worker."""
_SECONDS_WITHOUT_ANSWER = 60
_SCHEDULER_LOST = "the Dask scheduler was lost"


@contextmanager
def dask_cluster(address: str) -> Iterator[Executor]:
    """Connect the command line to a scheduler."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "--scheduler needs Dask: install the package with its `dask` extra"
        ) from None
    for name in ("distributed", "distributed.client", "tornado.application", "asyncio"):
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)  # they log a loss as tracebacks
    try:
        client = Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler {address}: no Dask scheduler answers ({error})") from None
    try:
        if not client.nthreads():
            print(f"Waiting for a worker to join {address}", file=sys.stderr, flush=True)
        yield client.get_executor()
    finally:
        with suppress(OSError, CancelledError):  # a lost scheduler does not answer
            client.close(timeout=2)


@contextmanager
def watched(executor: object) -> Iterator[Executor]:
    """Check a user's executor, and raise `WorkersLostError` if it loses its workers."""
    if not isinstance(executor, Executor):
        raise InputError(
            f"executor = {executor!r} must be a concurrent.futures.Executor. "
            "For Dask, pass client.get_executor()"
        )
    context = getattr(executor, "_mp_context", None)
    if context is not None and context.get_start_method() == "fork":
        raise InputError(
            "executor forks its workers, which deadlocks JAX. Make it with "
            'mp_context=multiprocessing.get_context("spawn")'
        )
    dask = sys.modules.get("distributed.cfexecutor")
    try:
        if dask is not None and isinstance(executor, dask.ClientExecutor):
            with closing(_Cluster(executor)) as cluster:
                yield cluster
        else:
            yield executor
    except WorkersLostError:
        raise
    except BrokenExecutor as error:
        raise WorkersLostError(
            "a worker of the executor died. It may have been killed for lack of memory"
        ) from error
    except CancelledError as error:
        raise WorkersLostError("the executor cancelled a chunk, or was shut down") from error


class _Cluster(Executor):
    """Dask's executor, but its futures fail when the scheduler or the last worker is lost.

    Dask's own would be cancelled, or would wait for ever.
    """

    def __init__(self, executor: Any) -> None:
        self._executor, self._client = executor, executor._client
        self._pending = set[Future[Any]]()
        self._closed = threading.Event()
        self._has_had_workers = False
        threading.Thread(target=self._watch, name="jaxbandits-dask", daemon=True).start()

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        try:  # to name a pure call, Dask would read every field of a traced policy, and fail
            theirs = self._executor.submit(function, *args, pure=False, **kwargs)
        except Exception as error:
            if self._client.status == "running":
                raise
            raise WorkersLostError(_SCHEDULER_LOST) from error
        ours = Future[Any]()
        self._pending.add(ours)
        ours.add_done_callback(self._pending.discard)
        ours.add_done_callback(lambda _: theirs.cancel())
        theirs.add_done_callback(lambda _: self._pass_on(theirs, ours))
        return ours

    def close(self) -> None:
        self._closed.set()

    def _pass_on(self, theirs: Future[Any], ours: Future[Any]) -> None:
        from distributed import KilledWorker

        with suppress(InvalidStateError):  # ours was cancelled, or has failed already
            if theirs.cancelled():
                ours.set_exception(WorkersLostError(f"{_SCHEDULER_LOST}, or cancelled a chunk"))
            elif isinstance(error := theirs.exception(), KilledWorker):
                message = "each Dask worker that took one chunk died. They may lack memory"
                ours.set_exception(WorkersLostError(message))
            elif error is not None:
                ours.set_exception(error)
            else:
                self._has_had_workers = True
                ours.set_result(theirs.result())

    def _watch(self) -> None:
        # A cluster that scales by itself may be without workers for as long as its queue takes.
        is_adaptive = getattr(self._client.cluster, "_adaptive", None) is not None
        last_seen = time.monotonic()
        while not self._closed.wait(_SECONDS_BETWEEN_LOOKS):
            workers = self._workers()
            self._has_had_workers |= bool(workers)
            if workers is None:
                self._fail(_SCHEDULER_LOST)
            elif workers or is_adaptive or not self._has_had_workers:
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > _SECONDS_WITHOUT_WORKERS:
                self._fail(
                    f"every Dask worker was lost, and none joined in {_SECONDS_WITHOUT_WORKERS} "
                    "seconds"
                )

    def _workers(self) -> int | None:
        """How many there are, or None if the scheduler does not answer."""
        if self._client.status == "running":
            with suppress(Exception):  # a client that is closing raises almost any type
                return len(self._client.nthreads(callback_timeout=_SECONDS_WITHOUT_ANSWER))
        return None

    def _fail(self, message: str) -> None:
        for future in self._pending.copy():
            with suppress(InvalidStateError):
                future.set_exception(WorkersLostError(message))
