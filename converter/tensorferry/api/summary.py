"""What results say about a module."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tensorferry.files import Unpacked
from tensorferry.ir import Module, TensorType
from tensorferry.ir.graph import CONSTANT_OPS
from tensorferry.schemas.tflite import ALIAS

_NOT_COUNTED = ("return", "yield", "Yield", "no_value", "NoValue", "read_state", "write_state")


class Port(NamedTuple):
    """An input or an output. An open size is None, and so is a shape of unknown rank.

    A quantized one stands for scale * (integer - zero_point). One with a pair for each channel has tuples of them.
    `key` is what the signature of a .tflite file calls the tensor.
    """

    name: str
    element: str
    shape: tuple[int | None, ...] | None
    scale: float | tuple[float, ...] | None = None
    zero_point: int | tuple[int, ...] | None = None
    key: str | None = None

    def __str__(self) -> str:
        sizes = "..." if self.shape is None else ",".join("?" if size is None else str(size) for size in self.shape)
        text = f"{self.name}  {self.element}[{sizes}]" + (f"  signature key {self.key!r}" if self.key else "")
        if isinstance(self.scale, tuple):
            return f"{text}  {len(self.scale)} scales and zero points, which --json lists"
        return text if self.scale is None else f"{text}  scale {np.float32(self.scale)!s}, zero point {self.zero_point}"


def port(name: str, type: TensorType) -> Port:
    return Port(name, type.element.label, type.known_sizes, *type.steps)


def with_keys(ports: Iterable[Port], attrs: Iterable[Mapping[str, Any]]) -> list[Port]:
    """`attrs` are those of the source's arguments or results."""
    return [each._replace(key=own.get(ALIAS)) for each, own in zip(ports, attrs)]


def interface_lines(inputs: Iterable[Port], outputs: Iterable[Port]) -> list[str]:
    return [f"input   {each}" for each in inputs] + [f"output  {each}" for each in outputs]


def count_ops(module: Module) -> dict[str, int]:
    """How often each op occurs, constants aside, most frequent first."""
    counts = Counter(op.name for op in module.walk()).most_common()
    kinds = ((name.partition(".")[2], count) for name, count in counts if name not in CONSTANT_OPS)
    return {kind: count for kind, count in kinds if kind not in _NOT_COUNTED}


def model_name(model: object) -> str:
    if isinstance(model, Unpacked):
        return model.label
    return os.fspath(model) if isinstance(model, str | os.PathLike) else "the model"
