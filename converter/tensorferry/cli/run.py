from __future__ import annotations

from typing import Any

import click

import tensorferry
from tensorferry.cli.options import (
    data_options,
    interface_options,
    json_option,
    plugin_option,
    runtime_option,
    seed_option,
    trust_option,
)
from tensorferry.cli.output import show, tell


@click.command()
@click.argument("model")
@data_options("The inputs, if not one random sample")
@click.option("-o", "output", metavar="OUT.npz", help="Save the outputs under their names.")
@interface_options
@plugin_option
@runtime_option
@seed_option
@trust_option
@json_option
def run(as_json: bool, **options: Any) -> None:
    """Run a model on the CPU.

    MODEL is anything that `convert` reads, or a TOSA or ONNX file.
    """
    show(tensorferry.run(**options, progress=tell), as_json)
