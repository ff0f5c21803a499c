"""Opening a file that is only to be run, and so may also be in a format that is no source."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorferry import pipeline
from tensorferry.check.models import portable, runtime_for
from tensorferry.check.options import CheckOptions
from tensorferry.errors import BadInput
from tensorferry.ir import NAME, Block, Function, Module, Op, Origin, Source
from tensorferry.runtimes.child import Remote
from tensorferry.runtimes.program import TensorSpec
from tensorferry_importers.formats import detect, sniff
from tensorferry_importers.opening import opened


def format_of(model: Any) -> str:
    """As `detect`, for a model in memory too. TOSA is "mlir"."""
    given = portable(model)
    format = detect(given) if isinstance(given, str) else sniff(given).removesuffix(" text")
    if format != "onnx":
        with opened(model):  # says what is wrong with a file that is no model
            pass
    return "savedmodel" if format == "metagraph" else format


def read_runnable(model: Any, options: CheckOptions, **interface: Any) -> Module:
    """The module of a source. Of a TOSA or ONNX model, one with its interface and a single op that stands for it."""
    format = format_of(model)
    if format not in ("onnx", "mlir"):
        return pipeline.read(model, **interface)
    if any(interface.values()):
        raise BadInput("the inputs and outputs of a TOSA or ONNX model cannot be chosen", "leave out those options")
    with Remote(runtime_for(format, options._replace(runtime=None)), portable(model)) as program:
        return _standing_for(format, program.facts.inputs, program.facts.outputs)


def _standing_for(format: str, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec]) -> Module:
    body = Block(each.type for each in inputs)
    dialect = "tosa" if format == "mlir" else format
    whole = body.insert(
        Op(f"{dialect}.model", body.arguments, [each.type for each in outputs], origin=Origin("model", "main"))
    )
    body.insert(Op("func.return", whole.results))
    for value, each in zip((*body.arguments, *whole.results), (*inputs, *outputs)):
        value.source = Source(each.name)
    names = ([{NAME: each.name} for each in side] for side in (inputs, outputs))
    module = Module([Function("main", body, None, *names)])
    module.format = format
    return module
