"""LiteRT's interpreter, with its default kernels or its reference ones."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from tensorferry.ir import Array
from tensorferry.runtimes.program import Answer, Call, Facts, Opening, Program, Rejected, answer, gist


class LiteProgram(Program):
    def __init__(self, opening: Opening) -> None:
        self._model, self._is_plain = opening.model, opening.is_plain
        self._subgraph, self._indices, is_stateful, _ = opening.details
        self._inputs = [self._indices[each.name] for each in opening.inputs or ()]
        self._outputs = [self._indices[name] for name in opening.outputs]
        self._kept: tuple[object, Any] = None, None  # the last interpreter, and what it was made for
        self.facts = Facts(inner=frozenset(self._indices), stateful=is_stateful)

    def run(self, calls: Sequence[Call], watch: Sequence[str] = ()) -> list[Answer]:
        watched, answers = [self._indices[name] for name in watch], []
        given = {self._indices[name]: array for name, array in calls[0].given.items()}
        key = watched, [(index, array.shape) for index, array in given.items()]
        try:
            interpreter = self._kept[1] if self._kept[0] == key else self._interpreter(watched, given)
            self._kept = None, None
            stand_ins = [each["index"] for each in interpreter.get_input_details()[len(self._inputs) :]]
            for call in calls:
                invoke(interpreter, dict(zip(self._inputs + stand_ins, [*call.inputs, *call.given.values()])))
                answers.append(answer([fetched(interpreter, index) for index in (*self._outputs, *watched)], watch))
        except (RuntimeError, ValueError) as error:
            raise Rejected(f"LiteRT refuses it: {gist(error)}") from None
        if not self.facts.stateful:
            self._kept = key, interpreter
        return answers

    def _interpreter(self, watched: list[int], given: Mapping[int, Array]) -> Any:
        options: dict[str, object] = {}
        if self._is_plain:
            options = {"experimental_op_resolver_type": OpResolverType.BUILTIN_REF}
            options["experimental_preserve_all_tensors"] = bool(watched)
        # The default kernels run as a delegate, which keeps an inner tensor only if a cut makes it an output.
        if not (self._subgraph or given or (watched and not self._is_plain)):
            whole = Interpreter(
                **{"model_path" if isinstance(self._model, str) else "model_content": self._model}, **options
            )
            ends = (
                {each["index"] for each in side} for side in (whole.get_input_details(), whole.get_output_details())
            )
            if [*ends] == [set(self._inputs), set(self._outputs)]:
                return whole
        from tensorferry.runtimes.litert.cutting import cut

        outputs = list(dict.fromkeys([*self._outputs, *watched]))
        return Interpreter(model_content=cut(self._model, self._subgraph, self._inputs, outputs, given), **options)


def invoke(interpreter: Any, arrays: Mapping[int, Array]) -> None:
    for each in interpreter.get_input_details():
        if tuple(each["shape"]) != arrays[each["index"]].shape:
            interpreter.resize_tensor_input(each["index"], arrays[each["index"]].shape)
    interpreter.allocate_tensors()  # which does nothing unless a shape has changed
    for index, array in arrays.items():
        interpreter.set_tensor(index, array)
    interpreter.invoke()


def fetched(interpreter: Any, index: int) -> Array:
    try:
        array = np.asarray(interpreter.get_tensor(index))
    except ValueError:  # it refuses to give a tensor that has no entries
        (details,) = (each for each in interpreter.get_tensor_details() if each["index"] == index)
        if details["shape"].all():
            raise
        array = np.empty(details["shape"], details["dtype"])
    return array.astype(object) if array.dtype.kind == "S" else array
