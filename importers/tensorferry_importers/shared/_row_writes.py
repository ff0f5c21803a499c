"""Writing one row of a list in a loop, which TensorFlow's converter spells as two slices and a concatenation.

The sizes of those slices depend on the loop's counter, and only together do they keep the size of the list.
"""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.ir import Op, Value
from tensorferry.rewrite.translator import source_op, translator


def _first_entry(vector: Value, rest: int) -> Value | None:
    """The computed number that a vector starts with, if all its other entries are the constant `rest`."""
    if (joined := vector.defined_by("tfl.CONCATENATION", "tfl.PACK")) is not None:
        vector, *others = joined.operands
        if any(each.constant is None or (each.constant != rest).any() for each in others):
            return None
    while reshape := vector.defined_by("tfl.RESHAPE", "tfl.EXPAND_DIMS"):
        vector = reshape.operands[0]
    return vector if vector.constant is None and vector.type.shape in ((), (1,)) else None


def _is_all(value: Value, number: int) -> bool:
    return value.constant is not None and bool((value.constant == number).all())


def _list_and_index(op: Op) -> tuple[Value, Value] | None:
    """The list and the index, if the op is concat(list[:index], row, list[index + 1:])."""
    if len(op.operands) != 3 or op.attrs.get("axis", 0):
        return None
    head, tail = (op.operands[at].defined_by("tfl.SLICE") for at in (0, 2))
    if not head or not tail or head.operands[0] is not tail.operands[0]:
        return None
    index, following = _first_entry(head.operands[2], -1), _first_entry(tail.operands[1], 0)
    step = following.defined_by("tfl.ADD") if following else None
    if not index or not step or not _is_all(head.operands[1], 0) or not _is_all(tail.operands[2], -1):
        return None
    is_next = any(a is index and _is_all(b, 1) for a, b in (step.operands, step.operands[::-1]))
    return (head.operands[0], index) if is_next else None


def with_row_written(parts: tuple[Value, ...]) -> Value | None:
    """The current op as a scatter, if it writes one row at an index that is known only when the model runs."""
    if (found := _list_and_index(source_op())) is None:
        return None
    rows, index = (translator().values[each] for each in found)
    row = parts[1]
    if index.constant is not None or not rows.type.is_static or row.type != rows.type.with_shape((1, *rows.shape[1:])):
        return None
    return core.scatter(rows, core.reshape(index, [1]), row, unique=True)
