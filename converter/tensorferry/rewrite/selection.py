"""Which passes and patterns the user has turned off or on."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_disabled: ContextVar[frozenset[str]] = ContextVar("disabled", default=frozenset())
_enabled: ContextVar[frozenset[str]] = ContextVar("enabled", default=frozenset())

disabled_names = _disabled.get
enabled_names = _enabled.get


@contextmanager
def selected(*, disable: Iterable[str] = (), enable: Iterable[str] = ()) -> Iterator[None]:
    off, on = _disabled.set(frozenset(disable)), _enabled.set(frozenset(enable))
    try:
        yield
    finally:
        _disabled.reset(off)
        _enabled.reset(on)
