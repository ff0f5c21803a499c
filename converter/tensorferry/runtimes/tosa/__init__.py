"""TOSA 1.0 in NumPy, written from the specification. It shares no arithmetic with the converter, which it judges."""

from tensorferry.runtimes.tosa.program import TosaProgram
from tensorferry.runtimes.tosa.table import Forbidden

__all__ = ["Forbidden", "TosaProgram"]
