"""`convert`: write a model in another format, and check it by running both versions."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import tensorferry_exporters as exporters
import tensorferry_importers as importers
from tensorferry import pipeline
from tensorferry.api.plugins import load_plugins
from tensorferry.api.summary import Port, count_ops, interface_lines, model_name, port
from tensorferry.errors import BadInput, Mismatch, no_such
from tensorferry.files import check_destination, staged
from tensorferry.flags import listed, names
from tensorferry.ir import Value
from tensorferry.ir.types import unknown
from tensorferry.pipeline import TITLES, Target
from tensorferry.rewrite.blockers import refuse
from tensorferry.rewrite.selection import selected
from tensorferry.text import most_common

if TYPE_CHECKING:
    from tensorferry.check import CheckResult

PathLike = str | os.PathLike[str]
TARGETS: dict[str, Target] = {".mlir": "tosa", ".onnx": "onnx", ".pb": "graphdef", ".pbtxt": "graphdef"}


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

    def lines(self) -> list[str]:
        before, after = sum(self.source_ops.values()), sum(self.target_ops.values())
        failed = self.check is not None and self.check.status == "failed"
        return [
            f"{self.source} ({self.format}) -> {self.output or 'memory'} ({self.target})",
            *interface_lines(self.inputs, self.outputs),
            f"ops     {before:,} -> {after:,}: {most_common(self.target_ops, 5)}".removesuffix(": "),
            *(f"note    {note}" for note in self.notes),
            *(self.check.lines() if self.check else ["check   turned off"]),
            f"{'nothing written' if failed else 'written'} after {self.seconds:.2f} s",
        ]


def convert(
    model: Any,
    output: PathLike | None = None,
    *,
    to: Target | None = None,
    inputs: Mapping[str, Sequence[int | None] | None] | None = None,
    outputs: Sequence[str] = (),
    fix: Mapping[str, Any] | None = None,
    signature: str | None = None,
    tags: Sequence[str] | None = None,
    disable: Sequence[str] = (),
    enable: Sequence[str] = (),
    plugins: Sequence[PathLike] = (),
    device: str | None = None,
    opset: int = 21,
    channels_first: Sequence[str] = (),
    quantized: str = "simulated",
    verify: bool = True,
    data: Any = None,
    ranges: Mapping[str, tuple[float, float]] | None = None,
    runtime: str | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    seed: int = 0,
    trust: bool = False,
    report: PathLike | None = None,
) -> Conversion:
    """Convert `model`, which is a path, the bytes of a file or a GraphDef. The parameters are the command's options.

    Raises `BadInput`, `CannotConvert` or `Mismatch`, and then leaves `output` as it was. If the check could not run,
    the model is written and `check.status` of the result is "not run".
    """
    start = time.perf_counter()
    path = None if output is None else Path(output)
    target = _target(path, to)
    disable, enable, tags = (names(listed(each or ())) for each in (disable, enable, tags))
    options = pipeline.TargetOptions(opset, listed(channels_first), quantized, device)
    options.check(target)
    if report is not None and not verify:
        raise BadInput("--report shows what the check finds", "leave out --no-verify")
    if path is not None:
        check_destination(path, model, data, folder=target == "savedmodel")
        if report is not None and Path(report).resolve().is_relative_to(path.resolve()):
            raise BadInput("the report would take the place of the converted model", "give --report another path")
    load_plugins(plugins)
    if disable or enable:
        from tensorferry.api.catalog import check_names

        check_names(disable, enable)

    with pipeline.without_collection(), selected(disable=disable, enable=enable):
        if verify:
            from tensorferry import check

            check_options = check.CheckOptions(data, ranges or {}, runtime, rtol, atol, seed, trust, report)
        whole = target == "savedmodel" and not (inputs or outputs or fix or signature) and _signature_names(model, tags)
        if whole:
            signature = "serving_default" if "serving_default" in whole else whole[0]
        source = pipeline.read(model, inputs=inputs, outputs=outputs, fix=fix, signature=signature, tags=tags)
        if verify:
            check.warm_up(source.format, target, check_options)
        source_inputs, source_outputs, source_ops = source.main.inputs, source.main.outputs, count_ops(source)
        module = pipeline.read_all_signatures(model, tags) if whole else source.clone() if verify else source
        if whole and len(whole) > 1:
            module.note(f"all {len(whole)} signatures are kept; the summary and the check are of {signature!r}")
        refuse(
            f"{model_name(model)} cannot be written as {TITLES[target]}", pipeline.to_target(module, target, options)
        )

        with _staging(path, target) as written:
            exporters.write(module, target, written)
            source.carried = module.carried | source.carried
            ends = (source if whole else module).main
            result = Conversion(
                model_name(model),
                source.format,
                target,
                None if path is None else str(path),
                _ports(source_inputs, ends.inputs),
                _ports(source_outputs, ends.outputs),
                source_ops,
                count_ops(module),
                module.notes,
                check.check_conversion(model, source, written, target, check_options) if verify else None,
                time.perf_counter() - start,
                written.read_bytes() if path is None else None,
            )
            if result.check and result.check.status == "failed":
                error = Mismatch(f"the converted model disagrees with {result.source}", result.check.reason)
                error.result = result._replace(data=None)
                raise error
    return result


def _signature_names(model: Any, tags: Sequence[str] | None) -> list[str]:
    """Those of the chosen graph of a SavedModel."""
    found = [each for each in importers.signatures(model) if each.tags]
    wanted = set(tags or (found[0].tags if len({each.tags for each in found}) == 1 else ["serve"]))
    return [each.name for each in found if set(each.tags) == wanted]


def _target(output: Path | None, to: Target | None) -> Target:
    if to is not None and to not in TITLES:
        raise no_such("target", to, TITLES)
    target = to or TARGETS.get(output.suffix.lower() if output else "")
    if target is None:
        raise BadInput("the output's name does not tell the target", f"end it in {', '.join(TARGETS)}, or add --to")
    if target == "savedmodel" and output is None:
        raise BadInput("a SavedModel is a folder, so it needs an output path")
    return target


@contextmanager
def _staging(output: Path | None, target: Target) -> Iterator[Path]:
    if output is not None:
        with staged(output) as path:
            yield path
        return
    from tempfile import TemporaryDirectory

    with TemporaryDirectory() as folder:
        yield Path(folder, "model" + next(suffix for suffix, each in TARGETS.items() if each == target))
        if len(os.listdir(folder)) > 1:
            raise BadInput("this model's weights need a file of their own, so it needs an output path")


def _ports(source: list[tuple[str, Value]], converted: list[tuple[str, Value]]) -> list[Port]:
    """The source's names and element types, which a target may only stand in for, with the converted shapes."""
    return [
        port(name, new.type if old.element is unknown else new.type.with_element(old.element))
        for (name, old), (_, new) in zip(source, converted)
    ]
