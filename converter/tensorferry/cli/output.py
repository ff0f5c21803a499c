"""Results on stdout, and progress on stderr."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Protocol

import click

from tensorferry.text import printable


class Result(Protocol):
    def lines(self) -> Iterable[str]: ...


def tell(progress: str) -> None:
    click.echo(printable(f"still {progress}"), err=True)


def show(result: Result, as_json: bool, lines: Iterable[str] | None = None) -> None:
    if as_json:
        from tensorferry.records import json_text

        click.echo(json_text(result))
    else:
        click.echo("\n".join(map(printable, result.lines() if lines is None else lines)))
