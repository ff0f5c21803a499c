"""What every runtime offers: a loaded model that is called with arrays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tensorferry.errors import CannotRun
from tensorferry.ir import Array, Element, Quantization, Symbol, TensorType


class Rejected(CannotRun):
    """The runtime works, and finds the model itself at fault."""


class OutOfRange(Rejected):
    """An input has the source's type, but values that the converted model cannot hold."""


class Died(CannotRun):
    """The runtime's process has ended, and the next run has to start another."""


class TensorSpec(NamedTuple):
    """An input or an output. An open size is None, and so is a shape of unknown rank."""

    name: str
    element: Element
    shape: tuple[int | None, ...] | None
    quantization: Quantization | None = None

    @staticmethod
    def of(name: str, type: TensorType) -> TensorSpec:
        return TensorSpec(name, type.element, type.known_sizes, type.quantization)

    @property
    def type(self) -> TensorType:
        shape = None if self.shape is None else tuple(Symbol() if size is None else size for size in self.shape)
        return TensorType(self.element, shape, self.quantization)


class Opening(NamedTuple):
    """A model that is to be loaded: an absolute path, or the bytes of a file.

    `inputs` and `outputs` are the tensors to feed and to fetch. Without `inputs` the file's own interface counts, and
    `outputs` are only names to try first.
    """

    model: str | bytes
    inputs: Sequence[TensorSpec] | None = None
    outputs: Sequence[str] = ()
    signature: str | None = None
    tags: Sequence[str] | None = None
    assets: Sequence[str] = ()  # the files that it may read, beside its own
    trust: bool = False
    is_plain: bool = False  # use the runtime's reference kernels, with its optimizations off
    details: Any = None  # from `Runtime.prepared`


class Facts(NamedTuple):
    """What a runtime says of a model that it has loaded. Inner tensors go by their names in the source."""

    inputs: Sequence[TensorSpec] = ()
    outputs: Sequence[TensorSpec] = ()
    inner: frozenset[str] = frozenset()  # can be watched and given
    needed: frozenset[str] = frozenset()  # must be given, since the runtime lacks their ops
    stateful: bool = False
    simulates: bool = False  # it may hold quantized ops in floats, which do not round as LiteRT's kernels do
    notes: Sequence[str] = ()


class Call(NamedTuple):
    """The readers of an inner tensor in `given` get that array, and not what its op computes."""

    inputs: Sequence[Array]
    given: Mapping[str, Array] = {}


class Answer(NamedTuple):
    """`inner` has the watched tensors, as their own ops compute them."""

    outputs: list[Array]
    inner: dict[str, Array]


class Budget(NamedTuple):
    """What a run may cost. The bytes come on top of what the loaded model takes."""

    seconds: float
    bytes: int | None


class Cut(NamedTuple):
    """The ops that lead from these tensors, of these shapes, to that one."""

    inputs: Mapping[str, tuple[int, ...]]
    output: str


class Adapter(NamedTuple):
    """What a child is told of its runtime's record."""

    name: str
    title: str
    requirement: str


Request = tuple[str, tuple[object, ...]]  # what a child is to do, and with what


class Program:
    facts: Facts

    def run(self, calls: Sequence[Call], watch: Sequence[str] = ()) -> list[Answer]:
        """Make the calls in turn. The first one finds the model in its initial state."""
        raise NotImplementedError


def answer(arrays: Sequence[Array], watch: Sequence[str]) -> Answer:
    """Split a list of the outputs followed by the watched tensors into an `Answer`."""
    count = len(arrays) - len(watch)
    return Answer(list(arrays[:count]), dict(zip(watch, arrays[count:])))


def gist(message: object) -> str:
    """A runtime's message on one line, without its middle if it is long."""
    words = " ".join(str(message).split())
    return words if len(words) <= 400 else f"{words[:200]} ... {words[-195:]}"
