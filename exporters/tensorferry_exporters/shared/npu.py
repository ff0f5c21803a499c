"""Refusing the ops that an NPU cannot run, in either dialect that its compiler reads."""

from __future__ import annotations

from collections.abc import Callable

from tensorferry.errors import Unsupported
from tensorferry.ir import Builder, Module, Op
from tensorferry.npus import Npu
from tensorferry.rewrite.blockers import mark_blocked

CUT_OFF = "cut it off with --input or --output, and run that part on the CPU"
_CONVERSIONS = ("QUANTIZE", "DEQUANTIZE")
_NO_WORK = ("const", "no_value", "read_state", "write_state")


def block_ops(module: Module, problem: Callable[[Op], Unsupported | None]) -> None:
    """Put a marker in the place of each op of `@main` that has a problem."""
    body = module.main.body
    for op in body:
        if op.dialect not in ("core", "func") and (error := problem(op)):
            with Builder(body, op, op.origin):
                op.replace_with(mark_blocked(error, op.operands, [result.type for result in op.results]))
            op.erase()


def float_problem(op: Op, npu: Npu) -> Unsupported | None:
    if not any(value.element.kind in ("float", "complex") for value in (*op.operands, *op.results)):
        return None
    if op.origin and op.origin.op in _CONVERSIONS:
        return Unsupported(f"{npu.title} has no floats", f"at the model's ends, add --integer-io; else {CUT_OFF}")
    return Unsupported(f"{npu.title} has no floats", f"use `tensorferry quantize`, or {CUT_OFF}")


def block_lite_ops(module: Module, npu: Npu) -> None:
    """Refuse the `tfl.*` ops that the NPU's compiler would leave to the CPU, whatever their sizes."""
    runs = npu.lite_ops | ({"CALL_ONCE", "VAR_HANDLE"} if "READ_VARIABLE" in npu.lite_ops else set())

    def problem(op: Op) -> Unsupported | None:
        if op.kind in _NO_WORK:
            return None
        lacking = Unsupported(f"in a .tflite file, {npu.title} cannot run it", f"write .tosa, or {CUT_OFF}")
        return float_problem(op, npu) or (None if op.kind in runs else lacking)

    block_ops(module, problem)
