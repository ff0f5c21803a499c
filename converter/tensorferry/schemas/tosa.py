"""What TOSA 1.0 allows: the types of each op, and the profile, extension and level that a module needs.

Both outside runtimes run illegal types without a word, so a file is held against this table before it is written.
"""

from __future__ import annotations

import math
from functools import cache
from typing import NamedTuple

from tensorferry.ir import Module, Op
from tensorferry.ir.types import tosa_shape

DTYPE = "tensorferry.dtype"  # on an argument or a result: the source's element type, where TOSA holds it in another
SCALE, ZERO_POINT = "tensorferry.scale", "tensorferry.zero_point"  # of a quantized argument or result, in that type
MAX_RANK = 6  # at level 8K
MAX_TENSOR_LIST = 64
_MAX_WINDOW = 8192
_MAX_SCALE = 256
_MAX_NESTING = 6  # level 8k wants a depth below this
_MAX_BYTES = (1 << 31) - 1

# A row is the ops, a signature, and the types that T may be. A signature lists the tensor operands, the results and the
# accumulator. `+name` needs that extension, and `*` marks integers that the floating-point profile has too.
_FLOATS = "f16 f32 bf16"
_INTEGERS = "i8 i16 i32"
_CONVOLUTIONS = "conv2d conv3d depthwise_conv2d transpose_conv2d"
_ROWS = (
    ("argmax", "T i32", f"i8 i16+int16 {_FLOATS}"),
    ("avg_pool2d", "T T T T i32", "i8 i16+int16"),
    ("avg_pool2d", "T T T T f32", _FLOATS),
    ("avg_pool2d", "T T T T T", "f16"),
    (_CONVOLUTIONS, "i8 T i32 i8 T i32 i32", "i8 i4+int4"),
    (_CONVOLUTIONS, "T i8 i48 T i8 i48 i48", "i16+int16"),
    (_CONVOLUTIONS, "T T T T T T f32", _FLOATS),
    (_CONVOLUTIONS, "T T T T T T T", "f16"),
    ("fft2d", "T T T T", "f32+fft"),
    ("rfft2d", "T T T", "f32+fft"),
    ("matmul", "T T T T i32", "i8"),
    ("matmul", "T T T T i48", "i16+int16"),
    ("matmul", "T T T T f32", _FLOATS),
    ("matmul", "T T T T T", "f16"),
    ("max_pool2d clamp", "T T", f"i8 i16+int16 {_FLOATS}"),
    ("ceil cos erf exp floor log reciprocal reduce_product rsqrt sigmoid sin tanh", "T T", _FLOATS),
    ("add sub", "T T T", f"i32* {_FLOATS}"),
    ("maximum minimum", "T T T", f"i32 {_FLOATS}"),
    ("arithmetic_right_shift bitwise_and bitwise_or bitwise_xor", "T T T", _INTEGERS),
    ("logical_left_shift logical_right_shift", "T T T", "i8* i16* i32*"),
    ("intdiv", "T T T", "i32*"),
    ("logical_and logical_or logical_xor", "T T T", "i1*"),
    ("logical_not reduce_all reduce_any", "T T", "i1*"),
    ("mul", "T T i8 i32", "i8 i16 i32*"),
    ("mul", "T T i8 T", _FLOATS),
    ("pow", "T T T", _FLOATS),
    ("table", "T T T", "i8"),
    ("table", "T T i32", "i16+int16"),
    ("abs reduce_sum", "T T", f"i32 {_FLOATS}"),
    ("bitwise_not", "T T", _INTEGERS),
    ("clz", "T T", "i32"),
    ("negate", "T T T T", f"{_INTEGERS} {_FLOATS}"),
    ("select", "i1 T T T", f"i1* {_INTEGERS} {_FLOATS}"),
    ("equal greater greater_equal", "T T i1", f"i32 {_FLOATS}"),
    ("reduce_max reduce_min", "T T", f"{_INTEGERS} {_FLOATS}"),
    ("concat", "T T", f"i1* i8 i32 {_FLOATS}"),
    ("pad", "T T T", f"i1* {_INTEGERS} {_FLOATS}"),
    ("reshape reverse slice tile transpose", "T T", f"i1* {_INTEGERS} {_FLOATS}"),
    ("gather", "T i32 T", f"{_INTEGERS} {_FLOATS}"),
    ("scatter", "T i32 T T", f"{_INTEGERS} {_FLOATS}"),
    ("resize", "T T", f"i8 i16+int16 {_FLOATS}"),
    ("resize", "T i32", "i8"),
    ("resize", "T i48", "i16+int16"),
    ("cast", "i1 T", _INTEGERS),
    ("cast", "i8 T", f"i1 i16 i32 {_FLOATS}"),
    ("cast", "i16 T", f"i1 i8 i32 {_FLOATS}"),
    ("cast", "i32 T", f"i1 i8 i16 {_FLOATS}"),
    ("cast", "f16 T", f"{_INTEGERS} f32"),
    ("cast", "bf16 T", f"{_INTEGERS} f32"),
    ("cast", "f32 T", f"{_INTEGERS} f16 bf16"),
    ("rescale", "i8 i8 T T", _INTEGERS),
    ("rescale", "i16 i16 T T", _INTEGERS),
    ("rescale", "i32 i32 T T", _INTEGERS),
    ("rescale", "i48 i48 T T", "i8+int16 i16+int16 i32+int16"),
    ("const", "T", f"i1* i4+int4 i8* i16* i32* i48+int16 {_FLOATS}"),
    ("identity", "T T", f"i1* i4+int4 i8* i16* i32* i48+int16 {_FLOATS}"),
    ("variable_read variable_write", "T", "i8*+variable f16+variable f32+variable"),
)
_OF_ANY_TYPE = {"cond_if": "controlflow", "while_loop": "controlflow", "yield": "", "const_shape": "", "custom": ""}


