from __future__ import annotations

from typing import Any

import click

import tensorferry
from tensorferry.cli.options import interface_options, json_option, plugin_option, target_flags, trust_option
from tensorferry.cli.output import show
from tensorferry.formats import FOR_NPU, INTEGER_IO


@target_flags(FOR_NPU, INTEGER_IO)
@click.command()
@click.argument("model")
@interface_options
@plugin_option
@trust_option
@json_option
def inspect(as_json: bool, **options: Any) -> None:
    """Describe a model, and what blocks each target."""
    show(tensorferry.inspect(**options), as_json)
