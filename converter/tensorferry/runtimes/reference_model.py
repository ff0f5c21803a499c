"""Arm's TOSA reference model. Its package pins old libraries, so it is used as programs, which talk through files."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tensorferry.errors import CannotRun
from tensorferry.ir import Array, Value
from tensorferry.opening import mapped
from tensorferry.runtimes.program import Answer, Call, Opening, Rejected, gist
from tensorferry.runtimes.tosa.reader import tensor_names
from tensorferry.runtimes.tosa_files import TosaFile, run_tool

_PACKAGE = "tosa-tools, which needs an environment of its own"


class ReferenceProgram(TosaFile):
    def __init__(self, opening: Opening) -> None:
        super().__init__(opening)
        self._scratch = TemporaryDirectory()
        self._folder = Path(self._scratch.name)
        graph, text = self._folder / "model.tosa", self._folder / "model.mlir"
        (graph if self.is_binary else text).write_bytes(self.data)
        if not self.is_binary:
            run_tool("tosa-translate", "--serialize", text, "-o", graph, package=_PACKAGE)
        # Tensors may have any names, so their files are numbered.
        self._inputs, self._outputs, self._variables = sides = tensor_names(mapped(str(graph)))
        self._files = {name: f"{at}.npy" for at, name in enumerate(name for side in sides for name in side)}
        description: dict[str, object] = {"tosa_file": graph.name}
        for key, names in zip(("ifm", "ofm", "variable"), sides):
            if names or key != "variable":
                description |= {f"{key}_name": names, f"{key}_file": [self._files[name] for name in names]}
        (self._folder / "test.json").write_text(json.dumps(description))

    def run(self, calls: Sequence[Call], watch: Sequence[str] = ()) -> list[Answer]:
        initial = [
            np.zeros(tuple(map(int, type.shape or ())), type.element.dtype) if array is None else array
            for type, array in self.module.variables.values()
        ]
        self._save(self._variables, initial)
        return [Answer(self.restored(self._call(self.stored(call.inputs))), {}) for call in calls]

    def _call(self, arrays: Sequence[Array]) -> list[Array]:
        self._save(self._inputs, arrays)
        command = [f"--test_desc={self._folder / 'test.json'}", f"--output_dir={self._folder}", "--tosa_level=NONE"]
        command.append(f"--initialize_variable_tensor_from_numpy={int(bool(self._variables))}")
        try:
            run_tool("tosa_reference_model", *command, package=_PACKAGE)
        except CannotRun as error:
            if "REQUIRE" in error.reason or "ERROR_IF" in error.reason:
                raise Rejected(gist(error.reason)) from None
            raise
        results = zip(self._outputs, self.module.main.body.results)
        return [_loaded(self._folder / self._files[name], value) for name, value in results]

    def _save(self, names: Sequence[str], arrays: Sequence[Array]) -> None:
        for name, array in zip(names, arrays, strict=True):
            np.save(self._folder / self._files[name], np.array(array, order="C"))


def _loaded(path: Path, value: Value) -> Array:
    array: Array = np.load(path)
    return array.view(value.element.dtype) if array.dtype.kind == "V" else array  # .npy has no word for bfloat16
