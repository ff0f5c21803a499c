"""`convert`: write a model in another format, and check it by running both versions."""

from __future__ import annotations

import gc
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tensorferry import pipeline
from tensorferry.api.summary import Port, count_ops, interface_lines, model_name, port, with_keys
from tensorferry.api.toolkits import checked_toolkit
from tensorferry.containers import takes_archives
from tensorferry.errors import BadInput, Mismatch
from tensorferry.files import check_destination, staged
from tensorferry.flags import PathLike, listed
from tensorferry.formats import Target
from tensorferry.interface import Choices
from tensorferry.interface.records import IntegerEnds, Signatures
from tensorferry.ir import Module, TensorType, Value
from tensorferry.ir.types import unknown
from tensorferry.opening import Model
from tensorferry.progress import Progress, step
from tensorferry.rewrite.blockers import refuse
from tensorferry.text import most_common

if TYPE_CHECKING:
    from tensorferry.check.result import CheckResult

_LARGE = 32 << 20  # bytes


class Conversion(NamedTuple):
    """What `convert` did. `check` is None if that was turned off, and `data` is the model if no output was named."""

    source: str
    format: str
    target: str
    output: str | None
    inputs: list[Port]
    outputs: list[Port]
    source_ops: dict[str, int]
    target_ops: dict[str, int]
    notes: list[str]
    check: CheckResult | None
    seconds: float
    data: bytes | None = None

    def lines(self, verbose: bool = False) -> list[str]:
        before, after = sum(self.source_ops.values()), sum(self.target_ops.values())
        failed = self.check is not None and self.check.status == "failed"
        return [
            f"{self.source} ({self.format}) -> {self.output or 'memory'} ({self.target})",
            *interface_lines(self.inputs, self.outputs),
            f"ops     {before:,} -> {after:,}: {most_common(self.target_ops, 5)}".removesuffix(": "),
            *(f"note    {note}" for note in self.notes),
            *(self.check.lines(verbose) if self.check else ["check   turned off"]),
            f"{'nothing written' if failed else 'written'} after {self.seconds:.2f} s",
        ]


