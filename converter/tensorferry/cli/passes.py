from __future__ import annotations

import click

from tensorferry.cli.options import json_option, plugin_option
from tensorferry.cli.output import show


@click.command()
@click.argument("name", required=False)
@plugin_option
@json_option
def passes(name: str | None, plugins: tuple[str, ...], as_json: bool) -> None:
    """List the passes and patterns, or describe the one called NAME."""
    from tensorferry.api.catalog import catalog
    from tensorferry.api.plugins import load_plugins

    load_plugins(plugins)
    show(catalog().entry(name) if name else catalog(), as_json)
