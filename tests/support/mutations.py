"""One small fault at a time in a TOSA module, of the kinds that converters make."""

import numpy as np

from tensorferry.ir import Enum, IntArray, Integer, Op
from tensorferry.ir.parser import parse_module
from tensorferry.ir.printer import module_text
from tensorferry.ir.types import i32

LAYERS = ("tosa.conv2d", "tosa.depthwise_conv2d", "tosa.transpose_conv2d")


def _change_operand(op, position, change):
    """Constants are shared, so the op gets one of its own."""
    old = op.operands[position]
    if old.constant is None:
        return False
    values = np.asarray(change(old.constant)).astype(old.constant.dtype)
    op.set_operand(position, op.block.insert(Op("tosa.const", (), [old.type], {"values": values}), op).result)
    return True


def weights(op, rng):
    def changed(array):
        return np.where(rng.random(array.shape) < 0.3, array // 2 if array.dtype.kind == "i" else array * 0.9, array)

    return op.name in LAYERS and _change_operand(op, 1, changed)


def padding(op, rng):
    if not any(op.attrs.get("pad", ())):
        return False
    top, bottom, left, right = op.attrs["pad"]
    shifted = (top + 1, bottom - 1) if bottom else (top - 1, bottom + 1)
    op.attrs["pad"] = IntArray((*shifted, left, right))
    return op.name in LAYERS or max(shifted) < op.attrs["kernel"][0]


def axis(op, rng):
    if op.name != "tosa.reverse":
        return False
    op.attrs["axis"] = Integer(rng.choice([each for each in range(1, op.result.rank) if each != op.attrs["axis"]]), i32)
    return True


def rounding_mode(op, rng):
    if op.name != "tosa.rescale" or not op.attrs["scale32"]:
        return False
    other = "SINGLE_ROUND" if op.attrs["rounding_mode"] == "DOUBLE_ROUND" else "DOUBLE_ROUND"
    op.attrs["rounding_mode"] = Enum(other, "tosa.rounding_mode")
    return True


def zero_point(op, rng):
    position = 3 if op.name in LAYERS else 4 if op.name == "tosa.rescale" else None
    if position is None or op.operands[position].element.name != "i8":
        return False
    return _change_operand(op, position, lambda point: np.where(point < 0, point + 1, point - 1))


KINDS = weights, padding, axis, rounding_mode, zero_point


def mutants(data, rng):
    """For each kind of fault and each op that can have it: the kind, the file, and the tensor that it spoils first."""
    original = parse_module(data.decode())
    for kind in KINDS:
        module = original.clone()
        for position in range(len(original.main.body.ops())):
            op = module.main.body.ops()[position]
            if op.result.constant is None if op.results else False:
                if kind(op, rng):
                    yield kind.__name__, module_text(module).encode(), _first_named(op)
                module = original.clone()


def _first_named(op):
    while not op.result.source:
        op = next(iter(op.result.users))
    return op.result.source.name


def mutant(data, kind, number=0):
    """The file with one fault of this kind, and the tensor that it spoils first."""
    found = (each[1:] for each in mutants(data, np.random.default_rng(0)) if each[0] == kind)
    return next(each for at, each in enumerate(found) if at == number)
