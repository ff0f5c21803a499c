"""LiteRT's reference kernels. Tensors are known by their index in the subgraph."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from tensorferry.ir import Array
from tensorferry.opening import opened
from tensorferry.runtimes.program import Answer, Call, Facts, Program, answer
from tensorferry_importers.tflite.flatbuffer import Flatbuffer

_FAST_KERNELS = "LiteRT's reference kernels cannot run an op of this model, so it runs on the default ones"


class LiteProgram(Program):
    def __init__(
        self,
        model: Any,
        subgraph: int,
        inputs: list[int],
        outputs: list[int],
        named: Mapping[str, int],
        needs_fast: bool,
    ) -> None:
        """`needs_fast` is for a model that the reference kernels load, but cannot run."""
        with opened(model) as file:
            self._data = bytes(file.data)
        self._inputs, self._outputs, self._named = inputs, outputs, named
        first = Flatbuffer(memoryview(self._data)).root("Model")["subgraphs"][0]
        if subgraph or set(inputs) != set(first["inputs"]) or set(outputs) != set(first["outputs"]):
            self._data = self._cut(subgraph, outputs)
        self.facts = Facts("LiteRT", inner=frozenset(named), rounds_freely=needs_fast)

    def _cut(self, subgraph: int, outputs: list[int]) -> bytes:
        from tensorferry.runtimes.litert_cutting import cut

        return cut(self._data, subgraph, self._inputs, outputs)

    def run(self, calls: Sequence[Call], watch: Sequence[str] = ()) -> list[Answer]:
        fetched = [*self._outputs, *(self._named[name] for name in watch)]
        interpreter = self._interpreter(calls[0].inputs, fetched)
        answers = []
        for call in calls:
            self._resize(interpreter, call.inputs)
            for index, array in zip(self._inputs, call.inputs, strict=True):
                interpreter.set_tensor(index, array)
            interpreter.invoke()
            answers.append(answer([_fetched(interpreter, index) for index in fetched], watch))
        return answers

    def _interpreter(self, arrays: Sequence[Array], fetched: list[int]) -> Any:
        watches = len(fetched) > len(self._outputs)
        if not self.facts.rounds_freely:
            try:
                interpreter = Interpreter(
                    model_content=self._data,
                    experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
                    experimental_preserve_all_tensors=watches,
                )
                return self._resize(interpreter, arrays, always=True)
            except (RuntimeError, ValueError) as error:
                if "unresolved custom op" not in str(error) and "find op for builtin opcode" not in str(error):
                    raise
        # The default kernels come as a delegate, which keeps no inner tensor unless that is an output.
        interpreter = Interpreter(model_content=self._cut(0, list(dict.fromkeys(fetched))) if watches else self._data)
        self._resize(interpreter, arrays, always=True)
        self.facts = self.facts._replace(rounds_freely=True, notes=[_FAST_KERNELS])
        return interpreter

    def _resize(self, interpreter: Any, arrays: Sequence[Array], always: bool = False) -> Any:
        shapes = {each["index"]: tuple(each["shape"]) for each in interpreter.get_input_details()}
        changed = {index: array.shape for index, array in zip(self._inputs, arrays) if shapes[index] != array.shape}
        for index, shape in changed.items():
            interpreter.resize_tensor_input(index, shape)
        if changed or always:
            interpreter.allocate_tensors()
        return interpreter


def _fetched(interpreter: Any, index: int) -> Array:
    array = np.asarray(interpreter.get_tensor(index))
    return array.astype(object) if array.dtype.kind == "S" else array
