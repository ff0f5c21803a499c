"""The command line: thin shells over the functions of `tensorferry`. No module here imports NumPy until it runs."""

from __future__ import annotations

import gc
import os
import signal
import sys
from importlib import import_module
from typing import Any, NoReturn

import click

from tensorferry import __version__
from tensorferry.errors import TensorferryError
from tensorferry.text import printable

COMMANDS = ("convert", "quantize", "verify", "inspect", "run", "opt", "passes", "batch")


class _Commands(click.Group):
    """Loads only the command that is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name) if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            _fail("interrupted", 130)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except Exception as error:
            if not isinstance(error, TensorferryError) and os.environ.get("TENSORFERRY_DEBUG"):
                raise
            from tensorferry.faults import explained  # slow to import, as is JSON
            from tensorferry.records import error_record, json_text

            told = explained(error)
            if ctx.meta.get("json"):
                click.echo(json_text(error_record(told)))
            _fail(str(told), told.exit_code)


def _fail(message: str, code: int) -> NoReturn:
    click.echo("\n".join(map(printable, f"error: {message}".split("\n"))), err=True)
    sys.exit(code)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="tensorferry")
def tensorferry() -> None:
    """Convert TensorFlow models to TOSA, ONNX, .tflite or GraphDef, and check the result by running both versions.

    Exit codes: 0 done, 1 the two versions disagree, 2 bad usage or a damaged file, 3 the target cannot express the
    model, 4 converted but the check could not run, 70 a bug in tensorferry or in a plugin.
    """


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that half-written files are cleared away
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # starting its threads takes as long as a small conversion
    gc.disable()  # importing makes many objects and no garbage; a command that runs for long turns it on again
    try:
        tensorferry()
    finally:
        gc.freeze()  # or Python would take the IR apart object by object on its way out
