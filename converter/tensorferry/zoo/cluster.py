"""The same jobs on a Dask cluster. Its workers must see the models and the results' folder under the same paths."""

from __future__ import annotations

import threading
from collections.abc import Generator, Sequence

from tensorferry.errors import BadInput
from tensorferry.zoo.jobs import Job, Outcome
from tensorferry.zoo.workers import JobRunner

_workers: dict[int, JobRunner] = {}  # by thread of the Dask worker


def run_apart(job: Job, timeout: float) -> Outcome:
    """A job runs in a process of ours, so that it can be stopped, and its crash takes no Dask worker along."""
    if not job.folder.is_dir() or not job.source.parent.is_dir():
        return job.ended("crashed", "a Dask worker does not share the folders of the models and of the results")
    return _workers.setdefault(threading.get_ident(), JobRunner()).run(job, timeout)


def run_on_cluster(jobs: Sequence[Job], address: str, timeout: float) -> Generator[Outcome, None, None]:
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise BadInput("--scheduler needs Dask", "install tensorferry with its extra `cluster`") from None
    try:
        client = Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BadInput(f"cannot reach a Dask scheduler at {address!r}: {error}") from error
    with client:
        futures = {client.submit(_Task(job, timeout), pure=False): job for job in jobs}
        for future in as_completed(futures, loop=client.loop):
            try:
                yield future.result()
            except Exception as error:  # Dask has tried other workers by now
                yield futures[future].ended("crashed", f"the cluster lost this job: {error}")


class _Task:
    """Dask would take a tuple argument apart, looking for tasks in it."""

    def __init__(self, job: Job, timeout: float) -> None:
        self.job, self.timeout = job, timeout

    def __call__(self) -> Outcome:
        return run_apart(self.job, self.timeout)
