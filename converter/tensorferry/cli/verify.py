from __future__ import annotations

import sys
from typing import Any

import click

import tensorferry
from tensorferry.cli.options import check_options, interface_options, json_option, plugin_option, target_flags
from tensorferry.cli.output import show, tell
from tensorferry.formats import INTEGER_IO


@target_flags(INTEGER_IO)
@click.command()
@click.argument("source")
@click.argument("converted")
@interface_options
@plugin_option
@click.option("--channels-first", multiple=True, metavar="NAME", help="CONVERTED has this input or output as NCHW.")
@click.option(
    "--quantized",
    type=click.Choice(["simulated", "exact"]),
    default="simulated",
    show_default=True,
    help="ONNX and GraphDef: whether a quantized op may be one step off. TOSA is always held to every bit.",
)
@check_options
@json_option
def verify(as_json: bool, verbose: bool, **options: Any) -> None:
    """Check a conversion, and name the first op that goes wrong.

    CONVERTED may come from another converter. The options that choose inputs and outputs are about SOURCE.
    """
    result = tensorferry.verify(**options, progress=tell)
    show(result, as_json, result.lines(verbose))
    sys.exit(result.check.exit_code)
