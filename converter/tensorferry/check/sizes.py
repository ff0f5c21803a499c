"""What the open sizes of made-up inputs become. A model does not say which it takes, so there are several plans."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tensorferry.check.domains import holds_splits, table_lengths
from tensorferry.data import Sample
from tensorferry.ir import Module
from tensorferry.ir.sizes import shape_text
from tensorferry.runtimes.program import TensorSpec
from tensorferry.schemas.tflite import STORED_SHAPE

Shapes = list[tuple[int, ...]]  # one for each input


class Plan(NamedTuple):
    """One choice of open sizes.

    Each sample takes the next of `sides` for images, and of `lengths` for other tensors.
    """

    sides: Sequence[tuple[int, int]]
    lengths: Sequence[int]
    apart: int = 0  # by how much each further open length is longer than the one before it
    only: int | None = None  # the input that gets the length, while the others stay short
    rank: int = 2  # of an input that does not state its own
    is_stored: bool = False  # the sizes are those that a .tflite stores

    def unvaried(self) -> Plan:
        """The same plan with the first sample's sizes for every sample."""
        return self._replace(sides=self.sides[:1], lengths=self.lengths[:1])

    def shapes(self, module: Module, inputs: Sequence[TensorSpec], sample: int, batch: int) -> Shapes:
        (height, width), length = self.sides[sample % len(self.sides)], self.lengths[sample % len(self.lengths)]
        has_batches = any(each.shape is None or len(each.shape) > 1 for each in inputs)
        shapes = []
        for at, (input, attrs) in enumerate(zip(inputs, module.main.argument_attrs)):
            declared = (None,) * self.rank if input.shape is None else input.shape
            rank, own = len(declared), length if self.only in (None, at) else _SHORT[sample % len(_SHORT)]
            chosen = [batch if has_batches else own, own, own + self.apart]
            if rank > 3:  # the last size is that of the channels, unless the second one is
                sides = [*[5] * (rank - 4), height, width]
                is_first = declared[1] in (1, 3, 4) and declared[-1] is None
                chosen = [batch, 3, *sides] if is_first else [batch, *sides, 1 if self.apart < 0 else 3]
            if holds_splits(input):
                chosen = [batch + 1 if has_batches else 4] * rank
            if declared == (None, None, 3):  # one image
                chosen = [height, width, 3]
            chosen = attrs.get(STORED_SHAPE) or chosen if self.is_stored else chosen
            shapes.append(tuple(other if size is None else size for size, other in zip(declared, chosen)))
            length += 2 * max(self.apart, 0) * (None in declared[1:])
        return shapes


_SHORT = 7, 11, 5
_ODD, _ROUND = [(37, 53), (58, 35), (45, 61)], [(64, 96), (96, 32), (32, 64)]


def plans(module: Module, inputs: Sequence[TensorSpec]) -> Iterator[Plan]:
    """First sizes that are all different, then those that a model is likely to insist on, and long ones last."""
    yield Plan(_ODD, (13, 7, 19), apart=4)
    yield Plan(_ODD, (13, 7, 19))
    yield Plan(_ROUND, (32, 48, 16))
    if any(each.shape is None for each in inputs):
        yield from (Plan(_ROUND, (40, 64), rank=rank) for rank in (0, 4, 1, 3))
        yield Plan(_ROUND, (40, 64), apart=-1, rank=4)
    yield Plan([(224, 288), (256, 224)], (128, 160))
    yield from (Plan([(side, side)], [length]) for side, length in ((32, 32), (224, 128), (28, 28), (64, 12)))
    if any(size > 1 for attrs in module.main.argument_attrs for size in attrs.get(STORED_SHAPE, ())):
        yield Plan([(1, 1)], [1], is_stored=True)
    sequences = [at for at, each in enumerate(inputs) if each.shape and len(each.shape) < 4 and None in each.shape]
    for length in table_lengths(module):
        yield from (Plan(_ROUND, [length], only=at) for at in (*sequences, None))
    for side, length in (256, 16000), (512, 48000):  # a second or three of sound
        sounds = [at for at in sequences if inputs[at].element.is_float and _is_one_row(inputs[at])]
        yield Plan([(side, side)], [length], only=sounds[0] if sounds else -1)
    yield Plan([(1, 1)], [1])


def _is_one_row(input: TensorSpec) -> bool:
    return input.shape is not None and (len(input.shape) < 3 or 1 in input.shape[1:] or 2 in input.shape[1:])


def untried_sizes(inputs: Sequence[TensorSpec], samples: Sequence[Sample]) -> Iterator[str]:
    """A note for each input with an open size that had one value only."""
    for input, arrays in zip(inputs, zip(*samples)):
        axes = [axis for axis, size in enumerate(input.shape or ()) if size is None]
        if any(len({array.shape[axis] for array in arrays}) == 1 for axis in axes):
            shapes = " and ".join(dict.fromkeys(shape_text(array.shape) for array in arrays))
            yield f"input {input.name!r} is {shape_text(input.type.shape)}, but was tried only as {shapes}"
