"""The one graph IR. Text is read by `ir.parser` and written by `ir.printer`, which load only when they are needed."""

from tensorferry.ir.attributes import Enum, FunctionRef, IntArray, Integer, Real, ShapeAttr, splat_value
from tensorferry.ir.builder import Builder, build
from tensorferry.ir.graph import Block, Op, Origin, SourceTensor, Value
from tensorferry.ir.module import NAME, Function, Module, Variable
from tensorferry.ir.sizes import Shape, Size, Symbol
from tensorferry.ir.types import Array, Element, Quantization, TensorType

__all__ = [
    "NAME", "Array", "Block", "Builder", "Element", "Enum", "Function", "FunctionRef", "IntArray", "Integer", "Module",
    "Op", "Origin", "Quantization", "Real", "Shape", "ShapeAttr", "Size", "SourceTensor", "Symbol", "TensorType",
    "Value", "Variable", "build", "splat_value",
]  # fmt: skip
