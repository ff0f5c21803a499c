"""The check from start to end: it starts the runtimes, has each signature judged, and writes down what was found."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path

from tensorferry.check.converted import Converted
from tensorferry.check.models import Model, signature_of, signatures
from tensorferry.check.options import CheckOptions
from tensorferry.check.result import CheckResult
from tensorferry.check.verdict import Verdict
from tensorferry.errors import BadInput, CannotRun, TensorferryError
from tensorferry.files import check_destination
from tensorferry.ir import Module
from tensorferry.opening import Model as ModelFile
from tensorferry.runtimes.program import Rejected

__all__ = ["CheckOptions", "Checker"]


class Checker(ExitStack):
    """The source is loaded from the moment that this is made, so that it is ready when the converted model is.

    `module` is that of `model`, with its interface chosen. `target` is the format of the converted model.
    """

    def __init__(self, model: ModelFile, module: Module, target: str, options: CheckOptions) -> None:
        super().__init__()
        self._model, self._module, self._target, self._options = model, module, target, options
        if options.report is not None:
            check_destination(Path(options.report), model, options.data)
        with suppress(CannotRun):  # `result` reports this error
            _ = self._source

    @cached_property
    def _source(self) -> Model:
        return Model.load(self._model, self._module, self._options, self, self._options.runtime_of(self._target))

    def result(self, converted: ModelFile, read: Callable[[str], Module] | None = None) -> CheckResult:
        """Check the converted model. With `read`, which loads the source for a signature, check all shared ones."""
        options = self._options
        if options.report is not None:
            check_destination(Path(options.report), converted)
        result = self._judged(converted)
        if read and result.status != "failed":
            result = self._with_other_signatures(result, converted, read)
        if options.report is not None:
            from tensorferry.check.report import write_report

            write_report(Path(options.report), self._model, self._module, result)
        return result

    def _with_other_signatures(
        self, result: CheckResult, converted: ModelFile, read: Callable[[str], Module]
    ) -> CheckResult:
        options, notes = self._options._replace(data=None, pixels=None, ranges={}), list(result.notes)
        others = signatures(self._model, options)
        checked = others.pop(signature_of(self._module) or "", None)
        kept = signatures(converted, options) if others else {}
        # Keras exports one function under two names.
        if lost := [repr(name) for name, interface in others.items() if name not in kept and interface != checked]:
            notes.append(f"the converted model has no signature {' or '.join(lost)}")
        for name in (name for name in others if name in kept):
            try:
                with Checker(self._model, read(name), self._target, options) as other:
                    own = other._judged(converted)
            except BadInput as error:
                own = CheckResult("not run", error.reason)
            if own.status == "failed":
                return own._replace(reason=f"in the signature {name!r}, {own.reason}")
            outcome = "passed too" if own.status == "passed" else f"was not checked: {own.reason.splitlines()[0]}"
            notes.append(f"the signature {name!r} {outcome}")
        return result._replace(notes=notes)

    def _judged(self, converted: ModelFile) -> CheckResult:
        try:
            with ExitStack() as closing:
                source = self._source
                other = Converted(converted, self._target, source, self._options, closing)
                try:
                    _ = source.loaded.facts
                except Rejected as error:
                    raise CannotRun(f"the source is at fault: {error.reason}") from None
                verdict = Verdict(source, other, self._options)
                result = verdict.result()
        except Rejected as error:
            return CheckResult("failed", f"the converted model is at fault: {error}")
        except CannotRun as error:
            return CheckResult("not run", str(error))
        if result.fault and verdict.trace and (self._options.reproducer or self._options.report):
            from tensorferry.check.reproducer import save_reproducer

            try:
                return result._replace(reproducer=save_reproducer(source, verdict.trace, self._options))
            except (TensorferryError, OSError) as error:  # the verdict matters more
                return result._replace(notes=[*result.notes, f"that op could not be saved alone: {error}"])
        return result
