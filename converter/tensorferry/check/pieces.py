"""The source cut into pieces at the tensors that the converted model has too, and how each piece rounds."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

from tensorferry.check.comparison import LAST_BIT, SHARE, Leeway
from tensorferry.check.domains import KEEP_VALUES, plain_kind
from tensorferry.errors import TensorferryError
from tensorferry.ir import Module, Op, Value
from tensorferry.ir.calls import functions_in
from tensorferry.ir.types import bf16, f16, f32, i16
from tensorferry.schemas.tflite import IN_BLOCKS

WHOLE = "check.model"  # the op that stands for a model whose own ops are not read
_GATES = {"Enter": 1, "Switch": 1, "Exit": -2}  # a loop's value passes an Enter and a Switch on its way to the Exit
_NOT_COMPUTED = ("Const", "const", "no_value", "Identity", "ReadVariableOp", "Placeholder")
_HALVES = {f16: 2.0**-10, bf16: 2.0**-7}
_EIGHT_BITS = 2.0**-8
# Kinds of op, as `plain_kind` spells them.
_NEAR_ONE = re.compile(r"a?(cos|sin|tan)h?|s?elu|erfc?|expm1|gelu|log(1p|istic|softmax)?|sigmoid|softplus|.*swish")
_MANY_IN_ONE = re.compile(r"while|nextiteration|lstm|rnn|gru|model|xlacallmodule")
_ROUNDS_TO_STEPS = re.compile(r"fakequant|quantize(d|v|and|down)|requantize$")
_DRAWS = re.compile(r"(stateless)?(random(?!get)|truncatednormal|multinomial|shuffle$)")
_SUMS = ("conv2d", "depthwiseconv2d", "fullyconnected")
LEAVES_TIES_OPEN = re.compile(r"nonmaxsuppression|detectionpostprocess|approxtopk")


class Piece(NamedTuple):
    """The ops that lead to `result` from the nearest known tensors, the last op first."""

    result: Value
    ops: list[Op]
    inputs: list[Value]

    @property
    def name(self) -> str:
        return tensor_name(self.result)


def tensor_name(value: Value) -> str:
    return value.source.name if value.source else ""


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
    return value.op is not None and _DRAWS.match(plain_kind(value.op)) is not None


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
    """The ops of a piece that compute on its inputs. Ops that only pass a tensor on or make weights are left out."""
    reached: set[Op] = set()
    pending, inside = list(piece.inputs), set(piece.ops)
    while pending:
        users = inside.intersection(pending.pop().users) - reached
        reached |= users
        pending += [result for user in users for result in user.results]
    return [op for op in piece.ops if op in reached and op.kind not in _NOT_COMPUTED] or piece.ops[:1]


def with_callees(module: Module, ops: Sequence[Op]) -> list[Op]:
    """These ops, and those of the functions that they reach."""
    found, seen = list(ops), set[str]()
    for op in found if len(module.functions) > 1 else ():
        for name in set(functions_in(op.attrs.values())) - seen:
            seen.add(name)
            found += module.functions[name].body.ops() if name in module.functions else ()
    return found


def is_small(ops: Sequence[Op]) -> bool:
    """Whether these ops are so few and so simple that a fault in one would show in their result."""
    return len(ops) <= 12 and not any(_MANY_IN_ONE.search(plain_kind(op)) for op in ops)


def has_only_zeros(op: Op) -> bool:
    """Whether it is a layer whose weights are all zero, as in a model before training, so that no input matters."""
    is_layer = plain_kind(op) in (*_SUMS, "matmul", "batchmatmul") and not op.operands[1].type.quantization
    return is_layer and (weights := op.operands[1].constant) is not None and not weights.any()


def leeways(results: Sequence[Value], ops: Sequence[Op], simulates: bool) -> list[Leeway]:
    """The leeway of each result of these ops. With `simulates`, quantized ops may round differently from LiteRT."""
    inside, kinds = set(ops), set(map(plain_kind, ops))
    grains = {op: _grain(op, inside, simulates) for op in ops}
    share = max([SHARE, *(2 * _half_rounding(op) for op in ops if op.results)])
    is_many = any(map(_MANY_IN_ONE.search, kinds))
    is_near_one = is_many or any(map(_NEAR_ONE.fullmatch, kinds))
    has_ties = is_many or len(ops) > 1 or any(map(LEAVES_TIES_OPEN.search, kinds))
    coarsest = sorted(ops, key=grains.__getitem__)[-2:]
    found = []
    for result in results:
        last = result
        while last.op in inside and last.op and last.op.operands and plain_kind(last.op) in KEEP_VALUES:
            last = last.op.operands[0]
        step = 0.0
        if last.op and grains.get(last.op, 0) > LAST_BIT and last.type.quantization:
            step = max(last.type.quantization.scales) if result.element.is_float else 1.0
        grain = max((grains[op] for op in coarsest if not (step and op is last.op)), default=0.0)
        is_one_sum = bool(step and not grain and last.op and plain_kind(last.op) in _SUMS and result is last)
        found.append(Leeway(share, None, None, step, is_near_one, is_one_sum, grain, has_ties))
    return found


def _half_rounding(op: Op) -> float:
    """The last bit of the 16-bit floats that the op computes in, or 0. A JAX export has them inside one op."""
    if op.name == "tf.XlaCallModule" and isinstance(bytecode := op.attrs.get("module"), bytes):
        return _half_rounding_in(bytecode)
    return _HALVES.get(op.results[0].element, 0.0)


@lru_cache(maxsize=4)
def _half_rounding_in(bytecode: bytes) -> float:
    from tensorferry.schemas.stablehlo import printed_module

    try:
        text = printed_module(bytecode).text
    except TensorferryError:
        return 0.0
    return max((bit for half, bit in _HALVES.items() if f"x{half.name}>" in text), default=0.0)


def _grain(op: Op, inside: Collection[Op], simulates: bool) -> float:
    """How far the op's rounding may differ between runtimes, as a share of its result's range."""
    if not op.results:
        return 0.0
    kind, result = plain_kind(op), op.results[0]
    reads_floats = any(value.element.is_float and value.op in inside for value in op.operands)
    if result.type.quantization:
        # LiteRT rounds these two with more digits than any target has.
        is_inexact = result.element is i16 and kind in ("fullyconnected", "gelu")
        return 2.0**-result.element.bits * (kind not in KEEP_VALUES and (simulates or reads_floats or is_inexact))
    is_hybrid = result.element is f32 and (reads_blocks(op) or (is_quantized(op) and op.operands[0].element is f32))
    if is_hybrid or _ROUNDS_TO_STEPS.match(kind):
        return _EIGHT_BITS
    is_exact = kind in KEEP_VALUES or not (reads_floats or result.element.kind in ("float", "complex", "opaque"))
    return _half_rounding(op) or (0.0 if is_exact else LAST_BIT)


def is_quantized(op: Op) -> bool:
    return op.kind != "DEQUANTIZE" and any(value.type.quantization for value in op.operands)


def needs_default_kernels(op: Op) -> bool:
    """LiteRT's reference kernels cannot read blocks, and their local response leaves out a channel."""
    return reads_blocks(op) or op.name == "tfl.LOCAL_RESPONSE_NORMALIZATION"


def reads_blocks(op: Op) -> bool:
    """Whether it is a layer whose weights were stored with a scale for each block of a row."""
    return op.name == "tfl.FULLY_CONNECTED" and any(each.op and IN_BLOCKS in each.op.attrs for each in op.operands)
