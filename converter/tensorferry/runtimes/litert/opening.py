"""The adapter: it chooses the way in which a .tflite runs."""

from __future__ import annotations

from tensorferry.runtimes.litert.program import LiteProgram
from tensorferry.runtimes.program import Opening, Program


def open_program(opening: Opening) -> Program:
    if not opening.details.has_flex_ops:
        return LiteProgram(opening)
    from tensorferry.runtimes.litert.flex import FlexProgram  # which loads TensorFlow

    return FlexProgram(opening)
