"""The source cut into pieces at the tensors that the converted model has too, and what rounding may do to each."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from tensorferry.check.domains import KEEP_VALUES, plain_kind
from tensorferry.check.models import reads_blocks, tensor_name
from tensorferry.check.tolerance import ROUNDING, Tolerance, largest
from tensorferry.ir import Array, Module, Op, Value
from tensorferry.ir.calls import functions_in
from tensorferry.ir.types import f32
from tensorferry.lowering.walk import Inexact
from tensorferry_importers.tflite.quantized.tensors import is_quantized

_GATES = {"Enter": 1, "Switch": 1, "Exit": -2}  # a loop's value passes an Enter and a Switch on its way to the Exit
_NOT_COMPUTED = ("Const", "const", "no_value", "Identity", "ReadVariableOp", "Placeholder")
# Kernels compute these from a number near 1, so their error does not shrink with their result.
_NEAR_ONE = frozenset({
    "acos", "acosh", "asinh", "atanh", "cos", "elu", "erf", "erfc", "expm1", "gelu", "log", "log1p", "logistic",
    "logsoftmax", "selu", "sigmoid", "sinh", "softplus", "tanh",
})  # fmt: skip
_FEW_ROUNDINGS = 2.0**-20  # of float32
_REPEATS = re.compile("while|nextiteration|lstm|rnn")
_MANY_STEPS = 1e-3  # rounding grows from step to step, and the steps of a loop cannot be told apart
_HIDDEN_ROUNDING = {True: 0.05, False: 0.01}  # by whether it is simulated, which may leave that rounding out
# With the axis of their weights that runs along the result's channels.
_LAYERS = {
    "CONV_2D": 0, "DEPTHWISE_CONV_2D": -1, "FULLY_CONNECTED": 0,
    "Conv2D": -1, "DepthwiseConv2dNative": -2, "MatMul": -1,
}  # fmt: skip
_MOST_TIES = 0.3  # rounding moves only the ties, which are rare in long sums, but a wrong zero point moves every entry


class Piece(NamedTuple):
    """The ops that lead to `result` from the nearest known tensors, the last op first."""

    result: Value
    ops: list[Op]
    inputs: list[Value]

    @property
    def name(self) -> str:
        return tensor_name(self.result)


class Rounding(NamedTuple):
    """Which quantized ops need not round as the source's do: all, or those with the results in `inexact`."""

    is_simulated: bool
    inexact: Collection[str]
    is_loose_in_calls: bool  # a branch or a loop has hybrid or simulated ops, which cannot be watched there

    @staticmethod
    def of(module: Module, rounds_freely: bool) -> Rounding:
        quantized = [op for op in module.walk() if _reads_quantized(op) or reads_blocks(op)]
        called = [op for op in quantized if op.block is not module.main.body and (rounds_freely or _is_hybrid(op))]
        return Rounding(rounds_freely and bool(quantized), module.attached(Inexact).tensors, bool(called))

    def hidden_share(self, op: Op) -> float:
        """Of the largest result: what rounding to 8 bits inside the op may do."""
        hides_rounding = _is_hybrid(op) or (self.is_loose_in_calls and functions_in(op.attrs.values()))
        return _HIDDEN_ROUNDING[self.is_simulated] if hides_rounding else 0.0


def computed_values(module: Module) -> dict[str, Value]:
    """The tensors that the outputs need and that have one value in each call, in the order of the ops."""
    body = module.main.body
    needed, ops = set(body.results), []
    for op in reversed(body.ops()[:-1]):
        if not needed.isdisjoint(op.results) or not op.results:
            needed.update(op.operands)
            ops.append(op)
    depths: dict[Op | None, int] = {}  # in TF1 branches and loops
    varying, values = set(body.arguments), {}
    for op in reversed(ops):
        kind, before = op.kind.removeprefix("Ref"), [*(operand.op for operand in op.operands), *op.awaits]
        ends_branch = kind == "Merge" and not any(each and each.kind.endswith("NextIteration") for each in before)
        depths[op] = max(
            max((depths.get(each, 0) for each in before), default=0) + _GATES.get(kind, 0) - ends_branch, 0
        )
        if not varying.isdisjoint(op.operands) or op.kind in ("read_state", "READ_VARIABLE"):
            varying.update(op.results)
            is_tensor = not depths[op] and not op.kind.startswith(("Assign", "Scatter", "TensorArray"))
            for value in op.results:
                if is_tensor and value in needed and value.source and value.element.kind != "opaque":
                    values[value.source.name] = value
    return values


