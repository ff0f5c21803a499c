from __future__ import annotations

import click

from tensorferry.cli.options import json_option, plugin_option
from tensorferry.cli.output import show
from tensorferry.loading import load_toolkit


@click.command()
@click.argument("name", required=False)
@plugin_option
@json_option
def passes(name: str | None, plugins: tuple[str, ...], as_json: bool) -> None:
    """List the passes and patterns, or describe the one called NAME."""
    from tensorferry.api.catalog import catalog  # which needs NumPy

    known = catalog(load_toolkit(plugins))
    show(known.entry(name) if name else known, as_json)
