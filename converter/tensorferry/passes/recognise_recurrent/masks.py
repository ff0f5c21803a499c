"""A layer with a mask skips the masked steps. So it runs over the others alone, once they are packed together.

The layer is told how many steps each sequence has. OpenVINO ignores that if a size is open, so the steps of padding are
also made harmless: they have one more input, which drives the gates to keep the state.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import Size, Value
from tensorferry.ir.types import i32
from tensorferry.ops.recurrent import gru, is_zero, lstm, rnn
from tensorferry.passes.recognise_recurrent.cells import Cell

_SATURATING = 30_000  # far beyond any sum of a gate, and still a float16
_PUSHES: dict[object, list[int]] = {lstm: [-1, -1, 1, 0], gru: [1, 0, 0], rnn: [0]}  # on each gate


def with_padding_input(cell: Cell) -> Cell | None:
    """Under padding, a GRU keeps its state. An LSTM keeps its cell, and its output is zero."""
    if cell.layer is not rnn and cell.attrs["activations"][0] not in ("sigmoid", "unit_clamp"):
        return None
    weights, *others = cell.parameters
    column = np.repeat(_PUSHES[cell.layer], others[0].shape[1]) * _SATURATING
    return cell._replace(parameters=[np.column_stack([weights, column.astype(weights.dtype)]), *others])


def can_start_with_padding(cell: Cell, first_output: Value) -> bool:
    """A layer that runs backward meets the padding first."""
    return cell.layer is gru or (cell.layer is lstm and is_zero(first_output))


def choices(value: Value, mask_row: Value | None) -> tuple[Value, Value | None]:
    """Split `select(mask, a, b)` into its value in an unmasked step and in a masked one. Else (value, None)."""
    op = value.defined_by(core.select.name)
    if op and mask_row and op.operands[0].type.shape and op.operands[0].rank == 2:
        if _by_rows(op.operands[0]) is mask_row:
            return op.operands[1], op.operands[2]
    return value, None


def _by_rows(condition: Value) -> Value:
    """The tensor of which each row of a condition repeats one entry."""
    while op := condition.defined_by(core.tile.name, core.broadcast_to.name, core.reshape.name, core.unsqueeze.name):
        own = op.operands[0].type.shape
        is_column = condition.shape[1:] == (1,)
        if not own or own[0] != condition.shape[0] or own[1:] not in ([(), (1,)] if is_column else [(1,)]):
            break
        condition = op.operands[0]
    return condition


class Filler(NamedTuple):
    """What a masked step outputs: `value`, or if `held`, the output of the last unmasked step once there was one."""

    value: Value
    held: bool


class Packing:
    """The steps that count are moved to the front of each sequence. `mask` is [time, batch]."""

    def __init__(self, mask: Value, reverse: bool) -> None:
        self.mask, self.reverse = mask, reverse
        self.length, self.batch = mask.shape
        self.seen = core.cumsum(core.cast(mask, to=i32), axis=0)
        self.counts = self._at(self.seen, self.length - 1)
        self.lengths = core.maximum(self.counts, 1)  # runtimes disagree on the states of an empty sequence

    def _at(self, x: Value, time: Size) -> Value:
        return core.squeeze(core.narrow(x, 0, time, 1), axes=(0,))

    def _flat(self, times: Value) -> Value:
        """Positions among all rows of all times."""
        return core.add(core.mul(times, core.size_value(self.batch, i32)), core.iota([self.batch]))

    def packed(self, x: Value) -> Value:
        """The rows that count, each with a 0 at its end, and then rows of zeros with a 1 there."""
        times = core.unsqueeze(core.iota([self.length]), axes=(1,))
        end = core.size_value(self.length, i32)
        # Masked steps take the places from the back, so that each place is written once.
        slots = core.select(self.mask, core.sub(self.seen, 1), core.add(core.sub(core.sub(end, 1), times), self.seen))
        sources = core.merged(
            core.select(self.mask, self._flat(times), core.mul(end, core.size_value(self.batch, i32))), 0, 2
        )
        order = core.scatter(sources, core.merged(self._flat(slots), 0, 2), sources, unique=True)
        padding = core.const(np.eye(1, int(x.shape[2]) + 1, int(x.shape[2])), x.element)
        rows = core.concat(core.pad_axis(core.merged(x, 0, 2), 1, 0, 1), padding, axis=0)
        return core.gather(rows, core.reshape(order, x.shape[:2]), axis=0)

    def last_output(self, outputs: Value) -> Value:
        times = core.const(0, i32) if self.reverse else core.sub(self.lengths, 1)
        return core.gather(core.merged(outputs, 0, 2), self._flat(times), axis=0)

    def unpacked(self, outputs: Value, filler: Filler) -> Value:
        """The output at every time."""
        if self.reverse and filler.held:
            slots = core.sub(self.seen, core.cast(self.mask, to=i32))
            is_known = core.less(slots, self.counts)
        else:
            slots, is_known = core.sub(self.seen, 1), core.greater(self.seen, 0) if filler.held else self.mask
        fill = core.broadcast_to(filler.value, outputs.shape[1:])
        rows = core.concat(core.merged(outputs, 0, 2), fill, axis=0)
        return core.gather(rows, self._flat(core.select(is_known, slots, core.size_value(self.length, i32))), axis=0)

    def last(self, state: Value, filler: Filler) -> Value:
        """What the loop ends with, given the state after the last step that counts."""
        if filler.held:
            is_known = core.greater(self.counts, 0)
        else:
            is_known = self._at(self.mask, 0 if self.reverse else self.length - 1)
        return core.select(core.unsqueeze(is_known, axes=(1,)), state, filler.value)