def is_random(value: Value) -> bool:
    return value.op is not None and value.op.kind.startswith(("Random", "TruncatedNormal", "Multinomial"))


def piece_for(result: Value, known: Collection[str]) -> Piece:
    ops, seen = [result.op] if result.op else [], {result.op}
    inputs: dict[Value, None] = {}
    for op in ops:
        for operand in op.operands:
            if operand.op is None or tensor_name(operand) in known:
                inputs[operand] = None
            elif operand.op not in seen:
                seen.add(operand.op)
                ops.append(operand.op)
    return Piece(result, ops, list(inputs))


def computing_ops(piece: Piece) -> list[Op]:
    """Without the ops that only hand on a tensor or make weights, unless there are no others."""
    reached: set[Op] = set()
    pending, inside = list(piece.inputs), set(piece.ops)
    while pending:
        users = inside.intersection(pending.pop().users) - reached
        reached |= users
        pending += [result for user in users for result in user.results]
    return [op for op in piece.ops if op in reached and op.kind not in _NOT_COMPUTED] or piece.ops[:1]


def tolerance_for(piece: Piece, arrays: Mapping[str, Array], rounding: Rounding, base: Tolerance) -> Tolerance:
    """`arrays` has the source's values of the piece's result and inputs."""
    ops = computing_ops(piece)
    loose = [value for op in ops for value in op.results[:1] if _may_round_otherwise(op, value, ops, rounding)]
    hidden = max(map(rounding.hidden_share, ops), default=0.0)
    if piece.result.element.is_integer:
        inside = int(hidden * 2**piece.result.element.bits) if is_quantized(piece.result.type) else 0
        sums = len(loose) == 1 and ops[0].kind in _LAYERS
        return base._replace(steps=len(loose) + inside, lean=_MOST_TIES if sums else 1.0)
    # What cancels out in a sum, or saturates an activation, leaves the rounding of the larger numbers behind.
    scale = max((largest(arrays[tensor_name(value)]) for value in piece.inputs), default=0.0)
    scale = max(scale, 1.0) if any(plain_kind(op) in _NEAR_ONE for op in ops) else scale
    floor = min(_FEW_ROUNDINGS * scale, max(1e-3 * largest(arrays[piece.name]), 2 * _FEW_ROUNDINGS))
    floor += 1.001 * sum(max(value.type.quantization.scales) for value in loose if value.type.quantization)
    for op in ops:
        noise = 1 / 254 if rounding.is_simulated and _is_hybrid(op) else _FEW_ROUNDINGS / 8
        floor += noise * scale * _gain(op) if op.kind in _LAYERS and op.result.element.is_float else 0.0
    shares = [_MANY_STEPS for op in ops if _REPEATS.search(plain_kind(op))]
    return base._replace(floor=floor, of_largest=max(hidden, coarsest_rounding(ops), *shares))


def coarsest_rounding(ops: Iterable[Op]) -> float:
    """Of the largest result: what the 16-bit floats that these ops compute in may do."""
    results = (value for op in ops if op.kind not in _NOT_COMPUTED for value in op.results)
    return 2 * max((ROUNDING.get(value.element.label, 0.0) for value in results), default=0.0)


def _may_round_otherwise(op: Op, result: Value, ops: Collection[Op], rounding: Rounding) -> bool:
    if tensor_name(result) in rounding.inexact:
        return True
    if not is_quantized(result.type) or plain_kind(op) in KEEP_VALUES:
        return False
    # The last bit of a float decides a tie.
    return rounding.is_simulated or any(value.element.is_float and value.op in ops for value in op.operands)


def _reads_quantized(op: Op) -> bool:
    return any(is_quantized(value.type) for value in op.operands)


def _is_hybrid(op: Op) -> bool:
    """LiteRT rounds the float input of such an op to 8 bits, to multiply it with stored weights."""
    has_floats = all(any(value.element is f32 for value in side) for side in (op.operands, op.results))
    return has_floats and (_reads_quantized(op) or reads_blocks(op))


def _gain(layer: Op) -> float:
    """How far a result can move when each input moves by 1."""
    value = layer.operands[1]
    while value.op and value.op.operands and plain_kind(value.op) in ("dequantize", "densify", "identity"):
        value = value.op.operands[0]
    weights, axis = value.constant, 0 if layer.attrs.get("transpose_b") else _LAYERS[layer.kind]
    if weights is None or weights.ndim < 2 or not weights.size:
        return 0.0
    sums = np.abs(weights, dtype=np.float32).sum(tuple(np.delete(range(weights.ndim), axis)))
    return float(sums.max()) * (max(value.type.quantization.scales) if value.type.quantization else 1.0)
