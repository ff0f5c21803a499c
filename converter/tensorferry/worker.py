"""A worker process on a pipe. A crash, a hang or a lack of memory there ends the worker, and not its caller.

Requests and replies are pickled straight into the pipe, so a large array is streamed and never copied whole.
"""

from __future__ import annotations

import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from queue import SimpleQueue
from typing import Generic, TypeVar

Request = TypeVar("Request")
Reply = TypeVar("Reply")
_KILLED = -9  # the exit code of a process that the system has ended, which it does when memory runs out


class Lost(Exception):
    """The worker has ended without a reply. The message says how, as in "crashed (Segmentation fault)"."""


class TimedOut(Lost):
    """The worker was ended because its reply took too long."""


class Worker(Generic[Request, Reply]):
    """A process that answers requests one after the other. It ends with its parent, even in the middle of one.

    `module` is run in it, and must call `serve`. With `quiet`, what the worker prints is dropped.
    """

    def __init__(self, module: str, *, environment: Mapping[str, str] = {}, quiet: bool = False) -> None:
        self._lock = threading.Lock()
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL if quiet else None,
            env={**os.environ, **environment},
            start_new_session=True,  # so that the programs that it starts can be ended with it
        )

    @property
    def is_alive(self) -> bool:
        return self.process.poll() is None

    def tell(self, request: Request) -> None:
        """Hand over a request whose reply does not matter. If it ends the worker, the next `ask` says so."""
        with self._lock, suppress(OSError, ValueError):
            self._send(request, wants_reply=False)

    def ask(self, request: Request, seconds: float) -> Reply:
        """Wait for the reply, or raise `Lost`."""
        assert self.process.stdout
        expired = threading.Event()

        def expire() -> None:
            expired.set()
            self.kill()

        alarm = threading.Timer(min(seconds, threading.TIMEOUT_MAX), expire)
        with self._lock:
            try:
                alarm.start()
                self._send(request, wants_reply=True)
                reply: Reply = pickle.load(self.process.stdout)
                return reply
            except (EOFError, OSError, ValueError, pickle.UnpicklingError):
                code = self.close()
                raise TimedOut(f"was stopped after {seconds:g} s") if expired.is_set() else Lost(_end(code)) from None
            except BaseException:  # the reply would be taken for that of the next request
                self.close()
                raise
            finally:
                alarm.cancel()

    def _send(self, request: Request, wants_reply: bool) -> None:
        assert self.process.stdin
        pickle.dump((request, wants_reply), self.process.stdin, pickle.HIGHEST_PROTOCOL)
        self.process.stdin.flush()

    def kill(self) -> None:
        """End the process. Any thread may do so, also while another waits for a reply."""
        if self.process.returncode is None:
            _kill_group(self.process.pid)
            self.process.terminate()  # where there are no groups

    def close(self) -> int:
        """End the process, free its pipes, and give its exit code."""
        self.kill()
        with suppress(OSError), self.process:
            pass
        return self.process.wait()


def _kill_group(leader: int) -> None:
    """Windows has no process groups. A program that the worker has started there is left to finish by itself."""
    if hasattr(os, "killpg"):
        with suppress(OSError):
            os.killpg(leader, -_KILLED)


def _end(code: int) -> str:
    if code == _KILLED:
        return "was killed, most likely for lack of memory"
    return f"crashed ({signal.strsignal(-code)})" if code < 0 else f"ended with exit code {code}"


def serve(answer: Callable[[Request], object]) -> None:
    """The worker's side. Its input ends when the parent does, however that goes, and then it stops at once."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # runtimes and plugins print
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent
    requests: SimpleQueue[tuple[Request, bool]] = SimpleQueue()

    def listen() -> None:
        try:
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        finally:
            _kill_group(os.getpid())
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    gc.disable()
    while True:
        request, wants_reply = requests.get()
        reply = answer(request)
        if wants_reply:
            pickle.dump(reply, replies, pickle.HIGHEST_PROTOCOL)
            replies.flush()
        del request, reply
        gc.collect(0)  # with the collector off, all that the request has made is in the youngest generation
