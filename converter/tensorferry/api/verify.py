"""`verify`: the check alone, also on another converter's output."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Unpack

from tensorferry import pipeline
from tensorferry.api.summary import Port, interface_lines, model_name, port
from tensorferry.check import CheckOptions, CheckResult, check_conversion, warm_up
from tensorferry.check.options import TOSA_RUNTIMES
from tensorferry.check.reading import format_of, read_runnable
from tensorferry.containers import takes_archives
from tensorferry.errors import TensorferryError
from tensorferry.flags import PathLike, listed
from tensorferry.formats import INTEGER_IO, QUANTIZED
from tensorferry.interface import Choices
from tensorferry.ir import Module
from tensorferry.loading import load_toolkit
from tensorferry.lowering.walk import Inexact


class Verification(NamedTuple):
    """What `verify` found. The verdict is `check.status`."""

    source: str
    converted: str
    inputs: list[Port]
    outputs: list[Port]
    check: CheckResult

    def lines(self) -> list[str]:
        return [
            f"{self.converted} against {self.source}",
            *interface_lines(self.inputs, self.outputs),
            *self.check.lines(),
        ]


@takes_archives
def verify(
    source: Any,
    converted: Any,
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
    **choices: Unpack[Choices],
) -> Verification:
    """Run both models on the same inputs. Each is a path, the bytes of a file or a GraphDef, in any format.

    The parameters are the command's options. A disagreement is not raised, but is in the result. Raises `BadInput`.
    """
    options = CheckOptions(data, ranges or {}, runtime, rtol, atol, seed, trust, report, load_toolkit(plugins))
    target = format_of(converted, options)
    mode = "exact" if options.runtime_of(target) in TOSA_RUNTIMES else str(QUANTIZED.checked(quantized))
    options = options._replace(pixels=pixels, settings={"quantized": mode, "channels_first": listed(channels_first)})
    warm_up(format_of(source, options), target, options)
    with pipeline.without_collection():
        module = read_runnable(source, options, **choices)
        pipeline.choose_ends(module, {INTEGER_IO.name: integer_io})
        module.attach(_inexact(module, mode))
        result = check_conversion(source, module, converted, target, options)
    ports = ([port(name, value.type) for name, value in side] for side in (module.main.inputs, module.main.outputs))
    return Verification(model_name(source), model_name(converted), next(ports), next(ports), result)


def _inexact(source: Module, mode: str) -> Inexact:
    """The quantized tensors that a conversion cannot get right in every bit. Lowering them is what tells."""
    if source.dialect != "tfl":
        return Inexact()
    lowered = source.clone()
    with suppress(TensorferryError):
        pipeline.to_core(lowered, mode)
    return lowered.attached(Inexact)
