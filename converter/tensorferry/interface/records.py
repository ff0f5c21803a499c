"""What a module records about its interface."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from tensorferry.errors import BadInput, no_such
from tensorferry.ir import Array, TensorType

DEFAULT_SIGNATURE = "serving_default"

Sizes = tuple[int | None, ...]  # None is an open size


class Signature(NamedTuple):
    """Each key with the name of its tensor, in the order of the keys. `types` is by tensor name."""

    name: str
    inputs: dict[str, str]
    outputs: dict[str, str]
    types: dict[str, TensorType]

    def typed(self, side: dict[str, str]) -> dict[str, TensorType]:
        return {key: self.types[tensor] for key, tensor in side.items()}


class Signatures(NamedTuple):
    """`offered` and `chosen` are from a reader whose `@main` holds the tensors of all signatures."""

    offered: Mapping[str, Signature] = {}
    chosen: Signature | None = None
    undecided: BadInput | None = None  # says how to choose; it is raised unless flags name the outputs
    are_all_kept: bool = False  # the interface is that of all of them together
    key: str | None = None  # of the chosen one, from a reader whose `@main` holds only that

    @property
    def first(self) -> Signature | None:
        """The one that the summary is of, where all are kept."""
        return self.chosen or next(iter(self.offered.values()), None)


def choose_signature(name: str | None, offered: Collection[str]) -> tuple[str | None, BadInput | None]:
    """The signature to use. If there is no obvious one, the error is returned, not raised: --output may settle it."""
    if name is not None and name not in offered:
        raise no_such("signature", name, offered)
    if name is not None or DEFAULT_SIGNATURE in offered:
        return DEFAULT_SIGNATURE if name is None else name, None
    if len(offered) > 1:
        hint = f"choose one with --signature: {', '.join(map(repr, offered))}"
        return None, BadInput("the model has several signatures", hint)
    return next(iter(offered), None), None


class IntegerEnds(NamedTuple):
    """The input and output types after --integer-io. They are recorded because a target may drop their scales."""

    inputs: Sequence[TensorType] = ()
    outputs: Sequence[TensorType] = ()


class FedTensors(NamedTuple):
    """What choosing the interface has taken out of the graph."""

    fixed: Mapping[str, Array] = {}  # the value of each tensor that --fix names
    placeholders: Mapping[str, dict[str, object]] = {}  # the attributes of each one that is now an argument


class Inlined(NamedTuple):
    """The calls that were inlined so that flags could name tensors in them. The file cannot be run from or to those."""

    calls: frozenset[str] = frozenset()
