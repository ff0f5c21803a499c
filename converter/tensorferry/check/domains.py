"""What a model tells of the values that its inputs may have."""

from __future__ import annotations

from collections import Counter
from itertools import islice
from typing import Any

from tensorferry.ir import FunctionRef, Module, Op, Value
from tensorferry.ir.types import string
from tensorferry.limits import MAX_NESTING
from tensorferry.runtimes.program import TensorSpec

# The ops that look rows up: which operand has the indices, and which the table.
_LOOKUPS = {
    "Gather": (1, 0), "GatherV2": (1, 0), "ResourceGather": (1, 0), "GATHER": (1, 0), "EMBEDDING_LOOKUP": (0, 1),
}  # fmt: skip
KEEP_VALUES = frozenset({
    "cast", "dequantize", "expanddims", "identity", "readvariableop", "reshape", "slice", "squeeze", "stopgradient",
    "stridedslice", "transpose", "unpack",
})  # fmt: skip
_MOST_WORDS = 1000


def plain_kind(op: Op) -> str:
    """One spelling for the ops of both sources."""
    return op.kind.replace("_", "").lower()


def is_divisor(input: Value) -> bool:
    """Whether the input is divided by. It must not be 0 then, since integer division by zero may crash a runtime."""
    return any(plain_kind(op).endswith(("div", "mod")) and op.operands[-1] is input for op in input.users)


def is_sample_rate(input: Value) -> bool:
    """Whether the input is the sample rate of an Mfcc. At very low rates that kernel leaves its result unset."""
    return any(op.kind == "Mfcc" and op.operands[-1] is input for op in input.users)


def holds_splits(input: TensorSpec) -> bool:
    """Whether it tells where the rows of a ragged tensor end."""
    return input.element.is_integer and input.name.removesuffix(":0").endswith("splits")


def real_range(input: Value) -> tuple[float, float] | None:
    """The range that a float input's integers cover, if the model quantizes it right away."""
    for op in input.users:
        if op.name == "tfl.QUANTIZE" and (quantization := op.result.type.quantization):
            low, high = (
                quantization.scales[0] * (end - quantization.zero_points[0]) for end in op.result.element.bounds
            )
            return low, high
    return None


def row_count(module: Module, input: Value) -> int | None:
    """If the input holds indices, the number of rows of the smallest table that they index."""
    passed: dict[Value, Value] = {}  # for a function's argument, what a call gives it
    counts, reached, seen = [], [input], {input}
    for value in reached:
        for op in value.users:
            following: list[Value] = []
            callee = op.attrs.get("f")
            if op.kind in _LOOKUPS and len(op.operands) > 1 and op.operands[_LOOKUPS[op.kind][0]] is value:
                counts.append(_table_size(op, passed))
            elif plain_kind(op) == "onehot" and (depth := op.operands[1].constant) is not None:
                counts.append(int(depth.item()))
            elif isinstance(callee, FunctionRef) and callee.name in module.functions:
                arguments = module.functions[callee.name].body.arguments
                passed.update(zip(arguments, op.operands))
                following = [argument for argument, operand in zip(arguments, op.operands) if operand is value]
            elif plain_kind(op) in KEEP_VALUES or (
                value.element.is_integer and plain_kind(op) not in ("shape", "size")
            ):
                following = [each for each in op.results if each.element.is_integer or plain_kind(op) in KEEP_VALUES]
            reached += [each for each in following if each not in seen and not each.type.quantization]
            seen.update(following)
    return min(filter(None, counts), default=None)


def _table_size(lookup: Op, passed: dict[Value, Value]) -> int | None:
    table = lookup.operands[_LOOKUPS[lookup.kind][1]]
    axis: Any = lookup.operands[2].constant if lookup.kind == "GatherV2" else lookup.attrs.get("axis", 0)
    for _ in range(MAX_NESTING):
        op = table.op
        shape = op.attrs["shape"].sizes if op and op.kind == "VarHandleOp" else table.type.shape
        if shape and axis is not None and -len(shape) <= axis < len(shape):
            if isinstance(size := shape[int(axis)], int) and size > 0:
                return size
        if table in passed:
            table = passed[table]
        elif op and op.operands and plain_kind(op) in ("cast", "dequantize", "identity", "readvariableop"):
            table = op.operands[0]
        else:
            break
    return None


def is_continuous(module: Module, input: Value, counts_steps: bool) -> bool:
    """Whether the input can be nudged, unlike an index. With `counts_steps`, quantized inputs can be too."""
    if input.type.quantization:
        return counts_steps
    return input.element.kind in ("float", "complex") and not row_count(module, input)


def first_rounded(module: Module, counts_steps: bool) -> dict[str, Value]:
    """The first tensors that can be nudged behind inputs that cannot, such as the embeddings of token numbers."""
    body = module.main.body
    discrete = {value for value in body.arguments if not is_continuous(module, value, counts_steps)}
    continuous, found = set(body.arguments) - discrete, {}
    for op in body.ops():
        if not continuous.isdisjoint(op.operands):
            continuous.update(op.results)
        elif not discrete.isdisjoint(op.operands):
            for value in op.results:
                is_real = value.element.is_float or (counts_steps and value.type.quantization)
                if is_real and value.source and plain_kind(op) not in KEEP_VALUES:
                    found[value.source.name] = value
                (continuous if value.source and value.source.name in found else discrete).add(value)
    return found


def table_lengths(module: Module) -> list[int]:
    """Sequence lengths worth trying: the rows of what may be a position table, and twice that for a stride of 2."""
    tables = [op.attrs["shape"].sizes for op in module.walk("tf.VarHandleOp") if "shape" in op.attrs]
    tables += [op.result.type.shape for op in module.walk("tf.Const", "tfl.const")]
    rows = Counter(shape[-2] for shape in tables if shape and 2 <= len(shape) <= 3 and isinstance(shape[-2], int))
    rarest = [count for count, _ in reversed(rows.most_common()) if 8 < count <= 4096][:6]
    return [length for count in rarest for length in (count, 2 * count)]


def known_words(module: Module) -> list[bytes]:
    """The strings in the model's constant lists. Its lookup tables are likely to know them."""
    lists = (op.result.constant for op in module.walk("tf.Const", "tfl.const") if op.result.element is string)
    return list(islice((word for each in lists if each is not None and each.ndim for word in each.flat), _MOST_WORDS))
