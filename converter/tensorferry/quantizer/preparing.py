"""Float ops that have no integer kernel, or a poor one, written with others before anything is measured."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from tensorferry.ir import Block, Module, Op, Value
from tensorferry.lowering.walk import ACTIVATION
from tensorferry.quantizer import kinds
from tensorferry.quantizer.building import before, made, replace
from tensorferry.quantizer.work import is_global_mean
from tensorferry_exporters.tflite.pruning import prune_tflite
from tensorferry_exporters.tflite.table import numbers, operator

_NEVER_NEGATIVE = ("ABS", "EXP", "LOGISTIC", "RELU", "RELU6", "RSQRT", "SOFTMAX", "SQRT", "SQUARED_DIFFERENCE")
_KEEP_SIGN = kinds.MOVES | kinds.BLENDS | {"ADD", "DIV", "MEAN", "MUL", "SUM"}


def prepare(module: Module) -> None:
    never_negative: set[Value] = set()
    for op in module.main.body:
        if _is_never_negative(op, never_negative):
            never_negative.update(op.results)
        if op.kind in _RULES and kinds.is_float(op.result):
            with before(op):
                result = _RULES[op.kind](op, *op.operands, op.operands[-1] in never_negative)
            if result:
                never_negative.update([result] if op.result in never_negative else ())
                replace(op, result)
    prune_tflite(module)


def split_global_means(body: Block) -> None:
    """Average the columns first and then the row. An NPU does that several times faster than the whole image."""
    for op in filter(is_global_mean, body):
        x = op.operands[0]
        with before(op):
            row = x.type.with_shape((x.shape[0], 1, *x.shape[2:]))
            op.set_operand(0, operator("MEAN", [x, numbers([1])], [row], keep_dims=True).result)


def _is_never_negative(op: Op, known: set[Value]) -> bool:
    if op.name == "tfl.const":
        return kinds.is_float(op.result) and bool(op.attrs["value"].min(initial=0) >= 0)
    if op.kind in _NEVER_NEGATIVE or op.attrs.get(ACTIVATION) in _NEVER_NEGATIVE:
        return True
    if op.kind == "CAST":
        return op.operands[0].element.kind in ("bool", "uint")
    if op.kind == "MUL" and op.operands[0] is op.operands[1]:
        return True
    floats = filter(kinds.is_float, op.operands)
    return op.kind in _KEEP_SIGN and (any if op.kind == "MAXIMUM" else all)(each in known for each in floats)


def _division(op: Op, x: Value, y: Value, is_positive: bool) -> Value | None:
    """LiteRT divides only int8, and stops where the divisor has been rounded to zero."""
    activation = {ACTIVATION: op.attrs.get(ACTIVATION, "NONE")}
    if y.constant is not None:
        return made("MUL", op.result, x, 1 / y.constant, **activation) if y.constant.all() else None
    if root := y.defined_by("tfl.SQRT"):
        return made("MUL", op.result, x, made("RSQRT", y, root.operands[0]), **activation)
    if not is_positive:
        return None
    inverse_root = made("RSQRT", y, y)
    return made("MUL", op.result, made("MUL", op.result, x, inverse_root), inverse_root, **activation)


def _power(op: Op, x: Value, exponent: Value, _: bool) -> Value | None:
    if exponent.constant is None or exponent.constant.size != 1 or x.type != op.result.type:
        return None
    power = float(exponent.constant.item())
    if power in (0.5, -0.5):
        return made("SQRT" if power > 0 else "RSQRT", x, x)
    if power not in np.arange(2, 9):
        return None
    result = x
    for _round in range(int(power) - 1):
        result = made("MUL", x, result, x)
    return result


_RULES: Mapping[str, Callable[..., Value | None]] = {
    "DIV": _division,
    "NEG": lambda op, x, _: made("MUL", x, x, -1.0),
    "POW": _power,
}
