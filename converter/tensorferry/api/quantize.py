"""`quantize`: from a float model and samples of its inputs to a model that computes in integers."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from tensorferry import pipeline
from tensorferry.api.convert import Conversion, check_paths, convert
from tensorferry.api.summary import count_ops, interface_lines, model_name, with_keys
from tensorferry.api.toolkits import checked_toolkit
from tensorferry.check import warm_up
from tensorferry.check.checker import Checker, CheckOptions
from tensorferry.check.result import CheckResult
from tensorferry.containers import takes_archives
from tensorferry.data import read_samples
from tensorferry.errors import BadInput, Blocker, Mismatch, no_such
from tensorferry.files import check_destination, staged
from tensorferry.flags import PathLike
from tensorferry.formats import FOR_NPU, INTEGER_IO, QUANTIZED
from tensorferry.interface import Choices
from tensorferry.ir import Module
from tensorferry.npus import NPUS
from tensorferry.opening import Model
from tensorferry.progress import Progress, counting
from tensorferry.quantizer.floats import to_floats
from tensorferry.quantizer.kinds import has_state
from tensorferry.quantizer.nearness import Nearness
from tensorferry.quantizer.outcome import Layer, Split, Wishes, blame, quantize_module
from tensorferry.quantizer.running import LITERT, lite_bytes
from tensorferry.rewrite.blockers import grouped, refuse
from tensorferry.runtimes.child import start as start_runtime
from tensorferry.runtimes.program import TensorSpec
from tensorferry.text import counted
from tensorferry_exporters.tflite.format import TFLITE

_WIDTHS = ("int8", "int16")
_CHECKED = 2  # samples, for the checks at either end


class Quantization(NamedTuple):
    """What `quantize` did. `conversion` tells of the written file and its check, and is None if nothing was written.

    `float_check` holds the float model that was calibrated against the source. `outputs` says how near the integer
    model is to that on the `samples_apart`. `advice` is empty unless an output is below the `floor`.
    """

    source: str
    samples: int
    samples_apart: int
    floor: float
    outputs: list[Nearness]
    layers: list[Layer]
    advice: list[str]
    float_check: CheckResult | None
    conversion: Conversion | None
    seconds: float

    @property
    def exit_code(self) -> int:
        checks = self.float_check, self.conversion and self.conversion.check
        return min({1 if self.advice else 0, *(each.exit_code for each in checks if each)} - {0}, default=0)

    def lines(self) -> list[str]:
        *converted, _ = self.conversion.lines() if self.conversion else [self.source, ""]
        head = 2 + len(interface_lines(self.conversion.inputs, self.conversion.outputs)) if self.conversion else 1
        widths, side = Counter(each.width for each in self.layers), "below" if self.advice else "above"
        apart = f"{counted(self.samples_apart, 'sample')} kept apart from the other {self.samples:,}"
        own = [
            "widths  " + ", ".join(f"{each} in {counted(widths[each], 'op')}" for each in _WIDTHS if widths[each]),
            f"near    {side} the floor of {self.floor:g}% on {apart}",
            *(f"        {line}" for line in (*self.outputs, *self.advice)),
        ]
        if self.float_check and self.float_check.status != "passed":
            own += ["floats  the float model that is calibrated, against the source:", *self.float_check.lines()]
        ending = f"{'nothing written' if self.exit_code == 1 else 'written'} after {self.seconds:.2f} s"
        return [*converted[:head], *own, *converted[head:], ending]


@takes_archives
def quantize(
    model: Model,
    output: PathLike | None = None,
    *,
    data: Any,
    pixels: str | None = None,
    to: str | None = None,
    activations: str | None = None,
    floor: float = 80,
    inputs: Mapping[str, Sequence[int | None] | None] | None = None,
    outputs: Sequence[str] = (),
    fix: Mapping[str, Any] | None = None,
    signature: str | None = None,
    tags: Sequence[str] | None = None,
    disable: Sequence[str] = (),
    enable: Sequence[str] = (),
    plugins: Sequence[PathLike] = (),
    verify: bool = True,
    runtime: str | None = None,
    seed: int = 0,
    trust: bool = False,
    report: PathLike | None = None,
    progress: Progress | None = None,
    **target_options: object,
) -> Quantization:
    """Quantize `model` for the samples in `data`, and write it as `convert` would. The parameters are the options.

    `progress` is called with a line of text every few seconds. Raises `BadInput`, `CannotConvert`, `CannotRun` or
    `Mismatch`, and then leaves `output` as it was. A result below the floor is a `Mismatch`.
    """
    start, name = time.perf_counter(), model_name(model)
    path, toolkit = None if output is None else Path(output), checked_toolkit(plugins, disable, enable, trust=trust)
    target = toolkit.formats.target_for(path, to)
    settings = toolkit.formats.settings(target, target_options)
    mode = str(settings[QUANTIZED.name]) if QUANTIZED.name in settings else None
    npu = NPUS.get(str(settings.get(FOR_NPU.name)))
    check_paths(target, path, report, model, data)
    _check_options(data, activations, floor)
    if report is not None:
        check_destination(Path(report), model, data)
    choices = Choices(inputs=inputs, outputs=outputs, fix=fix, signature=signature, tags=tags)

    start_runtime(LITERT)
    with ExitStack() as closing:
        with pipeline.without_collection():
            if verify:
                warm_up(model, TFLITE.name, toolkit.formats, None)
            source = pipeline.load(model, toolkit, **choices)
            pipeline.choose_part(source, **choices)
            refuse(f"{name} cannot be quantized", to_floats(module := source.clone(), name))
        if npu and not settings.get(INTEGER_IO.name):
            refuse(f"{name} cannot be quantized for {npu.title}", _float_ends(module))
        samples = Split(read_samples(data, _one_at_a_time(module), pixels), has_state(module), seed)
        few = [dict(zip(dict(module.main.inputs), each)) for each in samples.apart[:_CHECKED]]
        if verify:  # this check mostly waits for its runtimes, so it goes on while the quantizer works
            options = CheckOptions(toolkit, few, seed=seed, trust=trust, progress=progress)
            checker = closing.enter_context(Checker(model, source, TFLITE.name, options))
            checking = closing.enter_context(ThreadPoolExecutor(1)).submit(checker.result, lite_bytes(module))
        wishes = Wishes(activations, floor, seed, report is not None, mode, npu.only_int8 if npu else ())
        outcome = quantize_module(module, samples, wishes, counting(progress))
        float_check = checking.result() if verify else None

    advice = blame(outcome.layers, activations) if outcome.score < floor else []
    counts = len(samples), len(samples.apart)
    result = Quantization(name, *counts, floor, outcome.outputs, outcome.layers, advice, float_check, None, 0)
    if result.exit_code != 1:
        passed_on: dict[str, Any] = {"data": few, "plugins": plugins, "seed": seed, "progress": progress}
        passed_on |= {"to": target.name, "verify": verify, "runtime": runtime, **target_options}
        passed_on |= {"disable": disable, "enable": enable}
        try:
            written = convert(lite_bytes(outcome.module), path, **passed_on)
        except Mismatch as error:
            written = error.result
        result = result._replace(conversion=_as_from(source, name, module.notes, written))
    return _finished(result._replace(seconds=time.perf_counter() - start), report)


def _as_from(source: Module, name: str, notes: list[str], written: Conversion) -> Conversion:
    """Make the summary name the user's model, and not the temporary integer .tflite that was converted last."""
    return written._replace(
        source=name,
        format=source.format,
        inputs=with_keys(written.inputs, source.main.argument_attrs),
        outputs=with_keys(written.outputs, source.main.result_attrs),
        source_ops=count_ops(source),
        notes=list(dict.fromkeys((*notes, *written.notes))),
    )


