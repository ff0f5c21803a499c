"""LiteRT with its default options, for the quantizer. Tensors are boiled down here, so that little is sent back."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from ai_edge_litert.interpreter import Interpreter

from tensorferry.ir import Array
from tensorferry.runtimes.program import Answer, Call, Facts, Program

# A tensor's position in the inputs followed by the outputs, and the function that summarizes it.
Digest = tuple[int, Callable[[Array], Array]]


class CalibrationProgram(Program):
    """Runs a model and gives the `digests` that are watched.

    A digest must copy what it keeps, since LiteRT reuses its memory. The model's state lasts from one run to the next.
    """

    def __init__(self, data: bytes, digests: Mapping[str, Digest]) -> None:
        self._interpreter, self._digests = Interpreter(model_content=data), digests
        self._inputs = [each["index"] for each in self._interpreter.get_input_details()]
        self._tensors = self._inputs + [each["index"] for each in self._interpreter.get_output_details()]
        self._shapes: list[tuple[int, ...]] | None = None
        self.facts = Facts()

    def run(self, calls: Sequence[Call], watch: Sequence[str] = ()) -> list[Answer]:
        answers = []
        for call in calls:
            self._invoke(call.inputs)
            answers.append(Answer([], {name: self._digested(*self._digests[name]) for name in watch}))
        return answers

    def _invoke(self, inputs: Sequence[Array]) -> None:
        if (shapes := [array.shape for array in inputs]) != self._shapes:
            for index, shape in zip(self._inputs, shapes, strict=True):
                self._interpreter.resize_tensor_input(index, shape)
            self._interpreter.allocate_tensors()
            self._shapes = shapes
        for index, array in zip(self._inputs, inputs):
            self._interpreter.set_tensor(index, array)
        self._interpreter.invoke()

    def _digested(self, position: int, digest: Callable[[Array], Array]) -> Array:
        return digest(self._interpreter.tensor(self._tensors[position])())