class Need(NamedTuple):
    """What one signature asks of a device. An empty profile is either one."""

    profile: str
    extension: str


class Requirements(NamedTuple):
    profiles: tuple[str, ...]
    extensions: tuple[str, ...]
    level: str  # "8k" or "none"

    def __str__(self) -> str:
        extensions = f", extensions {', '.join(self.extensions)}" if self.extensions else ""
        return f"profile {' and '.join(self.profiles)}{extensions}, level {self.level}"


@cache
def legal_types() -> dict[str, dict[tuple[str, ...], Need]]:
    """For each op, its signatures."""
    table: dict[str, dict[tuple[str, ...], Need]] = {}
    for kinds, pattern, choices in _ROWS:
        signatures = {}
        for choice in choices.split():
            element, _, extension = choice.partition("+")
            text = pattern.replace("T", element.rstrip("*"))
            profile = "pro_fp" if "f" in text else "" if "*" in element else "pro_int"
            signatures[tuple(text.split())] = Need(profile, "bf16" if "bf16" in text else extension)
        for kind in kinds.split():
            table.setdefault(kind, {}).update(signatures)
    return table


def _signature(op: Op) -> tuple[str, ...]:
    names = [value.type.element.name for value in (*op.operands, *op.results) if value.type.element is not tosa_shape]
    if op.name == "tosa.concat":
        return (*dict.fromkeys(names[:-1]), names[-1])
    if op.name == "tosa.rescale":
        del names[1:3]  # the multiplier and the shift
    return (*names, op.attrs["acc_type"].name) if "acc_type" in op.attrs else tuple(names)


def type_problem(op: Op) -> str | None:
    """Why TOSA 1.0 does not have this `tosa` op on these types, or None if it does."""
    kind = op.kind
    if kind in _OF_ANY_TYPE:
        return None
    signatures = legal_types().get(kind)
    if signatures is None:
        return f"TOSA 1.0 has no op {op.name}"
    if (signature := _signature(op)) not in signatures:
        return f"TOSA 1.0 has no {op.name} on the types ({', '.join(signature)})"
    for value in (*op.operands, *op.results):
        if value.element is not tosa_shape and (not value.type.is_static or 0 in value.shape):
            return f"TOSA 1.0 has only fixed sizes above 0, but {op.name} works on {value.type!r}"
    return None


def requirements(module: Module) -> Requirements:
    """The least that a device must offer to run a module of legal types."""
    needs: set[Need] = set()
    fits_8k = True
    for op in module.walk():
        if op.dialect == "tosa":
            kind = op.kind
            needs.add(Need("", _OF_ANY_TYPE[kind]) if kind in _OF_ANY_TYPE else legal_types()[kind][_signature(op)])
            if op.attrs.get("rounding_mode") == "DOUBLE_ROUND":
                needs.add(Need("pro_int", "doubleround"))
            fits_8k = fits_8k and fits_level_8k(op)
    profiles, extensions = ({name for name in names if name} for names in zip(Need("", ""), *needs))
    return Requirements(tuple(sorted(profiles or {"pro_int"})), tuple(sorted(extensions)), "8k" if fits_8k else "none")


def fits_level_8k(op: Op) -> bool:
    tensors = [value for value in (*op.operands, *op.results) if value.element is not tosa_shape]
    if any(x.rank > MAX_RANK or math.prod(x.static_shape) * max(x.element.bits // 8, 1) > _MAX_BYTES for x in tensors):
        return False
    extents = [size for name in ("kernel", "stride", "pad", "out_pad") for size in op.attrs.get(name, ())]
    if op.kind in _CONVOLUTIONS.split():
        window = op.operands[1].static_shape[slice(0, 2) if op.kind == "depthwise_conv2d" else slice(1, -1)]
        extents += [size * gap for size, gap in zip(window, op.attrs.get("dilation", (1, 1)))]
    if op.kind in ("fft2d", "rfft2d"):
        extents += op.operands[0].static_shape[1:]
    if op.kind == "resize" and (scale := op.operands[1].constant) is not None:
        return bool((scale[::2] // scale[1::2] <= _MAX_SCALE).all())
    depth, outer = 0, op if op.regions else None
    while outer is not None:
        depth, outer = depth + 1, outer.block.parent if outer.block else None
    return max(extents, default=0) <= _MAX_WINDOW and len(op.operands) <= MAX_TENSOR_LIST and depth < _MAX_NESTING
