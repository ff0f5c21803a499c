"""The verdict on one signature. The outputs decide, and the ops are compared where the outputs do not settle it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np

from tensorferry.check.comparison import ENOUGH_CHANGES, Comparison
from tensorferry.check.converted import Converted
from tensorferry.check.domains import first_rounded, is_continuous
from tensorferry.check.draws import Draws, has_draws
from tensorferry.check.models import Model
from tensorferry.check.noise import Nudge, measure_noise
from tensorferry.check.options import CheckOptions
from tensorferry.check.pieces import Piece, computed_values, computing_ops, is_small, leeways, with_callees
from tensorferry.check.result import CheckResult, OpGap, OutputGap
from tensorferry.check.samples import Sampler, Trial
from tensorferry.check.sizes import untried_sizes
from tensorferry.check.tracing import Finding, Trace
from tensorferry.data import read_samples
from tensorferry.errors import BadInput, CannotRun, TensorferryError
from tensorferry.ir import Array
from tensorferry.ir.ordering import upstream
from tensorferry.progress import step
from tensorferry.runtimes.program import Answer, Rejected
from tensorferry.text import counted

_HIDDEN_DRAWS = "it draws random numbers where both models cannot be given the same ones, such as in a loop"
_WITH_DATA = "real inputs, given with --data, may settle it"


class Verdict:
    """Runs both models when it is made. Raises `Rejected` if the converted one is at fault, or else `CannotRun`."""

    def __init__(self, source: Model, converted: Converted, options: CheckOptions) -> None:
        self.source, self.converted, self.options = source, converted, options
        self.trace: Trace | None = None
        refusals = []
        for trial in self._trials():
            self.samples, self.expected = trial
            try:
                self.actual = converted.run(self.samples, (), self._from_the_source())
                break
            except Rejected as error:
                refusals.append(error)
                if not self._has_empty_tensors():  # sizes too small for a window, which only some runtimes allow
                    raise refusals[0] from None
        else:
            raise refusals[0]
        self._draws = self._with_the_same_draws() if has_draws(source.module) else None
        source, own = self.source, self.source.loaded
        is_loose = not own.opening.is_plain and (
            converted.loaded.runtime.name != own.runtime.name or converted.has_steps
        )
        self._simulates = is_loose or (converted.loaded.facts.simulates and not options.is_exact)
        body = source.module.main.body
        ops = computing_ops(Piece(body.results[0], [*upstream([body.terminator]) - {body.terminator}], body.arguments))
        self._ops = with_callees(source.module, ops)
        self._leeways = [
            each._replace(rtol=options.rtol, atol=options.atol)
            for each in leeways(body.results, self._ops, self._simulates)
        ]
        self.outputs = self._compared(self.expected, self.actual)
        if not _agree(self.outputs) and converted.loaded.runtime.name == own.runtime.name and own.opening.is_plain:
            self._try_the_same_kernels()

    def _with_the_same_draws(self) -> Draws | None:
        """Give both models the source's random numbers from now on, unless they already draw the same."""
        if self.converted.loaded.runtime.name == self.source.loaded.runtime.name:
            if all(map(np.array_equal, *(_flat(side) for side in (self.expected, self.actual)))):
                return None
        if not (draws := Draws(self.source, self.converted)).names:
            return None
        self.source, self.converted, self.samples, self.expected = draws.as_inputs(self.samples)
        self.actual = self.converted.run(self.samples, (), self._from_the_source())
        return draws

    def _try_the_same_kernels(self) -> None:
        """Compare with the source on the default kernels too. If that agrees, the conversion is not at fault."""
        with suppress(CannotRun):
            if other := self.source.on_other_kernels:
                expected = other.run(self.samples, budget=other.budget)
                if _agree(outputs := self._compared(expected, self.actual)):
                    self.source, self.expected, self.outputs = other, expected, outputs

    def _trials(self) -> Iterable[Trial]:
        source, options = self.source, self.options
        inputs = self.converted.narrowed(source.inputs)
        if options.data is None:
            return Sampler(source, inputs, options.ranges, options.seed).trials(self.converted.loaded.facts.stateful)
        samples = list(read_samples(options.data, inputs, options.pixels))
        try:
            answers = source.run(samples)
        except Rejected as error:
            raise CannotRun(f"the source does not accept --data: {error.reason}") from None
        has_gaps = all(any(not array.size for array in sample) for sample in samples)
        if has_gaps and not any(array.size for each in answers for array in each.outputs):
            raise BadInput("--data has an empty array, and so the outputs are empty and there is nothing to compare")
        return [Trial(samples, answers)]

    def _from_the_source(self) -> Sequence[Mapping[str, Array]]:
        """The inner tensors that the converted model cannot compute, in each sample."""
        if not (needed := sorted(self.converted.loaded.facts.needed)):
            return ()
        if missing := [name for name in needed if name not in self.source.view.loaded.facts.inner]:
            raise CannotRun(f"the op that gives {missing[0]!r} is left as it was, and its result cannot be fetched")
        return [each.inner for each in self.source.view.run(self.samples, needed)]

    def _has_empty_tensors(self) -> bool:
        with suppress(TensorferryError):
            view = self.source.view
            (answer,) = view.run(
                self.samples[:1], sorted(computed_values(view.module).keys() & view.loaded.facts.inner)
            )
            return any(array.ndim > 2 and not array.size for array in answer.inner.values())
        return False

    def _compared(self, expected: Sequence[Answer], actual: Sequence[Answer]) -> list[Comparison]:
        return [*map(Comparison, _by_output(expected), _by_output(actual), self._leeways)]

    def result(self) -> CheckResult:
        result = self._result_of_values()
        # The draws come last, since a fault before one changes what it draws from.
        if self._draws and result.status != "failed" and (wrong_draw := self._draws.fault(self.samples[0])):
            return result._replace(status="failed", reason=wrong_draw)
        return result

    def _result_of_values(self) -> CheckResult:
        is_measured, is_bold = not _agree(self.outputs), False
        if is_measured:
            if has_draws(self.source.module) and not self.converted.loaded.facts.stateful:
                if not _agree(self._compared(self.actual, self.converted.run([self.samples[0], *self.samples])[1:])):
                    raise CannotRun(_HIDDEN_DRAWS, "add --no-verify")
            if not _agree(self._compared(self.expected[:1], self.source.run(self.samples[:1]))):
                raise CannotRun("the source gives other results on each run", "turn its random ops off with --fix")
            if grain := max(each.grain for each in self._leeways):
                with step("measuring how far rounding moves the source", self.options.progress):
                    is_bold = measure_noise(self.outputs, self._rerun, grain)
        doubt = self._doubt()
        # Rounding to steps leaves room for small faults, and so does a tolerance for ties.
        is_binding = (
            bool(doubt)
            or is_bold
            or any((each.leeway.step or each.leeway.is_coarse) and not each.is_prescribed for each in self.outputs)
        )
        result = self._summary()
        if is_binding or self.options.report is not None:
            try:
                self.trace = self._traced()
            except TensorferryError as error:
                result = result._replace(notes=[*result.notes, f"inner tensors could not be compared: {error.reason}"])
        findings = self.trace.findings if self.trace else []
        result = result._replace(ops=[each.op for each in findings])
        if is_binding and (fault := next((op for op in result.ops if not op.gap.agrees), None)):
            return result._replace(status="failed", reason=_accusation(fault), fault=fault)
        if not _agree(self.outputs):
            return self._unexplained(result, findings)
        if doubt and (obstacle := self._obstacle(findings)):
            return result._replace(status="not run", reason=f"it cannot tell: {doubt}, and {obstacle}\n{_WITH_DATA}")
        grounds = ["the outputs differ by no more than rounding moves the source's own"] * is_measured
        grounds += [doubt] * bool(doubt)
        grounds += [f"given the source's own inputs, each of {counted(len(findings), 'op')} is right"] * bool(findings)
        return result._replace(reason="\n".join(grounds))

    def _doubt(self) -> str:
        """Why the outputs alone cannot pass the model, or "" if they can."""
        if not _agree(self.outputs):
            return "the outputs differ"
        if not all(each.is_sharp for each in self.outputs):
            return "rounding alone moves the source's outputs so far that a fault could hide in that"
        if self.converted.loaded.facts.needed:
            return "the ops that are left as they were hide those before them"
        is_weak = any(each.changes < ENOUGH_CHANGES and not each.is_prescribed for each in self.outputs)
        return "the outputs show little of the input" if is_weak else ""

    def _obstacle(self, findings: Sequence[Finding]) -> str:
        """Why comparing the ops does not remove the doubt, although none of them is wrong, or "" if it does."""
        if self.trace is None:
            is_settled = all(each.is_sharp and (each.changes or is_small(self._ops)) for each in self.outputs)
            return "" if is_settled and not self.converted.loaded.facts.needed else "its ops cannot be compared"
        if unsettled := next((each.op for each in findings if not each.is_settled), None):
            others = f" and the {counted(len(unsettled.fused), 'op')} before it" if unsettled.fused else ""
            return f"no inner tensor of the converted model shows whether {unsettled}{others} would be right"
        if not all(each.is_sharp for each in self.outputs) and len(self.trace.samples) == len(self.samples):
            # A runtime may choose other kernels when it is watched, and then these are not the ones that were seen.
            watched = self._compared(
                self.expected, [self.trace.free[self._order.index(at)] for at in range(len(self.samples))]
            )
            if any(
                own.mean_error > 3 * seen.mean_error
                for own, seen in zip(self.outputs, watched)
                if not own.is_sharp and own.leeway.is_coarse
            ):
                return "the converted model is nearer to the source while its ops are watched"
        return ""

    def _unexplained(self, result: CheckResult, findings: Sequence[Finding]) -> CheckResult:
        """The result for outputs that differ although no op is wrong."""
        result = result._replace(status="failed")
        if any(each.is_prescribed and not each.gap.agrees for each in self.outputs):
            return result._replace(reason="the outputs differ by more than --rtol and --atol allow")
        if self._watchable is not self.converted:
            if _agree(self._compared(self.expected, self._watchable.run(self.samples, (), self._from_the_source()))):
                return result._replace(reason=f"the outputs differ, but not on {self._watchable.loaded.runtime.title}")
        reason = "the outputs differ by more than rounding moves the source's own"
        if findings and all(each.is_settled for each in findings):
            reason += ", although each op is right when it runs alone"
            if all(each.is_slight and each.leeway.grain for each in self.outputs if not each.gap.agrees):
                if not self.source.loaded.facts.stateful:  # else the fault may be in what is carried over
                    hint = "if that much is harmless, allow it with --rtol and --atol"
                    return result._replace(status="not run", reason=f"it cannot tell: {reason}\n{hint}")
        return result._replace(reason=reason)

    def _summary(self) -> CheckResult:
        sides = self.source.loaded, self.converted.loaded
        notes = [note for side in sides for note in side.facts.notes]
        if needed := sides[1].facts.needed:
            notes.append(f"{counted(len(needed), 'result')} of ops that are left as they were came from the source")
        if self._draws:
            count = counted(len(self._draws.names), "random draw")
            notes.append(f"{count} compared by distribution; for the rest, both models got the source's numbers")
        fed = self.converted.narrowed(self.source.inputs)
        notes += untried_sizes(fed, self.samples) if self.options.data is None else ()
        fixed = [
            f"input {old.name!r} is a {old.type!r} in the source, but the converted model fixes it at {new.type!r}"
            for old, new in zip(self.source.inputs, fed)
            if old.shape and old != new
        ]
        gaps = [OutputGap(name, each.gap) for (name, _), each in zip(self.source.module.main.outputs, self.outputs)]
        return CheckResult(
            "passed", "", [side.runtime.title for side in sides], len(self.samples), gaps, notes=notes, fixed=fixed
        )

    @cached_property
    def _watchable(self) -> Converted:
        return self.converted.on_its_usual_runtime()

    @cached_property
    def _order(self) -> list[int]:
        """The samples in which the outputs differ come first, since not all may be traced."""
        order = range(len(self.samples))
        if self.source.loaded.facts.stateful or self.converted.loaded.facts.stateful:
            return list(order)
        return sorted(order, key=lambda at: all(each.agrees_in(at) for each in self.outputs))

    def _traced(self) -> Trace:
        view, samples = self.source.view, [self.samples[at] for at in self._order]
        if view is not self.source and not _agree(self._compared(self.expected, view.run(self.samples))):
            raise CannotRun("the source gives other results when its inner tensors are watched")
        with step("comparing the ops one by one", self.options.progress):
            return Trace(view, self._watchable, samples, self._simulates)

    @cached_property
    def _first_rounded(self) -> list[dict[str, Array]]:
        """Indices cannot be nudged, so the first tensors that are computed from them are."""
        with suppress(TensorferryError):
            is_coarse, module = any(each.is_coarse for each in self._leeways), self.source.module
            if not all(is_continuous(module, value, is_coarse) for value in module.main.body.arguments):
                view = self.source.view
                if names := sorted(first_rounded(view.module, is_coarse).keys() & view.loaded.facts.inner):
                    return [each.inner for each in view.run(self.samples, names)]
        return []

    def _rerun(self, nudge: Nudge | None) -> list[Sequence[Array]]:
        if nudge is None:
            if (other := self.source.on_other_kernels) is None:
                raise CannotRun("it has no other kernels")
            return _by_output(other.run(self.samples, budget=other.budget))
        source = (self.source.view if self._first_rounded else self.source).for_a_nudge(nudge.is_coarse)
        module, values = source.module, first_rounded(source.module, nudge.is_coarse) if self._first_rounded else {}
        inputs = [(value, is_continuous(module, value, nudge.is_coarse)) for value in module.main.body.arguments]
        samples = [
            [nudge(x, value) if moves else x for x, (value, moves) in zip(each, inputs)] for each in self.samples
        ]
        given = [{name: nudge(x, values[name]) for name, x in each.items()} for each in self._first_rounded]
        return _by_output(source.run(samples, (), given, source.budget))


def _by_output(answers: Sequence[Answer]) -> list[Sequence[Array]]:
    return list(zip(*(each.outputs for each in answers)))


def _flat(answers: Sequence[Answer]) -> list[Array]:
    return [array for each in answers for array in each.outputs]


def _agree(comparisons: Sequence[Comparison]) -> bool:
    return all(each.gap.agrees for each in comparisons)


def _accusation(fault: OpGap) -> str:
    fused = ", ".join(fault.fused[-3:]) + (f" and {len(fault.fused) - 3} more" if len(fault.fused) > 3 else "")
    return f"{fault} is the first op whose result is wrong although its inputs are right: {fault.gap}" + (
        f"\nthe converted model computes it in one piece with {fused}" if fused else ""
    )
