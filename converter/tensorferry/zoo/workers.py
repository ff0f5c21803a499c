"""Warm worker processes. A crash, a hang or an out-of-memory kill ends one worker and costs one job."""

from __future__ import annotations

import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from queue import SimpleQueue

from tensorferry.zoo.jobs import Job, Outcome, run_job


class Worker:
    """Runs jobs one after the other in a process of its own, which it starts when there is none."""

    def __init__(self) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self.closed = False

    def run(self, job: Job, timeout: float) -> Outcome:
        if self.process is None or self.process.poll() is not None:
            command = [sys.executable, "-P", "-c", f"import {__name__} as workers; workers.serve()"]
            threads = {"OPENBLAS_NUM_THREADS": "1"}  # the other cores have workers of their own
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=threads | os.environ, start_new_session=True
            )
        process, deadline = self.process, time.monotonic() + timeout
        assert process.stdin and process.stdout
        alarm = threading.Timer(0 if self.closed else timeout, process.kill)
        alarm.start()
        try:
            pickle.dump(job, process.stdin)
            process.stdin.flush()
            outcome: Outcome = pickle.load(process.stdout)
            return outcome
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            process.kill()
            code = process.wait()
            if time.monotonic() >= deadline:
                return job.ended("timed out", f"it was stopped after {timeout:g} s; see --timeout", seconds=timeout)
            return job.ended("crashed", _cause_of_death(code))
        finally:
            alarm.cancel()

    def close(self) -> None:
        self.closed = True
        if self.process:
            self.process.kill()
            with suppress(OSError), self.process:  # closes the pipes and waits
                pass


def _cause_of_death(code: int) -> str:
    if code == -signal.SIGKILL:
        return "its worker was killed, most likely for lack of memory"
    return f"its worker died: {signal.strsignal(-code)}" if code < 0 else f"its worker ended with exit code {code}"


def run_here(jobs: Sequence[Job], count: int, timeout: float) -> Generator[Outcome, None, None]:
    """The outcomes as they come, from `count` workers on this machine."""
    workers = [Worker() for _ in range(count)]
    idle: SimpleQueue[Worker] = SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def run(job: Job) -> Outcome:
        worker = idle.get()
        try:
            return worker.run(job, timeout)
        finally:
            idle.put(worker)

    threads = ThreadPoolExecutor(count)
    try:
        yield from (done.result() for done in as_completed([threads.submit(run, job) for job in jobs]))
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.close()
        threads.shutdown()


def serve() -> None:
    """The worker's side. Its input ends when the parent does, however that goes, and then it stops even mid-job."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a plugin may print
    asked: SimpleQueue[Job] = SimpleQueue()

    def listen() -> None:
        try:
            while True:
                asked.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    gc.disable()
    while True:
        pickle.dump(run_job(asked.get()), answers)
        answers.flush()
        gc.collect(0)  # with the collector off, all that the job made is in the youngest generation
