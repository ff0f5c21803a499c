"""The same jobs on a Dask cluster. Its workers must see the models and the results' folder under the same paths."""

from __future__ import annotations

import logging
import pickle
import threading
import time
from collections.abc import Generator, Sequence
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

from tensorferry.errors import BadInput
from tensorferry.zoo.jobs import Job, Outcome
from tensorferry.zoo.journal import Receipt
from tensorferry.zoo.workers import JobRunner

if TYPE_CHECKING:
    from distributed import Client, Future

_POLL = 1  # seconds without an outcome, after which the scheduler is asked whether it has workers
_runners: dict[int, JobRunner] = {}  # by thread of the Dask worker


def run_apart(job: Job, timeout: float) -> Outcome:
    """Run a job in a child process, so that it can be stopped and its crash does not end the Dask worker."""
    if not job.folder.is_dir() or not job.source.parent.is_dir():
        return job.ended("crashed", "a Dask worker does not share the folders of the models and of the results")
    receipt = Receipt(job.folder, job.model, job.target)
    if not (outcome := receipt.read()):  # Dask runs a job again if its worker is lost before the result is fetched
        outcome = _runners.setdefault(threading.get_ident(), JobRunner()).run(job, timeout)
        receipt.write(outcome)
    return outcome


class _Deferred:
    """Unpickling it runs the job. So the scheduler sees only `pickle.loads` and bytes, and needs no tensorferry."""

    def __init__(self, job: Job, timeout: float) -> None:
        self.arguments = job, timeout

    def __reduce__(self) -> tuple[object, ...]:
        return run_apart, self.arguments


def run_on_cluster(jobs: Sequence[Job], address: str, timeout: float) -> Generator[Outcome, None, None]:
    """The outcomes as they come. Once the cluster has had no worker for `timeout` seconds, the rest time out."""
    with _connected(address) as client:
        done: SimpleQueue[Future] = SimpleQueue()
        tasks = [pickle.dumps(_Deferred(job, timeout)) for job in jobs]
        waiting = dict(zip(client.map(pickle.loads, tasks, pure=False), jobs))
        for future in waiting:
            future.add_done_callback(done.put)
        while waiting and (future := _next_done(done, client, timeout)):
            yield _outcome(future, waiting.pop(future))
            future.release()  # or Dask would do it again when the worker that holds its result is lost
        for job in waiting.values():
            yield job.ended("timed out", f"the cluster had no workers for {timeout:g} s; see --timeout")


def _connected(address: str) -> Client:
    try:
        from distributed import Client
    except ImportError:
        raise BadInput("--scheduler needs Dask", "install tensorferry with its extra `cluster`") from None
    try:
        return Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BadInput(f"cannot reach a Dask scheduler at {address!r}: {error}") from error


def _next_done(done: SimpleQueue[Future], client: Client, timeout: float) -> Future | None:
    deadline = None
    while deadline is None or time.monotonic() < deadline:
        try:
            return done.get(timeout=_POLL)
        except Empty:
            if _has_workers(client):
                deadline = None
            elif deadline is None:
                logging.getLogger("tensorferry").warning(f"the cluster has no workers; waiting {timeout:g} s for one")
                deadline = time.monotonic() + timeout
    return None


def _has_workers(client: Client) -> bool:
    try:
        return bool(client.nthreads())
    except OSError:  # the scheduler itself is gone
        return False


def _outcome(future: Future, job: Job) -> Outcome:
    """The receipt is read first, since the worker that holds the result may be gone by now."""
    try:
        outcome: Outcome = Receipt(job.folder, job.model, job.target).read() or future.result()
    except Exception as error:  # Dask has tried other workers by now
        return job.ended("crashed", f"the cluster lost this job: {type(error).__name__}: {error}")
    return outcome
