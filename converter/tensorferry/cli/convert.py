from __future__ import annotations

import sys
from typing import Any

import click

import tensorferry
from tensorferry.cli.options import check_options, interface_options, json_option, target_options, verify_option
from tensorferry.cli.output import show


@click.command()
@click.argument("model")
@click.option("-o", "output", required=True, metavar="OUT", help="Ends in .mlir (TOSA), .onnx, .pb or .pbtxt.")
@click.option(
    "--to", type=click.Choice(["tosa", "onnx", "graphdef", "savedmodel"]), help="The target, whatever OUT is called."
)
@interface_options
@target_options
@verify_option
@check_options
@json_option
def convert(as_json: bool, **options: Any) -> None:
    """Convert a model, then check it by running both versions.

    MODEL is a .tflite, a GraphDef, a SavedModel or a TF1 checkpoint's .meta file.
    """
    try:
        result = tensorferry.convert(**options)
    except tensorferry.Mismatch as error:
        result = error.result
    show(result, as_json)
    sys.exit(result.check.exit_code if result.check else 0)
