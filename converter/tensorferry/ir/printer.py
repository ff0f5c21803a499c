"""IR to MLIR text, in generic op syntax. Weights are streamed, so the text is never whole in memory."""

from __future__ import annotations

import math
import re
from binascii import hexlify
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import numpy as np

from tensorferry.ir import types
from tensorferry.ir.arrays import chunks
from tensorferry.ir.attributes import Enum, FunctionRef, IntArray, Integer, ShapeAttr, splat_value
from tensorferry.ir.graph import CONSTANT_OPS, Block, Op, SourceTensor, Value
from tensorferry.ir.module import Function, Module
from tensorferry.ir.types import Array, Element, Quantization, TensorType

_MOST_LISTED = 16  # longer arrays are written in hex
_is_bare = re.compile(r"[A-Za-z_][\w$.]*", re.ASCII).fullmatch
_UNSAFE = re.compile(r"[^ !#-\[\]-~]+")


def write_module(
    module: Module, write: Callable[[bytes | memoryview], object], *, elide_above: int | None = None
) -> None:
    """Pass the text to `write` in pieces. Arrays of more than `elide_above` entries are left out."""
    _Printer(write, elide_above).module(module)


def module_text(module: Module, *, elide_above: int | None = None) -> str:
    pieces: list[bytes | memoryview] = []
    write_module(module, pieces.append, elide_above=elide_above)
    return b"".join(pieces).decode()


def quoted(text: str) -> str:
    """A string literal of printable ASCII, whatever the text holds."""
    return '"' + _UNSAFE.sub(lambda run: "\\" + run[0].encode(errors="surrogateescape").hex("\\").upper(), text) + '"'


def type_text(type: TensorType) -> str:
    element, shape, quantization = type
    if element is types.tosa_shape and shape:
        return f"!tosa.shape<{shape[0]}>"
    if element is types.none or element is types.control:
        return element.name
    sizes = "*x" if shape is None else "".join([f"{size}x" for size in shape])
    return f"tensor<{sizes}{_quantized(element, quantization) if quantization else element.name}>"


def _quantized(element: Element, quantization: Quantization) -> str:
    pairs = ",".join(f"{scale:.17e}:{zero}" for scale, zero in zip(quantization.scales, quantization.zero_points))
    storage = element.name.replace("ui", "u")
    if quantization.axis is None:
        return f"!quant.uniform<{storage}:f32, {pairs}>"
    return f"!quant.uniform<{storage}:f32:{quantization.axis}, {{{pairs}}}>"


def _name(name: str) -> str:
    return name if _is_bare(name) else quoted(name)


def _float(value: float, element: Element) -> str:
    if not math.isfinite(value):  # MLIR has no word for these: it wants the bits
        return "0x" + np.array(value, element.dtype).tobytes()[::-1].hex().upper()
    mantissa, e, exponent = str(np.float32(value) if element is types.f32 else float(value)).partition("e")
    return f"{mantissa if '.' in mantissa else mantissa + '.0'}{e}{exponent}"


def _entry(value: Any, element: Element) -> str:
    match element.kind:
        case "bool":
            return "true" if value else "false"
        case "float":
            return _float(float(value), element)
        case "complex":
            part = types.f32 if element is types.c64 else types.f64
            return f"({_float(value.real, part)}, {_float(value.imag, part)})"
        case "int" | "uint":
            return str(value)
    text = quoted(bytes(value).decode(errors="surrogateescape"))
    return '"\\30' + text[2:] if text.startswith('"0x') else text  # or it would be read back as hexadecimal data


def _nested(entries: Any, element: Element) -> str:
    if isinstance(entries, list):
        return f"[{', '.join([_nested(entry, element) for entry in entries])}]"
    return _entry(entries, element)


@cache
def _hex_of_pairs() -> Array:
    """The four digits of any two bytes. Looking them up is twice as fast as `hexlify`."""
    return np.frombuffer(hexlify(np.arange(1 << 16, dtype=np.uint16).data), np.uint32)


