"""Results on stdout."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Protocol

import click

from tensorferry.text import printable


class Result(Protocol):
    def lines(self) -> Iterable[str]: ...


def show(result: Result, as_json: bool) -> None:
    if as_json:
        from tensorferry.records import json_text

        click.echo(json_text(result))
    else:
        click.echo("\n".join(map(printable, result.lines())))
