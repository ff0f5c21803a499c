"""From any float source to the float `tfl.*` ops that the quantizer starts from."""

from __future__ import annotations

import numpy as np

from tensorferry.errors import BadInput, Blocker
from tensorferry.ir import Element, Module, Op, Variable
from tensorferry.ir.types import f32
from tensorferry.passes.unroll import unroll_loops
from tensorferry.quantizer import kinds
from tensorferry.quantizer.building import replace
from tensorferry.quantizer.preparing import prepare
from tensorferry.rewrite.blockers import find_blockers, grouped
from tensorferry.rewrite.mistakes import blaming_flaws
from tensorferry.toolkit import Toolkit
from tensorferry_exporters.tflite.steps import through_core

_CUT = "if it is near an end of the model, cut it off with --input or --output"
_FIX_SIZES = "if it follows from an open size, fix that with --input"


def to_floats(module: Module, name: str) -> list[Blocker]:
    """Rewrite a module of source ops. It can be quantized if nothing blocks that."""
    for added in module.attached(Toolkit).passes:
        added(module)
    if any(result.type.quantization for op in module.walk() if op.name != "tfl.const" for result in op.results):
        raise BadInput(f"{name} is quantized already", "use `tensorferry convert`, which keeps its integers")

    def refuse_trained_ranges(module: Module) -> None:
        if any(op.operands[0].constant is None for op in module.walk("core.fake_quant")):
            raise BadInput(
                f"{name} has ranges from quantization-aware training", "use `tensorferry convert`, which keeps them"
            )

    with blaming_flaws(module):
        through_core(module, quantized="simulated", first=[refuse_trained_ranges, _in_float32, unroll_loops])
    if blockers := find_blockers(module):
        return blockers
    prepare(module)
    touching = [op for op in module.main.body if kinds.touches_floats(op)]
    if not touching:
        raise BadInput(f"{name} computes nothing in floats", "use `tensorferry convert`")
    left = ((op, kinds.why_float(op)) for op in touching if not kinds.is_at_an_end(op))
    has_open_sizes = any(None in (each.type.known_sizes or ())[1:] for each in module.main.body.arguments)
    hint = f"{_FIX_SIZES}; {_CUT}" if has_open_sizes else _CUT
    return grouped((op.origin or (op.kind, "?"), _with_kind(op, why), hint) for op, why in left if why)


def _in_float32(module: Module) -> None:
    """Integers are made from float32, so compute all other floats as that."""

    def is_other(element: object) -> bool:
        return isinstance(element, Element) and element.is_float and element is not f32

    if any(is_other(value.element) for _, value in (*module.main.inputs, *module.main.outputs)):
        module.note("the inputs and outputs that were other floats are float32")
    for op in module.walk():
        for value in (*op.operands, *op.results, *(each for region in op.regions for each in region.arguments)):
            value.type = value.type.with_element(f32) if is_other(value.element) else value.type
        op.attrs = {name: f32 if is_other(each) else each for name, each in op.attrs.items()}
        if op.name == "core.const" and op.result.element is f32:
            op.attrs["value"] = op.attrs["value"].astype(np.float32, copy=False)
        elif op.name == "core.cast" and op.operands[0].element is op.result.element:
            replace(op, op.operands[0])
    for name, (type, initial) in module.variables.items():
        if is_other(type.element):
            module.variables[name] = Variable(
                type.with_element(f32), None if initial is None else initial.astype(np.float32)
            )


def _with_kind(op: Op, reason: str) -> str:
    is_part = op.origin is not None and op.origin.op.upper() != op.kind.replace("_", "") and op.origin.op != op.kind
    return f"it needs {op.kind}, and {reason}" if is_part and op.kind not in ("IF", "WHILE") else reason