def _source(source: SourceTensor | None) -> str:
    if source is None:
        return "unknown"
    return f"fused<{source.shift}>[{quoted(source.name)}]" if source.shift else quoted(source.name)


def location_text(op: Op) -> str:
    """A TensorFlow op is located by its node's name, and any other by the source tensors that its results equal."""
    if op.name.startswith("tf."):
        return f" loc({quoted(op.origin.name)})" if op.origin else ""
    if len(op.results) == 1:
        source = op.results[0].source
        return f" loc({_source(source)})" if source else ""
    sources = [result.source for result in op.results]
    return f" loc(fused[{', '.join(map(_source, sources))}])" if any(sources) else ""


class _Printer:
    def __init__(self, write: Callable[[bytes | memoryview], object], elide_above: int | None) -> None:
        self.write = write
        self.elide_above = elide_above
        self.pending: list[str] = []
        self.put = self.pending.append
        self.names: dict[Value | Op, str] = {}  # an op stands for its control token
        self.type_texts: dict[TensorType, str] = {}

    def flush(self) -> None:
        self.write("".join(self.pending).encode())
        self.pending.clear()

    def name(self, value: Value | Op) -> str:
        return self.names.get(value) or self.names.setdefault(value, f"%{len(self.names)}")

    def type(self, type: TensorType) -> str:
        return self.type_texts.get(type) or self.type_texts.setdefault(type, type_text(type))

    def module(self, module: Module) -> None:
        self.put("module")
        self.dictionary(module.attrs, " attributes {")
        self.put(" {\n")
        is_tosa = next(module.walk("tosa.variable_read", "tosa.variable_write"), None) if module.variables else None
        for name, (type, initial) in module.variables.items():
            self.put(f"  {'tosa' if is_tosa else 'core'}.variable @{_name(name)}")
            if initial is not None:
                self.put(" = ")
                self.dense(initial, type.element)
            else:
                self.put(f" : {self.type(type)}")
            self.put("\n")
        for function in module.functions.values():
            self.function(function)
        self.put("}\n")
        self.flush()

    def function(self, function: Function) -> None:
        self.names.clear()
        own = dict(function.attrs)
        visibility = (
            f"{own.pop('sym_visibility')} " if own.get("sym_visibility") in ("private", "public", "nested") else ""
        )
        self.put(f"  func.func {visibility}@{_name(function.name)}(")
        for position, (argument, attrs) in enumerate(zip(function.body.arguments, function.argument_attrs)):
            self.put(f"{', ' if position else ''}{self.name(argument)}: {self.type(argument.type)}")
            self.dictionary(attrs)
        self.put(") -> (")
        for position, (result, attrs) in enumerate(zip(function.body.results, function.result_attrs)):
            self.put(f"{', ' if position else ''}{self.type(result.type)}")
            self.dictionary(attrs)
        self.put(")")
        self.dictionary(own, " attributes {")
        self.put(" {\n")
        for op in function.body.ops():
            self.op(op, "    ")
        self.put("  }\n")

    def region(self, block: Block, indent: str) -> None:
        self.put("{\n")
        if block.arguments:
            arguments = ", ".join(f"{self.name(value)}: {self.type(value.type)}" for value in block.arguments)
            self.put(f"{indent}^bb0({arguments}):\n")
        for op in block.ops():
            self.op(op, indent + "  ")
        self.put(indent + "}")

    def signature(self, values: Iterable[Value], tokens: Iterable[Op]) -> tuple[str, str]:
        names, texts = [self.name(value) for value in values], [self.type(value.type) for value in values]
        for token in tokens:
            names.append(self.name(token))
            texts.append(types.control.name)
        return ", ".join(names), ", ".join(texts)

    def op(self, op: Op, indent: str) -> None:
        results, result_types = self.signature(op.results, (op,) if op.awaited_by else ())
        operands, operand_types = self.signature(op.operands, op.awaits)
        self.put(f"{indent}{results + ' = ' if results else ''}{quoted(op.name)}({operands})")
        element = op.results[0].element if op.name in CONSTANT_OPS else None
        inherent = op.name.startswith("tosa.")
        if inherent:
            self.dictionary(op.attrs, " <{", "}>", element)
        for position, region in enumerate(op.regions):
            self.put(", " if position else " (")
            self.region(region, indent)
        if op.regions:
            self.put(")")
        if not inherent:
            self.dictionary(op.attrs, element=element)
        if len(op.results) + bool(op.awaited_by) != 1:
            result_types = f"({result_types})"
        self.put(f" : ({operand_types}) -> {result_types}{location_text(op)}\n")
        if len(self.pending) > 4096:
            self.flush()

    def dictionary(
        self, attrs: dict[str, Any], start: str = " {", end: str = "}", element: Element | None = None
    ) -> None:
        """`element` is that of a constant's array, which NumPy may hold in a wider type."""
        for name, value in attrs.items():
            self.put(f"{start}{_name(name)} = ")
            if element and isinstance(value, np.ndarray):
                self.dense(value, types.index if element is types.tosa_shape else element)
            else:
                self.attribute(value)
            start = ", "
        if attrs:
            self.put(end)

    def attribute(self, value: Any) -> None:
        match value:
            case bool() | np.bool_():
                self.put("true" if value else "false")
            case Integer():
                self.put(f"{int(value)} : {value.element.name}")
            case int() | np.integer():
                self.put(str(value))
            case float() | np.floating():
                element = getattr(value, "element", types.f32)
                self.put(f"{_float(float(value), element)} : {element.name}")
            case Enum():
                self.put(f"#{value.kind}<{value}>")
            case str():
                self.put(quoted(value))
            case bytes():
                self.put(quoted(value.decode(errors="surrogateescape")))
            case IntArray():
                self.put(f"array<{value.element.name}{': ' if value else ''}{', '.join(map(str, value))}>")
            case Element():
                self.put(value.name)
            case TensorType():
                self.put(self.type(value))
            case ShapeAttr(sizes):
                text = "*" if sizes is None else "x".join("?" if size < 0 else str(size) for size in sizes)
                self.put(f"#tf_type.shape<{text}>")
            case FunctionRef(name, attrs):
                self.put(f"#tf_type.func<@{_name(name)}" if attrs else f"@{_name(name)}")
                self.dictionary(dict(attrs), ", {", "}>")
            case np.ndarray():
                self.dense(value, types.element_of(value.dtype))
            case tuple() | list():
                self.put("[")
                for position, entry in enumerate(value):
                    self.put(", " if position else "")
                    self.attribute(entry)
                self.put("]")
            case dict():
                self.put("{")
                self.dictionary(value, "", "")
                self.put("}")
            case None:
                self.put("unit")
            case _:
                raise TypeError(f"{type(value).__name__} is not an attribute")

    def dense(self, array: Array, element: Element) -> None:
        if not array.size:
            self.put("dense<>")
        elif (splat := splat_value(array)) is not None:
            self.put(f"dense<{_entry(splat, element)}>")
        elif self.elide_above is not None and array.size > self.elide_above:
            self.put("dense_resource<__elided__>")
        elif array.size <= _MOST_LISTED or element.bits < 8:  # MLIR versions disagree on how hex packs small types
            self.put(f"dense<{_nested(array.tolist(), element)}>")
        else:
            self.put('dense<"0x')
            self.flush()
            for chunk in chunks(array):
                data = chunk.reshape(-1, 8)[:, :6].reshape(-1) if element is types.i48 else chunk
                even = len(data) & ~1
                self.write(_hex_of_pairs().take(data[:even].view(np.uint16), mode="wrap").data)
                self.write(hexlify(data[even:].data))
            self.put('">')
        self.put(f" : {self.type(TensorType(element, array.shape))}")
