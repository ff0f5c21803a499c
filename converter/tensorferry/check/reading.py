"""Opening a file that is only to be run, and so may also be in a format that is no source."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from tensorferry import pipeline
from tensorferry.check.models import Loaded, opening_for, signatures
from tensorferry.check.options import CheckOptions
from tensorferry.check.pieces import WHOLE
from tensorferry.errors import BadInput
from tensorferry.formats import Source
from tensorferry.ir import NAME, Block, Function, Module, Op, Origin, SourceTensor
from tensorferry.opening import Model as ModelFile
from tensorferry.opening import identify
from tensorferry.runtimes.program import TensorSpec


def format_of(model: ModelFile, options: CheckOptions) -> str:
    return identify(model, options.toolkit.formats)[0].name


def first_shared_signature(source: ModelFile, converted: ModelFile, options: CheckOptions) -> str | None:
    """The signature to check first, if the source has several and the converted model shares some."""
    own = signatures(source, options)
    shared = [name for name in signatures(converted, options) if name in own] if len(own) > 1 else []
    return "serving_default" if "serving_default" in shared else next(iter(shared), None)


def read_runnable(model: ModelFile, options: CheckOptions, **interface: Any) -> Module:
    """Read a model as a module. A TOSA or ONNX model becomes its interface around one placeholder op."""
    found = identify(model, options.toolkit.formats)[0]
    if isinstance(found, Source) and (found.dialect or not found.runtime):
        return pipeline.read(model, options.toolkit, **interface)
    if any(interface.values()):
        raise BadInput("the inputs and outputs of a TOSA or ONNX model cannot be chosen", "leave out those options")
    with ExitStack() as closing:
        runtime, opening = options._replace(runtime=None).runtime_of(found.name), opening_for(model, _whole(), options)
        facts = Loaded("the model", runtime, opening, options, closing).facts
    module = _whole(facts.inputs, facts.outputs)
    module.format = found.name
    return module


def _whole(inputs: Sequence[TensorSpec] = (), outputs: Sequence[TensorSpec] = ()) -> Module:
    body = Block(each.type for each in inputs)
    whole = body.insert(Op(WHOLE, body.arguments, [each.type for each in outputs], origin=Origin("model", "main")))
    body.insert(Op("func.return", whole.results))
    for value, each in zip((*body.arguments, *whole.results), (*inputs, *outputs)):
        value.source = SourceTensor(each.name)
    return Module([Function("main", body, None, *([{NAME: each.name} for each in side] for side in (inputs, outputs)))])
