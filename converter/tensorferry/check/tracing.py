"""Comparing op by op. Each piece of the converted model is given the source's own inputs, so no error is inherited."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from tensorferry.check.alignment import Alignment, align
from tensorferry.check.converted import Converted
from tensorferry.check.models import Model, asset_paths, tensor_name
from tensorferry.check.pieces import (
    Piece,
    Rounding,
    coarsest_rounding,
    computed_values,
    computing_ops,
    is_random,
    piece_for,
    tolerance_for,
)
from tensorferry.check.result import Gap, OpGap
from tensorferry.check.tolerance import Tolerance, measure, worst
from tensorferry.data import Sample
from tensorferry.errors import CannotRun
from tensorferry.ir import Array, Module, Origin
from tensorferry.runtimes.child import Remote
from tensorferry.runtimes.program import Answer, Call

Arrays = Mapping[str, Array]
_ROUGHLY = Tolerance(of_largest=1e-2)


class Finding(NamedTuple):
    """One piece in one call. `arrays` has the source's values of its inputs and its result."""

    piece: Piece
    arrays: Arrays
    gap: Gap
    drift: Gap


class InnerView:
    """The source in a form whose inner tensors can be watched. `module` has them all at its top level."""

    def __init__(self, source: Model, trust: bool, closing: ExitStack) -> None:
        self._source, self._flat = source, None
        self.module: Module = source.module
        if source.format in ("graphdef", "savedmodel") and len(source.module.functions) > 1:
            from tensorferry.check.flattening import as_graphdef, flattened

            self.module = flattened(source.module)
            data, inputs, outputs = as_graphdef(self.module)
            assets = asset_paths(source.module)
            self._flat = closing.enter_context(Remote("tensorflow", data, trust, None, None, inputs, outputs, assets))
        self._inner = (self._flat or source.program).facts.inner
        self.values = {name: value for name, value in computed_values(self.module).items() if name in self._inner}

    def run(self, samples: Sequence[Sample], watch: Sequence[str]) -> list[Answer]:
        if missing := [name for name in watch if name not in self._inner]:
            raise CannotRun(f"the op that gives {missing[0]!r} is left as it was, and its result cannot be fetched")
        return self._flat.run([*map(Call, samples)], watch) if self._flat else self._source.run(samples, watch)


class Tracer:
    """Gathers each op's worst gap over the samples that it is shown."""

    def __init__(self, source: InnerView, converted: Converted, rounding: Rounding, tolerance: Tolerance) -> None:
        self._source, self._converted, self._rounding, self._tolerance = source, converted, rounding, tolerance
        facts = converted.program.facts
        self._needed = sorted(facts.needed)
        self._shared = [name for name in converted.shared(source.values) if name not in facts.needed]
        self._same_source = Tolerance(of_largest=coarsest_rounding(source.module.walk()))
        self._found: dict[str, OpGap] = {}
        self.faults: dict[str, Finding] = {}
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
            if not all(measure(*pair, self._same_source).agrees for pair in zip(own.outputs, truth.outputs)):
                raise CannotRun("the source gives other results when its inner tensors are watched")
        needed = [{name: truth.inner[name] for name in self._needed} for truth in truths]
        free = self._converted.run(calls, self._shared, needed)
        ways = {
            name: way
            for name in self._shared
            if (way := align(truths[-1].inner[name], free[-1].inner[name], self._source.values[name].type.quantization))
            and all(truth.inner[name].shape == truths[-1].inner[name].shape for truth in truths)
        }
        ends = self._source.module.main.body
        names = [*map(tensor_name, (*ends.arguments, *ends.results))]
        sources = [dict(zip(names, (*call, *truth.outputs))) | truth.inner for call, truth in zip(calls, truths)]
        findings = self._findings(calls, sources, free, ways)
        if misnamed := _misnamed(findings):
            findings = self._findings(calls, sources, free, {name: ways[name] for name in ways if name not in misnamed})
        for finding in findings:
            self._record(finding)

    def _findings(
        self, calls: Sequence[Sample], sources: Sequence[Arrays], free: Sequence[Answer], ways: Mapping[str, Alignment]
    ) -> list[Finding]:
        """`sources` has the source's tensors in each call, and `free` what the converted model gives by itself."""
        given = [
            {name: arrays[name] for name in self._needed} | {name: way.held(arrays[name]) for name, way in ways.items()}
            for arrays in sources
        ]
        values, known = self._source.values, {*ways, *self._needed}
        pieces = [piece_for(values[name], known) for name in ways if not is_random(values[name])]
        ends = [piece_for(value, known) for value in self._source.module.main.body.results]
        findings = []
        for arrays, whole, alone in zip(sources, free, self._converted.run(calls, list(ways), given)):
            for piece in pieces:
                own, drifted = (
                    ways[piece.name].as_source(each.inner[piece.name], arrays[piece.name]) for each in (alone, whole)
                )
                findings.append(self._finding(piece, arrays, own, drifted))
            findings += [
                self._finding(piece, arrays, *pair) for piece, *pair in zip(ends, alone.outputs, whole.outputs)
            ]
        return findings

    def _finding(self, piece: Piece, arrays: Arrays, own: Array, drifted: Array) -> Finding:
        tolerance = tolerance_for(piece, arrays, self._rounding, self._tolerance)
        self.bytes_seen, self.most_steps = self.bytes_seen + own.nbytes, max(self.most_steps, tolerance.steps)
        expected = arrays[piece.name]
        return Finding(piece, arrays, measure(expected, own, tolerance), measure(expected, drifted, _ROUGHLY))

    def _record(self, finding: Finding) -> None:
        piece, _, gap, drift = finding
        if not gap.agrees:
            self.faults.setdefault(piece.name, finding)
        if (before := self._found.get(piece.name)) is None:
            last, *others = [op.origin or Origin(op.kind, piece.name) for op in computing_ops(piece)] or [
                Origin("input", piece.name)
            ]
            before = OpGap(*last, piece.name, Gap(), 0.0, [f"{op} {node!r}" for op, node in reversed(others)])
        self._found[piece.name] = before._replace(gap=worst([gap, before.gap]), drift=max(before.drift, drift.error))


def _misnamed(findings: Sequence[Finding]) -> set[str]:
    """A converter that moves a factor from one op to the next may keep the name of the tensor between them.

    It shows in a reader that is wrong when it is given the source's tensor, but right in a whole run.
    """
    strays = {each.piece.name for each in findings if not each.drift.agrees}
    misnamed: set[str] = set()
    for piece, _, gap, _ in reversed(findings):
        if not gap.agrees and (piece.name not in strays or piece.name in misnamed):
            misnamed |= strays.intersection(map(tensor_name, piece.inputs))
    return misnamed
