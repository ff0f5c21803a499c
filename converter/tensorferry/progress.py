"""Saying what is going on, once a step takes long."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

Progress: TypeAlias = Callable[[str], object]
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
