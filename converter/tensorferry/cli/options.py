"""Options that several commands share. Each arrives under the name and in the form that the Python function takes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import click

from tensorferry import flags

F = TypeVar("F", bound=Callable[..., Any])


def _parsed(parse: Callable[[Any], Any]) -> Callable[[click.Context, click.Parameter, Any], Any]:
    return lambda context, parameter, texts: parse(texts)


def _group(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def add(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return add


def names_option(*declarations: str, help: str, metavar: str = "NAME,...") -> Callable[[F], F]:
    """Repeatable, and with commas between names."""
    return click.option(*declarations, multiple=True, metavar=metavar, callback=_parsed(flags.names), help=help)


interface_options = _group(
    click.option(
        "--input",
        "inputs",
        multiple=True,
        metavar="NAME[=SHAPE]",
        callback=_parsed(flags.input_shapes),
        help="An input, such as x=[1,?,?,3]; ? keeps a size open. An inner tensor cuts the graph there. Repeatable.",
    ),
    click.option("--output", "outputs", multiple=True, metavar="NAME", help="An output. Repeatable."),
    click.option(
        "--fix",
        multiple=True,
        metavar="NAME=JSON",
        callback=_parsed(flags.fixed_values),
        help="Make an input a constant, such as is_training=false. Repeatable.",
    ),
    click.option("--signature", metavar="KEY", help="The signature of a SavedModel or a .tflite."),
    click.option(
        "--tags",
        multiple=True,
        metavar="TAG,...",
        callback=_parsed(lambda texts: flags.names(texts) or None),
        help="The tag set of a SavedModel.",
    ),
)

plugin_option = click.option(
    "--plugin",
    "plugins",
    multiple=True,
    metavar="FILE",
    help="Load your own lowerings, patterns or passes. Repeatable.",
)
disable_option = names_option("--disable", help="Turn off these passes or patterns; see `tensorferry passes`.")

target_options = _group(
    disable_option,
    names_option("--enable", help="Add passes that are off by default, such as fuse-swish."),
    plugin_option,
    click.option("--device", metavar="DEVICE", help="GraphDef: place the nodes that have no device, such as on CPU:0."),
    click.option("--opset", type=int, default=21, show_default=True, help="ONNX: the opset, from 17 up."),
    click.option(
        "--channels-first", multiple=True, metavar="NAME", help="ONNX: make this input or output NCHW. Repeatable."
    ),
    click.option(
        "--quantized",
        type=click.Choice(["simulated", "exact"]),
        default="simulated",
        show_default=True,
        help="ONNX and GraphDef: quantize/dequantize pairs, or LiteRT's integer arithmetic. TOSA is always exact.",
    ),
)

runtime_option = click.option(
    "--runtime", type=click.Choice(["builtin", "reference", "iree"]), help="What runs TOSA.  [default: builtin]"
)
trust_option = click.option("--trust", is_flag=True, help="Also run ops that can touch files, Python or the network.")
seed_option = click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="Of the random inputs.")
tolerance_options = _group(
    click.option("--rtol", type=click.FloatRange(0), help="The relative tolerance for floats."),
    click.option("--atol", type=click.FloatRange(0), help="The absolute tolerance for floats."),
)
verify_option = click.option(
    "--verify/--no-verify", default=True, help="Check by running both versions.  [default: on]"
)

check_options = _group(
    click.option("--data", metavar="PATH", help="Inputs for the check: a .npz, a .npy, or a folder of them."),
    click.option(
        "--range",
        "ranges",
        multiple=True,
        metavar="NAME=LOW,HIGH",
        callback=_parsed(flags.ranges),
        help="The range of an input's random values. Repeatable.",
    ),
    runtime_option,
    tolerance_options,
    seed_option,
    trust_option,
    click.option("--report", metavar="FILE.html", help="Write the check's findings as one web page."),
)


def _remember_json(context: click.Context, parameter: click.Parameter, as_json: bool) -> bool:
    context.meta["json"] = as_json  # for whoever reports an error
    return as_json


json_option = click.option(
    "--json",
    "as_json",
    is_flag=True,
    is_eager=True,
    callback=_remember_json,
    help="Print the result, or the error, as JSON.",
)
