"""Opening a file that is only to be run, and so may also be in a format that is no source."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorferry import pipeline
from tensorferry.check.models import portable, runtime_for
from tensorferry.check.options import CheckOptions
from tensorferry.errors import BadInput
from tensorferry.formats import Target
from tensorferry.ir import NAME, Block, Function, Module, Op, Origin, SourceTensor
from tensorferry.opening import identify
from tensorferry.runtimes.child import Remote
from tensorferry.runtimes.program import TensorSpec


def format_of(model: Any, options: CheckOptions) -> str:
    return identify(model, options.toolkit.formats)[0].name


def read_runnable(model: Any, options: CheckOptions, **interface: Any) -> Module:
    """The module of a source. Of a TOSA or ONNX model, one with its interface and a single op that stands for it."""
    found = identify(model, options.toolkit.formats)[0]
    format = found.name
    if not isinstance(found, Target) and format != "mlir":
        return pipeline.read(model, options.toolkit, **interface)
    if any(interface.values()):
        raise BadInput("the inputs and outputs of a TOSA or ONNX model cannot be chosen", "leave out those options")
    with Remote(runtime_for(format, options._replace(runtime=None)), portable(model)) as program:
        return _standing_for(format, program.facts.inputs, program.facts.outputs)


def _standing_for(format: str, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec]) -> Module:
    body = Block(each.type for each in inputs)
    dialect = "tosa" if format in ("mlir", "tosa-binary") else format
    whole = body.insert(
        Op(f"{dialect}.model", body.arguments, [each.type for each in outputs], origin=Origin("model", "main"))
    )
    body.insert(Op("func.return", whole.results))
    for value, each in zip((*body.arguments, *whole.results), (*inputs, *outputs)):
        value.source = SourceTensor(each.name)
    names = ([{NAME: each.name} for each in side] for side in (inputs, outputs))
    module = Module([Function("main", body, None, *names)])
    module.format = format
    return module
