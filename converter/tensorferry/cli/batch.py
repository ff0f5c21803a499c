from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

import click

import tensorferry
from tensorferry.cli import options as shared
from tensorferry.cli.output import show
from tensorferry.text import printable


@click.command(cls=shared.WithTargetOptions)
@click.argument("folders", metavar="DIR...", nargs=-1, required=True)
@click.option("-o", "output", required=True, metavar="DIR", help="Where the converted models and the reports go.")
@shared.names_option("--to", metavar="TARGET,...", help=f"Any of {shared.TARGET_NAMES}.  [default: tosa]")
@click.option("--settings", metavar="FILE.toml", help="Options for single models.")
@click.option("-j", "--jobs", type=click.IntRange(1), help="Models at a time.  [default: all cores]")
@click.option(
    "--timeout", type=click.FloatRange(0, min_open=True), default=600, show_default=True, help="Seconds for each."
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, whose workers share the folders.")
@shared.toolkit_options
@shared.verify_option
@shared.runtime_option
@shared.tolerance_options
@shared.seed_option
@shared.trust_option
@shared.json_option
def batch(to: list[str], as_json: bool, **options: Any) -> None:
    """Convert and check every model under some folders.

    Run again, it redoes only what has changed.
    """
    gc.enable()
    with _progress() as progress:
        zoo = tensorferry.batch(to=to or "tosa", progress=progress, **options)
    show(zoo, as_json)
    sys.exit(zoo.exit_code)


@contextmanager
def _progress() -> Iterator[Callable[[Any, int], object]]:
    """A bar on a terminal, and a line for each job in a log."""
    if not sys.stderr.isatty():
        done = count(1)
        yield lambda each, total: click.echo(
            f"[{next(done)}/{total}] {each.status} {printable(each.model)} ({each.target})", err=True
        )
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    with Progress(
        *Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True), transient=True
    ) as bar:
        task = bar.add_task("converting", total=None)
        yield lambda each, total: bar.update(task, advance=1, total=total)
