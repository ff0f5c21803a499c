"""Comparing op by op. Each piece of the converted model is given the source's own inputs, so no error is inherited."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from tensorferry.check.alignment import align
from tensorferry.check.comparison import ENOUGH_CHANGES, Comparison, largest_error
from tensorferry.check.converted import Converted
from tensorferry.check.domains import plain_kind
from tensorferry.check.models import Model
from tensorferry.check.noise import Nudge, measure_noise
from tensorferry.check.pieces import (
    LEAVES_TIES_OPEN,
    Piece,
    computed_values,
    computing_ops,
    has_only_zeros,
    is_random,
    is_small,
    leeways,
    piece_for,
    tensor_name,
    with_callees,
)
from tensorferry.check.result import Gap, OpGap
from tensorferry.data import Sample
from tensorferry.errors import CannotRun
from tensorferry.ir import Array, Origin

_ENOUGH_BYTES = 16 << 20  # of inner tensors, after which no further sample is traced
_MOST_MERGES = 3


class Finding(NamedTuple):
    """`drift` is the error in a whole run. A piece `is_settled` if a fault in it would have shown."""

    piece: Piece
    gap: Gap
    drift: float
    is_slight: bool
    is_settled: bool
    sample: int  # in which it is wrong, if it is

    @property
    def op(self) -> OpGap:
        origins = [op.origin or Origin(op.kind, self.piece.name) for op in computing_ops(self.piece)]
        last, *others = origins or [Origin("input", self.piece.name)]
        return OpGap(*last, self.piece.name, self.gap, self.drift, [f"{op} {node!r}" for op, node in reversed(others)])


class Trace:
    """`findings` are in the order of the source. `arrays` has the source's tensors in each traced sample."""

    def __init__(self, source: Model, converted: Converted, samples: Sequence[Sample], simulates: bool) -> None:
        self._source, self._converted, self._simulates = source, converted, simulates
        self._values = {
            name: x for name, x in computed_values(source.module).items() if name in source.loaded.facts.inner
        }
        self._needed = sorted(converted.loaded.facts.needed)
        shared = [name for name in converted.shared(self._values) if name not in self._needed]
        watched = shared + self._needed
        self._truths = source.run(samples[:1], watched)
        size = sum(array.nbytes for array in self._truths[0].inner.values())
        is_stateful = source.loaded.facts.stateful or converted.loaded.facts.stateful
        self.samples = samples if is_stateful else samples[: 1 + _ENOUGH_BYTES // (size + 1)]
        self._truths = (
            source.run(self.samples, watched) if is_stateful else self._truths + source.run(self.samples[1:], watched)
        )
        body = source.module.main.body
        ends = [*map(tensor_name, (*body.arguments, *body.results))]
        self.arrays = [
            dict(zip(ends, (*x, *truth.outputs))) | truth.inner for x, truth in zip(self.samples, self._truths)
        ]
        self.free = converted.run(self.samples, shared, [{name: x[name] for name in self._needed} for x in self.arrays])
        self._ways = {
            name: ways
            for name in shared
            if (ways := align(self._of(name), [each.inner[name] for each in self.free], self._values[name]))
        }
        self.findings = self._without_misnamed(self._compared(self._ways))

    def _of(self, name: str) -> list[Array]:
        return [arrays[name] for arrays in self.arrays]

    def _without_misnamed(self, findings: list[Finding]) -> list[Finding]:
        """Another converter may keep a name for another value, such as a layer's before its activation.

        That piece is then far off, but together with its readers it is right.
        """
        known, latest, dropped = dict(self._ways), findings, set[str]()
        for _ in range(_MOST_MERGES):
            if not (
                far := {each.piece.name for each in latest if not (each.gap.agrees or each.is_slight)} & known.keys()
            ):
                break
            dropped |= far
            latest = self._compared(known := {name: ways for name, ways in known.items() if name not in far})
        doubted = [each.piece for each in latest if not (each.gap.agrees and each.is_settled and each.is_slight)]
        misnamed = dropped - {tensor_name(value) for piece in doubted for op in piece.ops for value in op.results}
        if misnamed == dropped:
            return latest
        return self._compared(self._ways.keys() - misnamed) if misnamed else findings

    def _compared(self, known: Collection[str]) -> list[Finding]:
        names, module = [name for name in self._ways if name in known], self._source.module
        given = [
            {name: arrays[name] for name in self._needed} | {x: self._ways[x][at].held(arrays[x]) for x in names}
            for at, arrays in enumerate(self.arrays)
        ]
        # Where the converted model has computed just these values by itself, giving them would change nothing.
        is_same = all(np.array_equal(own[x], free.inner[x]) for own, free in zip(given, self.free) for x in names)
        runs = self.free if is_same else self._converted.run(self.samples, names, given), self.free
        cuts, dropped = {*names, *self._needed}, self._ways.keys() - names
        pieces = [
            piece_for(value, cuts) for value in (*map(self._values.__getitem__, names), *module.main.body.results)
        ]
        findings: dict[int, Finding] = {}
        doubtful: dict[float, dict[int, Comparison]] = {}  # by how coarsely they round

        def held(at: int, run: int) -> list[Array]:
            if at >= len(names):
                return [answer.outputs[at - len(names)] for answer in runs[run]]
            name = names[at]
            return [
                way.as_source(x.inner[name], like) for way, x, like in zip(self._ways[name], runs[run], self._of(name))
            ]

        def record(at: int, found: Comparison) -> None:
            small = is_small(with_callees(module, computing_ops(pieces[at])))
            enough = ENOUGH_CHANGES if found.leeway.step or found.leeway.is_coarse else 1
            is_settled = (small and (found.leeway.is_coarse or not found.gap.error)) or (
                found.is_sharp and (small or found.changes >= enough)
            )
            is_settled = is_settled or (found.is_sharp and any(map(has_only_zeros, computing_ops(pieces[at])[:1])))
            if any(tensor_name(value) in dropped for op in pieces[at].ops[1:] for value in op.results):
                is_settled = found.is_sharp and found.changes > 0  # a saturated result would hide the fault
            drift = largest_error(found.expected, held(at, 1))
            sample = min(range(len(self.samples)), key=found.agrees_in) if found.gap.wrong else 0
            findings[at] = Finding(pieces[at], found.gap, drift, found.is_slight, is_settled, sample)

        for at, piece in enumerate(pieces):
            if not is_random(piece.result):
                ops = with_callees(module, computing_ops(piece))
                (leeway,) = leeways([piece.result], ops, self._simulates)
                if leeway.is_coarse and is_small(ops):  # a nudge of one step already crosses its ties
                    leeway = leeway._replace(has_ties=any(LEAVES_TIES_OPEN.search(plain_kind(op)) for op in ops))
                found = Comparison(self._of(piece.name), held(at, 0), leeway)
                if found.gap.agrees or not leeway.grain:
                    record(at, found)
                else:
                    doubtful.setdefault(leeway.grain, {})[at] = found
        for grain, group in doubtful.items():
            measure_noise([*group.values()], partial(self._rerun, [pieces[at] for at in group]), grain)
            for at, found in group.items():
                record(at, found)
        return [findings[at] for at in sorted(findings)]

    def _rerun(self, pieces: Sequence[Piece], nudge: Nudge | None) -> list[list[Array]]:
        """The results of these pieces in the source, with each of their inputs given."""
        if (source := self._source.for_a_nudge(nudge.is_coarse) if nudge else self._source.on_other_kernels) is None:
            raise CannotRun("it has no other kernels")
        read = {tensor_name(value): value for piece in pieces for value in piece.inputs}
        arguments = [*map(tensor_name, source.module.main.body.arguments)]
        moved = [
            {name: nudge(x[name], value) if nudge else x[name] for name, value in read.items()} for x in self.arrays
        ]
        samples = [[own.pop(name, x[name]) for name in arguments] for own, x in zip(moved, self.arrays)]
        watch = [piece.name for piece in pieces if piece.name in self._values]
        ends = [*map(tensor_name, source.module.main.body.results)]
        results = [
            dict(zip(ends, outputs)) | inner for outputs, inner in source.run(samples, watch, moved, source.budget)
        ]
        return [[np.asarray(each[piece.name]) for each in results] for piece in pieces]