def _check_options(data: object, activations: str | None, floor: float) -> None:
    if data is None:
        raise BadInput("quantizing needs real samples of the model's inputs", "give them with --data")
    if activations not in (None, *_WIDTHS):
        raise no_such("value of --activations", str(activations), _WIDTHS)
    if not (isinstance(floor, int | float) and 0 <= floor <= 100):
        raise BadInput(f"--floor is a percentage from 0 to 100, not {floor!r}")


def _float_ends(module: Module) -> list[Blocker]:
    """A blocker for each float input and output. An NPU refuses those, and this says so before the slow work."""
    sides = ("input", module.main.inputs), ("output", module.main.outputs)
    ends = ((role, name) for role, side in sides for name, value in side if value.element.is_float)
    return grouped((end, "it would stay float, and an NPU has no floats", "add --integer-io") for end in ends)


def _one_at_a_time(module: Module) -> list[TensorSpec]:
    """The inputs, with 1 for an open batch size, so that each row of an array is a sample."""
    specs = (TensorSpec.of(name, value.type) for name, value in module.main.inputs)
    return [
        each._replace(shape=(each.shape[0] or 1, *each.shape[1:])) if each.shape and each.shape[1:] else each
        for each in specs
    ]


def _finished(result: Quantization, report: PathLike | None) -> Quantization:
    if report is not None:
        from tensorferry.quantizer.report import report_page

        with staged(Path(report)) as page:
            text = report_page(f"Quantizing {result.source}", result.lines(), result.exit_code != 1, result.layers)
            page.write_text(text, encoding="utf-8", errors="backslashreplace")
    if result.exit_code == 1:
        details = "\n  ".join(result.lines()[1:-1])
        error = Mismatch(f"the quantized model is not near enough to {result.source}", details)
        error.result = result
        raise error
    return result
