from __future__ import annotations

import gc
import sys
from typing import Any

import click

import tensorferry
from tensorferry.cli import options as shared
from tensorferry.cli.output import show, tell


@click.command(cls=shared.WithTargetOptions, epilog=shared.SOURCES)
@click.argument("model")
@shared.data_options("Real samples of the inputs, 100 or more", required=True)
@shared.output_options
@click.option(
    "--activations", type=click.Choice(["int8", "int16"]), help="One width for all.  [default: int16 where needed]"
)
@click.option(
    "--floor",
    type=click.FloatRange(0, 100),
    default=80,
    show_default=True,
    metavar="PERCENT",
    help="How near to the float model each output must be.",
)
@click.option("--report", metavar="FILE.html", help="Plot the error along the graph, with each layer's width.")
@shared.interface_options
@shared.toolkit_options
@shared.verify_option
@shared.runtime_option
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="Of all random choices.")
@shared.trust_option
@shared.json_option
def quantize(as_json: bool, **options: Any) -> None:
    """Turn a float model into integers, and measure how near the result is."""
    gc.enable()
    try:
        result = tensorferry.quantize(**options, progress=tell)
    except tensorferry.Mismatch as error:
        result = error.result
    show(result, as_json)
    sys.exit(result.exit_code)
