"""What LiteRT asks of the tensors that a subgraph returns."""

from __future__ import annotations

from tensorferry.ir import Builder, Module, Op, Value
from tensorferry.ir.types import boolean
from tensorferry_exporters.tflite.kernels import carrier
from tensorferry_exporters.tflite.table import constant, numbers, operator, sizes_of


def separate_results(module: Module) -> None:
    """Make each result a tensor that an op computes, on every call, for that result alone.

    A loop may hand an argument on in its own place, and a branch or a loop may return a constant.
    """
    bodies = {op.attrs["body_subgraph_index"].name for op in module.walk("tfl.WHILE") if not op.regions}
    for function in module.functions.values():
        body, is_inner, seen = function.body, function is not module.main, set[Value]()
        for at, result in enumerate(body.results):
            is_handed_on = function.name in bodies and result is body.arguments[at]
            is_made = result.op is not None and (is_inner or result.constant is None)
            with Builder(body, before=body.terminator, origin=result.op.origin if result.op else None):
                own = result if (is_made or is_handed_on) and result not in seen else _copied(result)
                body.terminator.set_operand(at, _computed(own) if is_inner and _is_known_early(own) else own)
            seen.add(result)


def _copied(x: Value) -> Value:
    shape = x.type.known_sizes
    is_constant = shape is not None and shape.count(None) <= 1 and 0 not in shape
    sizes = numbers([-1 if size is None else size for size in shape or ()]) if is_constant else sizes_of(x)
    return operator("RESHAPE", [x, sizes], [x.type]).result


def _is_known_early(result: Value) -> bool:
    """Whether ops make it from constants and shapes alone. LiteRT may then work it out while it prepares the model."""
    pending, seen = [result], set[Op]()
    while pending:
        op = pending.pop().op
        if op is None or op.name == "tfl.READ_VARIABLE":
            return False
        if op not in seen and op.name != "tfl.SHAPE":
            seen.add(op)
            pending += op.operands
    return result.constant is None and carrier("SELECT_V2", result.element) is result.element


def _computed(x: Value) -> Value:
    """Copy `x` by a SELECT_V2, which LiteRT never works out early. IF loses a branch's results that are."""
    return operator("SELECT_V2", [constant(True, boolean), x, x], [x.type]).result
