from __future__ import annotations

import sys
from typing import Any

import click

import tensorferry
from tensorferry.cli import options as shared
from tensorferry.cli.output import show, tell


@click.command(cls=shared.WithTargetOptions, epilog=shared.SOURCES)
@click.argument("model")
@shared.output_options
@shared.interface_options
@shared.toolkit_options
@shared.verify_option
@shared.check_options
@shared.json_option
def convert(as_json: bool, verbose: bool, **options: Any) -> None:
    """Convert a model, then check it by running both versions."""
    try:
        result = tensorferry.convert(**options, progress=tell)
    except tensorferry.Mismatch as error:
        result = error.result
    show(result, as_json, result.lines(verbose))
    sys.exit(result.check.exit_code if result.check else 0)
