"""The check from start to end: outputs first, and op by op where the outputs alone do not settle it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tensorferry.check.converted import Converted
from tensorferry.check.models import Model, runtime_for
from tensorferry.check.options import CheckOptions
from tensorferry.check.pieces import Rounding
from tensorferry.check.result import CheckResult, Gap, OpGap, OutputGap
from tensorferry.check.samples import Sampler, Trial
from tensorferry.check.tolerance import Tolerance, is_float, largest, measure, worst
from tensorferry.check.tracing import InnerView, Tracer
from tensorferry.data import read_samples
from tensorferry.errors import BadInput, CannotRun, TensorferryError
from tensorferry.files import check_destination
from tensorferry.ir import Array, Module
from tensorferry.runtimes import child
from tensorferry.runtimes.program import Answer, Rejected
from tensorferry.text import counted
from tensorferry_importers.tflite.quantized.tensors import is_quantized

_ENOUGH_BYTES = 16 << 20  # of inner tensors, after which further samples that agree are not traced
_ENOUGH_CHANGE = 0.01  # of a float output's largest entry, from one sample to another
_ENOUGH_ENTRIES = 32  # of an output that must change


def warm_up(source_format: str, target: str, options: CheckOptions) -> None:
    """Start the runtimes, and refuse at once a report that could not be written."""
    if options.report is not None:
        check_destination(Path(options.report))
    for format in source_format, target:
        if runtime := options.runtime_of(format):
            child.start(runtime)


def check_conversion(model: Any, source: Module, converted: Any, target: str, options: CheckOptions) -> CheckResult:
    """`source` is the module of `model`, with its interface chosen. `target` is the format of `converted`."""
    if options.report is not None:
        check_destination(Path(options.report), model, converted)
    with ExitStack() as closing:
        try:
            result = _Check(model, source, converted, target, options, closing).result()
        except Rejected as error:
            result = CheckResult("failed", f"the converted model is at fault: {error}")
        except CannotRun as error:
            result = CheckResult("not run", str(error))
    if options.report is not None:
        from tensorferry.check.report import write_report

        write_report(Path(options.report), model, source, result)
    return result


class _Check:
    def __init__(
        self, model: Any, module: Module, path: Any, target: str, options: CheckOptions, closing: ExitStack
    ) -> None:
        self.options, self.closing, self.path = options, closing, path
        self.tolerance = Tolerance(options.rtol, options.atol)
        self.converted = Converted(path, target, module, options, closing)  # meanwhile TensorFlow is imported
        try:
            self.source = Model(model, module, options, closing)
        except Rejected as error:
            raise CannotRun(f"the source is at fault: {error.reason}") from None
        refusals = []
        for trial in self._trials():
            self.samples, self.expected = trial
            try:
                self.gaps = self._output_gaps(self.converted)
                return
            except Rejected as error:
                refusals.append(error)
                if (
                    not self._has_empty_tensors()
                ):  # a sign of sizes too small for a window, which only some runtimes allow
                    break
        raise refusals[0]

    def _trials(self) -> Iterable[Trial]:
        source, options = self.source, self.options
        inputs = self.converted.narrowed(source.inputs)
        if options.data is None:
            sampler = Sampler(source.module, inputs, options.ranges, options.seed)
            return sampler.accepted_by(source.run, self.converted.program.facts.stateful)
        samples = list(read_samples(options.data, inputs, options.pixels))
        try:
            answers = source.run(samples)
        except Rejected as error:
            raise CannotRun(f"the source does not accept --data: {error.reason}") from None
        has_gaps = all(any(not array.size for array in sample) for sample in samples)
        if has_gaps and not any(array.size for each in answers for array in each.outputs):
            raise BadInput("--data has an empty array, and so the outputs are empty and there is nothing to compare")
        return [Trial(samples, answers)]

    def _has_empty_tensors(self) -> bool:
        try:
            (answer,) = self.view.run(self.samples[:1], list(self.view.values))
        except TensorferryError:
            return False
        return any(array.ndim > 2 and not array.size for array in answer.inner.values())

    @cached_property
    def view(self) -> InnerView:
        return InnerView(self.source, self.options.trust, self.closing)

    @cached_property
    def open_to_view(self) -> Converted:
        """Of the TOSA runtimes, only the built-in one shows inner tensors."""
        format = self.converted.format
        if runtime_for(format, self.options) in ("reference", "iree"):
            return Converted(self.path, format, self.source.module, self.options._replace(runtime=None), self.closing)
        return self.converted

    @cached_property
    def rounding(self) -> Rounding:
        settings, facts = self.options.settings, self.converted.program.facts
        is_simulated = settings.get("quantized") == "simulated" and (self.converted.is_graph or facts.rounds_freely)
        return Rounding.of(self.source.module, is_simulated or self.source.program.facts.rounds_freely)

    def _output_gaps(self, converted: Converted) -> list[list[Gap]]:
        """For each sample, the gap of each output."""
        needed = sorted(converted.program.facts.needed)
        given = [each.inner for each in self.view.run(self.samples, needed)] if needed else []
        return self._gaps(converted.run(self.samples, (), given))

    def _gaps(self, answers: Sequence[Answer]) -> list[list[Gap]]:
        return [
            [measure(*pair, self.tolerance) for pair in zip(expected.outputs, actual.outputs, strict=True)]
            for expected, actual in zip(self.expected, answers, strict=True)
        ]

    def result(self) -> CheckResult:
        programs = self.source.program.facts, self.converted.program.facts
        names = [name for name, _ in self.source.module.main.outputs]
        notes = [note for facts in programs for note in facts.notes]
        if needed := programs[1].needed:
            notes.append(f"{counted(len(needed), 'result')} of ops that are left as they were came from the source")
        agrees = _agree(self.gaps)
        result = CheckResult(
            "passed" if agrees else "failed",
            "" if agrees else "the outputs differ",
            [facts.runtime for facts in programs],
            len(self.samples),
            [OutputGap(name, worst(gaps)) for name, gaps in zip(names, zip(*self.gaps))],
            notes=notes,
        )
        if not agrees and not _agree(self._gaps(self.source.run(self.samples))):
            raise CannotRun("the source gives other results on each run", "turn its random ops off with --fix")
        is_weak = not all(_varies(arrays) for arrays in zip(*(each.outputs for each in self.expected)))
        if self.converted.is_graph and programs[1].stateful:  # feeding an inner tensor cuts off the writes before it
            is_weak = False
        # The results of an op that is left come from the source, so no output shows a fault before it.
        is_binding = is_weak or self.rounding.is_simulated or not agrees or bool(needed)
        if not is_binding and self.options.report is None:
            return result
        try:
            tracer = self._traced()
        except TensorferryError as error:
            return result._replace(notes=[*notes, f"inner tensors could not be compared: {error.reason}"])
        result = result._replace(ops=tracer.ops)
        return self._judged(result, tracer) if is_binding else result

    def _traced(self) -> Tracer:
        tracer = Tracer(self.view, self.open_to_view, self.rounding, self.tolerance)
        if self.source.is_stateful or self.converted.program.facts.stateful:
            tracer.add(self.samples, self.expected)
            return tracer
        for at in sorted(range(len(self.samples)), key=lambda at: _agree([self.gaps[at]])):
            if tracer.faults or (tracer.bytes_seen > _ENOUGH_BYTES and _agree([self.gaps[at]])):
                break
            tracer.add([self.samples[at]], [self.expected[at]])
        return tracer

    def _judged(self, result: CheckResult, tracer: Tracer) -> CheckResult:
        if fault := next((op for op in result.ops if not op.gap.agrees), None):
            from tensorferry.check.reproducer import save_reproducer

            result = result._replace(status="failed", reason=_accusation(fault), fault=fault)
            with suppress(TensorferryError, OSError):  # the verdict matters more
                return result._replace(reproducer=save_reproducer(self.source, self.view, tracer.faults[fault.tensor]))
            return result
        if result.status == "failed":
            if (self.options.rtol, self.options.atol) != (None, None):
                return result._replace(
                    reason="the outputs differ by more than --rtol and --atol allow, but no single op does"
                )
            if self.open_to_view is not self.converted and _agree(self._output_gaps(self.open_to_view)):
                return result._replace(
                    reason=f"the outputs differ on {result.runtimes[1]}, but not on the built-in runtime"
                )
        return result._replace(status="passed", reason=self._grounds(result, tracer))

    def _grounds(self, result: CheckResult, tracer: Tracer) -> str:
        """Why the ops were compared, when all are right."""
        each = f"given the source's own inputs, each of {counted(len(result.ops), 'op')} is"
        if self.rounding.is_simulated and not any(is_quantized(each.type) for each in self.view.values.values()):
            return f"the source rounds the inputs of its layers to 8 bits: {each} within what that can do"
        if self.rounding.is_simulated:
            steps = counted(max(tracer.most_steps, 1), "step")
            return f"quantization is simulated and rounds in its own way: {each} within {steps}"
        if result.status == "failed":
            return f"the outputs differ only by rounding that grows on the way: {each} right"
        if self.converted.program.facts.needed:
            return f"the ops that are left hide those before them, so inner tensors were compared too: {each} right"
        if len(result.ops) > len(result.outputs):
            return f"the outputs show little of the input, so inner tensors were compared too: {each} right"
        return "the outputs show little of the input, and there is no inner tensor to compare"


def _accusation(fault: OpGap) -> str:
    fused = ", ".join(fault.fused[-3:]) + (f" and {len(fault.fused) - 3} more" if len(fault.fused) > 3 else "")
    return f"{fault} is the first op whose result is wrong although its inputs are right: {fault.gap}" + (
        f"\nthe converted model computes it in one piece with {fused}" if fused else ""
    )


def _agree(gaps: Sequence[Sequence[Gap]]) -> bool:
    return all(gap.agrees for row in gaps for gap in row)


def _varies(arrays: Sequence[Array]) -> bool:
    """Whether an output changes enough from sample to sample for its agreement to say much about the ops before it."""
    first, *others = [array for array in arrays if array.shape == arrays[0].shape]
    if is_float(first):
        with np.errstate(all="ignore"):
            changed = [np.abs(other - first) > _ENOUGH_CHANGE * largest(first) for other in others]
    else:
        changed = [np.asarray(other != first) for other in others]
    return sum(int(each.sum()) for each in changed) >= _ENOUGH_ENTRIES
