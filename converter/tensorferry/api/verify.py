"""`verify`: the check alone, also on another converter's output."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Unpack

from tensorferry import pipeline
from tensorferry.api.summary import Port, interface_lines, model_name, port
from tensorferry.check import warm_up
from tensorferry.check.checker import Checker, CheckOptions
from tensorferry.check.reading import first_shared_signature, format_of, read_runnable
from tensorferry.check.result import CheckResult
from tensorferry.containers import takes_archives
from tensorferry.flags import PathLike
from tensorferry.formats import INTEGER_IO
from tensorferry.interface import Choices
from tensorferry.ir import Module
from tensorferry.loading import load_toolkit
from tensorferry.opening import Model
from tensorferry.progress import Progress


class Verification(NamedTuple):
    """What `verify` found. The verdict is `check.status`."""

    source: str
    converted: str
    inputs: list[Port]
    outputs: list[Port]
    check: CheckResult

    def lines(self, verbose: bool = False) -> list[str]:
        return [
            f"{self.converted} against {self.source}",
            *interface_lines(self.inputs, self.outputs),
            *(f"note    {each}" for each in self.check.fixed),
            *self.check.lines(verbose),
        ]


@takes_archives
def verify(
    source: Model,
    converted: Model,
    *,
    plugins: Sequence[PathLike] = (),
    channels_first: Sequence[str] = (),
    quantized: str = "simulated",
    integer_io: bool = False,
    data: Any = None,
    pixels: str | None = None,
    ranges: Mapping[str, tuple[float, float]] | None = None,
    runtime: str | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    seed: int = 0,
    trust: bool = False,
    report: PathLike | None = None,
    reproducer: PathLike | None = None,
    progress: Progress | None = None,
    **choices: Unpack[Choices],
) -> Verification:
    """Run both models on the same inputs. Each is a path, the bytes of a file or a GraphDef, in any format.

    The parameters are the command's options. A disagreement is not raised, but is in the result. Raises `BadInput`.
    """
    toolkit = load_toolkit(plugins, trust=trust)
    options = CheckOptions(
        toolkit, data, pixels, ranges or {}, runtime, rtol, atol, seed, trust, report, reproducer, progress
    )
    options = options.with_flags({"quantized": quantized, "channels_first": channels_first})
    target = format_of(converted, options)
    warm_up(source, target, toolkit.formats, runtime)
    is_whole = not any(value for name, value in choices.items() if name != "tags")

    def read(signature: str | None) -> Module:
        module = read_runnable(source, options, **{**choices, "signature": signature})
        pipeline.choose_ends(module, {INTEGER_IO.name: integer_io})
        return module

    with pipeline.without_collection():
        module = read(first_shared_signature(source, converted, options) if is_whole else choices.get("signature"))
        with Checker(source, module, target, options) as checker:
            result = checker.result(converted, read if is_whole else None)
    ports = ([port(name, value.type) for name, value in side] for side in (module.main.inputs, module.main.outputs))
    return Verification(model_name(source), model_name(converted), next(ports), next(ports), result)
