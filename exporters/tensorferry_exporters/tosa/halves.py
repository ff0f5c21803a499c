"""Weights that the source stores as float16, and widens when it runs."""

from __future__ import annotations

import numpy as np

from tensorferry.ir import Array, Builder, Module
from tensorferry.ir.attributes import stored
from tensorferry.ir.graph import CONSTANT_OPS
from tensorferry.ir.types import f16, f32
from tensorferry_exporters.tosa import builders as tosa

_FEWEST = 256  # entries that are worth a cast


def has_half_weights(module: Module) -> bool:
    return any(op.result.element is f16 for op in module.walk(*CONSTANT_OPS))


def _halved(array: Array) -> Array | None:
    with np.errstate(over="ignore"):
        halves = array.astype(np.float16)
    return halves if np.array_equal(halves, array) else None


def keep_half_weights(module: Module) -> None:
    """Folding has made these weights float32. Store them as float16 and a cast again, where that loses nothing."""
    for op in module.walk("tosa.const"):
        array = op.attrs["values"]
        if op.result.element is not f32 or stored(array).size < _FEWEST or op.block is None:
            continue
        if _halved(array.flat[:_FEWEST]) is not None and (halves := _halved(array)) is not None:
            with Builder(op.block, op, op.origin):
                op.result.replace_with(tosa.emit("cast", [tosa.const(halves, f16)], f32, array.shape))
            op.erase()
