"""Options that several commands share. Each arrives under the name and in the form that the Python function takes."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from typing import Any, TypeVar

import click

from tensorferry import flags
from tensorferry.formats import Formats, Option
from tensorferry.loading import load_toolkit

FORMATS = Formats()
SOURCES = f"MODEL is {FORMATS.source_titles}."
TARGET_NAMES = ", ".join(each.name for each in FORMATS.targets)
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


_SUFFIXES = ", ".join(suffix for each in FORMATS.targets if not each.is_folder for suffix in each.suffixes)
output_options = _group(
    click.option("-o", "output", required=True, metavar="OUT", help=f"Its suffix tells the target: {_SUFFIXES}."),
    click.option("--to", metavar="TARGET", help=f"The target, whatever OUT is called: {TARGET_NAMES}."),
)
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
    help="Load your own lowerings, patterns, passes or formats. Repeatable.",
)
disable_option = names_option("--disable", help="Turn off these passes or patterns; see `tensorferry passes`.")

toolkit_options = _group(
    disable_option,
    names_option("--enable", help="Add passes that are off by default, such as fuse-swish."),
    plugin_option,
)


def _flag_of(option: Option, formats: Formats) -> click.Option:
    """The flag for a target's option. Its default is None, so that another target can tell if it was given."""
    owners = ", ".join(each.name for each in formats.targets if option in each.options)
    is_flag, is_list = isinstance(option.default, bool), option.default == ()
    default = f"  [default: {option.default}]" if option.default and not is_flag else ""
    return click.Option(
        [option.flag, option.name],
        type=click.Choice(option.choices) if option.choices else type(option.default or "") if not is_flag else None,
        is_flag=is_flag or None,
        multiple=is_list,
        default=None,
        metavar=option.metavar,
        help=f"For {owners}: {option.help[0].lower()}{option.help[1:]}{' Repeatable.' * is_list}{default}",
    )


def target_flags(*options: Option) -> Callable[[click.Command], click.Command]:
    """For a command that takes only these of the targets' options."""

    def add(command: click.Command) -> click.Command:
        command.params[-1:-1] = [_flag_of(each, FORMATS) for each in options]
        return command

    return add


class WithTargetOptions(click.Command):
    """A command that has a flag for each option that a target declares."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._add_flags(FORMATS)

    def _add_flags(self, formats: Formats) -> None:
        known = [each.name for each in self.params]
        at = known.index("plugins") + 1
        self.params[at:at] = [_flag_of(each, formats) for name, each in formats.options.items() if name not in known]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, list(args))
        except click.NoSuchOption:  # it may be that of a plugin's target
            with_plugins = copy(self)
            with_plugins.params = list(self.params)
            lenient = click.Context(self, ignore_unknown_options=True)
            plugins = self.make_parser(lenient).parse_args(list(args))[0].get("plugins", ())
            with_plugins._add_flags(load_toolkit(plugins).formats)
            return click.Command.parse_args(with_plugins, ctx, args)


_TOSA_RUNTIMES = [name for name, each in reversed(FORMATS.runtimes.items()) if "builtin" in (name, each.replaces)]
runtime_option = click.option(
    "--runtime", type=click.Choice(_TOSA_RUNTIMES), help="What runs TOSA.  [default: builtin]"
)
trust_option = click.option(
    "--trust", is_flag=True, help="Also run a Keras file's code, and ops that can touch files, Python or the network."
)
seed_option = click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="Of the random inputs.")
tolerance_options = _group(
    click.option("--rtol", type=click.FloatRange(0), help="The relative tolerance for floats."),
    click.option("--atol", type=click.FloatRange(0), help="The absolute tolerance for floats."),
)
verify_option = click.option(
    "--verify/--no-verify", default=True, help="Check by running both versions.  [default: on]"
)


def data_options(purpose: str, *, required: bool = False) -> Callable[[F], F]:
    kinds = "a .npz, a .npy, a .csv, an image, or a folder of them"
    return _group(
        click.option("--data", metavar="PATH", required=required, help=f"{purpose}: {kinds}."),
        click.option(
            "--pixels",
            metavar="LOW,HIGH|MEAN/STD",
            help="How the model wants the images of --data scaled, such as 0,1 or 127.5/127.5 or imagenet.",
        ),
    )


check_options = _group(
    data_options("Inputs for the check"),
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
    click.option("--reproducer", metavar="FOLDER", help="Save a wrong op there, as a model of its own."),
    click.option("-v", "--verbose", is_flag=True, help="Say why the check passes, and give each output's error."),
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
