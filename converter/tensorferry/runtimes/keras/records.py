"""What the two processes tell each other about a Keras model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tensorferry.ir import Array
from tensorferry.ir.sizes import fits
from tensorferry.runtimes.program import Opening


class Loading(NamedTuple):
    """How the child is to load the file. With `is_reused` it may take the model that it has last loaded."""

    plugins: Sequence[str]
    is_reused: bool


class Traced(NamedTuple):
    """One call of the model, for inference. All names are those of the graph's nodes and tensors."""

    graph: bytes
    variables: Mapping[str, Array]
    tables: Mapping[str, tuple[Array, Array]]
    inputs: dict[str, str]  # by Keras's names, in Keras's order
    outputs: dict[str, str]


class Whole(NamedTuple):
    """On the module: how the model was loaded, and the tensors and sizes with which Keras itself can run it."""

    opening: Opening = Opening(b"")
    inputs: Mapping[str, tuple[int | None, ...] | None] = {}
    outputs: frozenset[str] = frozenset()

    def serves(self, opening: Opening) -> bool:
        """Whether Keras itself can run this. It cannot if flags cut the model, or set sizes that its inputs refuse."""
        fed = {each.name: each.shape or () for each in opening.inputs or ()}
        is_uncut = fed.keys() == self.inputs.keys() and self.outputs.issuperset(opening.outputs)
        return is_uncut and all(fits(self.inputs[name], shape) for name, shape in fed.items())
