"""What a module records about its interface."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from tensorferry.errors import BadInput
from tensorferry.ir import Array, TensorType


class Signature(NamedTuple):
    """Each key with the name of its tensor, in the order of the keys. `types` is by tensor name."""

    name: str
    inputs: dict[str, str]
    outputs: dict[str, str]
    types: dict[str, TensorType]

    def typed(self, side: dict[str, str]) -> dict[str, TensorType]:
        return {key: self.types[tensor] for key, tensor in side.items()}


class Signatures(NamedTuple):
    """From a reader whose `@main` holds the tensors of all signatures, and has no interface of its own."""

    offered: Mapping[str, Signature] = {}
    chosen: Signature | None = None
    undecided: BadInput | None = None  # says how to choose; it is raised unless flags name the outputs
    are_all_kept: bool = False  # the interface is that of all of them together


class FedTensors(NamedTuple):
    """What choosing the interface has taken out of the graph."""

    fixed: Mapping[str, Array] = {}  # the value of each tensor that --fix names
    placeholders: Mapping[str, dict[str, object]] = {}  # the attributes of each one that is now an argument
