"""Warm worker processes. A crash, a hang or an out-of-memory kill ends one worker and costs one job."""

from __future__ import annotations

import os
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from queue import SimpleQueue

from tensorferry.worker import Lost, TimedOut, Worker, serve
from tensorferry.zoo.jobs import Job, Outcome, run_job


class JobRunner:
    """Runs jobs one after the other in a worker, which it starts when there is none."""

    def __init__(self) -> None:
        self._worker: Worker[Job, Outcome] | None = None
        self._is_closed = False

    def run(self, job: Job, timeout: float) -> Outcome:
        if self._worker is None or not self._worker.is_alive:
            threads = os.environ.get("OPENBLAS_NUM_THREADS", "1")  # the other cores have workers of their own
            self._worker = Worker(__name__, environment={"OPENBLAS_NUM_THREADS": threads})
        try:
            return self._worker.ask(job, 0 if self._is_closed else timeout)
        except TimedOut as error:
            return job.ended("timed out", f"it {error}; see --timeout", seconds=timeout)
        except Lost as error:
            return job.ended("crashed", f"its worker {error}")

    def close(self) -> None:
        self._is_closed = True
        if self._worker:
            self._worker.close()


def run_here(jobs: Sequence[Job], count: int, timeout: float) -> Generator[Outcome, None, None]:
    """The outcomes as they come, from `count` workers on this machine."""
    runners = [JobRunner() for _ in range(count)]
    idle: SimpleQueue[JobRunner] = SimpleQueue()
    for runner in runners:
        idle.put(runner)

    def run(job: Job) -> Outcome:
        runner = idle.get()
        try:
            return runner.run(job, timeout)
        finally:
            idle.put(runner)

    threads = ThreadPoolExecutor(count)
    try:
        yield from (done.result() for done in as_completed([threads.submit(run, job) for job in jobs]))
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for runner in runners:
            runner.close()
        threads.shutdown()


if __name__ == "__main__":
    serve(run_job)