@takes_archives
def convert(
    model: Model,
    output: PathLike | None = None,
    *,
    to: str | None = None,
    inputs: Mapping[str, Sequence[int | None] | None] | None = None,
    outputs: Sequence[str] = (),
    fix: Mapping[str, Any] | None = None,
    signature: str | None = None,
    tags: Sequence[str] | None = None,
    disable: Sequence[str] = (),
    enable: Sequence[str] = (),
    plugins: Sequence[PathLike] = (),
    verify: bool = True,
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
    **target_options: object,
) -> Conversion:
    """Convert `model`, which is a path, the bytes of a file or a GraphDef. The parameters are the command's options.

    `target_options` are those that only some targets take, such as `opset`. `progress` is called with a line of text
    whenever a step takes long.

    Raises `BadInput`, `CannotConvert` or `Mismatch`, and then leaves `output` as it was. If the check could not run,
    the model is written and `check.status` of the result is "not run".
    """
    start = time.perf_counter()
    path, toolkit = None if output is None else Path(output), checked_toolkit(plugins, disable, enable, trust=trust)
    target = toolkit.formats.target_for(path, to)
    settings = toolkit.formats.settings(target, target_options)
    if report is not None and not verify:
        raise BadInput("--report shows what the check finds", "leave out --no-verify")
    check_paths(target, path, report, model, data)
    choices = Choices(inputs=inputs, outputs=outputs, fix=fix, signature=signature, tags=tags)
    is_whole = not (inputs or outputs or fix or signature)

    def read(name: str) -> Module:
        return pipeline.read(model, toolkit, signature=name, tags=tags)

    with pipeline.without_collection(), ExitStack() as closing:
        if verify:
            from tensorferry.check import warm_up

            warm_up(model, target.name, toolkit.formats, runtime)
        with step("reading the model", progress):
            source = pipeline.load(model, toolkit, **choices)
        whole = _with_all_signatures(source, target) if is_whole else None
        pipeline.choose_part(source, **choices)
        pipeline.choose_ends(source, settings)
        if verify:
            from tensorferry.check.checker import Checker, CheckOptions

            options = CheckOptions(toolkit, data, pixels, ranges or {}, runtime, rtol, atol, seed, trust, report)
            options = options._replace(reproducer=reproducer, progress=progress).with_flags(target_options)
            checker = closing.enter_context(Checker(model, source, target.name, options))
        source_inputs, source_outputs, source_ops = source.main.inputs, source.main.outputs, count_ops(source)
        keys = source.main.argument_attrs, source.main.result_attrs
        module = whole or (source.clone() if verify else source)
        with step("converting it", progress):
            blockers = pipeline.to_target(module, target, target_options)
        if blockers:
            from tensorferry.api.hints import Request, way_past_preprocessing

            request = Request(model, path, to, choices, target_options, listed(plugins))
            way_out = way_past_preprocessing(request, source_inputs, source_ops, toolkit, len(blockers))
            refuse(f"{model_name(model)} cannot be written as {target.title}", blockers, way_out)

        with _staging(path, target) as written:
            target.write(module, written)
            ends = (source if whole else module).main
            result = Conversion(
                model_name(model),
                source.format,
                target.name,
                None if path is None else str(path),
                with_keys(_ports(source_inputs, ends.inputs, module.attached(IntegerEnds).inputs), keys[0]),
                with_keys(_ports(source_outputs, ends.outputs, module.attached(IntegerEnds).outputs), keys[1]),
                source_ops,
                count_ops(module),
                module.notes,
                None,
                0,
            )
            if verify:
                del module, whole, ends
                if written.stat().st_size > _LARGE:  # the weights that were folded make room for the runtimes
                    gc.collect()
                result = result._replace(check=checker.result(written, read if is_whole else None))
            result = result._replace(seconds=time.perf_counter() - start, data=None if path else written.read_bytes())
            if result.check and result.check.status == "failed":
                error = Mismatch(f"the converted model disagrees with {result.source}", result.check.reason)
                error.result = result._replace(data=None)
                raise error
    return result


def check_paths(target: Target, output: Path | None, report: PathLike | None, *read: object) -> None:
    """Refuse, before any work is done, a place that cannot be written or whose file is still needed."""
    if output is None:
        if target.is_folder:
            raise BadInput(f"{target.title} is a folder, so it needs an output path")
        return
    check_destination(output, *read, folder=target.is_folder)
    if report is not None and Path(report).resolve().is_relative_to(output.resolve()):
        raise BadInput("the report would take the place of the converted model", "give --report another path")


def _with_all_signatures(source: Module, target: Target) -> Module | None:
    """A copy that keeps every signature, if the target can. The source is left with one, for the summary."""
    if target.keep_signatures is None or not target.keep_signatures(whole := source.clone()):
        return None
    signatures = source.attached(Signatures)
    source.attach(signatures._replace(chosen=signatures.first, undecided=None))
    return whole


@contextmanager
def _staging(output: Path | None, target: Target) -> Iterator[Path]:
    if output is not None:
        with staged(output) as path:
            yield path
        return
    from tempfile import TemporaryDirectory

    with TemporaryDirectory() as folder:
        yield Path(folder, "model" + target.suffixes[0])
        if len(os.listdir(folder)) > 1:
            raise BadInput("this model's weights need a file of their own, so it needs an output path")


def _ports(
    source: list[tuple[str, Value]], converted: list[tuple[str, Value]], integer_ends: Sequence[TensorType]
) -> list[Port]:
    """The inputs or outputs for the summary.

    Names, element types and scales come from the source, since a target may store them differently. Shapes come from
    the converted model. So do the integer ends of a model with trained ranges, which has them only once it is
    converted.
    """
    integers = {at: type for at, type in enumerate(integer_ends) if type.quantization}
    return [
        port(name, new.type if old.element is unknown else integers.get(at, old.type).with_shape(new.type.shape))
        for at, ((name, old), (_, new)) in enumerate(zip(source, converted))
    ]
