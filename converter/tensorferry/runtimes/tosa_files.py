"""A TOSA file as a program: its interface, which all three runtimes share, and the adapter of the built-in one."""

from __future__ import annotations

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tensorferry.errors import CannotRun
from tensorferry.foreign import text_of
from tensorferry.formats import Formats, Target
from tensorferry.ir import NAME, Array, Function, Quantization, TensorType, Value
from tensorferry.ir.parser import parse_module
from tensorferry.ir.types import element_of
from tensorferry.opening import identify, reading
from tensorferry.runtimes.program import Answer, Call, Facts, Opening, OutOfRange, Program, TensorSpec, answer, gist
from tensorferry.runtimes.tosa import TosaProgram
from tensorferry.runtimes.tosa.reader import read_tosa
from tensorferry.schemas.tosa import DTYPE, SCALE, ZERO_POINT


class TosaFile(Program):
    """A TOSA file that takes and gives the source's types, even where it stores them as others."""

    def __init__(self, opening: Opening) -> None:
        found, data, path = identify(opening.model, Formats())
        self.is_binary = isinstance(found, Target)
        self._model, content = opening.model, data if self.is_binary else text_of(data)
        del data  # text is a copy, so the mapped file can go
        with reading(path):
            self.module = parse_module(content) if isinstance(content, str) else read_tosa(content)
        main = self.module.main
        self.facts = Facts(_ports(main, "inputs"), _ports(main, "outputs"), stateful=bool(self.module.variables))

    @property
    def data(self) -> memoryview:
        return identify(self._model, Formats())[1]

    def stored(self, arrays: Sequence[Array]) -> list[Array]:
        arguments = self.module.main.body.arguments
        for array, port, argument in zip(arrays, self.facts.inputs, arguments):
            if port.element.is_integer and port.element.bits > argument.element.bits and array.size:
                most = argument.element.bounds[1]
                if abs(extreme := max(int(array.min()), int(array.max()), key=abs)) > most:
                    raise OutOfRange(
                        f"input {port.name!r} is given {extreme}, but TOSA holds this {port.element} input as "
                        f"{argument.element}, so its values must lie within ±{most}"
                    )
        return [array.astype(each.element.dtype, copy=False) for array, each in zip(arrays, arguments, strict=True)]

    def restored(self, arrays: Sequence[Array]) -> list[Array]:
        return [array.astype(each.element.dtype, copy=False) for array, each in zip(arrays, self.facts.outputs)]


def _ports(main: Function, side: str) -> list[TensorSpec]:
    named, own = (main.inputs, main.argument_attrs) if side == "inputs" else (main.outputs, main.result_attrs)
    listed = main.attrs.get("tf.entry_function", {}).get(side, "").split(",")  # where TensorFlow's tools put names
    ports = []
    for at, ((name, value), attrs) in enumerate(zip(named, own)):
        if NAME not in attrs and len(listed) == len(named):
            name = listed[at] or name
        element = element_of(np.dtype(attrs[DTYPE])) if DTYPE in attrs else value.element
        scale, zero_point = attrs.get(SCALE), attrs.get(ZERO_POINT)
        steps = (
            Quantization((scale,), (zero_point,)) if isinstance(scale, float) and isinstance(zero_point, int) else None
        )
        ports.append(TensorSpec.of(name, TensorType(element, value.type.shape, steps)))
    return ports


class BuiltinProgram(TosaFile):
    def __init__(self, opening: Opening) -> None:
        super().__init__(opening)
        self._program = TosaProgram(self.module, strict=False)
        # Other converters give a source op's location to every op that they make from it. The last has its result.
        self._named: dict[str, Value] = {}
        needed = set()
        for op in self.module.main.body:
            for value in op.results:
                if value.source and value.constant is None:
                    self._named[value.source.name] = value
                    if op.dialect != "tosa":
                        needed.add(value.source.name)
        self.facts = self.facts._replace(
            inner=frozenset(self._named), needed=frozenset(needed), notes=self._program.problems[:1]
        )

    def run(self, calls: Sequence[Call], watch: Sequence[str] = ()) -> list[Answer]:
        self._program.reset()
        watched, answers = [self._named[name] for name in watch], []
        for call in calls:
            given = {self._named[name]: self._held(name, array) for name, array in call.given.items()}
            outputs, inner = answer(self._program.run(self.stored(call.inputs), watch=watched, given=given), watch)
            answers.append(Answer(self.restored(outputs), inner))
        return answers

    def _held(self, name: str, array: Array) -> Array:
        """Convert a given array from the source's type to the one that TOSA stores it in."""
        value = self._named[name]
        if value.source and value.source.shift and array.dtype != value.element.dtype:
            array = array.astype(np.int64) + value.source.shift
        return array.astype(value.element.dtype, copy=False)


def run_tool(name: str, *arguments: str | Path, package: str) -> str:
    """Run a program that is on PATH, and give what it says."""
    path = shutil.which(name)
    if path is None:
        raise CannotRun(f"{name} is not on PATH", f"it comes with the package {package}")
    done = subprocess.run(
        [path, *arguments], stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        raise CannotRun(f"{name} fails: {gist(done.stderr or done.stdout or f'exit code {done.returncode}')}")
    return done.stdout + done.stderr
