"""Complex numbers, which no target has.

Lowerings build core ops on complex values as on any others. Whatever leads back to real numbers calls `parts`, which
builds the same computation again on real and imaginary halves. The complex ops are then dead.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorferry.errors import Unsupported
from tensorferry.ir import Array, Op, TensorType, Value
from tensorferry.ir.builder import current
from tensorferry.ir.types import c64, c128, f32, f64
from tensorferry.ops import elementwise as e
from tensorferry.ops.arithmetic import square
from tensorferry.ops.definition import CORE_OPS, const, core_op
from tensorferry.ops.linear import matmul
from tensorferry.ops.shapes import broadcast_to, full, shape_of

# These act on each half by itself.
_LINEAR = frozenset({
    "add", "assume_shape", "batch_to_space", "broadcast_to", "clipped_slice", "concat", "cumsum", "depth_to_space",
    "gather", "gather_nd", "mean", "mirror_pad", "neg", "pad", "reduce_sum", "reshape", "reverse", "select", "slice",
    "space_to_batch", "space_to_depth", "split", "squeeze", "sub", "tile", "transpose", "unsqueeze",
})  # fmt: skip


class Parts(NamedTuple):
    real: Value
    imag: Value


@core_op
def complex_(real: Value, imag: Value) -> TensorType:
    return TensorType(c128 if real.element is f64 else c64, e.broadcast_shape(real, imag))


@complex_.evaluation
def _complex(real: Array, imag: Array) -> Any:
    result = np.empty(np.broadcast_shapes(real.shape, imag.shape), np.complex128)
    result.real, result.imag = real, imag
    return result


def conjugate(z: Value) -> Value:
    if z.element.kind != "complex":
        return z
    real, imag = parts(z)
    return complex_(real, e.neg(imag))


def times(a: Parts, b: Parts, multiply: Callable[[Value, Value], Value] = e.mul) -> Parts:
    return Parts(
        e.sub(multiply(a.real, b.real), multiply(a.imag, b.imag)),
        e.add(multiply(a.real, b.imag), multiply(a.imag, b.real)),
    )


def _scaled(z: Parts) -> tuple[Value, Parts]:
    """A factor, and the number divided by it, whose square neither overflows nor vanishes."""
    least, most = (1e-300, 1e300) if z.real.element is f64 else (1e-37, 1e37)
    scale = e.clamp(e.maximum(e.abs_(z.real), e.abs_(z.imag)), low=least, high=most)
    return scale, Parts(e.div(z.real, scale), e.div(z.imag, scale))


def magnitude(z: Parts) -> Value:
    scale, unit = _scaled(z)
    return e.mul(e.sqrt(e.add(square(unit.real), square(unit.imag))), scale)


def _reciprocal(z: Parts) -> Parts:
    scale, unit = _scaled(z)
    divisor = e.mul(e.add(square(unit.real), square(unit.imag)), scale)
    return Parts(e.div(unit.real, divisor), e.div(e.neg(unit.imag), divisor))


def _exp(z: Parts) -> Parts:
    size = e.exp(z.real)
    return Parts(e.mul(size, e.cos(z.imag)), e.mul(size, e.sin(z.imag)))


_FORMULAS: dict[str, Callable[..., Parts]] = {
    "complex": Parts,
    "div": lambda a, b: times(a, _reciprocal(b)),
    "exp": _exp,
    "matmul": lambda a, b: times(a, b, matmul),
    "mul": times,
    "reciprocal": _reciprocal,
}


def _halved(op: Op, operands: Sequence[Value | Parts]) -> list[Parts]:
    """The op's results, from its operands with the complex ones already in halves."""
    if (array := op.results[0].constant) is not None:
        return [Parts(const(array.real), const(array.imag))]
    if op.kind == "cast":
        (x,), to = operands, f64 if op.result.element is c128 else f32
        return [Parts(*(e.cast(half, to=to) for half in (x if isinstance(x, Parts) else parts(x))))]
    if op.kind in _FORMULAS:
        real, imag = _FORMULAS[op.kind](*operands)
        if real.type != imag.type:
            shape = shape_of(e.add(real, imag))
            real, imag = broadcast_to(real, shape), broadcast_to(imag, shape)
        return [Parts(real, imag)]
    if op.kind in _LINEAR or (op.kind == "scatter" and op.attrs["combine"] in ("replace", "add")):
        real, imag = (
            CORE_OPS[op.name].create([x[half] if isinstance(x, Parts) else x for x in operands], dict(op.attrs))
            for half in (0, 1)
        )
        return [Parts(real, imag)] if isinstance(real, Value) else list(map(Parts, real, imag))
    source = op.origin.op if op.origin else "an op"
    raise Unsupported(f"it reads complex numbers from {source}, which converts only for real ones")


def parts(z: Value) -> Parts:
    """The real and the imaginary half of a tensor, which may itself be real."""
    if z.element.kind != "complex":
        return Parts(z, full(shape_of(z), 0, like=z))
    builder, pending = current(), [z]
    while pending:
        value = pending.pop()
        if builder.recall((Parts, value)):
            continue
        if value.op is None:
            raise Unsupported("it reads complex numbers that are an input of the model")
        operands = [builder.recall((Parts, x)) if x.element.kind == "complex" else x for x in value.op.operands]
        if missing := [x for x, halves in zip(value.op.operands, operands) if halves is None]:
            pending += [value, *missing]
            continue
        for result, halves in zip(value.op.results, _halved(value.op, operands)):
            builder.known[Parts, result] = halves
    found: Parts = builder.recall((Parts, z))
    return found
