from __future__ import annotations

import sys
from typing import Any

import click

import tensorferry
from tensorferry.cli.options import disable_option, interface_options, json_option, plugin_option, trust_option
from tensorferry.cli.output import show
from tensorferry.text import printable


@click.command()
@click.argument("model")
@click.option(
    "-p", "--passes", multiple=True, metavar="PASS,...", help="In order, with options in braces: a,b{option=1}."
)
@click.option("-o", "output", metavar="FILE", help="Write the IR here, or a GraphDef if it ends in .pb or .pbtxt.")
@click.option(
    "--elide", "elide_above", type=click.IntRange(0), metavar="N", help="Leave out constants of more than N entries."
)
@click.option("--print-after-all", is_flag=True, help="Print the IR after each pass, to stderr.")
@click.option("--timing", is_flag=True, help="Print the time that each pass took, to stderr.")
@interface_options
@disable_option
@plugin_option
@trust_option
@json_option
def opt(model: str, print_after_all: bool, timing: bool, as_json: bool, **options: Any) -> None:
    """Run chosen passes and print the IR.

    MODEL is a model, a file of IR text, or - for IR text on standard input.
    """

    def print_after(name: str, text: str) -> None:
        click.echo(f"// ----- after {name} -----\n{text}", err=True)

    source = sys.stdin.buffer.read() if model == "-" else model
    result = tensorferry.opt(source, after_each=print_after if print_after_all else None, **options)
    for note in result.notes:
        click.echo(printable(f"note: {note}"), err=True)
    for step in result.steps if timing else ():
        click.echo(f"{step.seconds * 1000:9.1f} ms  {step.name}", err=True)
    if as_json or result.text:
        show(result, as_json)
