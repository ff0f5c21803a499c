"""Arm's TOSA reference model. Its package pins old libraries, so it is used as programs, which talk through files."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tensorferry.errors import CannotRun
from tensorferry.ir import Array, Module, Value
from tensorferry.runtimes.program import Answer, Call, Rejected, gist
from tensorferry.runtimes.tosa_files import TosaFile, run_tool

_PACKAGE = "tosa-tools, which needs an environment of its own"


class ReferenceProgram(TosaFile):
    def __init__(self, model: str | bytes | os.PathLike[str]) -> None:
        super().__init__(model, "the TOSA reference model")
        self._folder = TemporaryDirectory()
        self._graph = Path(self._folder.name, "model.tosa")
        self._graph.with_suffix(".mlir").write_bytes(self.text)
        run_tool("tosa-translate", "--serialize", self._graph.with_suffix(".mlir"), "-o", self._graph, package=_PACKAGE)

    def run(self, calls: Sequence[Call], watch: Sequence[str] = ()) -> list[Answer]:
        variables = _initial_values(self.module)
        self._save(variables)
        return [Answer(self.restored(self._call(self.stored(call.inputs), list(variables))), {}) for call in calls]

    def _call(self, arrays: Sequence[Array], variables: list[str]) -> list[Array]:
        body, folder = self.module.main.body, self._graph.parent
        # Serializing names the tensors by position. A value that is returned as it came, or again, gets no new name.
        names: dict[Value, str] = {argument: f"TosaInput_{at}" for at, argument in enumerate(body.arguments)}
        inputs = dict(zip(names.values(), arrays))
        for value in body.results:
            names.setdefault(value, f"TosaOutput_{len(names) - len(inputs)}")
        outputs = [names[value] for value in body.results]
        self._save(inputs)
        command = [f"--tosa_file={self._graph}", f"--flatbuffer_dir={folder}", f"--output_dir={folder}"]
        command += ["--tosa_level=NONE", f"--initialize_variable_tensor_from_numpy={int(bool(variables))}"]
        for flag, listed in ("ifm", inputs), ("ofm", outputs), ("variable", variables):
            if listed:
                command += [f"--{flag}_name={','.join(listed)}", f"--{flag}_file={'.npy,'.join(listed)}.npy"]
        try:
            run_tool("tosa_reference_model", *command, package=_PACKAGE)
        except CannotRun as error:
            if "REQUIRE" in error.reason or "ERROR_IF" in error.reason:
                raise Rejected(gist(error.reason)) from None
            raise
        return [_loaded(folder / f"{name}.npy", value) for name, value in zip(outputs, body.results)]

    def _save(self, arrays: dict[str, Array]) -> None:
        for name, array in arrays.items():
            np.save(self._graph.with_name(f"{name}.npy"), np.array(array, order="C"))


def _initial_values(module: Module) -> dict[str, Array]:
    return {
        f"Variable_{at}": np.zeros(tuple(map(int, type.shape or ())), type.element.dtype)
        if initial is None
        else initial
        for at, (type, initial) in enumerate(module.variables.values())
    }


def _loaded(path: Path, value: Value) -> Array:
    array: Array = np.load(path)
    return array.view(value.element.dtype) if array.dtype.kind == "V" else array  # .npy has no word for bfloat16
