"""IREE, which compiles a TOSA file for this CPU."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from iree import compiler, runtime

from tensorferry.ir.printer import module_text
from tensorferry.runtimes.program import Answer, Call, Opening
from tensorferry.runtimes.tosa_files import TosaFile


class IreeProgram(TosaFile):
    def __init__(self, opening: Opening) -> None:
        super().__init__(opening)
        flags = ["--iree-llvmcpu-target-cpu=host"]
        text = module_text(self.module) if self.is_binary else bytes(self.data)
        self._binary = compiler.compile_str(text, input_type="tosa", target_backends=["llvm-cpu"], extra_args=flags)

    def run(self, calls: Sequence[Call], watch: Sequence[str] = ()) -> list[Answer]:
        main = runtime.load_vm_flatbuffer(self._binary, driver="local-sync")[self.module.main.name]
        answers = []
        for call in calls:
            results = main(*self.stored(call.inputs))
            outputs = [np.array(each.to_host()) for each in (results if isinstance(results, tuple) else [results])]
            answers.append(Answer(self.restored(outputs), {}))
        return answers
