"""Whether two signatures of a SavedModel are one computation, as Keras's `serve` and `serving_default` are."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from tensorferry.interface.records import Signature
from tensorferry.ir import FunctionRef, Module, Op, Value
from tensorferry.ir.attributes import attribute_key
from tensorferry.limits import MAX_NESTING


def are_twins(module: Module, tensors: Mapping[str, Value], first: Signature, second: Signature) -> bool:
    """`tensors` are those of `@main` by name."""
    if first.inputs.keys() != second.inputs.keys() or first.outputs.keys() != second.outputs.keys():
        return False
    ends = [
        [
            (tensors.get(name.removesuffix(":0")), tensors.get(other[key].removesuffix(":0")))
            for key, name in own.items()
        ]
        for own, other in ((first.inputs, second.inputs), (first.outputs, second.outputs))
    ]
    inputs, outputs = ([(a, b) for a, b in side if a and b] for side in ends)
    if [len(inputs), len(outputs)] != list(map(len, ends)):
        return False
    shapes = [[each.types[name].known_sizes for name in each.inputs.values()] for each in (first, second)]
    return shapes[0] == shapes[1] and _are_alike(module, dict(inputs), outputs, (), 0)


def _are_alike(
    module: Module,
    inputs: dict[Value, Value],
    outputs: Iterable[tuple[Value, Value]],
    awaited: Iterable[tuple[Op, Op]],
    depth: int,
) -> bool:
    """Walk back from each pair of outputs in step, until both sides are at a pair of inputs."""
    values, ops, seen, fed = list(outputs), list(awaited), dict[Op, Op](), set(inputs.values())
    while values or ops:
        if values:
            a, b = values.pop()
            if a in inputs or b in fed or a.op is None or b.op is None:
                if inputs.get(a) is not b or (a.element, a.type.known_sizes) != (b.element, b.type.known_sizes):
                    return False
            elif a.op.results.index(a) != b.op.results.index(b):
                return False
            else:
                ops.append((a.op, b.op))
            continue
        one, other = ops.pop()
        if one in seen:
            if seen[one] is not other:
                return False
            continue
        if not _is_same_op(module, one, other, depth):
            return False
        seen[one] = other
        values += zip(one.operands, other.operands)
        ops += zip(one.awaits, other.awaits)
    return True


def _is_same_op(module: Module, one: Op, other: Op, depth: int) -> bool:
    if one is other:
        return True
    outlines = [(op.name, len(op.operands), len(op.awaits), op.attrs.keys()) for op in (one, other)]
    is_source = not one.operands and one.name not in ("tf.Const", "tf.NoOp")  # two variables may look alike
    if outlines[0] != outlines[1] or is_source or one.regions:
        return False
    return all(_is_same(module, one.attrs[name], other.attrs[name], depth) for name in one.attrs if name[:1] != "_")


def _is_same(module: Module, one: object, other: object, depth: int) -> bool:
    if attribute_key(one) == attribute_key(other):
        return True
    if (
        type(one) is not FunctionRef
        or type(other) is not FunctionRef
        or one.attrs
        or other.attrs
        or depth > MAX_NESTING
    ):
        return False
    first, second = (module.functions.get(each.name) for each in (one, other))
    if first is None or second is None or len(first.body.arguments) != len(second.body.arguments):
        return False
    inputs = dict(zip(first.body.arguments, second.body.arguments))
    return _are_alike(module, inputs, (), [(first.body.terminator, second.body.terminator)], depth + 1)
