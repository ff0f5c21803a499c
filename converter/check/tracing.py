"""Comparing op by op. Each piece of the converted model is given the source's own inputs, so no error is inherited."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from tensorferry.check.alignment import align
from tensorferry.check.converted import Converted
from tensorferry.check.data import Sample
from tensorferry.check.models import Model, tensor_name
from tensorferry.check.pieces import Piece, Rounding, computed_values, computing_ops, piece_for, tolerance_for
from tensorferry.check.result import Gap, OpGap
from tensorferry.check.tolerance import Tolerance, measure, worst
from tensorferry.errors import CannotRun
from tensorferry.ir import Array, Module, Origin
from tensorferry.runtimes.child import Remote
from tensorferry.runtimes.program import Answer, Call


class Evidence(NamedTuple):
    """A piece that is wrong, with the source's values of its inputs and its result."""

    piece: Piece
    arrays: Mapping[str, Array]


class InnerView:
    """The source in a form whose inner tensors can be watched. `module` has them all at its top level."""

    def __init__(self, source: Model, trust: bool, closing: ExitStack) -> None:
        self._source, self._flat = source, None
        self.module: Module = source.module
        if source.format in ("graphdef", "savedmodel") and len(source.module.functions) > 1:
            from tensorferry.check.flattening import as_graphdef, flattened

            self.module = flattened(source.module)
            data, inputs, outputs = as_graphdef(self.module)
            self._flat = closing.enter_context(Remote("tensorflow", data, trust, None, None, inputs, outputs))
        inner = (self._flat or source.program).facts.inner
        self.values = {name: value for name, value in computed_values(self.module).items() if name in inner}

    def run(self, samples: Sequence[Sample], watch: Sequence[str]) -> list[Answer]:
        if missing := [name for name in watch if name not in self.values]:
            raise CannotRun(f"the op that gives {missing[0]!r} is left as it was, and its result cannot be fetched")
        return self._flat.run([*map(Call, samples)], watch) if self._flat else self._source.run(samples, watch)


class Tracer:
    """Gathers each op's worst gap over the samples that it is shown."""

    def __init__(self, source: InnerView, converted: Converted, rounding: Rounding, tolerance: Tolerance) -> None:
        self._source, self._converted, self._rounding, self._tolerance = source, converted, rounding, tolerance
        facts = converted.program.facts
        self._needed = sorted(facts.needed)
        self._shared = [name for name in source.values if name in facts.inner and name not in facts.needed]
        self._found: dict[str, OpGap] = {}
        self.evidence: dict[str, Evidence] = {}
        self.bytes_seen = self.most_steps = 0

    @property
    def ops(self) -> list[OpGap]:
        """In the order of the source."""
        order = {name: at for at, name in enumerate(self._source.values)}
        return sorted(self._found.values(), key=lambda op: order.get(op.tensor, len(order)))

    def add(self, calls: Sequence[Sample], expected: Sequence[Answer]) -> None:
        """Calls that follow each other, with what the source itself answers."""
        truths = self._source.run(calls, self._shared + self._needed)
        for truth, own in zip(truths, expected):
            if not all(measure(*pair, Tolerance(of_largest=1e-3)).agrees for pair in zip(own.outputs, truth.outputs)):
                raise CannotRun("the source gives other results when its inner tensors are watched")
        needed = [{name: truth.inner[name] for name in self._needed} for truth in truths]
        free = self._converted.run(calls, self._shared, needed)
        ways = {
            name: way
            for name in self._shared
            if (way := align(truths[-1].inner[name], free[-1].inner[name], self._source.values[name].type.quantization))
            and all(truth.inner[name].shape == truths[-1].inner[name].shape for truth in truths)
        }
        given = [
            own | {name: way.held(truth.inner[name]) for name, way in ways.items()}
            for own, truth in zip(needed, truths)
        ]
        forced = self._converted.run(calls, list(ways), given)

        body, known = self._source.module.main.body, {*ways, *self._needed}
        pieces = {name: piece_for(self._source.values[name], known) for name in ways}
        for sample, truth, whole, alone in zip(calls, truths, free, forced):
            arrays = (
                dict(zip(map(tensor_name, (*body.arguments, *body.results)), (*sample, *truth.outputs))) | truth.inner
            )
            for name, way in ways.items():
                own, drifted = (way.as_source(each.inner[name], arrays[name]) for each in (alone, whole))
                self._compare(pieces[name], arrays, own, drifted)
            for value, own, drifted in zip(body.results, alone.outputs, whole.outputs):
                self._compare(pieces.get(tensor_name(value)) or piece_for(value, known), arrays, own, drifted)

    def _compare(self, piece: Piece, arrays: Mapping[str, Array], own: Array, drifted: Array) -> None:
        name = tensor_name(piece.result)
        self.bytes_seen += own.nbytes
        tolerance = tolerance_for(piece, arrays, self._rounding, self._tolerance)
        gap, self.most_steps = measure(arrays[name], own, tolerance), max(self.most_steps, tolerance.steps)
        if not gap.agrees and name not in self.evidence:
            self.evidence[name] = Evidence(
                piece, {each: arrays[each] for each in (name, *map(tensor_name, piece.inputs))}
            )
        last, *others = [op.origin or Origin(op.kind, name) for op in computing_ops(piece)] or [Origin("input", name)]
        before = self._found.get(name) or OpGap(
            *last, name, Gap(), 0.0, [f"{op} {node!r}" for op, node in others[::-1]]
        )
        drift = measure(arrays[name], drifted, self._tolerance).error
        self._found[name] = before._replace(gap=worst([gap, before.gap]), drift=max(before.drift, drift))
