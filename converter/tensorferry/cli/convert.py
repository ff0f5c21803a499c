from __future__ import annotations

import sys
from typing import Any

import click

import tensorferry
from tensorferry.cli import options as shared
from tensorferry.cli.output import show, tell

_SUFFIXES = ", ".join(suffix for each in shared.FORMATS.targets if not each.is_folder for suffix in each.suffixes)


@click.command(cls=shared.WithTargetOptions, epilog=shared.SOURCES)
@click.argument("model")
@click.option("-o", "output", required=True, metavar="OUT", help=f"Its suffix tells the target: {_SUFFIXES}.")
@click.option("--to", metavar="TARGET", help=f"The target, whatever OUT is called: {shared.TARGET_NAMES}.")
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
