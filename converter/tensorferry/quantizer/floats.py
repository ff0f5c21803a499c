"""From any float source to the float `tfl.*` ops that the quantizer starts from."""

from __future__ import annotations

from tensorferry.errors import BadInput, Blocker
from tensorferry.ir import Module, Op
from tensorferry.passes.unroll import unroll_loops
from tensorferry.quantizer import kinds
from tensorferry.quantizer.preparing import prepare
from tensorferry.rewrite.blockers import find_blockers, grouped
from tensorferry.rewrite.mistakes import blaming_flaws
from tensorferry.toolkit import Toolkit
from tensorferry_exporters.tflite.steps import through_core

_CUT = "if it is near an end of the model, cut it off with --input or --output"
_FIX_SIZES = "if it runs over an open size, fix that with --input, and it is written out round by round"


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
        through_core(module, quantized="simulated", first=[refuse_trained_ranges, unroll_loops])
    if blockers := find_blockers(module):
        return blockers
    prepare(module)
    touching = [op for op in module.main.body if kinds.touches_floats(op)]
    if not touching:
        raise BadInput(f"{name} computes nothing in floats", "use `tensorferry convert`")
    left = ((op, kinds.why_float(op)) for op in touching if not kinds.is_at_an_end(op))
    return grouped(
        (op.origin or (op.kind, "?"), _with_kind(op, why), _FIX_SIZES if op.kind == "WHILE" else _CUT)
        for op, why in left
        if why
    )


def _with_kind(op: Op, reason: str) -> str:
    is_part = op.origin is not None and op.origin.op.upper() != op.kind.replace("_", "") and op.origin.op != op.kind
    return f"it needs {op.kind}, and {reason}" if is_part and op.kind not in ("IF", "WHILE") else reason
