"""Saying what is going on, once a step takes long."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

Progress: TypeAlias = Callable[[str], object]
Counting: TypeAlias = Callable[[str, int, int], None]  # what is being done, and how much of how much of it is
_PATIENCE = 2  # seconds


@contextmanager
def step(doing: str, progress: Progress | None) -> Iterator[None]:
    """Tell `progress` after 2 s, and again each time that the step has taken twice as long."""
    done = threading.Event()

    def tell(progress: Progress) -> None:
        waited = 0
        while not done.wait(waited or _PATIENCE):
            waited += waited or _PATIENCE
            progress(f"{doing} ({waited} s)")

    if progress:
        threading.Thread(target=tell, args=[progress], daemon=True).start()
    try:
        yield
    finally:
        done.set()


def counting(progress: Progress | None) -> Counting:
    """Make a callback for work that can be counted. It calls `progress` at most every 2 s."""
    last = time.monotonic()

    def count(doing: str, done: int, total: int) -> None:
        nonlocal last
        if progress and time.monotonic() - last >= _PATIENCE:
            last = time.monotonic()
            progress(f"{doing} ({done:,} of {total:,})")

    return count
