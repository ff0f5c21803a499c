"""Random numbers."""

from __future__ import annotations

from tensorferry.ir import Value
from tensorferry.ir.types import f32, i32, i64
from tensorferry.rewrite.constraints import is_float32
from tensorferry.rewrite.translator import source_op
from tensorferry_exporters.tflite.table import cast, cast_nodes, emits, numbers


@emits("core.random_uniform", "core.random_normal", where=[is_float32])
def random_floats(shape: Value, *, seed: int) -> list[Value]:
    kind = "RANDOM_UNIFORM" if source_op().kind == "random_uniform" else "RANDOM_STANDARD_NORMAL"
    return cast_nodes(kind, [cast(shape, i32)], [f32], seed=seed)


@emits("core.random_classes", where=[lambda op: op.operands[0].element.bits <= 32])
def random_classes(logits: Value, *, count: int, seed: int) -> list[Value]:
    return cast_nodes("MULTINOMIAL", [cast(logits, f32), numbers(count)], [i64], seed=seed)
